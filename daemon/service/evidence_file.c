/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/evidence_file.h"

#include <math.h>
#include <stddef.h>

#include "base/error.h"

#define FORMAT "plbd-evidence"
#define LATEST_VERSION 2
#define MAX_MAGNITUDE 1e15

typedef struct {
    const char *key;
    size_t offset; /* of a double */
    double least;
    int since_version;
} Field;

#define TEST_FIELDS(name, measure, version) \
    {name "_pairs", offsetof(Evidence, tests[measure].pairs.count), 0, version}, \
        {name "_mean", offsetof(Evidence, tests[measure].pairs.mean), -MAX_RATIO, version}, \
        {name "_squares", offsetof(Evidence, tests[measure].pairs.squares), 0, version}, \
    { \
        name "_proved", offsetof(Evidence, tests[measure].proved), 0, 2 \
    }
#define ARM_FIELDS(name, side) \
    {name "_progress", offsetof(Evidence, arms[side].progress)}, {name "_run", offsetof(Evidence, arms[side].run)}, \
        {name "_wait", offsetof(Evidence, arms[side].wait)}, \
    { \
        name "_migrations", offsetof(Evidence, arms[side].migrations) \
    }

static const Field evidence_fields[] = {
    TEST_FIELDS("gain", MEASURE_PROGRESS, 1),
    TEST_FIELDS("thrift", MEASURE_THRIFT, 2),
    TEST_FIELDS("median", MEASURE_MEDIAN, 2),
    TEST_FIELDS("tail", MEASURE_TAIL, 2),
    ARM_FIELDS("held", SIDE_HELD),
    ARM_FIELDS("free", SIDE_FREE),
    {"widenings", offsetof(Evidence, widenings), 0, 2},
    {"held_demand", offsetof(Evidence, held_load.demand)},
    {"held_turn", offsetof(Evidence, held_load.turn)},
    {"held_jitter", offsetof(Evidence, held_jitter)},
    {NULL},
};
static const char *const times_keys[SIDE_COUNT] = {"held_times", "free_times"};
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

/* The number of its first bucket that is not empty, and the counts from there to the last. */
static void write_times(json_object *array, const Histogram *times)
{
    int first = 0;
    int end = HISTOGRAM_BUCKETS;
    while (end > 0 && times->counts[end - 1] < 0.5)
        end--;
    while (first < end && times->counts[first] < 0.5)
        first++;
    for (int i = first - 1; i < end; i++)
        json_object_array_add(array, json_object_new_int64(i < first ? first : llroundf(times->counts[i])));
}

static void write_evidence(json_object *object, const Evidence *evidence)
{
    write_fields(object, evidence_fields, evidence);
    for (Side side = 0; side < SIDE_COUNT; side++)
        write_times(json_set_array(object, times_keys[side]), &evidence->arms[side].times);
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
        json_set_bool(entry, "open", band->is_open);
        json_set_text(entry, "signal", signal_names[band->signal]);
        json_object *plans = json_set_object(entry, "plans");
        for (Plan plan = 0; plan < PLAN_STOCK; plan++)
            if (evidence_pairs(&band->plans[plan]) > 0 || band->plans[plan].widenings > 0)
                write_evidence(json_set_object(plans, plan_names[plan]), &band->plans[plan]);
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

static bool read_fields(const json_object *object, const Field *fields, int version, void *target, GError **error)
{
    for (const Field *field = fields; field->key; field++) {
        if (version < field->since_version)
            continue;
        const json_object *number = json_get(object, field->key);
        double value = G_STRUCT_MEMBER(double, target, field->offset) = json_object_get_double(number);
        bool is_number = json_object_is_type(number, json_type_double) || json_object_is_type(number, json_type_int);
        if (!is_number || !(value >= field->least && value <= MAX_MAGNITUDE))
            return fail(error, "%s should be a number from %g to %g", field->key, field->least, MAX_MAGNITUDE);
    }
    return true;
}

static bool read_times(const json_object *array, const char *key, Histogram *times, GError **error)
{
    int64_t first = json_object_get_int64(json_at(array, 0));
    for (size_t i = 1; i < json_length(array); i++) {
        int64_t count = json_object_get_int64(json_at(array, i));
        if (first < 0 || first > HISTOGRAM_BUCKETS - (int64_t)i || count < 0 || count > (int64_t)MAX_MAGNITUDE)
            return fail(error, "%s should be a bucket's number and counts, for up to %d buckets", key,
                        HISTOGRAM_BUCKETS);
        times->counts[first + (int64_t)i - 1] = (float)count;
    }
    return true;
}

static bool read_evidence(const json_object *object, int version, Evidence *evidence, GError **error)
{
    for (Side side = 0; side < SIDE_COUNT; side++)
        if (!read_times(json_get(object, times_keys[side]), times_keys[side], &evidence->arms[side].times, error))
            return false;
    return read_fields(object, evidence_fields, version, evidence, error);
}

static bool read_band(const json_object *entry, int version, Bands *bands, GError **error)
{
    Band band = {(int)CLAMP(json_get_int(entry, "cpus"), 0, INT_MAX), .serves = json_get_bool(entry, "serves"),
                 .is_open = json_get_bool(entry, "open")};
    while (band.signal < SIGNAL_COUNT && !g_str_equal(signal_names[band.signal], json_get_text(entry, "signal")))
        band.signal++;
    if (band.signal == SIGNAL_COUNT || band.cpus == 0 || !json_get(entry, "service"))
        return fail(error, "each band should have a service, a number of cpus and a known signal");
    for (Plan plan = 0; plan < PLAN_STOCK; plan++) {
        const json_object *evidence = json_get(json_get(entry, "plans"), plan_names[plan]);
        if (evidence && !read_evidence(evidence, version, &band.plans[plan], error))
            return false;
    }
    return read_fields(entry, band_fields, version, &band, error) &&
           bands_add(bands, json_get_text(entry, "service"), &band);
}

bool evidence_parse(const char *text, size_t length, Bands *bands, GError **error)
{
    g_autoptr(json_object) root = json_parse_format(text, length, FORMAT, LATEST_VERSION, error);
    if (!root)
        return false;
    const json_object *entries = json_get(root, "bands");
    if (!json_object_is_type(entries, json_type_array) || json_length(entries) > MAX_BANDS)
        return fail(error, "it should have a list of up to %d bands", MAX_BANDS);
    Bands stored;
    bands_init(&stored);
    bool is_sound = true;
    for (size_t i = 0; is_sound && i < json_length(entries); i++)
        is_sound = read_band(json_at(entries, i), (int)json_get_int(root, "version"), &stored, error);
    bands_clear(is_sound ? bands : &stored);
    if (is_sound)
        *bands = stored;
    return is_sound;
}
