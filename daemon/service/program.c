/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/program.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/proc.h"
#include "base/snapshot.h"

/* A Go program's take under a kilobyte. */
#define MAX_SECTION_NAME_BYTES 16384
/* Twice what the kernel's default limit of 65,530 mappings usually comes to. */
#define MAX_MAPS_BYTES (16 * 1024 * 1024)
/* A JVM's class path comes before the name of its program. */
#define MAX_COMMAND_BYTES 32768
/* They are kept for every active process. */
#define MAX_ALIAS_BYTES 1024
#define DELETED " (deleted)"

/* What a container runtime has as its mask, its containers get. */
static const char *const system_names[] = {"runc*",          "crun",    "youki", "containerd*", "dockerd",
                                           "conmon",         "podman",  "crio",  "lxc-*",       "kubelet",
                                           "systemd-nspawn", "systemd", "plbd",  "plbctl",      NULL};

static bool is_among(const char *name, const char *const *globs)
{
    while (*globs && fnmatch(*globs, name, 0) != 0)
        globs++;
    return *globs != NULL;
}

static bool read_exactly(int descriptor, void *buffer, size_t size, uint64_t offset)
{
    return offset <= INT64_MAX && pread(descriptor, buffer, size, (off_t)offset) == (ssize_t)size;
}

/* By hand, as libelf allocates whatever the header claims. */
static bool find_section_names(int executable, uint64_t *offset, uint64_t *size)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } file;
    if (!read_exactly(executable, &file, sizeof file, 0) || memcmp(file.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    bool wide = file.wide.e_ident[EI_CLASS] == ELFCLASS64;
    union {
        Elf32_Shdr narrow;
        Elf64_Shdr wide;
    } names = {0};
    size_t entry_size = wide ? sizeof names.wide : sizeof names.narrow;
    uint64_t table = wide ? file.wide.e_shoff : file.narrow.e_shoff;
    uint64_t index = wide ? file.wide.e_shstrndx : file.narrow.e_shstrndx;
    if (table == 0 || !read_exactly(executable, &names, entry_size, table + index * entry_size))
        return false;
    *offset = wide ? names.wide.sh_offset : names.narrow.sh_offset;
    *size = wide ? names.wide.sh_size : names.narrow.sh_size;
    return true;
}

bool program_is_go(int executable)
{
    char names[MAX_SECTION_NAME_BYTES];
    uint64_t offset = 0;
    uint64_t size = 0;
    if (!find_section_names(executable, &offset, &size))
        return false;
    size = MIN(size, sizeof names);
    return read_exactly(executable, names, size, offset) &&
           (memmem(names, size, ".go.buildinfo", sizeof ".go.buildinfo") ||
            memmem(names, size, ".gopclntab", sizeof ".gopclntab"));
}

uint32_t program_scan_maps(FILE *maps)
{
    char line[PATH_MAX + 128];
    for (size_t total = 0; fgets(line, sizeof line, maps); total += strlen(line) + 1) {
        if (strstr(line, "/libjvm.so"))
            return strcspn(line, "-") > strlen("ffffffff") ? TRAIT_JVM : TRAIT_READS_MASK;
        if (total > MAX_MAPS_BYTES)
            return TRAIT_UNEXAMINED;
    }
    return 0;
}

static uint32_t examine_runtime(pid_t tid)
{
    g_autofree char *program_path = g_strdup_printf("/proc/%d/exe", tid);
    g_autofree char *maps_path = g_strdup_printf("/proc/%d/maps", tid);
    auto_close int program = open(program_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    g_autoptr(FILE) maps = fopen(maps_path, "re");
    if (program < 0 || !maps)
        return TRAIT_UNEXAMINED;
    return program_is_go(program) ? TRAIT_GO : program_scan_maps(maps);
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *program_find_script(const char *name, const char *command, size_t length)
{
    static const char *const interpreters[] = {"python*", "pypy*", "perl*", "ruby*",  "node", "nodejs", "deno", "bun",
                                               "php*",    "lua*",  "julia", "tclsh*", "java", "dotnet", "mono", "sh",
                                               "bash",    "dash",  "zsh",   "ksh",    "fish", NULL};
    static const char *const before_code[] = {"-c", "-e", "--eval", NULL};
    static const char *const before_other[] = {"-W", "-X", "-I", "-cp", "-classpath", NULL};
    bool is_interpreter = is_among(base_name(command), interpreters);
    const char *previous = command;
    for (const char *word = command + strlen(command) + 1; word < command + length; word += strlen(word) + 1) {
        if (g_strv_contains(before_code, word))
            return NULL;
        /* The kernel names a process after a script that begins with #!, whatever the interpreter. */
        bool is_namesake =
            *name && !g_str_has_prefix(base_name(command), name) && g_str_has_prefix(base_name(word), name);
        bool is_operand = *word && *word != '-' && !g_strv_contains(before_other, previous);
        if (is_namesake || is_operand)
            return is_namesake || is_interpreter ? word : NULL;
        previous = word;
    }
    return NULL;
}

bool program_fixes_cpu_count(const char *name, const char *command, size_t length)
{
    static const char option[] = "-XX:ActiveProcessorCount=";
    const char *end = program_find_script(name, command, length) ?: command + length;
    bool is_fixed = false;
    for (const char *word = command; word < end; word += strlen(word) + 1)
        if (g_str_has_prefix(word, option))
            is_fixed = word[strlen(option)] >= '1' && word[strlen(option)] <= '9';
    return is_fixed;
}

static char *read_link(pid_t tid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", tid, name);
    char *target = g_file_read_link(path, NULL);
    /* As after an upgrade. */
    if (target && g_str_has_suffix(target, DELETED))
        target[strlen(target) - strlen(DELETED)] = '\0';
    return target;
}

static void add_alias(GStrvBuilder *aliases, const char *alias)
{
    if (alias && *alias && strlen(alias) <= MAX_ALIAS_BYTES)
        g_strv_builder_add(aliases, alias);
}

static void read_command_line(Program *program, pid_t tid, uid_t user)
{
    char command[MAX_COMMAND_BYTES];
    ssize_t length = file_read_start(command, sizeof command, "/proc/%d/cmdline", tid);
    const char *argument = program_find_script(program->name, command, (size_t)MAX(length, 0));
    if (program->traits == TRAIT_JVM && program_fixes_cpu_count(program->name, command, (size_t)MAX(length, 0)))
        program->traits = 0;
    g_autofree char *executable = read_link(tid, "exe");
    g_autofree char *directory = argument ? read_link(tid, "cwd") : NULL;
    g_autofree char *script =
        directory && g_path_is_absolute(directory) ? g_canonicalize_filename(argument, directory) : g_strdup(argument);
    g_autoptr(GStrvBuilder) aliases = g_strv_builder_new();
    add_alias(aliases, executable);
    add_alias(aliases, command);
    add_alias(aliases, script);
    program->aliases = g_strv_builder_end(aliases);
    g_autofree char *identity = g_strdup_printf("%u %s %s", user, executable ?: program->name, script ?: "");
    program->identity = g_str_hash(identity);
}

Program program_examine(pid_t pid, pid_t tid, uid_t user)
{
    ProcStat leader;
    if (!proc_read_stat(pid, &leader))
        return (Program){.traits = TRAIT_UNEXAMINED};
    bool is_system = pid == 1 || pid == getpid() || leader.kernel_thread || is_among(leader.name, system_names);
    Program program = {.traits = is_system ? TRAIT_SYSTEM : examine_runtime(tid)};
    memcpy(program.name, leader.name, sizeof program.name);
    read_command_line(&program, tid, user);
    return program;
}

void program_clear(Program *program)
{
    g_strfreev(program->aliases);
    *program = (Program){0};
}
