# SPDX-License-Identifier: GPL-2.0-or-later
"""Who is held, and who is left alone with a reason."""

import ctypes
import os
import pwd
import resource
import shutil
import signal
import sys

import pytest

from live.rig import AT_ANY_RISK, PUPPET, STEADY, WHILE_FORKING, await_held, is_narrowed, mask
from support import eventually, plbctl

CLONE3 = 435
ZOMBIE_PARENT = """
import os
child = os.fork() or os._exit(0)
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
print(child, flush=True)
input()
os.wait()
print(flush=True)
while True: pass
"""


def test_observe_mode_decides_and_changes_nothing(start_load, start_daemon, two_cpus):
    load = start_load("hogs 3")
    daemon = start_daemon(load, *AT_ANY_RISK, "balancer.mode=observe")
    eventually(lambda: all(daemon.thread(tid).get("observed") for tid in load.tids), "all are held on paper")
    assert all(mask(tid) == two_cpus for tid in load.tids)
    assert not (daemon.directory / "journal").exists()


def test_the_models_risk_starts_a_lease(start_load, start_daemon, tmp_path):
    def constant_model(logit):
        network = f'[{{"weights": [[0]], "bias": [{logit}]}}]'
        path = tmp_path / f"model{logit}.json"
        path.write_text(
            '{"format": "plbd-model", "version": 1, "features": ["run"], "mean": [0], "scale": [1], '
            f'"networks": {{"forced": {network}, "any": {network}}}}}'
        )
        return f"sources.model={path}"

    load = start_load("hogs 3")
    calm = start_daemon(load, constant_model(-8))
    for tid in load.tids:
        calm.await_reason(tid, "low_risk")
    assert calm.status()["leases"]["taken"] == 0
    calm.stop()
    start_daemon(load, constant_model(8))
    await_held(*load.tids)


def test_the_young_and_the_forkers(start_load, start_daemon, source):
    young = start_load("hogs 1")
    daemon = start_daemon(young, *source, *STEADY, "thresholds.min_age=1min")
    daemon.await_reason(*young.tids, "too_young")
    daemon.stop()

    (hog,) = young.tids
    daemon = start_daemon(young, *source, *STEADY, "thresholds.fork_quiet=1min")
    await_held(hog)
    young.ask(f"{hog} fork")
    daemon.await_reason(hog, "forker")
    assert not is_narrowed(hog)


def test_workers_are_as_young_as_the_exec_of_their_program(start_load, start_daemon, source):
    load = start_load("hogs 1")
    daemon = start_daemon(load, *source, *STEADY, "thresholds.min_age=6s")
    await_held(*load.tids)
    load.ask(f"{load.tids[0]} exec {PUPPET}")
    (worker,) = load.ask("hogs 1")
    assert eventually(lambda: daemon.thread(worker).get("reason"), "the worker is seen") == "too_young"
    await_held(worker)


def spin_as(pid):
    """Starts a busy child with that pid."""
    wanted = ctypes.c_int(pid)
    clone_arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(wanted), 1)
    # PyDLL keeps the interpreter's lock, which the child could not take again.
    made = ctypes.PyDLL(None).syscall(CLONE3, clone_arguments, ctypes.sizeof(clone_arguments))
    if made == 0:
        os.execv("/bin/sh", ["sh", "-c", "while :; do :; done"])
    if made != pid:
        pytest.skip("a process cannot be given a chosen pid here")


def test_a_stranger_that_gets_a_zombies_pid_is_out_of_scope(start_load, start_daemon, source):
    load = start_load(prefix=(sys.executable, "-c"), program=ZOMBIE_PARENT)
    zombie = int(load.process.stdout.readline())
    daemon = start_daemon(load, *source, *STEADY)
    load.ask("reap")
    spin_as(zombie)
    try:
        await_held(load.pid)
        daemon.await_ticks(30)
        assert (daemon.thread(zombie), is_narrowed(zombie)) == ({}, False)
    finally:
        os.kill(zombie, signal.SIGKILL)
        os.waitpid(zombie, 0)


def test_a_thread_that_turns_real_time_is_released(start_load, start_daemon, source):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    try:
        os.sched_setscheduler(hog, os.SCHED_RR, os.sched_param(1))
    except PermissionError:
        pytest.skip("real-time policies are not allowed here")
    daemon.await_reason(hog, "realtime")
    assert not is_narrowed(hog)


@pytest.mark.parametrize("match", ["process=puppet", "thread=pup*", "cgroup=/*", "user=NAME", "user=NUMBER"])
def test_an_allow_list(start_load, start_daemon, match):
    match = match.replace("NAME", pwd.getpwuid(os.geteuid()).pw_name).replace("NUMBER", str(os.geteuid()))
    load = start_load("hogs 1")
    rules = ["balancer.mode=off", f"rule a.{match}", "rule a.mode=balance"]
    daemon = start_daemon(load, *STEADY, *rules)
    await_held(*load.tids)
    daemon.stop()
    start_daemon(load, *STEADY, *rules, "rule a.unit=none.service").await_reason(*load.tids, "off")


def test_rules_match_again_after_an_exec_under_a_long_name(start_load, start_daemon, source, tmp_path):
    renamed = shutil.copy(PUPPET, tmp_path / "systemd-journald")
    load = start_load("hogs 1")
    daemon = start_daemon(load, *source, *STEADY, "rule a.process=systemd-journald", "rule a.mode=off")
    await_held(*load.tids)
    load.ask(f"{load.tids[0]} exec {renamed}")
    eventually(lambda: not is_narrowed(load.pid), "the new program is repaired")
    daemon.await_reason(*load.ask("hogs 1"), "off")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a) R 1 (b", "a) R 1 (b"),
        ("two\\nlines", "two\\x0alines"),
        ("\udcff\x1b[2J", "\\xff\\x1b[2J"),
        ('"<b>', '"<b>'),
    ],
)
def test_awkward_names_stay_text(start_load, start_daemon, source, name, shown):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    load.ask(f"name {hog} {name}")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    assert daemon.thread(hog)["name"] == shown
    assert plbctl("status", "--runtime-dir", daemon.directory).stdout.endswith(f" {shown}\n")


def test_sleeping_threads_are_not_followed(start_load, start_daemon, source):
    load = start_load("sleepers 10000")
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    eventually(lambda: [thread["tid"] for thread in daemon.status()["threads"]] == [hog], "only the hog is followed")


def with_descriptors(limit):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def test_counters_leave_descriptors_for_all_that_is_opened_later(needs_bpf, start_load, start_daemon):
    load = start_load()
    hogs = load.ask("crowd 14")
    daemon = start_daemon(load, *STEADY, preexec_fn=with_descriptors(86))
    await_held(*hogs)
    daemon.await_ticks(10)
    assert 0 < daemon.status()["sources"]["counted"]["threads"] < len(hogs)
    assert 86 - len(os.listdir(f"/proc/{daemon.process.pid}/fd")) >= 16


def test_few_descriptors_many_threads_and_churn(start_load, start_daemon, two_cpus, source):
    load = start_load("churn", prefix=("nice", "-n", "19"))
    hogs = load.ask("crowd 200")
    daemon = start_daemon(load, *source, *AT_ANY_RISK, *WHILE_FORKING, preexec_fn=with_descriptors(64))
    eventually(lambda: daemon.status()["leases"]["taken"] >= 100, "many are held", seconds=60)
    daemon.stop()
    assert "Too many" not in daemon.log
    assert all(mask(tid) == two_cpus for tid in hogs)
