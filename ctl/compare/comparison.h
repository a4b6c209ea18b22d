/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What both kinds of comparison share: their subject, the order of the arms, and all that is found. */
#pragma once

#include "ctl/compare/activity.h"
#include "ctl/compare/metric.h"
#include "ctl/compare/progress.h"
#include "ctl/compare/schedule.h"
#include "ctl/compare/timeline.h"
#include "daemon/settings/settings.h"

#define MAX_PAIRS 1000

typedef enum {
    ARM_OFF,
    ARM_ON,
    ARM_STATIC,
    ARM_COUNT,
} Arm;

/* Those that every comparison has. */
#define PAIRED_ARMS 2

typedef enum {
    FIGURE_MIGRATIONS,
    FIGURE_CROSSINGS,
    FIGURE_SECONDS,
    FIGURE_IPC,
    FIGURE_WAIT,
    FIGURE_PROGRESS,
    FIGURE_REQUESTS, /* these four stand in for the progress of a server */
    FIGURE_CPU,
    FIGURE_P50,
    FIGURE_P99,
    FIGURE_COUNT,
} Figure;

extern const char *const arm_names[ARM_COUNT];

/* The readings of one figure. */
typedef struct {
    char *name;
    Goal goal;
    bool counts;
    bool may_skip;    /* a pair that lacks a reading is dropped; else the whole figure is not measured */
    const char *unit; /* as a command printed it; or NULL */
    char *lack;       /* why it is not measured, where that is known */
    double readings[ARM_COUNT][MAX_PAIRS]; /* NAN where it is not */
} Series;

typedef struct {
    char **command; /* NULL for a live comparison */
    Scope scope;    /* the roots that were given, if any */
    const SettingsOrigin *origin;
    const char *service_directory; /* NULL for the default */
    const char *metric_command;    /* or NULL */
    GPtrArray *patterns;           /* MetricPattern */
    Goal printed_goal;             /* for the metric command's last figure, if there is no pattern */
    const char *static_cpus;       /* or NULL */
} Subject;

typedef struct {
    Subject subject;
    Schedule schedule; /* of commands, only its pairs */
    unsigned pairs_run;
    Arm first[MAX_PAIRS];

    Series figures[FIGURE_COUNT];
    GPtrArray *metrics; /* Series: the user's own figures, the main one first */
    Work work[ARM_COUNT][MAX_PAIRS];
    const char *signal; /* that progress is measured by; or NULL */
    char *server;       /* the program whose requests were timed; or NULL */
    bool is_judged_by_requests;
    double own_seconds[ARM_COUNT][MAX_PAIRS]; /* a command's time, without perf's and plbd's start and stop */
    bool has_meter;
    double by_cause[ARM_COUNT][CAUSE_COUNT]; /* the meter's migrations, summed over the pairs */
    Timeline *timelines[PAIRED_ARMS];        /* of the first pair; NULL unless they are wanted */
    Activity activity;

    GPtrArray *programs; /* the names of those that did the command's work */
    char *failures;      /* the first line in which a load tool reported any; or NULL */
    bool service_runs;
    const char *idle_mode;    /* observe or off, if that keeps plbd from holding anything; or NULL */
    GString *partner_names;   /* of those outside the scope that its threads talk to */
    GString *partner_options; /* which would bring them in */
} Comparison;

/* Each arm goes first in half of the pairs, which are picked at random. */
Comparison *comparison_new(const Subject *subject, Schedule schedule);
void comparison_free(Comparison *comparison);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Comparison, comparison_free)

static inline bool comparison_is_live(const Comparison *comparison)
{
    return comparison->schedule.window_usec > 0;
}

/* Whether it is the running service that is switched. */
static inline bool subject_is_service(const Subject *subject)
{
    return !subject->command && scope_is_system(&subject->scope);
}

static inline const char *series_lack(const Series *series)
{
    return series->lack ?: "some runs gave no reading";
}

Series *comparison_add_metric(Comparison *comparison, const char *name, Goal goal);
/* Takes the user's figures from what the command, or the metric command, has printed. */
bool comparison_read_metrics(Comparison *comparison, unsigned pair, Arm arm, const char *output, GError **error);
/* Turns the work of every window into readings of progress, or of requests where those are timed. */
void comparison_derive_progress(Comparison *comparison);
/* The Series that decide: the user's that have a goal, or else the requests', the progress or the time. The array does
 * not own them. */
GPtrArray *comparison_list_deciding(const Comparison *comparison);
/* Says at once if this mode keeps plbd from holding threads. */
void comparison_note_mode(Comparison *comparison, const char *mode, bool some_rule_balances);
/* The same for a plbd of our own, whose settings it checks. Returns the domains that they give. */
Topology *comparison_review_settings(Comparison *comparison, GError **error);

typedef bool ComparisonStep(Comparison *comparison, unsigned pair, Arm arm, void *context, GError **error);
/* Takes the step for each arm of each pair, and shows progress. */
bool comparison_run(Comparison *comparison, ComparisonStep *step, void *context, GError **error);
