/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the load balancer's verdicts come from, and where they are scored. */
#include <math.h>

#include "kpatch/fexit.h"
#include "kpatch/probe_state.h"
#include "kpatch/scorer.h"

/* The score is computed with a run queue locked and interrupts off. */
#define MAX_KERNEL_COST_NS 500

static void choose_scoring(Probe *probe)
{
    g_autoptr(Scorer) scorer = scorer_open(&(DecisionNet){0}, NULL);
    ProbeAbilities *abilities = &probe->abilities;
    abilities->score_cost_ns = scorer ? scorer_cost_ns(scorer) : NAN;
    Scoring cheaper = abilities->score_cost_ns <= MAX_KERNEL_COST_NS ? SCORING_KERNEL : SCORING_DAEMON;
    abilities->scoring = probe->options.scoring == SCORING_AUTO ? cheaper : probe->options.scoring;
}

void probe_choose_verdicts(Probe *probe, const KernelInfo *kernel)
{
    ProbeAbilities *abilities = &probe->abilities;
    abilities->has_preferences = kernel->has_preferences;
    if (!probe->options.with_verdicts)
        probe->verdicts_lack = g_strdup("sources.verdicts is off");
    else if (kernel->has_verdict_tracepoint && probe->options.with_patch)
        abilities->verdicts = VERDICTS_TRACEPOINT;
    else
        probe->verdicts_lack = fexit_find_lack(kernel->can_migrate_task_id);
    if (!probe->verdicts_lack && abilities->verdicts == VERDICTS_NONE)
        abilities->verdicts = VERDICTS_FEXIT;
    abilities->scoring = SCORING_OFF;
    abilities->score_cost_ns = NAN;
    if (abilities->verdicts != VERDICTS_NONE && probe->options.scoring != SCORING_OFF)
        choose_scoring(probe);

    struct sched *bpf = probe->bpf;
    bpf->rodata->score_in_kernel = abilities->scoring == SCORING_KERNEL;
    bpf->bss->near_logit = INT64_MAX;
    bpf_program__set_autoload(bpf->progs.on_patch_verdict, abilities->verdicts == VERDICTS_TRACEPOINT);
    bpf_program__set_autoload(bpf->progs.on_verdict, abilities->verdicts == VERDICTS_FEXIT);
    bpf_program__set_autoattach(bpf->progs.on_verdict, false);
}

void probe_attach_verdicts(Probe *probe)
{
    if (probe->abilities.verdicts != VERDICTS_FEXIT)
        return;
    /* A kernel without ftrace loads the program, and refuses only this. */
    probe->bpf->links.on_verdict = bpf_program__attach(probe->bpf->progs.on_verdict);
    if (probe->bpf->links.on_verdict)
        return;
    probe->verdicts_lack = fexit_explain(errno);
    probe->abilities.verdicts = VERDICTS_NONE;
}

const ProbeAbilities *probe_abilities(const Probe *probe)
{
    return &probe->abilities;
}

const char *probe_verdicts_lack(const Probe *probe)
{
    return probe->verdicts_lack;
}

void probe_set_net(Probe *probe, const DecisionNet *net, double alarming_risk)
{
    struct sched__bss *shared = probe->bpf->bss;
    __u32 standby = !shared->active_net;
    shared->nets[standby] = *net;
    __atomic_store_n(&shared->active_net, standby, __ATOMIC_RELEASE);
    double risk = CLAMP(alarming_risk, 1e-6, 1 - 1e-6);
    shared->near_logit = alarming_risk < 1 ? llround(ceil(log(risk / (1 - risk)) * DECISION_ONE)) : INT64_MAX;
}

void probe_await(Probe *probe, guint index, bool awaited)
{
    g_array_index(probe->slots, struct probe_thread *, index)->awaited = awaited;
}

void probe_report_decisions(Probe *probe)
{
    probe->bpf->bss->report_decisions = true;
}

float probe_refusal_risk(const Probe *probe, const struct probe_thread *thread)
{
    const struct sched__bss *shared = probe->bpf->bss;
    __s64 logit = probe->abilities.scoring == SCORING_KERNEL
                      ? thread->refusal_logit
                      : decision_score(&shared->nets[shared->active_net], &thread->refusal);
    return 1 / (1 + expf(-(float)logit / DECISION_ONE));
}
