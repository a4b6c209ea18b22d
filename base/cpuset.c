/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/cpuset.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define MASK_GROUP_BITS 32
#define MASK_GROUP_DIGITS 8

void cpuset_add(CpuSet *set, int cpu)
{
    if (cpu >= 0 && cpu < CPUSET_CAPACITY)
        set->words[cpu / CPUSET_WORD_BITS] |= 1UL << (cpu % CPUSET_WORD_BITS);
}

void cpuset_fill(CpuSet *set)
{
    memset(set, 0xff, sizeof *set);
}

void cpuset_intersect(CpuSet *set, const CpuSet *with)
{
    for (int i = 0; i < CPUSET_WORDS; i++)
        set->words[i] &= with->words[i];
}

void cpuset_unite(CpuSet *set, const CpuSet *with)
{
    for (int i = 0; i < CPUSET_WORDS; i++)
        set->words[i] |= with->words[i];
}

void cpuset_subtract(CpuSet *set, const CpuSet *without)
{
    for (int i = 0; i < CPUSET_WORDS; i++)
        set->words[i] &= ~without->words[i];
}

bool cpuset_equal(const CpuSet *left, const CpuSet *right)
{
    return memcmp(left, right, sizeof *left) == 0;
}

bool cpuset_overlaps(const CpuSet *left, const CpuSet *right)
{
    for (int i = 0; i < CPUSET_WORDS; i++)
        if (left->words[i] & right->words[i])
            return true;
    return false;
}

bool cpuset_is_empty(const CpuSet *set)
{
    return cpuset_next(set, 0) < 0;
}

int cpuset_count(const CpuSet *set)
{
    int count = 0;
    for (int i = 0; i < CPUSET_WORDS; i++)
        count += __builtin_popcountl(set->words[i]);
    return count;
}

int cpuset_next(const CpuSet *set, int from)
{
    unsigned long wanted = ~0UL << (from % CPUSET_WORD_BITS);
    for (int i = from / CPUSET_WORD_BITS; i < CPUSET_WORDS; i++, wanted = ~0UL)
        if (set->words[i] & wanted)
            return i * CPUSET_WORD_BITS + __builtin_ctzl(set->words[i] & wanted);
    return -1;
}

static bool parse_cpu(char *text, int *cpu, GError **error)
{
    g_strstrip(text);
    if (!*text || text[strspn(text, "0123456789")])
        return fail_usage(error, "\"%s\" is not a CPU number: give a list such as 0-3,8 or a mask such as 0xff", text);
    uint64_t number = 0;
    if (!text_to_u64(text, CPUSET_CAPACITY - 1, &number))
        return fail_usage(error, "CPU %s is out of range: give 0 to %d, or put 0x before a mask", text,
                          CPUSET_CAPACITY - 1);
    *cpu = (int)number;
    return true;
}

static bool parse_range(char *item, CpuSet *set, GError **error)
{
    char *dash = strchr(item, '-');
    if (dash)
        *dash = '\0';
    int first = 0;
    int last = 0;
    if (!parse_cpu(item, &first, error) || !parse_cpu(dash ? dash + 1 : item, &last, error))
        return false;
    if (first > last)
        return fail_usage(error, "the range %d-%d runs backwards: write %d-%d", first, last, last, first);
    for (int cpu = first; cpu <= last; cpu++)
        cpuset_add(set, cpu);
    return true;
}

static bool has_hex_prefix(const char *text)
{
    return text[0] == '0' && g_ascii_tolower(text[1]) == 'x';
}

/* An empty group is zero, as hwloc prints it. Only a mask without commas, as taskset takes it, may be longer. */
static bool parse_mask_group(char *group, size_t first_cpu, bool alone, CpuSet *set, GError **error)
{
    g_strstrip(group);
    const char *digits = has_hex_prefix(group) ? group + 2 : group;
    size_t length = strlen(digits);
    if (strspn(digits, "0123456789abcdefABCDEF") != length || (*group && !length))
        return fail_usage(error, "\"%s\" is not hexadecimal: give a mask such as 0xff,ffffffff", group);
    if (length > MASK_GROUP_DIGITS && !alone)
        return fail_usage(error, "\"%s\" is too long: a group of a mask has at most 8 digits", group);
    for (size_t bit = 0; bit < 4 * length; bit++) {
        if (!(g_ascii_xdigit_value(digits[length - 1 - bit / 4]) >> (bit % 4) & 1))
            continue;
        if (first_cpu + bit >= CPUSET_CAPACITY)
            return fail_usage(error, "CPU %zu is out of range: give 0 to %d", first_cpu + bit, CPUSET_CAPACITY - 1);
        cpuset_add(set, (int)(first_cpu + bit));
    }
    return true;
}

bool cpuset_parse(const char *text, CpuSet *set, GError **error)
{
    if (strlen(text) > CPUSET_MAX_TEXT_BYTES)
        return fail_usage(error, "a CPU set may have at most %d characters: use ranges", CPUSET_MAX_TEXT_BYTES);
    g_autofree char *stripped = g_strdup(text);
    g_strstrip(stripped);
    g_auto(GStrv) items = g_strsplit(stripped, ",", -1);
    size_t count = g_strv_length(items);
    bool is_mask = has_hex_prefix(stripped);
    CpuSet parsed = {0};
    for (size_t i = 0; i < count; i++) {
        bool valid = is_mask ? parse_mask_group(items[i], (count - 1 - i) * MASK_GROUP_BITS, count == 1, &parsed, error)
                             : parse_range(items[i], &parsed, error);
        if (!valid)
            return false;
    }
    *set = parsed;
    return true;
}

char *cpuset_format(const CpuSet *set)
{
    GString *text = g_string_new(NULL);
    for (int first = cpuset_next(set, 0); first >= 0;) {
        int last = first;
        while (cpuset_has(set, last + 1))
            last++;
        g_string_append_printf(text, "%s%d", text->len ? "," : "", first);
        if (last > first)
            g_string_append_printf(text, "-%d", last);
        first = cpuset_next(set, last + 1);
    }
    return g_string_free(text, FALSE);
}

struct CpuSetPool {
    GHashTable *sets;
};

static guint hash_set(gconstpointer pointer)
{
    const CpuSet *set = pointer;
    guint64 hash = 0;
    for (int i = 0; i < CPUSET_WORDS; i++)
        if (set->words[i])
            hash = (hash + set->words[i] + (guint64)i) * G_GUINT64_CONSTANT(0x9e3779b97f4a7c15);
    return (guint)(hash >> 32);
}

static gboolean same_set(gconstpointer left, gconstpointer right)
{
    return cpuset_equal(left, right);
}

CpuSetPool *cpuset_pool_new(void)
{
    CpuSetPool *pool = g_new(CpuSetPool, 1);
    pool->sets = g_hash_table_new_full(hash_set, same_set, g_free, NULL);
    return pool;
}

void cpuset_pool_free(CpuSetPool *pool)
{
    g_hash_table_unref(pool->sets);
    g_free(pool);
}

const CpuSet *cpuset_pool_intern(CpuSetPool *pool, const CpuSet *set)
{
    CpuSet *copy = g_hash_table_lookup(pool->sets, set);
    if (!copy) {
        copy = g_memdup2(set, sizeof *set);
        g_hash_table_add(pool->sets, copy);
    }
    return copy;
}
