/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/gains/ledger_file.h"

#include <math.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/stint.h"

#define FORMAT "plbd-gains"
#define LATEST_VERSION 1
#define MAX_MAGNITUDE 1e40

/* Each is an array of its numbers, without the zeroes at its end. */
static void write_periods(json_object *array, const GArray *periods)
{
    ARRAY_FOREACH (Period, period, periods) {
        stint_end_if_long();
        size_t count = PERIOD_NUMBERS;
        while (count > 0 && G_STRUCT_MEMBER(double, period, (count - 1) * sizeof(double)) == 0)
            count--;
        json_object *numbers = json_object_new_array_ext((int)count + 1);
        for (size_t i = 0; i < count; i++)
            json_object_array_add(numbers, json_object_new_double(G_STRUCT_MEMBER(double, period, i * sizeof(double))));
        json_object_array_add(array, numbers);
    }
}

json_object *ledger_to_json(const Ledger *ledger)
{
    json_object *root = json_object_new_object();
    json_set_text(root, "format", FORMAT);
    json_set_int(root, "version", LATEST_VERSION);
    write_periods(json_set_array(root, "own_periods"), ledger->own_periods);
    json_object *services = json_set_array(root, "services");
    POINTERS_FOREACH (const Account, account, ledger->accounts) {
        json_object *entry = json_append_object(services);
        json_set_text(entry, "name", account->name);
        write_periods(json_set_array(entry, "periods"), account->periods);
    }
    return root;
}

static bool read_period(const json_object *numbers, Period *period)
{
    if (json_length(numbers) < 2 || json_length(numbers) > PERIOD_NUMBERS)
        return false;
    for (size_t i = 0; i < json_length(numbers); i++) {
        const json_object *number = json_at(numbers, i);
        double value = G_STRUCT_MEMBER(double, period, i * sizeof(double)) = json_object_get_double(number);
        bool is_number = json_object_is_type(number, json_type_double) || json_object_is_type(number, json_type_int);
        if (!is_number || !(fabs(value) <= MAX_MAGNITUDE))
            return false;
    }
    return period->began >= 0 && period->began <= period->ended && period->held_seconds >= 0;
}

static bool read_periods(const json_object *array, GArray *periods, double now, GError **error)
{
    if (!json_object_is_type(array, json_type_array) || json_length(array) > MAX_PERIODS)
        return fail(error, "each list of periods should have up to %d", MAX_PERIODS);
    g_autoptr(GArray) stored = array_new(Period);
    for (size_t i = 0; i < json_length(array); i++) {
        Period period = {0};
        if (!read_period(json_at(array, i), &period))
            return fail(error, "a period should be its first and its last second, and up to %zu sums",
                        PERIOD_NUMBERS - 2);
        g_array_append_val(stored, period);
    }
    periods_take_over(periods, stored, now);
    return true;
}

Ledger *ledger_parse(const char *text, size_t length, double now, GError **error)
{
    g_autoptr(json_object) root = json_parse_format(text, length, FORMAT, LATEST_VERSION, error);
    g_autoptr(Ledger) ledger = ledger_new();
    if (!root || !read_periods(json_get(root, "own_periods"), ledger->own_periods, now, error))
        return NULL;
    const json_object *services = json_get(root, "services");
    for (size_t i = 0; i < json_length(services); i++) {
        const json_object *entry = json_at(services, i);
        if (!*json_get_text(entry, "name")) {
            fail(error, "each service should have a name");
            return NULL;
        }
        Account *account = ledger_find_account(ledger, json_get_text(entry, "name"), now);
        if (!read_periods(json_get(entry, "periods"), account->periods, now, error))
            return NULL;
    }
    return g_steal_pointer(&ledger);
}
