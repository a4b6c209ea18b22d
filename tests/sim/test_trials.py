# SPDX-License-Identifier: GPL-2.0-or-later
"""Only what a trial has measured to help is kept."""

from itertools import pairwise

import pytest

from sim.scenario import OFF, TWO_CORES, barrier, bursty, hog, machine, on_one_cpu, ring, simulate, talkers

# Shaped like the benchmark's workloads, each with whether one CPU is the faster there.
SHAPES = {
    "a client and its server": (ring("a", 2, job=40e-6), True),
    "a ping-pong": (ring("a", 2, job=2e-6), True),
    "threads with queues": (ring("a", 4, job=30e-6, silent=True), True),
    "eight clients": (ring("a", 8, job=40e-6, jobs=8), False),
    "threads that yield": ([hog()] * 6, False),
    "a spinning barrier": (barrier("a", 3), False),
    "bursty workers": ([bursty(duty=0.5)] * 5, False),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_better_placement_is_found(shape):
    threads, one_cpu_wins = SHAPES[shape]
    scenario = {"topology": TWO_CORES, "seconds": 30, "warm_up": 0}
    # The probes are a large part of the ping-pong's few microseconds, whatever is decided.
    scenario |= {"probe_cost": 0} if shape == "a ping-pong" else {}
    stock = simulate(**scenario, threads=threads, settings=OFF).work
    static = simulate(**scenario, threads=on_one_cpu(threads), settings=OFF).work
    assert (static > stock) == one_cpu_wins
    assert simulate(**scenario, threads=threads).work >= (0.95 * static if one_cpu_wins else 0.98 * stock)


@pytest.mark.parametrize(
    ("silent", "pmu", "signal"), [(False, True, "messages"), (True, True, "instructions"), (True, False, "handoffs")]
)
@pytest.mark.parametrize("topology", [TWO_CORES, machine(2, 4, smt=2)])
def test_the_most_direct_signal_decides_within_two_seconds(topology, silent, pmu, signal):
    run = simulate(topology=topology, threads=ring("a", 3, silent=silent), pmu=pmu, seconds=3)
    (trial,) = run.trials
    assert (trial.signal, trial.finding, trial.cpus) == (signal, "gain", 1)
    assert trial.time < 2
    assert trial.gain == pytest.approx(3, rel=0.15)
    assert {thread.reason for thread in run.threads} == {"faster"}


def test_a_loss_is_tried_again_ever_more_seldom_and_within_the_budget():
    run = simulate(topology=TWO_CORES, threads=ring("a", 8, job=40e-6, jobs=8), seconds=300, warm_up=0)
    assert {trial.finding for trial in run.trials} <= {"loss", "waiting"}
    gaps = [later.time - earlier.time for earlier, later in pairwise(run.trials)]
    assert len(gaps) >= 3
    assert gaps[-1] > 3 * gaps[0]
    assert run.held < 0.02
    assert {thread.reason for thread in run.threads} == {"no_gain"}


def test_a_program_that_was_warming_up_is_soon_tried_again():
    """At first it has eight jobs under way, and so needs both CPUs."""
    threads = ring("a", 8, job=40e-6, jobs=8)
    threads = [{**thread, "phases": [{"at": 0.8, "jobs": int(i == 0)}]} for i, thread in enumerate(threads)]
    run = simulate(topology=TWO_CORES, threads=threads, seconds=3, step=50e-6)
    assert run.trials[0].pairs <= 2
    assert [trial.finding for trial in run.trials] == ["waiting", "gain"]


def test_a_wider_home_is_tried_after_one_cpu_has_lost():
    run = simulate(topology=machine(2, 4), threads=ring("a", 4, job=60e-6, jobs=2), seconds=5)
    assert [trial.cpus for trial in run.trials[:2]] == [1, 4]


def test_no_difference_is_kept_for_the_migrations_that_it_saves():
    threads = ring("a", 8, jobs=4) + ring("b", 8, jobs=4)
    run, stock = (simulate(topology=TWO_CORES, threads=threads, noise=0, settings=settings) for settings in ([], OFF))
    assert [trial.finding for trial in run.trials] == ["fewer_migrations"] * 2
    assert run.trials[0].time == run.trials[1].time
    assert sum(thread.migrations for thread in run.threads) < sum(thread.migrations for thread in stock.threads) / 10


def test_no_difference_is_let_go_if_it_saves_none():
    threads = talkers("a", 2, duty=1, phases=[{"at": 0.2, "risk": 0}])
    run = simulate(topology=machine(2, 4), threads=threads, noise=0, seconds=4)
    assert [(trial.finding, trial.cpus) for trial in run.trials] == [("no_difference", 4)]
    assert run.threads[0].home is None


def test_equal_arms_seldom_claim_a_gain(record_figure):
    """A pair in a domain with CPUs to spare runs just as it does when free. Only the machine's speed wanders."""
    threads = ring("a", 2, job=2e-3, jobs=2)
    scenario = {"topology": machine(2, 4), "threads": threads, "seconds": 2.5, "noise": 0.15, "cache_miss": 0}
    findings = [trial.finding for seed in range(300) for trial in simulate(**scenario, seed=seed).trials]
    assert len(findings) >= 250
    record_figure(
        "simulated trials of equal arms: all, and those that claimed a gain", len(findings), findings.count("gain")
    )
    assert findings.count("gain") <= len(findings) / 20


def test_a_change_of_phase_is_followed_within_half_a_second():
    def thread(first):
        turns = [{"at": at, "job": 10e-6, "jobs": first} for at in (4, 8)]
        phases = sorted([*turns, *({"at": at, "job": 0} for at in (2, 6))], key=lambda phase: phase["at"])
        return {"group": "a", "job": 10e-6, "jobs": first, "phases": phases}

    run = simulate(topology=TWO_CORES, threads=[thread(1), thread(0)], seconds=9)
    later = [action for action in run.actions if action.thread == 0 and action.time > 1.5]
    assert [action.home is not None for action in later] == [False, True, False, True]
    assert [action.time for action in later] == pytest.approx([2.25, 4.25, 6.25, 8.25], abs=0.25)
    assert len(run.trials) == 1


def test_a_gain_outlasts_a_lull_in_wake_ups_that_leaves_no_cpu_idle():
    threads = [
        {**thread, "phases": [{"at": at, "job": job, "jobs": thread["jobs"]} for at, job in ((3, 200e-6), (4, 10e-6))]}
        for thread in ring("a", 2)
    ]
    run = simulate(topology=TWO_CORES, threads=threads, seconds=5, warm_up=2)
    assert ([trial.finding for trial in run.trials], run.moves) == (["gain"], 0)


def test_the_guard_overrules_a_gain_when_the_load_grows():
    threads = [{**thread, "phases": [{"at": 3, "jobs": 2}]} for thread in ring("a", 3, job=40e-6)]
    run = simulate(topology=TWO_CORES, threads=threads, seconds=6, warm_up=3)
    assert run.trials[0].finding == "gain"
    assert min(action.time for action in run.actions if action.time > 3 and not action.home) < 3.5
    assert run.held < 0.2


def test_pools_that_share_cpus_take_turns():
    run = simulate(topology=machine(2, 4), threads=ring("a", 2) + ring("b", 2, allowed="0-5"), seconds=3)
    first, second = (run.times("trial", thread) for thread in (0, 2))
    assert [trial.finding for trial in run.trials] == ["gain"] * 2
    assert max(first) <= min(second) or max(second) <= min(first)


def test_groups_with_cpus_to_spare_are_judged_each_by_itself():
    run = simulate(topology=machine(4, 4), threads=ring("a", 2) + ring("b", 4, job=60e-6, jobs=2), seconds=3)
    assert {trial.group: trial.finding == "gain" for trial in run.trials if trial.cpus == 1} == {0: True, 2: False}


@pytest.mark.parametrize("setting", ["balancer.mode=observe", "balancer.trials=no"])
def test_no_trial_is_run_when_none_is_wanted(setting):
    run = simulate(topology=machine(2, 4), threads=ring("a", 2), settings=[setting])
    assert run.holds
    assert not run.trials
    assert (run.held > 0) == (setting == "balancer.trials=no")


def test_a_trial_keeps_to_max_moves():
    run = simulate(topology=TWO_CORES, threads=ring("a", 8), settings=["balancer.max_moves=4"], seconds=20)
    times = sorted({action.time for action in run.holds})
    assert run.trials
    assert min(later - earlier for earlier, later in pairwise(times)) > 1.5


def test_lone_hogs_are_held_without_one():
    run = simulate(topology=TWO_CORES, threads=[hog()] * 3)
    assert (run.trials, run.held > 0.99) == ([], True)


def test_an_observed_thread_is_to_the_others_as_one_that_is_off():
    def others_actions(mode):
        settings = ["rule a.thread=x", f"rule a.mode={mode}"]
        run = simulate(topology=TWO_CORES, threads=[hog(rule=0), hog(), hog()], settings=settings, seconds=20)
        # Not their times, as watching the observed thread keeps the ticks from growing sparse.
        return [(action.thread, action.reason) for action in run.actions if action.thread > 0]

    assert others_actions("observe") == others_actions("off")
    assert (1, "bystander") in others_actions("observe")


@pytest.mark.parametrize("strict", range(3))
@pytest.mark.parametrize("trials", [False, True])
def test_a_group_obeys_its_strictest_member(strict, trials):
    threads = ring("a", 3)
    threads[strict]["rule"] = 0
    settings = ["rule a.thread=x", "rule a.risk=1", f"balancer.trials={trials}"]
    run = simulate(topology=machine(2, 4), threads=threads, settings=settings)
    assert not run.actions
    assert {thread.reason for thread in run.threads} == {"low_risk"}
