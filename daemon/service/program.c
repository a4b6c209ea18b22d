/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/program.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <gelf.h>
#include <string.h>

#include "base/file.h"
#include "base/proc.h"
#include "base/snapshot.h"

#define MAX_SECTIONS 256

/* What a container runtime has as its mask, its containers get. */
static bool is_system_name(const char *name)
{
    static const char *const globs[] = {"runc*", "crun",  "youki",   "containerd*",    "dockerd", "conmon", "podman",
                                        "crio",  "lxc-*", "kubelet", "systemd-nspawn", "systemd", "plbd",   "plbctl"};
    for (size_t i = 0; i < G_N_ELEMENTS(globs); i++)
        if (fnmatch(globs[i], name, 0) == 0)
            return true;
    return false;
}

static bool has_go_section(int descriptor)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_READ, NULL);
    size_t names = 0;
    size_t count = 0;
    bool found = false;
    if (elf && elf_getshdrstrndx(elf, &names) == 0 && elf_getshdrnum(elf, &count) == 0 && count <= MAX_SECTIONS) {
        for (Elf_Scn *section = NULL; !found && (section = elf_nextscn(elf, section));) {
            GElf_Shdr header;
            const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
            found = name && (g_str_equal(name, ".go.buildinfo") || g_str_has_suffix(name, ".gopclntab"));
        }
    }
    elf_end(elf);
    return found;
}

static bool maps_jvm(FILE *maps)
{
    char line[PATH_MAX + 128];
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "/libjvm.so"))
            return true;
    return false;
}

static uint32_t examine_runtime(pid_t tid)
{
    g_autofree char *program_path = g_strdup_printf("/proc/%d/exe", tid);
    g_autofree char *maps_path = g_strdup_printf("/proc/%d/maps", tid);
    auto_close int program = open(program_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    g_autoptr(FILE) maps = fopen(maps_path, "re");
    if (program < 0 || !maps)
        return TRAIT_UNEXAMINED;
    return has_go_section(program) || maps_jvm(maps) ? TRAIT_READS_MASK : 0;
}

static char *complete_name(pid_t tid, const char *name)
{
    char command[PATH_MAX];
    if (strlen(name) < THREAD_NAME_SIZE - 1 || file_read_start(command, sizeof command, "/proc/%d/cmdline", tid) <= 0)
        return g_strdup(name);
    const char *slash = strrchr(command, '/');
    const char *base = slash ? slash + 1 : command;
    return g_strdup(g_str_has_prefix(base, name) ? base : name);
}

Program program_examine(pid_t pid, pid_t tid)
{
    ProcStat leader;
    if (!proc_read_stat(pid, &leader))
        return (Program){g_strdup(""), TRAIT_UNEXAMINED};
    bool is_system = pid == 1 || pid == getpid() || leader.kernel_thread || is_system_name(leader.name);
    return (Program){complete_name(tid, leader.name), is_system ? TRAIT_SYSTEM : examine_runtime(tid)};
}
