# SPDX-License-Identifier: GPL-2.0-or-later
"""A hold gives way at once when the load changes, and comes back with the load that it was proved for."""

import pytest

from sim.scenario import OFF, TWO_CORES, event_loops, machine, ring, simulate


@pytest.mark.parametrize("seed", range(4))
def test_a_peak_after_one_caller_is_not_held_down(seed):
    """The second peak, as the first has a trial of its own."""
    begins = 4 + seed / 30
    threads = event_loops("a", 3, {0: 1, 1.5: 24, 2.5: 1, begins: 24})
    scenario = {"topology": TWO_CORES, "threads": threads, "step": 5e-6, "networked": True, "seed": seed}
    run, stock = (simulate(**scenario, warm_up=begins + 0.2, seconds=4.7, settings=arm) for arm in ([], OFF))
    assert 2.5 < max(run.times("faster")) < begins
    assert run.requests.per_second >= 0.95 * stock.requests.per_second


@pytest.mark.parametrize("peak_seconds", [1.1, 1.3, 6])
def test_the_one_caller_is_held_again_within_a_second_without_a_new_proof(peak_seconds):
    ends = 2 + peak_seconds
    threads = event_loops("a", 3, {0: 1, 2: 24, ends: 1})
    run = simulate(TWO_CORES, threads=threads, step=10e-6, networked=True, seconds=ends + 1)
    assert any(ends < time < ends + 1 for time in run.times("faster"))
    assert not [trial for trial in run.trials if trial.time > ends and trial.pairs <= run.trials[0].pairs]


def test_a_queue_spills_at_once():
    threads = ring("a", 4, job=20e-6) + ring("a", 4, job=20e-6, jobs=0)
    threads = [{**thread, "phases": [{"at": 3, "jobs": 4}]} for thread in threads]
    scenario = {"topology": machine(1, 4), "threads": threads, "step": 10e-6, "warm_up": 3, "seconds": 3.05}
    run, stock = (simulate(**scenario, settings=arm) for arm in ([], OFF))
    assert run.trials[0].finding == "gain"
    assert run.work >= 0.85 * stock.work


def test_a_long_turn_spills_and_the_home_closes_again_without_a_tick():
    def thread(first):
        phases = [{"at": 3, "job": 8e-3, "jobs": 1}, {"at": 3.008, "job": 10e-6, "jobs": first}]
        return {"group": "a", "job": 10e-6, "jobs": first, "phases": phases}

    scenario = {"topology": TWO_CORES, "threads": [thread(1), thread(0)], "step": 5e-6, "stall_from": 2.9}
    burst = simulate(**scenario, stall_until=4, warm_up=3, seconds=3.008)
    assert sum(burst.cpu_shares) > 1.8
    after, before = (simulate(**scenario, stall_until=4, warm_up=at, seconds=at + 0.05) for at in (3.02, 2.94))
    assert after.work == pytest.approx(before.work, rel=0.15)


def test_a_plan_for_one_connection_is_not_taken_for_many():
    threads = [thread for i in range(12) for thread in ring(str(i), 2, program="db", start=2 * (i > 0))]
    run = simulate(TWO_CORES, threads=threads, step=10e-6, seconds=3, settings=["thresholds.min_age=0"])
    assert run.trials[0].finding == "gain"
    assert 2 < min(time for time in run.times("new_load", 0) if time > 2) < 2.5


def test_the_proof_for_one_caller_does_not_speak_for_as_many_requests_at_their_own_rate():
    threads = ring("a", 3, job=40e-6, jobs=0)
    threads[0] |= {"phases": [{"at": 0, "jobs": 1}, {"at": 4, "jobs": 0, "rate": 5500}]}
    run = simulate(machine(1, 4), threads=threads, step=10e-6, networked=True, warm_up=4.5, seconds=12)
    assert (run.trials[0].finding, run.trials[0].time < 4) == ("gain", True)
    assert next(trial for trial in run.trials if trial.time > 4).pairs < 5
    assert not [time for time in run.times("faster") if time > 4.5]
