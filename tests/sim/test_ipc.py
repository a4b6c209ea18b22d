# SPDX-License-Identifier: GPL-2.0-or-later
"""What each policy makes of a fall in IPC."""

import pytest

from sim.scenario import hog, machine, simulate

HUNGRY_FROM_3 = [{"at": 3, "pressure": 0.8}]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("others", "moves"), [(0, 1), (2, 2)], ids=["with room", "by a swap"])
def test_threads_that_contend_are_separated(others, moves, seed):
    threads = [hog(cpu=cpu, ipc=2, phases=HUNGRY_FROM_3) for cpu in (0, 1)] + [hog(cpu=2, ipc=1)] * others
    run = simulate(topology=machine(2, 2), threads=threads, seconds=30, seed=seed)
    assert run.domains(0, 1) != run.domains(1, 1)
    assert min(thread.ipc for thread in run.threads[:2]) > 1.9
    assert run.moves == len(run.times("contention")) == moves


def test_a_move_that_did_not_lift_ipc_is_not_repeated():
    phases = [{"at": 3 * i, "ipc": 1 if i % 2 else 2} for i in range(1, 10)]
    threads = [hog(ipc=2, phases=phases), hog(ipc=1)]
    run = simulate(topology=machine(4, 2), threads=threads, seconds=30)
    assert len(run.times("contention")) == 1


def test_noise_is_not_taken_for_contention():
    run = simulate(topology=machine(4, 2), threads=[hog(ipc=1, risk=0.99)] * 4, seconds=60, ipc_noise=0.1, step=0.005)
    assert run.held > 0.98
    assert run.moves == 0


def published_rule(readings, topology=None):
    """When and where one thread is moved, if it reads each of these for a second."""
    phases = [{"at": second, "ipc": ipc} for second, ipc in enumerate(readings)]
    run = simulate(
        topology=topology or machine(3, 2),
        threads=[hog(phases=phases)],
        seconds=len(readings),
        ipc_noise=0,
        settings=["balancer.policy=ipc"],
    )
    return [(round(action.time), action.home) for action in run.actions]


def test_policy_ipc_moves_to_the_next_domain_at_each_fall():
    assert published_rule([1, 1.5, 1.25, 1.25, 1, 2, 1.75]) == [(2, "2-3"), (4, "4-5"), (6, "0-1")]


def test_policy_ipc_leaves_a_rising_thread_alone():
    assert published_rule([1, 1.25, 1.5, 1.5]) == []


def test_policy_ipc_does_nothing_without_readings():
    run = simulate(topology=machine(2, 2), threads=[hog()], settings=["balancer.policy=ipc"])
    assert (run.actions, run.threads[0].reason) == ([], "no_ipc")


def test_policy_ipc_stays_within_the_node():
    moves = published_rule([2, 1.5, 1], topology="pack:2 numa:1 l3:2 core:2 pu:1")
    assert moves == [(1, "2-3"), (2, "0-1")]
