# SPDX-License-Identifier: GPL-2.0-or-later
"""Threads that wake each other belong together, but never at the price of idle CPUs."""

import pytest

from machines import each_topology, topologies
from sim.scenario import NO_TRIALS, OFF, TWO_CORES, bursty, hog, machine, ring, simulate, talkers

SEEDS = pytest.mark.parametrize("seed", range(3))


@SEEDS
@pytest.mark.parametrize(
    ("topology", "groups", "size", "duty"),
    [
        (TWO_CORES, 2, 2, 0.9),
        (TWO_CORES, 2, 40, 0.2),
        (machine(4, 4), 4, 4, 0.6),
        (machine(4, 4), 2, 4, 0.6),
        (machine(4, 4, smt=2), 4, 6, 0.5),
        *topologies("intel-core2-e5345-no-l3", 4, 2, 0.7),
    ],
)
def test_talking_groups_end_up_in_a_domain_each(topology, groups, size, duty, seed):
    threads = [thread for group in range(groups) for thread in talkers(f"g{group}", size, duty=duty)]
    run = simulate(topology=topology, threads=threads, seed=seed, settings=NO_TRIALS)
    homes = [run.domains(group * size, size) for group in range(groups)]
    assert all(len(home) == 1 for home in homes)
    assert len(set.union(*homes)) == groups
    assert run.moves == 0
    assert run.stranded <= 0.02


@SEEDS
def test_two_groups_that_share_only_a_logger_stay_apart(seed):
    threads = [thread for name in "ab" for thread in talkers(name, 4, also={"log": 30})]
    threads += [{"group": "log", "duty": 0.05}]
    run = simulate(topology=machine(2, 6), threads=threads, seconds=30, seed=seed, settings=NO_TRIALS)
    assert len(run.domains(0, 4)) == len(run.domains(4, 4)) == 1
    assert run.domains(0, 4) != run.domains(4, 4)
    assert not [action for action in run.actions if action.thread < 8 and action.time > run.warm_up]
    assert run.moves <= 1


@SEEDS
def test_a_pipeline_is_one_group(seed):
    threads = [
        {"group": f"{line}{stage}", "duty": 0.6, "wakes": {f"{line}{stage + 1}": 1000}}
        for line in "ab"
        for stage in range(4)
    ]
    run = simulate(topology=machine(2, 4), threads=threads, seed=seed, settings=NO_TRIALS)
    assert run.domains(0, 4) | run.domains(4, 4) == {0, 1}
    assert run.moves == 0


def test_a_group_that_needs_the_whole_machine_is_left_alone():
    run = simulate(topology=machine(2, 4), threads=talkers("a", 16, duty=0.8))
    assert {(thread.home, thread.reason) for thread in run.threads} == {(None, "too_big")}
    assert run.moves == 0


@SEEDS
def test_a_group_too_big_for_one_domain_gets_the_fewest(seed):
    run = simulate(topology=machine(4, 4), threads=talkers("a", 7, duty=0.85), seed=seed, settings=NO_TRIALS)
    assert len(run.domains(0, 7)) == 2
    assert (run.moves, run.stranded) == (0, 0)


@pytest.mark.parametrize("group_by", ["wakeups", "process"])
@pytest.mark.parametrize(("domains", "count"), [(4, 16), (8, 16), (8, 17), (8, 5)])
def test_busy_threads_of_one_process_are_never_squeezed(domains, count, group_by):
    threads = talkers("a", count, duty=1, process=1)
    run = simulate(topology=machine(domains, 4), threads=threads, warm_up=0, settings=[f"balancer.group_by={group_by}"])
    assert min(run.cpu_shares) >= 0.99


def test_a_group_that_grows_gets_more_room():
    threads = talkers("a", 3, duty=0.9) + talkers("a", 4, duty=0.9, start=3)
    run = simulate(topology=machine(4, 4), threads=threads, settings=NO_TRIALS)
    assert len(run.domains(0, 7)) == 2
    assert run.stranded <= 0.02


def test_a_group_outlives_its_first_thread():
    run = simulate(topology=machine(2, 4), threads=talkers("a", 1, end=4) + talkers("a", 3), settings=NO_TRIALS)
    assert len(run.domains(1, 3)) == 1
    assert [action.reason for action in run.actions if action.time > run.warm_up] == ["gone"]


@pytest.mark.parametrize("label", ["process", "cgroup"])
def test_group_by_keeps_silent_threads_together(label):
    threads = [hog(cpu=2 * i % 8 + i // 4, **{label: 1 + i // 3}) for i in range(6)]
    run = simulate(topology=machine(2, 4), threads=threads, settings=[f"balancer.group_by={label}", *NO_TRIALS])
    assert run.domains(0, 3) | run.domains(3, 3) == {0, 1}
    assert (run.moves, run.stranded) == (0, 0)


def test_groups_do_not_share_cores_while_others_idle():
    threads = talkers("a", 4, duty=1) + talkers("b", 4, duty=1) + talkers("c", 4, duty=1, start=1)
    run = simulate(topology=machine(4, 4, smt=2), threads=threads, warm_up=3, settings=NO_TRIALS)
    assert run.held > 0.98
    assert (run.moves, run.misplaced) == (0, 0)


@pytest.mark.parametrize(
    "topology", each_topology("arm-gb10-biglittle", "intel-arrowlake-225u", "intel-raptorlake-1370p")
)
@pytest.mark.parametrize("count", [2, 4, 7])
def test_a_busy_group_is_not_held_on_slow_cores_while_fast_ones_idle(topology, count):
    run = simulate(topology=topology, threads=talkers("a", count, duty=1))
    assert run.misplaced <= 0.02
    assert run.moves <= 2 * count


@pytest.mark.parametrize(
    ("topology", "hogs"),
    [
        *topologies("arm-gb10-biglittle", 10),
        *topologies("intel-arrowlake-225u", 2),
        *topologies("intel-raptorlake-1370p", 6),
    ],
)
@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_group_moves_to_fast_cores_once_they_are_free(topology, hogs, count):
    threads = [hog(end=3)] * hogs + talkers("a", count, duty=1, start=1)
    run = simulate(topology=topology, threads=threads, warm_up=4, settings=NO_TRIALS)
    assert run.domains(hogs, count)
    assert (run.moves, run.misplaced) == (0, 0)


def test_a_group_that_shrinks_gives_up_domains():
    run = simulate(
        topology=machine(8, 4), threads=talkers("a", 7, duty=1) + talkers("a", 8, duty=1, end=3), settings=NO_TRIALS
    )
    assert len(run.domains(0, 7)) == 2


@SEEDS
def test_stray_wake_ups_tie_no_silent_thread_to_a_group(seed):
    run = simulate(
        topology=machine(4, 4), threads=[hog()] * 8 + talkers("a", 3), seconds=30, seed=seed, settings=NO_TRIALS
    )
    assert [thread.group for thread in run.threads] == [*range(8), 8, 8, 8]
    assert run.moves == 0


@SEEDS
@pytest.mark.parametrize(
    "topology", [*each_topology("amd-epyc7451-zen1", "intel-raptorlake-1370p"), machine(4, 4, smt=2)]
)
def test_a_mixed_load_loses_little_and_does_not_flap(topology, seed):
    threads = [hog()] * 3 + [bursty()] * 4 + talkers("a", 6) + talkers("b", 3, duty=0.9) + talkers("c", 8, duty=0.3)
    scenario = {"topology": topology, "threads": threads, "seconds": 30, "seed": seed}
    run, free = simulate(**scenario), simulate(**scenario, settings=OFF)
    assert run.holds
    assert all(held >= 0.95 * unheld for held, unheld in zip(run.cpu_shares, free.cpu_shares, strict=True))
    assert run.moves <= 28 * len(threads) / 2
    assert run.node_crossings == 0


@pytest.mark.parametrize("trials", ["yes", "no"])
def test_a_large_group_that_outlasts_its_neighbour_gets_both_cpus(trials):
    threads = ring("a", 8, jobs=8, program="x") + ring("b", 8, jobs=8, program="x", end=4)
    scenario = {"topology": TWO_CORES, "threads": threads, "noise": 0, "probe_cost": 0, "step": 20e-6, "seconds": 4.5}
    settings = [f"balancer.trials={trials}"]
    assert simulate(**scenario | {"seconds": 4}, warm_up=3.5, settings=settings).held > 0.98
    run, stock = (simulate(**scenario, warm_up=4.1, settings=arm) for arm in (settings, OFF))
    assert run.work >= 0.95 * stock.work


@pytest.mark.parametrize(("duty", "is_alone"), [(0.02, True), (0.3, False)])
def test_a_cpu_bound_thread_is_alone_if_those_that_it_wakes_do_next_to_nothing(duty, is_alone):
    threads = [{"group": "render", "wakes": {"display": 400}}, {"group": "display", "duty": duty, "burst": 0.002}]
    run = simulate(topology=machine(2, 4), threads=threads, seconds=4)
    assert (run.threads[1].group != 0) == is_alone
    assert run.threads[0].held > 0.95 or not is_alone
