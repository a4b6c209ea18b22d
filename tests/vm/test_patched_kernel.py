# SPDX-License-Identifier: GPL-2.0-or-later
"""Our kernel patch, in a guest with lockdep. The counts are of an emulated machine, and say nothing about speed."""

import base64
import json
import re

import pytest

from live.rig import AT_ANY_WAIT, STEADY
from vm import patched_kernel
from vm.guest import ALL_CPUS
from vm.system import Puppet, Unit, await_true
from vm.test_counts import MIGRATION_COST, kernel_count, many_forced_migrations  # noqa: F401

WINDOW_SECONDS = 10
COMPLAINTS = r"WARNING:|BUG:|possible .* detected|suspicious RCU|inconsistent lock"


@pytest.fixture(scope="module", params=patched_kernel.FOLDERS)
def built(request):
    patched_kernel.need_source(request.param)
    return patched_kernel.built(request.param)


@pytest.fixture
def guest(boot, built):
    guest = boot(built / "bzImage", cpus=4)
    yield guest
    # Lockdep switches itself off at its first complaint.
    assert not re.search(COMPLAINTS, guest.run("dmesg")), guest.run("dmesg")
    assert re.search(r"debug_locks: +1", guest.run("cat /proc/lockdep_stats"))


def await_leased(service, *tids):
    def all_held():
        return set(tids) <= {thread["tid"] for thread in service.status()["threads"] if thread["home"]}

    await_true(all_held, f"{tids} are held")


def test_the_selftest_passes(guest, built):
    program = base64.b64encode((built / "selftest").read_bytes()).decode()
    output = guest.run(f"base64 -d <<<{program} >/tmp/selftest; chmod +x /tmp/selftest; nice -n 15 /tmp/selftest")
    assert "pass:13 fail:0" in output


def test_the_tracepoints_forced_count_is_the_kernels(guest, service, many_forced_migrations, record_figure):  # noqa: F811
    puppet = Puppet(guest, "hogs", "AllowedCPUs=0-1")
    puppet.ask("hogs 3")
    pid = min(puppet.tids())
    guest.run(f"kill -STOP {pid}")
    Unit(guest, "daemon", f"plbd --pid {pid} --set balancer.mode=observe", "KillSignal=TERM", "Type=notify")
    before = kernel_count(guest, pid, "nr_forced_migrations")
    guest.run(f"kill -CONT {pid}; sleep 6; kill -STOP {pid}; sleep 1")
    forced = kernel_count(guest, pid, "nr_forced_migrations") - before
    status = service.status()
    record_figure("forced: the tracepoint's, the kernel's", status["verdicts"]["forced"], forced)
    assert status["sources"]["verdicts"] == "tracepoint"
    assert status["verdicts"]["forced"] == status["migrations"]["by_cause"]["forced"] == forced > 0
    assert status["verdicts"]["cache_hot"] > 0


class Crowd:
    """CPU-bound threads on two CPUs of one cache, all cache-hot, and the balancer's verdicts on them."""

    HOME, AWAY = 2, 3
    TRACING = "/sys/kernel/tracing/instances/crowd"

    def __init__(self, guest):
        self.guest = guest
        self.puppet = Puppet(guest, "crowd", f"AllowedCPUs={self.HOME},{self.AWAY}")

    def pinned(self, cpu, count):
        tids = self.puppet.ask(f"hogs {count}")
        self.guest.run("; ".join(f"taskset -pc {cpu} {tid}" for tid in tids))
        return tids

    def unpin(self, tid):
        self.guest.run(f"taskset -pc {self.HOME},{self.AWAY} {tid}")

    def prefer_home(self, tid):
        self.guest.run(f"""perl -e 'exit !!syscall(1000, {tid}, 8, $m = pack("Q", 1 << {self.HOME}), 60000, 0)'""")
        self.unpin(tid)

    def verdicts(self, tid):
        """On pulls to the other CPU, each with the count of failed balances at the time."""
        pattern = rf"pid={tid} verdict=(\w+) .* dst_cpu={self.AWAY} .* nr_balance_failed=(\d+)"
        trace = self.guest.run(f"cat {self.TRACING}/trace")
        return [(verdict, int(failures)) for verdict, failures in re.findall(pattern, trace)]

    def await_refusals(self, tid):
        """Far more than it takes for failed balances to force a pull. Gives the counts of failures."""

        def enough():
            counts = [failures for verdict, failures in self.verdicts(tid) if verdict == "preference"]
            return len(counts) >= 20 and counts

        return await_true(enough, f"the balancer has often left {tid} for its preference")


@pytest.fixture
def crowd(guest):
    event = f"{Crowd.TRACING}/events/sched/sched_balance_verdict"
    guest.run(f"mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; mkdir {Crowd.TRACING}")
    guest.run(
        f"echo 'dst_cpu == {Crowd.AWAY}' >{event}/filter; echo 1 >{event}/enable; echo 2000000000 >{MIGRATION_COST}"
    )
    yield Crowd(guest)
    guest.run(f"rmdir {Crowd.TRACING}; echo 500000 >{MIGRATION_COST}")


def test_a_preference_does_not_force_out_its_neighbour(crowd):
    crowd.pinned(Crowd.AWAY, 2)
    # With two, one is always waiting, so every balance meets a preference.
    *held, neighbour = crowd.pinned(Crowd.HOME, 3)
    for tid in held:
        crowd.prefer_home(tid)
    crowd.unpin(neighbour)
    crowd.guest.run(f": >{Crowd.TRACING}/trace")
    crowd.await_refusals(held[0])
    verdicts = {verdict for verdict, _ in crowd.verdicts(neighbour)}
    assert "hot" in verdicts
    assert "forced" not in verdicts


@pytest.fixture
def held(crowd):
    """It prefers a CPU that it shares with one other thread, beside a CPU that has only one."""
    crowd.pinned(Crowd.AWAY, 1)
    tid, _ = crowd.pinned(Crowd.HOME, 2)
    crowd.prefer_home(tid)
    return tid


def test_a_preference_is_no_failed_balance_even_while_its_thread_runs(crowd, held):
    failures = crowd.await_refusals(held)
    # A stray task can fail a balance now and then.
    assert failures[-1] - failures[0] < len(failures) / 4


def test_a_preferring_thread_is_never_passed_over_as_ineligible(crowd, held):
    """On newer kernels, that would restart the count after which its preference yields."""
    crowd.guest.run(f": >{Crowd.TRACING}/trace")
    crowd.await_refusals(held)
    assert "ineligible" not in {verdict for verdict, _ in crowd.verdicts(held)}


def test_an_imbalance_that_lasts_overrides_preferences(crowd):
    crowd.pinned(Crowd.AWAY, 1)
    held = crowd.pinned(Crowd.HOME, 4)
    for tid in held:
        crowd.prefer_home(tid)
    await_true(lambda: any(verdict == "forced" for tid in held for verdict, _ in crowd.verdicts(tid)), "one is pulled")


def test_leases_are_invisible_need_no_journal_and_lapse_after_sigkill(guest, service):
    service.start(*STEADY, *AT_ANY_WAIT)
    sources = service.status()["sources"]
    assert (sources["verdicts"], sources["binding"]) == ("tracepoint", "sched_setmigration")
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    guest.run("rm -f /dev/shm/go /dev/shm/nproc")
    wait = "until [ -e /dev/shm/go ]; do :; done; nproc >/dev/shm/nproc; while :; do :; done"
    (shell,) = Unit(guest, "shell", f"sh -c '{wait}'").tids()
    await_leased(service, hog, shell)
    guest.run("touch /dev/shm/go")
    assert await_true(lambda: guest.attempt("grep . /dev/shm/nproc 2>&-")[1], "nproc has run") == "4"
    assert guest.masks(hog, shell) == [ALL_CPUS & {0, 1, 2, 3}] * 2
    assert guest.attempt("test -e /run/plbd/journal")[0] == 1

    # A second daemon, which only looks, takes another's preference for a mask of the thread's own.
    Unit(guest, "witness", "plbd --system --runtime-dir /run/witness --set balancer.mode=observe", "Type=notify")

    def preferring():
        threads = json.loads(guest.run("plbctl status --json --runtime-dir /run/witness"))["threads"]
        assert {hog, shell} <= {thread["tid"] for thread in threads}
        return {hog, shell} & {thread["tid"] for thread in threads if thread["reason"] == "own_affinity"}

    # Longer than a preference lasts, unless it is renewed.
    guest.run("sleep 6")
    assert preferring() == {hog, shell}
    service.configure("balancer.mode=off")
    service.crash()
    await_true(lambda: not preferring(), "the preferences have lapsed", seconds=15)


@pytest.mark.parametrize("place", ["kernel", "daemon"])
def test_a_scored_refusal_raises_the_risk_and_in_the_kernel_wakes_the_daemon(guest, service, place):
    service.start(f"sources.scoring={place}", "thresholds.risk=0.9999", "balancer.mode=observe")
    # It gives every refusal a logit of 12.
    alarmist = json.loads((patched_kernel.ROOT / "model/plb_model/shipped-balancer.json").read_text())
    alarmist["networks"]["near"] = [{"weights": [[0]] * 16, "bias": [0]}, {"weights": [[0]], "bias": [12]}]
    hogs = Puppet(guest, "hogs", "AllowedCPUs=0-1").ask("hogs 3")
    service.await_reason(hogs[0], "low_risk")
    guest.run("sleep 2")
    assert (service.status()["sources"]["scoring"], service.status()["leases"]["taken"]) == (place, 0)
    guest.run(f"cat >/tmp/net.json <<'END'\n{json.dumps(alarmist)}\nEND\nplbctl model load /tmp/net.json")
    await_true(lambda: service.status()["leases"]["taken"] > 0, "a lease is taken")
    assert (service.status()["sources"]["early_warnings"] > 0) == (place == "kernel")


def test_it_removes_about_as_many_migrations_as_masks_do(guest, service, record_figure):
    puppet = Puppet(guest, "hogs")
    puppet.ask("hogs 6")
    pid = min(puppet.tids())
    service.start("balancer.mode=off")
    count = f'for t in /proc/{pid}/task/*; do echo "$(<$t/sched)"; done'
    arms = {"off": ["balancer.mode=off"], "masks": ["sources.patch=no"], "preferences": []}
    counts = dict.fromkeys(arms, 0)
    for arm in [*arms, *reversed(arms)]:
        service.reload(*arms[arm])
        windows = guest.run(f"sleep 3; {count}; echo @; sleep {WINDOW_SECONDS}; {count}").split("@")
        before, after = (sum(map(int, re.findall(r"se.nr_migrations +: +(\d+)", text))) for text in windows)
        counts[arm] += after - before
    record_figure("emulated migrations: without plbd, with masks, with preferences", *counts.values())
    assert counts["preferences"] <= counts["off"] / 2
    # What is left comes in bursts, as plbd rotates more while the host runs the guest's CPUs unevenly. It can differ
    # twofold either way, so what is compared is how much each has removed.
    assert counts["off"] - counts["preferences"] >= 0.8 * (counts["off"] - counts["masks"])


def test_a_stress_run_gives_lockdep_nothing_to_say(guest, service):
    service.start(
        "thresholds.risk=0",
        "thresholds.min_age=0",
        "thresholds.min_stay=0",
        "thresholds.max_lag=50ms",
        "sources.scoring=kernel",
    )
    puppet = Puppet(guest, "storm")
    puppet.ask(f"{puppet.ask('hogs 3')[0]} storm")
    talkers = Unit(guest, "talkers", "sh -c 'while hackbench -T -g 2 -f 2 -l 300; do :; done'")
    # Preferences come and go for any thread, as it runs, sleeps, forks or exits, and as cpusets change.
    call = 'syscall(1000, (split "/")[-1] + 0, 8, $m = pack("Q", 1 + rand 15), int rand 50, 0)'
    meddle = f'for (;;) {{ for (glob "/proc/*/task/*") {{ {call} }} }}'
    guest.run(f"cat >/dev/shm/meddle <<'END'\n{meddle}\nEND")
    Unit(guest, "meddler", "perl /dev/shm/meddle")
    for cpus in ("0-1", "1-3", "3", "0-3"):
        talkers.set(f"AllowedCPUs={cpus}")
        guest.run("sleep 4")
    assert service.status()["verdicts"]["preference"] > 0
