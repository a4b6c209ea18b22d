# SPDX-License-Identifier: GPL-2.0-or-later
"""Whoever stops the kernel's forced migrations owes their fairness."""

import pytest

from sim.scenario import NICE_5_WEIGHT, NO_TRIALS, OFF, TWO_CORES, bursty, hog, machine, simulate, talkers


@pytest.mark.parametrize("untraced", [False, True])
@pytest.mark.parametrize(
    ("topology", "cpus", "hogs", "most_moves"),
    [
        (TWO_CORES, 2, 3, 20),
        (TWO_CORES, 2, 5, 20),
        (machine(2, 4), 8, 12, 80),
        (machine(2, 4), 8, 9, 40),
        (machine(2, 4), 8, 15, 60),
    ],
)
def test_equal_hogs_get_equal_shares_with_few_moves(topology, cpus, hogs, most_moves, untraced):
    run = simulate(topology=topology, threads=[hog()] * hogs, seconds=12, untraced=untraced)
    assert run.held > 0.98
    assert run.cpu_shares == pytest.approx([cpus / hogs] * hogs, rel=0.1)
    assert min(run.cpu_shares) >= 0.9 * max(run.cpu_shares)
    assert run.moves <= most_moves
    assert run.stranded == 0


def test_hogs_that_divide_evenly_are_never_moved():
    run = simulate(topology=machine(2, 2), threads=[hog()] * 8, seconds=30)
    assert run.held > 0.98
    assert run.moves == 0


@pytest.mark.parametrize(("topology", "cpus", "hogs"), [(TWO_CORES, 2, 2), (TWO_CORES, 2, 3), (machine(2, 2), 4, 6)])
def test_a_niced_thread_keeps_its_share(topology, cpus, hogs):
    run = simulate(topology=topology, threads=[hog(weight=NICE_5_WEIGHT)] + [hog()] * hogs, seconds=22)
    weights = [NICE_5_WEIGHT] + [1024] * hogs
    assert run.held > 0.9
    assert run.cpu_shares == pytest.approx([cpus * weight / sum(weights) for weight in weights], rel=0.1)


def test_three_groups_on_two_domains_share_fairly():
    threads = [thread for name in "abc" for thread in talkers(name, 6, duty=1)]
    run = simulate(topology=machine(2, 4), threads=threads, seconds=22, settings=NO_TRIALS)
    assert run.held > 0.9
    assert min(run.cpu_shares) >= 0.9 * max(run.cpu_shares)


@pytest.mark.parametrize(("topology", "cpus", "hogs"), [(TWO_CORES, 2, 2), (TWO_CORES, 2, 4), (machine(2, 4), 8, 11)])
def test_a_bystander_keeps_its_fair_share(topology, cpus, hogs):
    # The simulated kernel's own shares wander by a fifth, so one run would say little.
    threads = [hog(bystander=True)] + [hog()] * hogs
    runs = [simulate(topology=topology, threads=threads, seconds=40, seed=seed) for seed in range(5)]
    assert all(run.holds for run in runs)
    assert sum(run.threads[0].share for run in runs) / len(runs) >= 0.93 * cpus / (hogs + 1)


HOG_WITH_HELPER = talkers("a", 1, duty=1, rate=200) + talkers("a", 1, duty=0.03, rate=200)


def test_a_hog_with_a_helper_takes_its_turn_without_being_moved_to_and_fro():
    threads = [*HOG_WITH_HELPER, hog(), hog(), bursty(duty=0.06, burst=0.002)]
    run = simulate(topology=TWO_CORES, threads=threads, seconds=32, settings=NO_TRIALS)
    hogs = [run.cpu_shares[index] for index in (0, 2, 3)]
    assert min(hogs) >= 0.9 * max(hogs)
    assert len(run.times("rotated")) <= 55
    assert not run.times("rotated", thread=4)


def test_a_hog_with_a_helper_keeps_its_share_when_it_is_left_free_beside_held_hogs():
    threads = [*({**thread, "rule": 0} for thread in HOG_WITH_HELPER), hog(), hog(), bursty(0.06, 0.002)]
    scenario = {"topology": TWO_CORES, "threads": threads, "seconds": 30}
    arms = (["rule a.thread=x", "rule a.risk=1"], OFF)
    runs, stock = ([simulate(**scenario, seed=seed, settings=arm) for seed in range(5)] for arm in arms)
    assert all(run.threads[0].held == 0 and run.times("at_risk", thread=2) for run in runs)
    assert sum(run.cpu_shares[0] for run in runs) >= 0.93 * sum(run.cpu_shares[0] for run in stock)
