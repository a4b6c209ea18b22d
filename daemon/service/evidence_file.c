/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/evidence_file.h"

#include <math.h>
#include <stddef.h>

#include "base/error.h"

#define FORMAT "plbd-evidence"
#define LATEST_VERSION 1
#define MAX_MAGNITUDE 1e15

typedef struct {
    const char *key;
    size_t offset; /* of a double */
    double least;
} Field;

static const Field evidence_fields[] = {
    {"gain_pairs", offsetof(Evidence, progress.pairs.count), 1},
    {"gain_mean", offsetof(Evidence, progress.pairs.mean), -MAX_RATIO},
    {"gain_squares", offsetof(Evidence, progress.pairs.squares)},
    {"promptness_pairs", offsetof(Evidence, promptness.pairs.count), 1},
    {"promptness_mean", offsetof(Evidence, promptness.pairs.mean), -MAX_RATIO},
    {"promptness_squares", offsetof(Evidence, promptness.pairs.squares)},
    {"held_progress", offsetof(Evidence, arms[SIDE_HELD].progress)},
    {"held_run", offsetof(Evidence, arms[SIDE_HELD].run)},
    {"held_wait", offsetof(Evidence, arms[SIDE_HELD].wait)},
    {"held_delay", offsetof(Evidence, arms[SIDE_HELD].delay)},
    {"held_migrations", offsetof(Evidence, arms[SIDE_HELD].migrations)},
    {"free_progress", offsetof(Evidence, arms[SIDE_FREE].progress)},
    {"free_run", offsetof(Evidence, arms[SIDE_FREE].run)},
    {"free_wait", offsetof(Evidence, arms[SIDE_FREE].wait)},
    {"free_delay", offsetof(Evidence, arms[SIDE_FREE].delay)},
    {"free_migrations", offsetof(Evidence, arms[SIDE_FREE].migrations)},
    {"held_demand", offsetof(Evidence, held_load.demand), 1e-9},
    {"held_turn", offsetof(Evidence, held_load.turn), 1e-9},
    {"held_jitter", offsetof(Evidence, held_jitter), 1},
    {NULL},
};
static const Field band_fields[] = {{"demand", offsetof(Band, load.demand), 1e-9},
                                    {"turn", offsetof(Band, load.turn), 1e-9},
                                    {"rate", offsetof(Band, load.rate)},
                                    {"migrations", offsetof(Band, migrations)},
                                    {NULL}};

static void write_fields(json_object *object, const Field *fields, const void *source)
{
    for (const Field *field = fields; field->key; field++)
        json_object_object_add(object, field->key,
                               json_object_new_double(G_STRUCT_MEMBER(double, source, field->offset)));
}

static void write_service(gpointer name, gpointer own, gpointer array)
{
    for (guint i = 0; i < ((GPtrArray *)own)->len; i++) {
        const Band *band = ((GPtrArray *)own)->pdata[i];
        g_autoptr(json_object) entry = json_object_new_object();
        json_set_text(entry, "service", name);
        json_set_int(entry, "cpus", band->cpus);
        write_fields(entry, band_fields, band);
        json_set_bool(entry, "serves", band->serves);
        json_set_text(entry, "signal", signal_names[band->signal]);
        json_object *plans = json_set_object(entry, "plans");
        for (Plan plan = 0; plan < PLAN_STOCK; plan++)
            if (band->plans[plan].progress.pairs.count > 0)
                write_fields(json_set_object(plans, plan_names[plan]), evidence_fields, &band->plans[plan]);
        if (json_object_object_length(plans) > 0)
            json_object_array_add(array, g_steal_pointer(&entry));
    }
}

json_object *evidence_to_json(const Bands *bands)
{
    json_object *root = json_object_new_object();
    json_set_text(root, "format", FORMAT);
    json_set_int(root, "version", LATEST_VERSION);
    g_hash_table_foreach(bands->by_service, write_service, json_set_array(root, "bands"));
    return root;
}

static bool read_fields(const json_object *object, const Field *fields, void *target, GError **error)
{
    for (const Field *field = fields; field->key; field++) {
        const json_object *number = json_get(object, field->key);
        double value = G_STRUCT_MEMBER(double, target, field->offset) = json_object_get_double(number);
        bool is_number = json_object_is_type(number, json_type_double) || json_object_is_type(number, json_type_int);
        if (!is_number || !(value >= field->least && value <= MAX_MAGNITUDE))
            return fail(error, "%s should be a number from %g to %g", field->key, field->least, MAX_MAGNITUDE);
    }
    return true;
}

static bool read_band(const json_object *entry, Bands *bands, GError **error)
{
    Band band = {(int)CLAMP(json_get_int(entry, "cpus"), 0, INT_MAX), .serves = json_get_bool(entry, "serves")};
    while (band.signal < SIGNAL_COUNT && !g_str_equal(signal_names[band.signal], json_get_text(entry, "signal")))
        band.signal++;
    if (band.signal == SIGNAL_COUNT || band.cpus == 0 || !json_get(entry, "service"))
        return fail(error, "each band should have a service, a number of cpus and a known signal");
    for (Plan plan = 0; plan < PLAN_STOCK; plan++) {
        const json_object *evidence = json_get(json_get(entry, "plans"), plan_names[plan]);
        if (evidence && !read_fields(evidence, evidence_fields, &band.plans[plan], error))
            return false;
    }
    return read_fields(entry, band_fields, &band, error) && bands_add(bands, json_get_text(entry, "service"), &band);
}

bool evidence_parse(const char *text, size_t length, Bands *bands, GError **error)
{
    g_autoptr(json_object) root = json_parse_object(text, length, error);
    if (!root)
        return false;
    const json_object *entries = json_get(root, "bands");
    if (!g_str_equal(json_get_text(root, "format"), FORMAT) || !json_object_is_type(entries, json_type_array))
        return fail(error, "it is not of the format " FORMAT);
    if (json_get_int(root, "version") != LATEST_VERSION)
        return fail(error, "it has version %.20s, and this plbd reads %d", json_get_text(root, "version"),
                    LATEST_VERSION);
    if (json_length(entries) > MAX_BANDS)
        return fail(error, "it has over %d bands", MAX_BANDS);
    Bands stored;
    bands_init(&stored);
    bool is_sound = true;
    for (size_t i = 0; is_sound && i < json_length(entries); i++)
        is_sound = read_band(json_at(entries, i), &stored, error);
    bands_clear(is_sound ? bands : &stored);
    if (is_sound)
        *bands = stored;
    return is_sound;
}
