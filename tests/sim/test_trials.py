# SPDX-License-Identifier: GPL-2.0-or-later
"""Only what a trial has measured to help is kept."""

from itertools import pairwise

import pytest

from sim.scenario import (
    NO_TRIALS,
    OFF,
    TWO_CORES,
    barrier,
    bursty,
    event_loops,
    hog,
    machine,
    on_one_cpu,
    ring,
    simulate,
    talkers,
)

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


def test_a_loss_is_tried_again_seldom_but_for_ever():
    threads = event_loops("a", 3, {0: 4})
    run = simulate(topology=TWO_CORES, threads=threads, step=20e-6, idle_wake=5e-6, seconds=150, warm_up=0)
    assert {trial.finding for trial in run.trials} == {"loss"}
    assert max(action.time for action in run.holds) > 85
    assert run.held < 0.005
    assert {thread.reason for thread in run.threads} == {"no_gain"}


def test_a_wider_home_is_tried_after_one_cpu_has_lost():
    run = simulate(topology=machine(2, 4), threads=ring("a", 4, job=60e-6, jobs=2), step=15e-6, seconds=3)
    assert [trial.cpus for trial in run.trials[:2]] == [1, 4]


def test_no_difference_is_kept_for_the_migrations_that_it_saves_once_that_is_proved():
    scenario = {
        "topology": TWO_CORES,
        "threads": ring("a", 8, job=1e-3, jobs=8) + ring("b", 8, job=1e-3, jobs=8),
        "step": 250e-6,
    }
    run, stock = (simulate(**scenario, seconds=120, warm_up=90, settings=arm) for arm in ([], OFF))
    kept = [trial for trial in run.trials if trial.kept]
    assert {trial.finding for trial in kept} == {"fewer_migrations"}
    assert min(trial.pairs for trial in kept) > 10
    assert run.migrations < stock.migrations / 2


def test_no_difference_is_let_go_if_it_saves_none():
    run = simulate(topology=machine(2, 4), threads=talkers("a", 2, duty=1), noise=0, seconds=4)
    assert [(trial.finding, trial.cpus) for trial in run.trials] == [("no_difference", 4)]
    assert run.threads[0].home is None


@pytest.mark.parametrize("noise", [0.05, 0.15])
def test_a_loss_of_5_percent_is_seldom_kept_and_a_gain_of_10_is_mostly_found(noise, record_figure):
    def count_kept(gain):
        threads = talkers("a", 3, duty=0.6, burst=0.004, hold_cost=1 - gain)
        scenario = {"threads": threads, "noise": noise, "pmu": True, "seconds": 60, "step": 0.002, "unlogged": True}
        runs = (simulate(machine(2, 4), **scenario, seed=seed) for seed in range(60))
        return sum(any(trial.kept for trial in run.trials) for run in runs)

    losses, gains = count_kept(0.95), count_kept(1.1)
    record_figure("of 60 simulated minutes each, those in which a loss and a gain were ever kept", losses, gains)
    assert losses < 3
    assert gains >= 54


def test_a_kept_plan_is_free_for_one_or_two_percent_of_the_time_for_ever():
    run = simulate(topology=TWO_CORES, threads=ring("a", 2), seconds=200)
    windows = [action.time for action in run.actions if action.thread == 0 and not action.home and action.time > 2]
    assert max(later - earlier for earlier, later in pairwise([*windows, 200])) < 7
    assert 0.975 < run.held < 0.99
    assert len(run.trials) == 1


def test_a_result_that_goes_stale_under_the_same_load_is_overturned():
    threads = ring("a", 2, job=40e-6, phases=[{"at": 20, "hold_cost": 0.25}])
    threads[0]["phases"] = [{**threads[0]["phases"][0], "jobs": 1}]
    run = simulate(topology=TWO_CORES, threads=threads, idle_wake=8e-6, step=10e-6, seconds=40, warm_up=35)
    assert [trial.time for trial in run.trials if trial.kept][-1] < 20
    assert run.held < 0.5


def test_the_order_of_each_pair_is_a_coin_toss():
    def is_held_first(seed):
        run = simulate(topology=TWO_CORES, threads=ring("a", 2), seconds=0.5, warm_up=0, seed=seed)
        return run.holds[0].time < 0.25

    assert 12 <= sum(map(is_held_first, range(40))) <= 28


def test_pools_that_share_cpus_are_judged_in_the_same_windows():
    run = simulate(topology=machine(2, 4), threads=ring("a", 2) + ring("b", 2, allowed="0-5"), seconds=3)
    assert [trial.finding for trial in run.trials] == ["gain"] * 2
    assert max(trial.time for trial in run.trials) < 1.5


def test_services_with_cpus_to_spare_are_judged_each_by_itself():
    threads = ring("a", 2) + ring("b", 4, job=60e-6, jobs=2)
    run = simulate(topology=machine(4, 4), threads=threads, step=15e-6, seconds=3)
    assert {trial.group: trial.finding == "gain" for trial in run.trials if trial.cpus == 1} == {0: True, 2: False}


def test_a_new_connection_needs_no_new_trial():
    threads = [thread for i in range(5) for thread in ring(str(i), 2, program="db", start=2 * i, end=2 * i + 2)]
    run = simulate(topology=TWO_CORES, threads=threads, seconds=10, settings=["thresholds.min_age=0"])
    (first,) = (trial for trial in run.trials if trial.time < 2)
    assert all(trial.pairs > first.pairs for trial in run.trials if trial.time > 2)
    assert min(run.times("faster", 8)) < 8.5


def test_two_servers_each_get_a_cpu_with_their_own_clients():
    def connection(index):
        client, backend = ring(str(index), 2, job=10e-6, program="db", cpu=index // 2 % 2)
        return [{**client, "process": 1 + index % 2}, backend]

    threads = [thread for index in range(8) for thread in connection(index)]
    run = simulate(topology=TWO_CORES, threads=threads, step=10e-6, seconds=1, warm_up=0)
    first = {action.thread: action.home for action in reversed(run.holds)}
    homes = [{first[thread] for thread in range(16) if thread // 2 % 2 == server} for server in (0, 1)]
    assert sorted(map(sorted, homes)) == [["0"], ["1"]]


@pytest.mark.parametrize("setting", ["balancer.mode=observe", "balancer.trials=no"])
def test_no_trial_is_run_when_none_is_wanted(setting):
    run = simulate(topology=machine(2, 4), threads=ring("a", 2), settings=[setting])
    assert run.holds
    assert not run.trials
    assert (run.held > 0) == (setting == "balancer.trials=no")


def test_a_trial_keeps_to_max_moves():
    run = simulate(topology=TWO_CORES, threads=ring("a", 8), settings=["balancer.max_moves=4"], seconds=20)
    times = [action.time for action in run.holds]
    assert run.trials
    # One group may go over the limit, as it is moved whole.
    assert all(later - earlier > 1.5 for earlier, later in zip(times, times[16:], strict=False))


def test_cpu_bound_threads_are_held_without_proof_and_have_control_windows_all_the_same():
    run = simulate(topology=TWO_CORES, threads=[hog()] * 3, seconds=60)
    assert (run.trials, run.held > 0.98) == ([], True)
    assert 4 <= len(run.times("trial", 0)) - sum(hold.reason == "trial" for hold in run.holds if hold.thread == 0) <= 8


def test_a_cpu_bound_threads_lease_ends_when_a_loss_is_proved():
    threads = [hog(hold_cost=0.3, process=1)] * 2
    run = simulate(topology=machine(2, 2), threads=threads, pmu=True, seconds=40, warm_up=30)
    assert [(trial.finding, trial.kept) for trial in run.trials] == [("loss", False)]
    assert run.held < 0.02


def test_an_observed_thread_is_to_the_others_as_one_that_is_off():
    def others_actions(mode):
        settings = ["rule a.thread=x", f"rule a.mode={mode}", *NO_TRIALS]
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
