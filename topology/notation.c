/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "topology/notation.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/text.h"

/* As /proc, /sys and irqbalance write a mask: every group but the first has 8 digits. A lone group is surely a mask
 * only if it has 8 digits or a letter. */
#define BARE_MASK "^(?:[[:xdigit:]]{1,8}(?:\\s*,\\s*[[:xdigit:]]{8})++|[[:xdigit:]]{8}|\\d*+[a-f][[:xdigit:]]*+)$"
/* A smaller machine's masks are shorter, as in 03. */
#define PADDED_NUMBER "^0\\d++$"
/* Nobody pads a CPU's number so far. */
#define WIDELY_PADDED_NUMBER "^0\\d{4,}+$"
#define SPACES_BETWEEN_ITEMS "(?<![-:/^!\\s])\\s++(?![-:/])"
#define SPACES_BETWEEN_SETS "(?<![-:/^!,\\s])\\s++(?![-:/,])"
#define MARKS_BETWEEN_SETS "[;|]"

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* Without empty parts, and without spaces at the ends of the others. */
static GPtrArray *split(const char *separator, const char *text)
{
    GPtrArray *parts = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) pieces = g_regex_split_simple(separator, text, G_REGEX_RAW, 0);
    for (char **piece = pieces; *piece; piece++)
        if (*g_strstrip(*piece))
            g_ptr_array_add(parts, g_strdup(*piece));
    return parts;
}

static bool has_hex_prefix(const char *text)
{
    return g_ascii_strncasecmp(text, "0x", 2) == 0;
}

static bool is_mask(const char *text)
{
    return has_hex_prefix(text) || matches(BARE_MASK, text);
}

static bool parse_mask(const char *text, CpuSet *set, GError **error)
{
    g_autofree char *prefixed = g_strconcat(has_hex_prefix(text) ? "" : "0x", text, NULL);
    return cpuset_parse(prefixed, set, error);
}

static bool refuse_padded_number(const char *digits, GError **error)
{
    CpuSet mask = {0};
    if (!parse_mask(digits, &mask, error))
        return false;
    g_autofree char *list = cpuset_format(&mask);
    const char *number = digits + MIN(strspn(digits, "0"), strlen(digits) - 1);
    return fail_usage(error, "%s may be CPU %s, or the mask of %s%s: write %s or 0x%s", digits, number,
                      *list ? "CPUs " : "no CPU", list, number, digits);
}

/* Keeps the first USED of every GROUP CPUs of the range. taskset writes GROUP alone, and the kernel USED/GROUP. */
static bool apply_stride(char *stride, CpuSet *range, GError **error)
{
    g_autofree char *shown = g_strdup(stride);
    char *slash = strchr(stride, '/');
    if (slash)
        *slash = '\0';
    char *group_text = slash ? slash + 1 : stride;
    uint64_t used = 1;
    uint64_t group = 0;
    if (!text_to_u64(g_strstrip(group_text), CPUSET_CAPACITY, &group) || group == 0 ||
        (slash && !text_to_u64(g_strstrip(stride), group, &used)))
        return fail_usage(error, "\"%s\" is not a stride: give one such as 0-6:2, or 0-15:2/4", shown);
    int first = cpuset_next(range, 0);
    CpuSet kept = {0};
    CPUSET_FOREACH (cpu, range)
        if ((uint64_t)(cpu - first) % group < used)
            cpuset_add(&kept, cpu);
    *range = kept;
    return true;
}

static bool parse_item(char *item, CpuSet *set, GError **error)
{
    char *colon = strchr(item, ':');
    if (colon)
        *colon = '\0';
    g_strstrip(item);
    if (*item == '0' && matches(WIDELY_PADDED_NUMBER, item))
        return refuse_padded_number(item, error);
    if (g_ascii_strcasecmp(item, "all") == 0)
        cpuset_fill(set);
    else if (!*item || (colon && !strchr(item, '-')))
        return fail_usage(error, colon ? "a stride needs a range, as in 0-6:2" : "^ and ! need a CPU, as in 4-7,^5");
    else if (!cpuset_parse(item, set, error))
        return false;
    return !colon || apply_stride(colon + 1, set, error);
}

/* As in tuned, an exclusion holds wherever it stands. */
static bool parse_list(const char *text, CpuSet *set, GError **error)
{
    g_autoptr(GPtrArray) items = split(",|" SPACES_BETWEEN_ITEMS, text);
    CpuSet excluded = {0};
    for (guint i = 0; i < items->len; i++) {
        char *item = items->pdata[i];
        bool excludes = *item == '^' || *item == '!';
        CpuSet cpus = {0};
        if (!parse_item(item + excludes, &cpus, error))
            return false;
        cpuset_unite(excludes ? &excluded : set, &cpus);
    }
    if (cpuset_is_empty(set) && !cpuset_is_empty(&excluded))
        return fail_usage(error, "it only leaves CPUs out: say of what, as in 4-7,^5 or all,^5");
    cpuset_subtract(set, &excluded);
    return true;
}

static bool parse_list_or_mask(const char *text, CpuSet *set, GError **error)
{
    if (strlen(text) > CPUSET_MAX_TEXT_BYTES)
        return fail_usage(error, "a CPU set may have at most %d characters: use ranges", CPUSET_MAX_TEXT_BYTES);
    if (is_mask(text))
        return parse_mask(text, set, error);
    return matches(PADDED_NUMBER, text) ? refuse_padded_number(text, error) : parse_list(text, set, error);
}

bool notation_parse_cpus(const char *text, CpuSet *set, GError **error)
{
    g_autofree char *stripped = g_strdup(text);
    g_strstrip(stripped);
    CpuSet cpus = {0};
    if (!parse_list_or_mask(stripped, &cpus, error)) {
        g_prefix_error(error, "is not a set of CPUs: ");
        return false;
    }
    if (cpuset_is_empty(&cpus))
        return fail_usage(error, "names no CPU");
    *set = cpus;
    return true;
}

/* Someone who meant one set would have written 0-7 for 0-3,4-7. */
static bool has_abutting_ranges(const char *list)
{
    g_autoptr(GRegex) joint = g_regex_new("-\\s*(\\d+)\\s*,(\\d+)(?=\\s*-)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(joint, list, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *last = g_match_info_fetch(match, 1);
        g_autofree char *next = g_match_info_fetch(match, 2);
        if (g_ascii_strtoull(last, NULL, 10) + 1 == g_ascii_strtoull(next, NULL, 10))
            return true;
    }
    return false;
}

/* Where nothing else parts the domains, a comma may have been meant to. */
static bool commas_may_part_domains(const char *only_set)
{
    return !is_mask(only_set) && (matches(",\\s", only_set) || has_abutting_ranges(only_set));
}

/* Where marks part the sets, spaces are free to part a set's items. */
static GPtrArray *split_sets(const char *text)
{
    g_autoptr(GPtrArray) sets = split(MARKS_BETWEEN_SETS, text);
    return sets->len == 1 ? split(SPACES_BETWEEN_SETS, sets->pdata[0]) : g_steal_pointer(&sets);
}

static bool parse_sets(const GPtrArray *sets, GArray *domains, GError **error)
{
    CpuSet taken = {0};
    for (guint i = 0; i < sets->len; i++) {
        const char *set = sets->pdata[i];
        CpuSet cpus = {0};
        if (!notation_parse_cpus(set, &cpus, error))
            return false;
        if (cpuset_overlaps(&cpus, &taken))
            return fail_usage(error, "puts a CPU of %s in two domains: give sets that do not overlap", set);
        cpuset_unite(&taken, &cpus);
        g_array_append_val(domains, cpus);
    }
    if (sets->len == 1 && commas_may_part_domains(sets->pdata[0])) {
        g_autofree char *list = cpuset_format(&taken);
        return fail_usage(error, "may be one domain or several: write %s for one, or part them with spaces alone",
                          list);
    }
    return sets->len > 0 || fail_usage(error, "names no CPU");
}

GArray *notation_parse_domains(const char *text, GError **error)
{
    g_autoptr(GPtrArray) sets = split_sets(text);
    g_autoptr(GArray) domains = array_new(CpuSet);
    return parse_sets(sets, domains, error) ? g_steal_pointer(&domains) : NULL;
}
