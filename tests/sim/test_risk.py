# SPDX-License-Identifier: GPL-2.0-or-later
"""A lease that only the forecast speaks for has an end, so that thresholds.risk works as a dial."""

import pytest

from sim.scenario import NO_TRIALS, TWO_CORES, hog, machine, simulate


def spikes(height, every, seconds):
    """The risk is low, but for a fifth of a second now and then."""
    starts = [1 + every * index for index in range(int(seconds / every))]
    return [phase for at in starts for phase in ({"at": at, "risk": height}, {"at": at + 0.2, "risk": 0.01})]


def test_a_steady_thread_is_not_held_for_good_after_one_spike():
    threads = [hog(risk=0.01, phases=spikes(0.25, 30, 30)), hog(risk=0.9)]
    run = simulate(topology=machine(2, 2), threads=threads, seconds=20, warm_up=0)
    assert run.times("low_risk", 0) == [pytest.approx(2.4, abs=0.2)]
    assert run.threads[1].held > 0.95


def test_a_higher_threshold_holds_for_less_of_the_time():
    threads = [hog(risk=0.01, phases=spikes(0.5, 6, 60))] * 3
    held = [
        simulate(topology=TWO_CORES, threads=threads, seconds=60, settings=[f"thresholds.risk={risk}"]).held
        for risk in (0, 0.2, 0.3, 0.45, 0.6)
    ]
    assert held == pytest.approx([1, 0.67, 0.23, 0.07, 0], abs=0.04)


def test_a_risk_that_comes_straight_back_is_looked_at_ever_more_seldom_and_shares_stay_fair():
    run = simulate(topology=TWO_CORES, threads=[hog(risk=0.21)] * 3, seconds=40, warm_up=0, settings=NO_TRIALS)
    assert run.times("low_risk", 0) == pytest.approx([1.2, 3.4, 7.8, 16.4, 33.6], abs=0.8)
    assert run.held > 0.97
    assert min(run.cpu_shares) >= 0.95 * max(run.cpu_shares)


def test_a_control_window_shows_a_risk_too_and_so_prolongs_the_lease():
    run = simulate(topology=TWO_CORES, threads=[hog(risk=0.21)] * 3, seconds=60, warm_up=0)
    assert max(run.times("low_risk", 0)) < 20


def test_a_lease_doubles_although_the_tick_after_its_end_comes_late():
    scenario = {"topology": TWO_CORES, "threads": [hog(risk=0.21)] * 3, "seconds": 6, "warm_up": 0}
    first_end = simulate(**scenario).times("low_risk", 0)[0]
    run = simulate(**scenario, stall_from=first_end + 0.01, stall_until=first_end + 0.7)
    assert run.times("low_risk", 0) == pytest.approx([first_end, first_end + 0.7 + 2.1], abs=0.2)


def test_short_leases_do_not_keep_the_same_threads_behind():
    threads = [hog(risk=0.01, phases=spikes(0.21, 1.7, 60))] * 3
    run = simulate(topology=TWO_CORES, threads=threads, seconds=60)
    assert len(run.times("low_risk", 0)) > 30
    assert min(run.cpu_shares) >= 0.9 * max(run.cpu_shares)


def test_a_saturated_pool_is_freed_all_at_once():
    threads = [hog(risk=0.01, phases=spikes(0.5, 30, 30)), hog(risk=0.01), hog(risk=0.01)]
    run = simulate(topology=TWO_CORES, threads=threads, seconds=12, warm_up=0)
    assert run.times("low_risk") == [pytest.approx(5.1, abs=0.2)] * 3
