# SPDX-License-Identifier: GPL-2.0-or-later
"""Lone threads: where they are held, and that they stay there."""

import pytest

from machines import each_topology, topologies
from sim.scenario import NO_TRIALS, OFF, TWO_CORES, bursty, hog, machine, ring, simulate, talkers

CORES = {
    "amd-epyc7451-zen1": 48,
    "amd-epyc9654-zen4": 192,
    "arm-gb10-biglittle": 20,
    "intel-arrowlake-225u": 12,
    "intel-cascadelake-6230-interleaved": 40,
    "intel-core2-e5345-no-l3": 8,
    "intel-raptorlake-1370p": 14,
    "itanium-no-caches-v1": 8,
    "opteron-cgroup2-restricted": 6,
    "power9-smt4-gpu-numa-v1": 40,
    "xeon-4s-offline-cpus": 6,
}


@pytest.mark.parametrize("fullness", [0.5, 1])
@pytest.mark.parametrize("topology", each_topology(*CORES))
def test_hogs_settle_on_the_best_cores_of_a_real_machine(topology, fullness):
    run = simulate(topology=topology, threads=[hog()] * int(CORES[topology.stem] * fullness), seconds=4, step=0.005)
    assert run.held > 0.98
    assert (run.moves, run.stranded, run.misplaced, run.node_crossings) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    ("topology", "count"),
    [
        (machine(2, 4, smt=2), 16),
        (machine(4, 2), 16),
        *topologies("intel-raptorlake-1370p", 20),
        *topologies("intel-arrowlake-225u", 14),
        *topologies("arm-gb10-biglittle", 20),
    ],
)
@pytest.mark.parametrize("leavers", ["first", "last"])
def test_hogs_take_the_better_cores_that_others_leave(topology, count, leavers):
    threads = [hog(end=2)] * (count - 6) + [hog()] * 6
    run = simulate(topology=topology, threads=threads if leavers == "first" else threads[::-1], warm_up=4, seconds=8)
    assert sum(thread.home is not None for thread in run.threads) == 6
    assert (run.stranded, run.misplaced) == (0, 0)


def test_arrivals_and_exits_leave_no_cpu_idle_beside_a_queue():
    threads = [hog(start=0.3 * i, end=0.3 * i + 1.5 + i % 4) for i in range(40)]
    run = simulate(topology=machine(2, 4), threads=threads, seconds=14)
    assert len({action.thread for action in run.holds}) >= 30
    assert run.stranded <= 0.02


def test_a_thread_that_changes_phase_does_not_flap():
    phases = [{"at": second, "duty": 0.4 if second % 2 else 1} for second in range(1, 20)]
    run = simulate(topology=machine(2, 4), threads=[hog(phases=phases)] * 4, seconds=20)
    assert run.held > 0.5
    assert run.moves <= 2 * 4 * len(phases)
    assert run.stranded <= 0.02


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("topology", "count"), [(TWO_CORES, 5), (machine(4, 4), 12), (machine(4, 4), 30)])
def test_bursty_threads_lose_little_and_do_not_flap(topology, count, seed):
    scenario = {"topology": topology, "threads": [bursty()] * count, "seconds": 30, "seed": seed}
    run, free = simulate(**scenario), simulate(**scenario, settings=OFF)
    assert run.holds
    assert sum(run.cpu_shares) >= 0.97 * sum(free.cpu_shares)
    assert run.migrations <= 1.1 * free.migrations + 4 * count


TWO_NODES = "pack:2 numa:1 l3:2 core:2 pu:1"
# The even threads start on one node and the odd ones on the other, which they then leave empty.
LOPSIDED = [hog(cpu=4, end=2) if i % 2 else hog(cpu=0) for i in range(12)]


def test_no_move_crosses_a_node_and_the_kernel_gets_to_make_it():
    run = simulate(topology=TWO_NODES, threads=LOPSIDED, warm_up=4)
    assert run.holds
    assert run.node_crossings == 0
    assert min(run.cpu_shares[::2]) >= 0.95


def test_the_operator_may_allow_moves_between_nodes():
    run = simulate(topology=TWO_NODES, threads=LOPSIDED, warm_up=4, settings=["topology.cross_numa=yes"])
    assert run.node_crossings > 0
    assert min(run.cpu_shares[::2]) >= 0.95


def test_a_group_that_straddles_nodes_is_not_pulled_across():
    threads = talkers("a", 11, duty=0.2, cpu=0) + talkers("a", 1, duty=0.2, cpu=16)
    run = simulate(topology="pack:2 numa:1 l3:2 core:8 pu:1", threads=threads)
    assert len({thread.group for thread in run.threads}) == 1
    assert run.node_crossings == 0


def test_groups_that_merge_are_not_pulled_across_nodes():
    threads = talkers("a", 3, cpu=0, also={"b": 1000}) + talkers("b", 3, cpu=8, start=3)
    run = simulate(topology="pack:2 numa:1 l3:1 core:8 pu:1", threads=threads)
    assert run.holds
    assert len({thread.group for thread in run.threads}) == 1
    assert run.node_crossings == 0


def test_homes_lie_within_the_mask_and_the_usable_cpus():
    run = simulate(topology=machine(2, 4), threads=[hog(allowed="2-7")] * 3, settings=["topology.cpus=0-5"])
    assert run.holds
    assert {action.home for action in run.holds} <= {"2", "3", "4", "5"}


def test_a_pair_is_held_although_one_of_them_runs_on_a_cpu_that_is_in_no_home():
    run = simulate(topology=TWO_CORES, threads=ring("a", 2), settings=["topology.cpus=1"], seconds=5)
    assert [thread.home for thread in run.threads] == ["1", "1"]


def test_2048_cpus():
    threads = [hog(cpu=2 * i) for i in range(512)]
    for group in range(32):
        threads += talkers(f"g{group}", 6, cpu=1024 + 32 * group, burst=0.02)
    run = simulate(
        topology="pack:8 numa:1 l3:16 core:8 pu:2", threads=threads, seconds=3, step=0.01, settings=NO_TRIALS
    )
    assert run.held > 0.98
    assert all(len(run.domains(512 + 6 * group, 6)) == 1 for group in range(32))
    assert (run.stranded, run.node_crossings) == (0, 0)


def test_the_same_seed_gives_the_same_result():
    threads = [hog(ipc=1, pressure=1)] * 3 + [bursty()] * 4 + talkers("a", 4)
    first, again, other = (simulate(topology=machine(2, 3), threads=threads, seed=seed) for seed in (1, 1, 2))
    first.cost = again.cost = other.cost = None
    assert first == again != other
