/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Judges a run by where the simulated threads really are, never by what the policy believes. */
#include "tests/sim/world.h"

/* A core is of a better kind if it is this much faster. */
#define FASTER 1.15

typedef struct {
    int queued;
    int idle_cpus;
    int idle_cores;
    int misplaced;
    double best_idle_speed;
} Node;

static Node *node_of(GArray *nodes, const Cpu *cpu)
{
    guint index = (guint)MAX(cpu->place->node, 0);
    g_array_set_size(nodes, MAX(nodes->len, index + 1));
    return &g_array_index(nodes, Node, index);
}

static bool is_misplaced(const World *world, const Cpu *cpu, const Node *node)
{
    /* Half of a fast core may be worth more than a slow one. */
    bool shared = world->core_queue[cpu->place->core] > 1;
    return node->best_idle_speed > cpu->place->speed * (shared ? 0.5 : FASTER);
}

void oracle_observe(World *world)
{
    if (world->now < world->warm_up)
        return;
    g_autoptr(GArray) nodes = array_new(Node);
    ARRAY_FOREACH (Cpu, cpu, world->cpus) {
        if (!cpu->place->online)
            continue;
        Node *node = node_of(nodes, cpu);
        node->queued += CLAMP(cpu->queue - 1, 0, cpu->held);
        node->idle_cpus += cpu->queue == 0;
        if (world->core_queue[cpu->place->core] == 0) {
            node->idle_cores++;
            node->best_idle_speed = MAX(node->best_idle_speed, cpu->place->speed);
        }
        world->oracle.run += cpu->queue > 0 ? world->step : 0;
    }
    ARRAY_FOREACH (Task, task, world->tasks) {
        if (!task->phase || !task->sample.narrowed)
            continue;
        task->held += world->step;
        const Cpu *cpu = world_cpu(world, task->sample.cpu);
        Node *node = node_of(nodes, cpu);
        node->misplaced += task->phase->duty >= 1 && is_misplaced(world, cpu, node);
    }
    ARRAY_FOREACH (Node, node, nodes) {
        world->oracle.stranded += MIN(node->queued, node->idle_cpus) * world->step;
        world->oracle.misplaced += MIN(node->misplaced, node->idle_cores) * world->step;
    }
}

static void report_task(const World *world, const Task *task, json_object *entry)
{
    double span = world->seconds - world->warm_up;
    json_set_number(entry, "share", task->run / span);
    json_set_number(entry, "work", task->work / span);
    json_set_number(entry, "migrations", task->migrations);
    json_set_number(entry, "held", task->held / span);
    json_set_number(entry, "ipc", task->sample.ipc);
    json_set_int(entry, "cpu", task->sample.cpu);
    json_set_text(entry, "reason", reason_names[task->outcome.reason]);
    json_set_int(entry, "group", task->outcome.group - FIRST_TID);
    g_autofree char *home = task->sample.narrowed ? cpuset_format(task->sample.home) : NULL;
    json_set_text(entry, "home", home);
    jobs_report_requests(world, task, entry);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    json_object *domains = json_set_array(entry, "domains");
    for (guint i = 0; home && i < task->mask->len; i++) {
        int domain = world_cpu(world, g_array_index(task->mask, int, i))->place->domain;
        if (g_hash_table_add(seen, GINT_TO_POINTER(domain)))
            json_object_array_add(domains, json_object_new_int(domain));
    }
}

json_object *oracle_report(const World *world)
{
    const Oracle *oracle = &world->oracle;
    json_object *report = json_object_new_object();
    json_set_number(report, "warm_up", world->warm_up);
    json_set_number(report, "stranded", oracle->stranded / MAX(oracle->run, world->step));
    json_set_number(report, "misplaced", oracle->misplaced / MAX(oracle->run, world->step));
    json_set_int(report, "node_crossings", oracle->node_crossings);
    json_set_int(report, "broken_actions", oracle->broken_actions);
    json_object_object_add(report, "actions", json_object_get(world->actions));
    json_object_object_add(report, "trials", json_object_get(world->trials));
    json_object *threads = json_set_array(report, "threads");
    ARRAY_FOREACH (Task, task, world->tasks)
        report_task(world, task, json_append_object(threads));
    return report;
}
