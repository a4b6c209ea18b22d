# SPDX-License-Identifier: GPL-2.0-or-later
"""Services under a quota, and on machines with several caches."""

import pytest

from machines import cache, core, pieces, write_xml
from sim.scenario import OFF, TWO_CORES, bursty, cpus_of, hog, machine, ring, simulate

TRAIT_VCPU = 1 << 14


def homes(run):
    return {thread.home for thread in run.threads}


def two_caches(path, megabytes):
    """Two L3s with four cores each."""
    halves = zip(megabytes, pieces(0, 8, 4), strict=True)
    path.write_text(write_xml(*(cache(3, size << 10, map(core, cpus)) for size, cpus in halves)))
    return path


def test_a_thread_that_is_too_light_to_hold_is_not_watched_closely():
    run = simulate(topology=TWO_CORES, threads=[bursty(duty=0.15, burst=0.0002)], step=0.0002, seconds=3)
    assert (run.threads[0].reason, run.futile) == ("quiet", True)


def test_connections_are_groups_of_their_own_and_an_event_loop_joins_all_its_partners():
    pairs = [thread for name in "abcd" for thread in ring(name, 2, job=20e-6)]
    run = simulate(topology=machine(1, 8), threads=pairs, seconds=4)
    assert [thread.group for thread in run.threads] == [0, 0, 2, 2, 4, 4, 6, 6]
    assert len(homes(run)) == 4
    assert {thread.reason for thread in run.threads} == {"faster"}

    loop = [{"group": "loop", "duty": 0.5, "wakes": {"workers": 20000}}]
    workers = [{"group": "workers", "duty": 0.05, "wakes": {"loop": 400}}] * 50
    run = simulate(topology=machine(2, 8), threads=loop + workers, seconds=4)
    assert {thread.group for thread in run.threads} == {0}


def test_a_busy_service_stays_packed_while_its_wake_ups_are_seldom_sampled_and_is_freed_when_they_end():
    threads = ring("a", 2, job=10e-6, phases=[{"at": 10, "job": 0}])
    run = simulate(topology=TWO_CORES, threads=threads, networked=True, seconds=11)
    releases = [action.time for action in run.actions if not action.home and action.reason != "trial"]
    assert min(time for time in releases if time > 1.5) == pytest.approx(10.1, abs=0.1)


def wide_service(quota):
    return [bursty(duty=0.5, burst=0.001, quota=quota)] * 16


@pytest.mark.parametrize(("quota", "width"), [(0.5, 1), (2, 2), (2.5, 3), (4, 4)])
@pytest.mark.parametrize("topology", [machine(2, 8, smt=2), "l3:1 l2:16 core:1 pu:1"])
def test_a_wide_service_is_offered_as_many_cpus_as_its_quota(topology, quota, width):
    run = simulate(topology=topology, threads=wide_service(quota), step=0.0005, seconds=4)
    assert {thread.group for thread in run.threads} == {0}
    assert {len(cpus_of(action.home)) for action in run.holds} == {width}
    assert run.trials[0].cpus == width


def test_a_home_that_ends_the_stalls_is_in_one_cache_on_whole_cores_and_outlasts_them():
    threads = [{**thread, "hold_cost": -0.3} for thread in wide_service(4)]
    scenario = {"topology": machine(2, 8, smt=2), "threads": threads, "step": 0.0005, "seconds": 25, "pmu": True}
    run = simulate(**scenario, warm_up=5)
    assert run.trials[-1].finding == "gain"
    (home,) = homes(run)
    assert len(run.domains(0, 16)) == 1
    assert len({cpu // 2 for cpu in cpus_of(home)}) == 4
    assert run.held > 0.9
    assert run.work > 0.97 * simulate(**scenario, warm_up=5, settings=OFF).work


@pytest.mark.parametrize(("threads", "trials"), [([hog(quota=0.5)], True), (wide_service(2), False)])
def test_a_quota_that_no_home_can_be_tried_for_is_left_alone(threads, trials):
    run = simulate(topology=machine(2, 8), threads=threads, settings=[f"balancer.trials={trials}"], seconds=4)
    assert (run.held, {thread.reason for thread in run.threads}) == (0, {"throttled"})


def connections(count, **facts):
    """They begin in different caches."""
    return [thread for i in range(count) for thread in ring(f"c{i}", 2, job=20e-6, cpu=i % 2 * 4 + i // 2, **facts)]


@pytest.mark.parametrize(("count", "caches"), [(3, 1), (6, 2)])
def test_a_service_that_fits_one_cache_stays_in_one(count, caches):
    run = simulate(topology=machine(2, 4), threads=connections(count, program="db"), seconds=6)
    assert len(homes(run)) == count
    assert len({domain for thread in run.threads for domain in thread.domains}) == caches


def test_different_services_are_not_drawn_together():
    threads = [{**thread, "cgroup": 1 + index // 2} for index, thread in enumerate(connections(2, program="db"))]
    run = simulate(topology=machine(2, 4), threads=threads, seconds=3)
    assert run.domains(0, 2) != run.domains(2, 2)


def test_a_larger_cache_is_proposed_where_no_migration_is_expected(tmp_path):
    threads = ring("a", 3, job=2e-3, jobs=2, cache_need=0.5, risk=0)
    scenario = {"topology": two_caches(tmp_path / "x3d", [32, 96]), "threads": threads, "seconds": 6}
    run = simulate(**scenario)
    assert {action.home for action in run.holds} == {"4-7"}
    assert run.work > 1.3 * simulate(**scenario, settings=OFF).work
    assert not simulate(topology=two_caches(tmp_path / "plain", [32, 32]), threads=threads, seconds=6).trials


def test_a_virtual_machines_cpus_are_placed_together():
    threads = [bursty(duty=0.6, process=1 + i % 2, cpu=i, traits=TRAIT_VCPU) for i in range(6)]
    run = simulate(topology=machine(2, 4), threads=threads, seconds=6)
    assert [thread.group for thread in run.threads] == [0, 1] * 3
    first = {action.thread: action.home for action in reversed(run.holds)}
    assert {first[0], first[1]} == {"0-3", "4-7"}
    assert [first[thread] for thread in range(6)] == [first[0], first[1]] * 3
