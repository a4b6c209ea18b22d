# SPDX-License-Identifier: GPL-2.0-or-later
"""Who is left alone, and when the policy lets go."""

import pytest

from sim.scenario import NO_TRIALS, TWO_CORES, bursty, hog, machine, pipeline, simulate, talkers

# In the order of the bits of Trait.
TRAIT_REASONS = ["unexamined", "system", "realtime", "own_affinity", "throttled", "runtime", "claimed"]
BARS = [({"traits": 1 << bit}, reason) for bit, reason in enumerate(TRAIT_REASONS)]
BARS += [({"traits": 1 << 16}, "unwatched")]


@pytest.mark.parametrize("policy", ["predictive", "ipc"])
@pytest.mark.parametrize(("facts", "reason"), [*BARS, ({"forks": True}, "forker"), ({"start": 2.8}, "too_young")])
def test_a_barred_thread_is_never_held_and_says_why(facts, reason, policy):
    threads = [hog(ipc=1, **facts), hog(ipc=1)]
    run = simulate(topology=machine(2, 2), threads=threads, seconds=3, settings=[f"balancer.policy={policy}"])
    assert run.threads[0].reason == reason
    assert {action.thread for action in run.actions} == {1}


def test_with_preferences_runtimes_and_forkers_may_be_held():
    run = simulate(
        topology=machine(2, 2), threads=[hog(traits=1 << 5), hog(forks=True), hog(traits=1 << 3)], soft=True, seconds=3
    )
    assert [thread.reason for thread in run.threads] == ["at_risk", "at_risk", "own_affinity"]


def test_a_group_is_left_alone_if_most_of_it_is_barred():
    run = simulate(topology=machine(2, 4), threads=talkers("a", 1) + talkers("a", 3, forks=True))
    assert (run.threads[0].home, run.threads[0].reason) == (None, "partners")


def test_without_bpf_only_hogs_are_held():
    run = simulate(topology=machine(2, 4), threads=[hog(), *talkers("a", 3)], untraced=True)
    assert [thread.reason for thread in run.threads] == ["at_risk"] + ["needs_bpf"] * 3


def test_risk_below_the_threshold_starts_no_lease():
    run = simulate(topology=TWO_CORES, threads=[hog(risk=0.49)] * 3, settings=["thresholds.risk=0.5"])
    assert not run.actions
    assert {thread.reason for thread in run.threads} == {"low_risk"}


def test_risk_only_starts_a_lease_and_quiet_ends_it():
    phases = [{"at": 2, "risk": 0.9}, {"at": 3, "risk": 0}, {"at": 6, "duty": 0}]
    run = simulate(topology=TWO_CORES, threads=[hog(risk=0, phases=phases)], settings=NO_TRIALS)
    assert run.times("at_risk")[0] == pytest.approx(2, abs=0.06)
    assert run.times("quiet") == [pytest.approx(7.6, abs=0.6)]


def test_observe_mode_narrows_nothing():
    run = simulate(topology=TWO_CORES, threads=[hog()] * 3, settings=["balancer.mode=observe"])
    assert run.holds
    assert run.held == 0


def test_a_refused_lease_is_seldom_tried_again():
    run = simulate(topology=machine(2, 2), threads=[hog(refuses=True), hog()], seconds=12)
    assert run.threads[0].reason == "refused"
    assert sum(action.thread == 0 for action in run.holds) <= 9
    assert run.threads[1].held > 0.98


def test_a_member_that_refuses_does_not_unsettle_its_group():
    run = simulate(
        topology=machine(2, 4), threads=talkers("a", 1, refuses=True) + talkers("a", 3), seconds=12, settings=NO_TRIALS
    )
    assert run.threads[0].reason == "refused"
    assert sum(action.thread == 0 for action in run.holds) <= 12
    assert min(thread.held for thread in run.threads[1:]) > 0.99


def assert_backs_off(run, reason):
    releases = run.times(reason, thread=0)
    holds = [action.time for action in run.holds if action.thread == 0]
    rests = [min(time for time in holds if time > release) - release for release in releases if release < holds[-1]]
    assert len(rests) >= 3
    assert all(2 << strikes <= rest <= (2 << strikes) + 1 for strikes, rest in enumerate(rests)), rests


def test_stranded_threads_are_let_go_for_ever_longer():
    run = simulate(topology=TWO_CORES, threads=talkers("a", 2, duty=0.4, burst=0.01), seconds=70, settings=NO_TRIALS)
    assert_backs_off(run, "stranded")
    assert run.stranded <= 0.02


def test_a_starved_bystander_ends_leases_for_ever_longer():
    run = simulate(topology=TWO_CORES, threads=[hog(), hog(), hog(bystander=True)], seconds=70)
    assert_backs_off(run, "bystander")
    assert run.threads[2].share >= 0.95 * 2 / 3


@pytest.mark.parametrize("hogs", [99, 299, 799])
def test_the_wait_for_a_turn_in_a_long_queue_is_no_harm(hogs):
    threads = [hog(bystander=True)] + [hog()] * hogs
    run = simulate(topology=TWO_CORES, threads=threads, turn=0.004, step=0.01, warm_up=12, seconds=30)
    assert (run.times("bystander"), run.times("unfair")) == ([], [])
    assert run.held >= 0.98
    assert run.moves <= hogs / 10


def test_a_thread_is_not_left_waiting_when_a_cpu_falls_idle():
    run = simulate(topology=TWO_CORES, threads=[hog(end=3)] * 2 + [hog()] * 2, warm_up=3.02, seconds=4)
    assert run.holds
    assert run.stranded == 0


@pytest.mark.parametrize("policy", ["predictive", "ipc"])
def test_an_overdue_tick_releases_everything(policy):
    threads = [hog(ipc=1)] * 3 + talkers("a", 3, ipc=1)
    settings = [f"balancer.policy={policy}", *NO_TRIALS]
    run = simulate(topology=machine(2, 4), threads=threads, stall_from=3, stall_until=5, seconds=5, settings=settings)
    assert len(run.times("overdue")) == len(threads)
    assert not any(thread.home for thread in run.threads)


@pytest.mark.parametrize(
    "threads",
    [[hog()] * 100, [bursty()] * 60, [thread for name in "abcdefgh" for thread in talkers(name, 8, duty=0.9)]],
    ids=["hogs", "bursty", "groups"],
)
def test_max_moves_holds(threads):
    run = simulate(topology=machine(8, 8), threads=threads, step=0.002, settings=["balancer.max_moves=20"])
    times = [action.time for action in run.holds]
    assert len(times) >= 60
    # A quarter of a second's moves may be saved up, and a group moves as a whole.
    for seconds in (1, 4):
        assert max(sum(start <= time < start + seconds for time in times) for start in times) <= 20 * seconds + 5 + 8


def test_without_trials_a_server_and_the_hogs_that_it_queues_behind_are_left_free():
    threads = pipeline("a", 1, 200e-6, 1000) + [hog()] * 3
    run = simulate(topology=TWO_CORES, threads=threads, step=50e-6, seconds=5, settings=NO_TRIALS)
    assert [(thread.reason, thread.held) for thread in run.threads] == [("serving", 0)] + [("beside_server", 0)] * 3


@pytest.mark.parametrize(("others", "futile"), [([], True), ([bursty(risk=0)], False)])
def test_looking_is_futile_only_if_no_rise_in_risk_would_start_a_lease(others, futile):
    run = simulate(topology=machine(2, 4), threads=talkers("a", 16, duty=0.8) + others, stray=0, seconds=3)
    assert (run.threads[0].reason, run.futile) == ("too_big", futile)
