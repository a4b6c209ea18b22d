# SPDX-License-Identifier: GPL-2.0-or-later
"""The simulated machine itself. What a policy achieves there means nothing unless these hold."""

import math
import statistics

import pytest

from sim.scenario import OFF, TWO_CORES, event_loops, hog, on_one_cpu, pipeline, ring, simulate


def test_the_noise_is_as_measured():
    """Windows of 0.1 s differed by about 4% when one followed the other, and by about 7% seconds apart."""

    def log_work(seed, start):
        run = simulate(
            TWO_CORES, threads=[hog()], settings=OFF, seed=seed, warm_up=start, seconds=start + 0.1, step=0.002
        )
        return math.log(run.work)

    windows = [[log_work(seed, start) for start in (0, 0.1, 3)] for seed in range(100)]
    near, far = (statistics.stdev(works[0] - works[later] for works in windows) for later in (1, 2))
    assert (near, far) == pytest.approx((0.04, 0.07), rel=0.25)


@pytest.mark.parametrize("bystander", [False, True])
def test_the_probes_slow_every_wake_up_while_they_are_attached(bystander):
    """The hog is held, which keeps the one on switches attached, with the watch on syscalls."""
    threads = [hog(cpu=1), *ring("a", 2, job=3e-6, allowed="0", bystander=bystander)]
    scenario = {"topology": "l3:1 l2:3 core:1 pu:1", "threads": threads, "noise": 0, "seconds": 4}
    run, stock = simulate(**scenario), simulate(**scenario, settings=OFF)
    assert run.threads[0].held > 0.98
    assert run.threads[1].work / stock.threads[1].work == pytest.approx(3 / 3.375, abs=0.01)


def test_requests_at_random_times_queue_as_theory_says():
    """At half load, a server with an even job has a mean wait of half a job, and half of the requests have none."""
    run = simulate(
        TWO_CORES, threads=pipeline("a", 1, job=1e-3, rate=500), settings=OFF, noise=0, step=20e-6, seconds=30
    )
    assert run.requests.per_second == pytest.approx(500, rel=0.03)
    assert run.requests.p50 == pytest.approx(1.15e-3, rel=0.1)
    assert run.requests.p99 == pytest.approx(4.4e-3, rel=0.2)


def test_requests_keep_coming_when_the_server_falls_behind_and_outlast_a_change_of_rate():
    """A second at twice its capacity leaves a second of work, which it still has half of at the end."""
    threads = pipeline("a", 1, job=1e-3, rate=2000, rates={1: 500})
    run = simulate(TWO_CORES, threads=threads, settings=OFF, noise=0, step=20e-6, warm_up=1, seconds=2)
    assert run.requests.per_second == pytest.approx(1000, rel=0.03)
    assert run.requests.p99 == pytest.approx(1, rel=0.1)


def test_event_loops_on_one_cpu_hide_their_queue():
    def run(callers, place):
        threads = place(event_loops("a", 3, {0: callers}))
        return simulate(TWO_CORES, threads=threads, settings=OFF, step=5e-6, warm_up=0.1, seconds=0.5)

    one, peak = run(1, on_one_cpu), run(24, on_one_cpu)
    assert one.requests.per_second > 1.5 * run(1, list).requests.per_second
    assert peak.requests.per_second < 0.7 * run(24, list).requests.per_second
    assert peak.requests.p50 == pytest.approx(24 * one.requests.p50, rel=0.15)
    assert max(one.stranded, peak.stranded) < 0.02
