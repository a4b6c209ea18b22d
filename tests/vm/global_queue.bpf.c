/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The least sched_ext scheduler. It leaves each choice at its default, which runs every ordinary task from one global
 * queue. */
#define SEC(name) __attribute__((section(name), used))

/* libbpf matches the members with the kernel's by name. */
struct sched_ext_ops {
    void (*running)(void *task);
    char name[128];
};

/* libbpf 1.1 crashes on a scheduler that has no operation at all. */
SEC("struct_ops/running") void on_running(void *task)
{
}

char LICENSE[] SEC("license") = "GPL";
struct sched_ext_ops global_queue SEC(".struct_ops") = {.running = on_running, .name = "global_queue"};
