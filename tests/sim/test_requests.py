# SPDX-License-Identifier: GPL-2.0-or-later
"""Servers whose requests come at their own rate, and are judged by those requests' times."""

import pytest

from sim.scenario import OFF, TWO_CORES, bursty, cpus_of, hog, machine, pipeline, simulate

EFFICIENCY = ["balancer.goal=efficiency"]


def against_stock(**scenario):
    return simulate(**scenario), simulate(**scenario | {"settings": OFF})


def cpu_time(run):
    return sum(run.cpu_shares)


def tiers(rate, **facts):
    """Each wake-up of another CPU costs time, and CPU time."""
    threads = pipeline("a", 3, 40e-6, rate, **facts)
    return {"topology": machine(1, 4), "threads": threads, "step": 10e-6, "remote_wake": 15e-6}


def workers(count, rates):
    """A thread for each connection. A CPU that has been idle for a while is slow to start."""
    each = {at: rate / count for at, rate in rates.items()}
    threads = [
        thread for i in range(count) for thread in pipeline(str(i), 1, 200e-6, 0, each, program="db", cpu=i % 32)
    ]
    return {"topology": machine(2, 16), "threads": threads, "step": 50e-6, "cold_start": 200e-6}


def test_a_light_stack_gets_cheaper_and_quicker_on_one_cpu():
    run, stock = against_stock(**tiers(1000), idle_wake=50e-6, warm_up=60, seconds=70)
    assert (run.trials[-1].finding, run.trials[-1].cpus, run.trials[-1].signal) == ("lower_latency", 1, "requests")
    assert cpu_time(run) < 0.85 * cpu_time(stock)
    assert run.requests.p50 < 0.7 * stock.requests.p50
    assert run.requests.p99 <= stock.requests.p99


@pytest.mark.parametrize("topology", [TWO_CORES, machine(2, 4)])
@pytest.mark.parametrize(
    ("job", "rate", "idle_wake"), [(200e-6, 1000, 20e-6), (100e-6, 2000, 1e-6), (200e-6, 1900, 20e-6)]
)
def test_requests_are_not_left_to_queue_on_one_cpu(topology, job, rate, idle_wake):
    threads = pipeline("a", 3, job, rate)
    run, stock = against_stock(topology=topology, threads=threads, idle_wake=idle_wake, step=job / 4, seconds=40)
    assert not any(trial.kept and trial.cpus == 1 for trial in run.trials)
    assert run.holds or 3 * job * rate > 1.1
    assert run.requests.p99 <= 1.1 * stock.requests.p99


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ([], None),
        ([*EFFICIENCY, "thresholds.max_latency=5%"], None),
        ([*EFFICIENCY, "thresholds.max_latency=100us"], None),
        ([*EFFICIENCY, "thresholds.max_latency=400%"], 5),
        ([*EFFICIENCY, "thresholds.max_latency=1ms"], 5),
    ],
)
def test_only_efficiency_spends_the_tail_to_save_cpu_time(settings, limit):
    run, stock = against_stock(**tiers(4500), idle_wake=1e-6, warm_up=15, seconds=22, settings=settings)
    assert any(trial.kept and trial.plan == "cpus" for trial in run.trials) == bool(limit)
    assert run.requests.p99 < (limit or 1.1) * stock.requests.p99
    assert not limit or cpu_time(run) < 0.9 * cpu_time(stock)


def test_requests_that_cannot_be_timed_are_judged_by_throughput_and_cpu_time():
    run = simulate(**tiers(1000, multiplexed=True), seconds=10)
    assert {trial.signal for trial in run.trials} == {"messages"}
    assert "lower_latency" not in {trial.finding for trial in run.trials}


def test_a_home_grows_and_shrinks_with_the_load():
    scenario = workers(32, {0: 6000, 40: 30000, 80: 6000})
    run, stock = against_stock(**scenario, seconds=90)

    def width_at(time):
        return [trial.cpus for trial in run.trials if trial.kept and trial.time < time][-1]

    assert {thread.group for thread in run.threads} == {0}
    assert 2 < width_at(40) < 8 < width_at(80) <= 16
    assert len(run.domains(0, 32)) == 1
    assert len(cpus_of(run.threads[0].home)) <= width_at(40) + 1
    # The peak has not cost it what it knew of the light load.
    assert not [trial for trial in run.trials if trial.time > 80 and trial.pairs <= 8]
    assert cpu_time(run) < cpu_time(stock)


def test_a_stack_that_fits_one_cpu_only_without_its_wake_ups_is_tried_beside_light_neighbours():
    neighbours = [bursty(0.3, 0.001, allowed=str(cpu)) for cpu in range(2)]
    threads = pipeline("a", 3, 20e-6, 9000) + neighbours
    run = simulate(topology=TWO_CORES, threads=threads, step=5e-6, remote_wake=35e-6, seconds=12)
    # These neighbours cannot move away, which the requests then show.
    assert ("cpus", "latency") in [(trial.plan, trial.finding) for trial in run.trials]
    assert not any(trial.kept for trial in run.trials)


def test_open_traffic_is_not_tried_under_a_load_that_it_only_passes_through():
    rates = {0: 500, 3: 1500, 6: 4000, 9: 1000}
    threads = pipeline("a", 3, 40e-6, 0, rates)
    run = simulate(topology=machine(1, 4), threads=threads, step=10e-6, remote_wake=15e-6, seconds=20)
    assert 14 < run.holds[0].time < 16


def test_a_server_is_held_beside_the_interrupt():
    threads = pipeline("a", 1, 80e-6, 3000, interrupt=5)
    scenario = {"topology": machine(2, 4), "threads": threads, "step": 20e-6, "remote_wake": 20e-6, "seconds": 15}
    run, stock = against_stock(**scenario, warm_up=10)
    # The simulated kernel then leaves it there, so later pairs find nothing more to gain.
    assert (run.trials[0].plan, run.holds[0].home) == ("interrupt", "5")
    assert run.requests.p50 < 0.9 * stock.requests.p50


@pytest.mark.parametrize(("job", "are_in_the_way"), [(200e-6, False), (400e-6, True)])
def test_hogs_are_not_left_in_the_way_of_a_server(job, are_in_the_way):
    threads = [hog()] * 3 + pipeline("a", 1, job, 1000)
    run, stock = against_stock(topology=TWO_CORES, threads=threads, step=50e-6, seconds=120)
    assert {trial.group for trial in run.trials} == {0, 3}
    assert all(trial.pairs >= 8 for trial in run.trials if trial.kept)
    assert run.threads[0].held < 0.2 or not are_in_the_way
    assert run.requests.p99 <= 1.1 * stock.requests.p99


def test_hogs_stay_free_for_as_long_as_a_server_that_cannot_be_timed_queues_beside_them():
    threads = pipeline("a", 1, 200e-6, 1000, multiplexed=True, end=5) + [hog()] * 3
    run = simulate(topology=TWO_CORES, threads=threads, step=50e-6, seconds=20)
    assert min(hold.time for hold in run.holds if hold.thread > 0 and hold.reason != "trial") > 5
    assert all(thread.home for thread in run.threads[1:])


@pytest.mark.parametrize(
    ("topology", "neighbour"),
    [(machine(1, 8), pipeline("a", 1, 200e-6, 1000)), (TWO_CORES, [bursty(duty=0.1, burst=0.0002)])],
)
def test_hogs_need_no_proof_beside_a_server_that_has_room_or_a_thread_that_only_polls(topology, neighbour):
    run = simulate(topology=topology, threads=neighbour + [hog()] * 3, step=50e-6, seconds=5)
    assert all(thread.held > 0.9 for thread in run.threads[1:])


def test_a_proof_from_before_a_server_came_does_not_keep_hogs_in_its_way():
    threads = [hog()] * 3 + pipeline("a", 1, 800e-6, 300, multiplexed=True, start=200)
    run = simulate(topology=TWO_CORES, threads=threads, step=200e-6, noise=0, warm_up=202, seconds=230)
    assert run.times("rotated")[0] < 200
    assert all(thread.held < 0.5 for thread in run.threads[:3])


def test_the_published_rule_takes_no_notice_of_requests():
    run = simulate(**tiers(3000), settings=["balancer.policy=ipc"], seconds=3)
    assert (run.trials, run.holds) == ([], [])
