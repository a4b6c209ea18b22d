/* SPDX-License-Identifier: GPL-2.0-or-later */
/* cmocka, and what the unit tests share. Property tests are seeded, so a failure repeats. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "base/cpuset.h"

#define PROPERTY_SEED 20240229
#define PROPERTY_ROUNDS 2000

/* cmocka's `fail` is a macro, and ours a function. */
#undef fail

#define assert_mentions(text, part) \
    do { \
        if (!strstr(text, part)) \
            print_error("\"%s\" does not mention \"%s\"\n", text, part); \
        assert_non_null(strstr(text, part)); \
    } while (0)

static inline CpuSet cpus_of(const char *list)
{
    CpuSet set = {0};
    assert_true(cpuset_parse(list, &set, NULL));
    return set;
}

static inline void assert_cpus(const CpuSet *set, const char *expected)
{
    g_autofree char *list = cpuset_format(set);
    assert_string_equal(list, expected);
}

static inline CpuSet random_cpus(GRand *random)
{
    CpuSet set = {0};
    int limit = g_rand_boolean(random) ? 100 : CPUSET_CAPACITY;
    for (int run = g_rand_int_range(random, 1, 12); run > 0; run--) {
        int first = g_rand_int_range(random, 0, limit);
        for (int cpu = MIN(first + g_rand_int_range(random, 0, 70), limit - 1); cpu >= first; cpu--)
            cpuset_add(&set, cpu);
    }
    return set;
}

/* A few random edits: bytes changed to anything but NUL, dropped, or copied from elsewhere in the text. */
static inline GString *mutated(GRand *random, const char *original)
{
    GString *text = g_string_new(original);
    for (int edits = g_rand_int_range(random, 1, 4); edits > 0 && text->len > 0; edits--) {
        int at = g_rand_int_range(random, 0, (int)text->len);
        int kind = g_rand_int_range(random, 0, 3);
        if (kind == 0)
            text->str[at] = (char)g_rand_int_range(random, 1, 256);
        else if (kind == 1)
            g_string_erase(text, at, 1);
        else
            g_string_insert_c(text, at, text->str[g_rand_int_range(random, 0, (int)text->len)]);
    }
    return text;
}

static inline char *read_sample(const char *name)
{
    g_autofree char *path = g_build_filename(SAMPLES_DIRECTORY, name, NULL);
    char *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return text;
}
