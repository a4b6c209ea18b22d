/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that another user's process can forge: its command line, its name and its cgroups. */
#include "tests/fuzz/fuzz.h"

#include "base/cgroup.h"
#include "base/proc.h"
#include "daemon/service/program.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_malloc0(size + 1);
    memcpy(text, data, size);
    const char *script = program_find_script("job", text, size);
    g_assert_true(!script || (script > text && script < text + size));
    proc_parse_stat(text, &(ProcStat){0});

    g_auto(Cgroups) cgroups = {0};
    cgroups_parse(text, &cgroups);
    g_autofree char *unit = cgroup_unit(cgroups.unified);
    g_auto(GStrv) units = cgroup_list_units(cgroups.unified);
    g_assert_true(!unit || g_strv_contains((const char *const *)units, unit));
    return 0;
}
