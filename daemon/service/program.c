/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon/service/program.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/proc.h"
#include "base/snapshot.h"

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

static void read_command_line(Program *program, pid_t tid)
{
    char command[MAX_COMMAND_BYTES];
    ssize_t length = file_read_start(command, sizeof command, "/proc/%d/cmdline", tid);
    const char *argument = program_find_script(program->name, command, (size_t)MAX(length, 0));
    g_autofree char *executable = read_link(tid, "exe");
    /* A rule may name it. */
    if (!executable && !program->traits)
        program->traits = TRAIT_UNEXAMINED;
    g_autofree char *directory = argument ? read_link(tid, "cwd") : NULL;
    g_autofree char *script =
        directory && g_path_is_absolute(directory) ? g_canonicalize_filename(argument, directory) : g_strdup(argument);
    g_autoptr(GStrvBuilder) aliases = g_strv_builder_new();
    add_alias(aliases, executable);
    add_alias(aliases, command);
    add_alias(aliases, script);
    program->aliases = g_strv_builder_end(aliases);
}

Program program_examine(pid_t pid, pid_t tid)
{
    ProcStat leader;
    if (!proc_read_stat(pid, &leader))
        return (Program){.traits = TRAIT_UNEXAMINED};
    bool is_system = pid == 1 || pid == getpid() || leader.kernel_thread || is_among(leader.name, system_names);
    Program program = {.traits = is_system ? TRAIT_SYSTEM : 0};
    memcpy(program.name, leader.name, sizeof program.name);
    read_command_line(&program, tid);
    return program;
}

void program_clear(Program *program)
{
    g_strfreev(program->aliases);
    *program = (Program){0};
}
