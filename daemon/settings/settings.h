/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The settings, and the layered files that they come from. */
#pragma once

#include "accel/options.h"
#include "base/features.h"
#include "base/json.h"
#include "topology/topology.h"

typedef enum {
    MODE_BALANCE,
    MODE_OBSERVE,
    MODE_OFF,
} Mode;

typedef enum {
    POLICY_PREDICTIVE,
    POLICY_IPC,
} PolicyKind;

typedef enum {
    GROUP_BY_WAKEUPS,
    GROUP_BY_PROCESS,
    GROUP_BY_CGROUP,
} GroupBy;

typedef enum {
    GOAL_LATENCY,
    GOAL_EFFICIENCY,
} ServiceGoal;

/* On the 99th percentile of a service's requests. What is not limited is INFINITY. */
typedef struct {
    double seconds;
    double over_stock; /* as a share of the stock kernel's */
} LatencyLimit;

extern const char *const mode_names[];
extern const char *const policy_names[];
extern const char *const scoring_names[];

/* What a rule may override. daemon/settings/table.c says what each means. */
typedef struct {
    Mode mode;
    GroupBy group_by;
    ServiceGoal goal;
    bool hold_runtimes;
    double risk;
    double ipc_drop;
    double max_slowdown;
    LatencyLimit max_latency;
    double min_busy;
    uint64_t min_wakeups;
    uint64_t max_wait_usec;
    uint64_t lease_usec;
    uint64_t max_lag_usec;
    uint64_t min_stay_usec;
    uint64_t min_age_usec;
    uint64_t fork_quiet_usec;
} Profile;

typedef enum {
    MATCH_UNIT,
    MATCH_CGROUP,
    MATCH_PROCESS,
    MATCH_THREAD,
    MATCH_USER,
    MATCH_NAMESPACE,
    MATCH_POD,
    MATCH_CONTAINER,
    MATCH_COUNT,
} Match;

extern const char *const match_names[];

typedef struct {
    char *name;
    char *origin;                  /* the file and line that began it */
    GPtrArray *lines[MATCH_COUNT]; /* as they were written; NULL matches anything */
    GPtrArray *globs[MATCH_COUNT]; /* what those stand for, of which one must match */
    guint layers[MATCH_COUNT];     /* how many files had been read before the one that they are from */
    uint64_t overridden;           /* a bit for each row of the table of settings */
    Profile profile;
} Rule;

typedef struct {
    Profile profile; /* first, so that a row's offset serves for a rule's profile too */
    PolicyKind policy;
    bool trials;
    uint64_t interval_usec;
    uint64_t max_moves;
    TopologyOptions topology;
    bool cross_numa;
    char *kubelet_state_path; /* NULL for the usual place */
    bool use_bpf;
    bool use_verdicts;
    bool use_patch;
    Scoring scoring;
    ForecastMode forecast;
    OffloadOptions offload;
    uint64_t counted_threads;
    char *model_path;    /* NULL for the built-in model */
    GArray *rules;       /* Rule */
    GPtrArray *files;    /* the paths that were read */
    GPtrArray *warnings; /* of what was read, but perhaps not as its writer meant */
} Settings;

typedef struct {
    char *file;        /* with its drop-ins, instead of the system's files; or NULL */
    char *root;        /* the directory that holds etc/, run/ and usr/; NULL for / */
    char **overrides;  /* SECTION.KEY=VALUE, applied last; or NULL */
    bool only_observe; /* whatever they say, no mode is `balance` */
} SettingsOrigin;

void settings_origin_clear(SettingsOrigin *origin);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SettingsOrigin, settings_origin_clear)

Settings *settings_new_default(void);
/* An error names the file, the line and the cause. */
Settings *settings_load(const SettingsOrigin *origin, GError **error);
/* Turns every `balance` into `observe`, in the rules too. */
void settings_only_observe(Settings *settings);
void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* Empty text restores the default. What a rule matches on adds up within one file, and is replaced by a later one.
 * `origin` is remembered for errors that settings_finish() finds. */
bool settings_set(Settings *settings, const char *section, const char *key, const char *text, const char *origin,
                  GError **error);
/* Checks the rules and fills in what they do not override. Call after the last settings_set(). */
bool settings_finish(Settings *settings, GError **error);

/* {"section": {"key": value}} */
json_object *settings_to_json(const Settings *settings);

/* The least that any rule, or the settings themselves, ask for. */
uint64_t settings_least_min_age_usec(const Settings *settings);

static inline const Profile *settings_profile(const Settings *settings, int rule)
{
    bool exists = rule >= 0 && (guint)rule < settings->rules->len;
    return exists ? &g_array_index(settings->rules, Rule, rule).profile : &settings->profile;
}
/* For threads that are placed or judged as one. Each threshold has the value that leads to less holding, or to fewer
 * moves. */
Profile profile_strictest(const Profile *one, const Profile *other);
