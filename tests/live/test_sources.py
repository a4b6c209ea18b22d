# SPDX-License-Identifier: GPL-2.0-or-later
"""What the kernel side reports, against the kernel's own figures."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import pytest

from live.rig import AT_ANY_RISK, IS_HELD, PUPPET, STEADY, await_held, is_narrowed, mask, run_seconds
from plb_model import traces
from support import DEFAULTS, PLBCTL, PLBD, eventually, overrides, plbctl

HOP = """
import os, sys, time
time.sleep(0.2)
first, second = sorted(os.sched_getaffinity(0))
for cpu in [first, second] * 50:
    os.sched_setaffinity(0, {cpu})
print(open("/proc/self/sched").read())
"""
SPIN = "import time\nend = time.monotonic() + 1.5\nwhile time.monotonic() < end: pass"


def run_summary(tmp_path, *command, settings=()):
    output = tmp_path / "summary.json"
    done = plbctl("run", *DEFAULTS, *overrides(settings), "--json", "--output", output, "--", *command)
    return json.loads(output.read_text()), done.stdout


def test_migrations_agree_with_the_kernels_count(needs_bpf, start_load, tmp_path):
    start_load("pair", "timer")
    summary, printed = run_summary(tmp_path, sys.executable, "-c", HOP, settings=["balancer.mode=observe"])
    counted = re.search(r"se.nr_migrations\s*:\s*(\d+)", printed)
    if not counted:
        pytest.skip("this kernel has no /proc/PID/sched")
    migrations = summary["migrations"]
    assert migrations["by_cause"]["affinity"] in (99, 100)
    # The kernel's count begins at the fork, a little before ours.
    assert int(counted[1]) - 3 <= migrations["total"] <= int(counted[1])
    assert sum(migrations["by_distance"].values()) == migrations["total"]
    assert migrations["by_distance"]["unknown"] == migrations["by_cause"]["unknown"] == 0


def count_sleeps(pid):
    statuses = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1]) for status in statuses)


def test_the_balancers_moves_are_told_from_wake_ups(needs_bpf, start_load, start_daemon):
    load = start_load("hogs 3")
    sleeps_before = count_sleeps(load.pid)
    daemon = start_daemon(load, "balancer.mode=observe")

    def pulls():
        causes = daemon.status()["migrations"]["by_cause"]
        return causes if causes["forced"] + causes["active_balance"] + causes["pull"] >= 3 else None

    causes = eventually(pulls, "the kernel has balanced them", seconds=60)
    assert causes["affinity"] == 0
    # Even a hog sleeps now and then, as on a page fault. The main thread was asleep already.
    assert causes["wakeup"] <= count_sleeps(load.pid) - sleeps_before + 1


def test_threads_that_wake_each_other_are_a_group_and_timers_make_no_edge(needs_bpf, start_load, start_daemon):
    load = start_load()
    pairs = [load.ask("pair"), load.ask("pair")]
    (timer,) = load.ask("timer")
    # A trial may find that these homes do not help, and free the pairs.
    daemon = start_daemon(load, *STEADY, "balancer.trials=no")

    def groups():
        leaders = {thread["tid"]: thread["group"] for thread in daemon.status()["threads"]}
        return [leaders.get(tid) for tid in [*pairs[0], *pairs[1], timer]]

    expected = [min(pairs[0])] * 2 + [min(pairs[1])] * 2 + [timer]
    eventually(lambda: groups() == expected, "the pairs are found")
    daemon.await_ticks(20)
    assert groups() == expected
    eventually(lambda: all(is_narrowed(left) and mask(left) == mask(right) for left, right in pairs), "each has a home")


def test_a_timer_that_interrupts_a_hog_is_not_woken_by_it(needs_bpf, start_load, tmp_path):
    load = start_load("hogs 2", "timer")
    plbctl("record", *DEFAULTS, "--output", tmp_path / "trace.csv", "--pid", load.pid, "--duration", "1s")
    table = pd.read_csv(tmp_path / "trace.csv")
    assert (table["switches"] - table["preemptions"])[table["tid"] == load.tids[-1]].sum() > 50
    assert table["wakes"].isna().all()


def test_threads_that_always_run_just_after_another_are_seen(needs_bpf, start_load, two_cpus, tmp_path):
    load = start_load("burst 5", prefix=("taskset", "-c", str(max(two_cpus))))
    plbctl("record", *DEFAULTS, "--output", tmp_path / "t.csv", "--pid", load.pid, "--duration", "1s")
    assert set(pd.read_csv(tmp_path / "t.csv")["tid"]) >= set(load.tids)


def test_run_and_wait_agree_with_the_kernel(start_load, source, tmp_path):
    load = start_load("hogs 4")
    before = sum(map(run_seconds, load.tids))
    plbctl(
        "record", *DEFAULTS, *overrides(source), "--output", tmp_path / "t.csv", "--pid", load.pid, "--duration", "2s"
    )
    ran = sum(map(run_seconds, load.tids)) - before
    table = pd.read_csv(tmp_path / "t.csv").query("tid in @load.tids")
    assert set(table["tid"]) == set(load.tids)
    assert 0.5 * ran < table["run_ns"].sum() / 1e9 <= ran
    # They never sleep, so every moment is one or the other, unless a hypervisor took it.
    assert 0.6 < (table["run_ns"] + table["wait_ns"]).sum() / table["span_usec"].sum() / 1000 < 1.05
    assert table["preemptions"].sum() == table["switches"].sum() > 0
    assert all(not is_narrowed(tid) for tid in load.tids)


def test_a_threads_weight_is_its_claim_on_the_cpu(needs_bpf, start_load, two_cpus, tmp_path):
    """With autogroup, each session is a group of its own, and so its three threads get as much as the other's one."""
    script = f"(echo hogs 3; sleep 60) | setsid {PUPPET} & (echo hogs 1; sleep 60) | setsid {PUPPET} & read -r _"
    load = start_load(prefix=("taskset", "-c", str(min(two_cpus)), "sh", "-c"), program=script)
    hogs = [int(word) for _ in range(2) for word in load.process.stdout.readline().split()]
    plbctl("record", *DEFAULTS, "--output", tmp_path / "t.csv", "--pid", load.pid, "--duration", "3s")
    threads = pd.read_csv(tmp_path / "t.csv").query("tid in @hogs").groupby("tid")
    weights, times = threads["weight"].median(), threads["run_ns"].sum()
    assert len(hogs) == 4
    assert list(weights / weights.sum()) == pytest.approx(list(times / times.sum()), abs=0.07)


def test_a_recorded_command_can_be_trained_on(tmp_path):
    crowd = f"for i in 1 2 3; do {sys.executable} -c '{SPIN}' & done; wait; exit 3"
    eager_rule = overrides([*AT_ANY_RISK, "rule a.process=*", "rule a.mode=balance"])
    plbctl("record", *DEFAULTS, *eager_rule, "--output", tmp_path / "trace.csv", "--", "sh", "-c", crowd, expect=3)
    assert len(traces.read_examples(tmp_path / "trace.csv").features) > 20
    table = pd.read_csv(tmp_path / "trace.csv")
    assert not table["held"].any()
    assert table["ipc"].isna().all() or (table["ipc"].dropna() > 0).all()


def test_a_sleeping_daemon_is_woken_by_work(needs_bpf, start_load, start_daemon):
    load = start_load()
    daemon = start_daemon(load, *STEADY, "balancer.interval=10ms")

    def ticks_in_a_hundred_intervals():
        before = daemon.status()["ticks"]
        time.sleep(1)
        return daemon.status()["ticks"] - before

    # A neighbour that starts to switch fast earns a closer look, so the first second may not be a quiet one.
    eventually(lambda: ticks_in_a_hundred_intervals() < 10, "the daemon sleeps")
    await_held(*load.ask("hogs 1"))


def attached_tracepoints(pid):
    # A descriptor may be closed between the listing and the read, which grep passes over.
    found = subprocess.run(["grep", "-rhs", "^tp_name:", f"/proc/{pid}/fdinfo"], capture_output=True, text=True)
    return set(found.stdout.split()[1::2])


def test_the_hot_probes_leave_while_threads_switch_fast_and_come_back_for_other_work(
    needs_bpf, start_load, start_daemon
):
    script = f"taskset -c {min(mask(0))} perf bench sched pipe -l 2000000000 >/dev/null & echo $!; exec {PUPPET}"
    load = start_load(program=script, prefix=["sh", "-c"])
    ping_pong = int(load.process.stdout.readline())
    daemon = start_daemon(load, *STEADY)

    hot = {"sched_switch", "sched_waking"}
    eventually(lambda: not hot & attached_tracepoints(daemon.process.pid), "the hot probes are detached")
    assert "sched_migrate_task" in attached_tracepoints(daemon.process.pid)
    for pid in [*Path(f"/proc/{ping_pong}/task/{ping_pong}/children").read_text().split(), ping_pong]:
        os.kill(int(pid), signal.SIGKILL)
    await_held(*load.ask("hogs 1"))
    assert hot <= attached_tracepoints(daemon.process.pid)


@pytest.mark.parametrize("asks", [False, True])
def test_an_unprivileged_user_is_told_and_served_from_proc(needs_root, asks):
    settings = overrides([*AT_ANY_RISK, f"balancer.hold_runtimes={asks}"])
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for program in (PLBD, PLBCTL):
            shutil.copy(program, folder)
        crowd = "for i in 1 2 3; do timeout 2 sha256sum /dev/zero & done; wait"
        command = [Path(folder) / "plbctl", "run", *DEFAULTS, *settings, "--json", "--output", "/dev/stdout"]
        with open(Path(folder) / "summary.json", "w+") as output:
            os.fchmod(output.fileno(), 0o666)
            done = subprocess.run(
                [*command, "sh", "-c", crowd], user=65534, group=65534, env={"PATH": os.defpath},
                cwd=folder, stdout=output, stderr=subprocess.PIPE, text=True, check=True,
            )  # fmt: skip
            summary = json.load(output)
    assert done.stderr.count("warning") == 1
    assert "needs root, or CAP_BPF" in done.stderr
    assert summary["sources"]["activity"] == "proc"
    assert "nothing is held unless hold_runtimes is set" in done.stderr
    assert summary["leases"]["taken"] >= 3 if asks else summary["leases"]["taken"] == 0


def test_inside_a_pid_namespace(needs_bpf, needs_root, tmp_path):
    unshare = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("pid namespaces are not allowed here")
    report = f"{SPIN}\nprint(int({IS_HELD}))"
    domains = "topology.domains=" + " ".join(map(str, os.sched_getaffinity(0)))
    command = [
        PLBCTL,
        "run",
        *DEFAULTS,
        *overrides([*STEADY, domains]),
        "--json",
        "--output",
        tmp_path / "summary.json",
    ]
    assert subprocess.check_output([*unshare, *command, sys.executable, "-c", report]) == b"1\n"
    assert json.loads((tmp_path / "summary.json").read_text())["sources"]["activity"] == "bpf"
