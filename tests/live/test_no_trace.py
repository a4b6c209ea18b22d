# SPDX-License-Identifier: GPL-2.0-or-later
"""After a stop, or a kill and a restore, every thread has the mask that it would have had without plbd."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from live.rig import (
    AT_ANY_RISK,
    ENDINGS,
    PUPPET,
    STEADY,
    WHILE_FORKING,
    await_held,
    is_narrowed,
    mask,
    masks_in_group,
    with_mounts,
)
from support import PLBCTL, eventually, plbctl

# Runs its argument, and adopts that one's orphans.
SUPERVISOR = "import ctypes, subprocess, sys; ctypes.CDLL(None).prctl(36, 1); subprocess.run(sys.argv[1:])"


@pytest.mark.parametrize("ending", ENDINGS)
def test_masks_come_back_and_bystanders_are_never_touched(start_load, start_daemon, two_cpus, source, ending):
    load = start_load("hogs 3")
    daemon = start_daemon(load, *source)
    await_held(*load.tids)
    # Born during the leases, with the very masks that they have.
    pinned = {cpu: start_load(prefix=("taskset", "-c", str(cpu))) for cpu in two_cpus}
    free = start_load("timer", "sleepers 1")
    for cpu, bystander in pinned.items():
        assert mask(*bystander.ask("sleepers 1")) == {cpu}
    daemon.await_ticks(5)
    assert all(mask(tid) == two_cpus for tid in free.tids)
    await_held(*load.tids)

    daemon.end(ending)
    assert all(mask(tid) == two_cpus for tid in [load.pid, *load.tids, free.pid, *free.tids])
    assert all(mask(tid) == {cpu} for cpu, bystander in pinned.items() for tid in [bystander.pid, *bystander.tids])
    assert [path.name for path in daemon.directory.iterdir()] == ["lock"]


@pytest.mark.parametrize("birth", ["thread", "fork", "orphan", "ring"])
def test_a_child_of_a_held_thread_is_repaired(start_load, start_daemon, two_cpus, source, birth):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    (child,) = load.ask(f"{hog} {birth}")
    eventually(lambda: mask(child) == two_cpus, "the child is repaired")
    assert daemon.status()["leases"]["children_repaired"] >= 1


@pytest.mark.parametrize("ending", ENDINGS)
def test_children_that_plbd_never_saw_are_restored(start_load, start_daemon, two_cpus, source, ending):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    daemon.process.send_signal(signal.SIGSTOP)
    children = [child for birth in ("thread", "fork", "orphan") for child in load.ask(f"{hog} {birth}")]
    assert len(children) == 3
    assert all(map(is_narrowed, children))
    load.ask(f"{hog} exit")
    if ending == "stop":
        daemon.process.terminate()
        daemon.process.send_signal(signal.SIGCONT)
    daemon.end(ending)
    assert all(mask(child) == two_cpus for child in children)


# Without BPF, an orphan that has execed is known only under the usual reapers.
@pytest.mark.parametrize(("source", "birth"), [("bpf", "daemon"), ("proc", "orphan")], indirect=["source"])
def test_a_restore_finds_an_orphan_under_any_subreaper(start_load, start_daemon, two_cpus, source, birth):
    load = start_load(prefix=(sys.executable, "-c", SUPERVISOR))
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    daemon.kill()
    (orphan,) = load.ask(f"{hog} {birth}")
    assert is_narrowed(orphan)
    eventually(lambda: birth == "orphan" or Path(f"/proc/{orphan}/comm").read_text() == "sleep\n", "it has execed")
    daemon.restore()
    assert mask(orphan) == two_cpus


def test_a_start_waits_for_a_restore_that_has_the_directory(start_load, start_daemon):
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    daemon.kill()
    # A restore waits for a held thread that is runnable until that has had a turn, so this draws it out.
    rivals = start_load("crowd 40")
    with subprocess.Popen([PLBCTL, "restore", "--runtime-dir", daemon.directory], stdout=subprocess.PIPE) as restore:
        eventually(lambda: not is_narrowed(*load.tids), "the restore has begun", pause=0)
        restore.send_signal(signal.SIGSTOP)
        rivals.close()
        threading.Timer(0.5, restore.send_signal, [signal.SIGCONT]).start()
        start_daemon(load, *STEADY, directory=daemon.directory)
        assert restore.communicate()[0] == b"Restored 1 thread.\n"
    await_held(*load.tids)


def test_a_restore_removes_the_folder_of_a_killed_run_and_of_no_other(needs_root):
    script = f"""
        start() {{ {PLBCTL} run --config /dev/null -- sleep 60 & }}
        await() {{ until [ "$(ls /run/*/owner.sock | wc -l)" = "$1" ]; do sleep 0.02; done; }}
        start; living=$!; await 1; ls /run
        start; await 2; kill -STOP $!; kill -KILL $(cat /proc/$!/task/$!/children) $!; wait $!
        {PLBCTL} restore >&2; ls /run; kill $living; wait
    """
    command = [*with_mounts('mount -t tmpfs none "$0"', "/run"), "sh", "-c", script]
    before, *after = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()
    assert after == [before]


@pytest.mark.parametrize("seed", range(4))
def test_a_kill_at_any_moment_under_a_fork_storm(start_load, start_daemon, two_cpus, source, seed):
    load = start_load("hogs 3")
    restless = (*WHILE_FORKING, "thresholds.max_lag=100ms", "thresholds.min_stay=0")
    daemon = start_daemon(load, *source, *AT_ANY_RISK, *restless)
    await_held(*load.tids)
    for hog in load.tids:
        load.ask(f"{hog} storm")
    time.sleep(random.Random(seed).uniform(0, 0.4))
    daemon.kill()
    time.sleep(0.1)
    daemon.restore()
    os.killpg(load.pid, signal.SIGSTOP)
    masks = masks_in_group(load.pid)
    assert len(masks) > 6
    assert all(found == two_cpus for found in masks)


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_an_owner_sets_is_kept(start_load, start_daemon, two_cpus, source, ending):
    load = start_load()
    pinned, changed = load.ask("hogs 2")
    os.sched_setaffinity(pinned, {min(two_cpus)})
    daemon = start_daemon(load, *source, *STEADY)
    await_held(changed)
    daemon.await_reason(pinned, "own_affinity")
    if ending == "kill":
        daemon.process.send_signal(signal.SIGSTOP)
    other = two_cpus - mask(changed)
    os.sched_setaffinity(changed, other)
    if ending == "stop":
        daemon.await_reason(changed, "own_affinity")
    daemon.end(ending)
    assert (mask(pinned), mask(changed)) == ({min(two_cpus)}, other)


def test_a_child_that_pins_itself_after_its_repair_keeps_that(start_load, start_daemon, two_cpus, source):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    home = mask(hog)
    (child,) = load.ask(f"{hog} fork")
    eventually(lambda: mask(child) == two_cpus, "the child is repaired")
    daemon.await_ticks(1)
    os.sched_setaffinity(child, home)
    daemon.end("kill")
    assert (mask(hog), mask(child)) == (two_cpus, home)


@pytest.mark.parametrize("killed_first", [False, True])
def test_a_held_thread_that_execs_under_its_leaders_tid(start_load, start_daemon, two_cpus, source, killed_first):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    if killed_first:
        daemon.kill()
    assert load.ask(f"{hog} exec {PUPPET}") == [load.pid]
    if killed_first:
        assert is_narrowed(load.pid)
        daemon.restore()
    eventually(lambda: mask(load.pid) == two_cpus, "the new program has the original mask")


def test_a_held_program_that_execs_is_young_again(start_load, start_daemon, two_cpus, source):
    spin = "import os, select\nwhile not select.select([0], [], [], 0)[0]: pass\n"
    script = spin + "os.execvp('sha256sum', ['sha256sum', '/dev/zero'])"
    load = start_load(program=script, prefix=[sys.executable, "-c"])
    daemon = start_daemon(load, *source, *STEADY, "thresholds.min_age=1500ms")
    await_held(load.pid)
    load.process.stdin.write(b"\n")
    load.process.stdin.flush()
    daemon.await_reason(load.pid, "too_young")
    assert mask(load.pid) == two_cpus


def test_the_next_start_restores_even_from_a_torn_journal(start_load, start_daemon, two_cpus):
    load = start_load("hogs 2")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    daemon.kill()
    assert "plbctl restore" in plbctl("status", "--runtime-dir", daemon.directory, expect=1).stderr
    with (daemon.directory / "journal").open("a") as journal:
        journal.write("hold 12 34")
    successor = start_daemon(load, "balancer.mode=off", directory=daemon.directory)
    assert all(mask(tid) == two_cpus for tid in load.tids)
    assert "restored 2 threads" in successor.log
    assert "damaged" in successor.log


def test_restore_leaves_a_running_daemon_alone(start_load, start_daemon, tmp_path):
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    assert "still running" in plbctl("restore", "--runtime-dir", daemon.directory, expect=1).stderr
    assert is_narrowed(*load.tids)
    assert "Nothing to restore" in plbctl("restore", "--runtime-dir", tmp_path / "none").stdout


def test_a_thread_that_goes_to_sleep_is_released_and_the_journal_goes(start_load, start_daemon, two_cpus, source):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(hog)
    load.ask(f"{hog} rest")
    eventually(lambda: mask(hog) == two_cpus, "it is released")
    eventually(lambda: not (daemon.directory / "journal").exists(), "the journal is removed")


def test_a_tick_that_is_far_overdue_releases_everything(start_load, start_daemon):
    load = start_load("hogs 2")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(1.3)
    daemon.process.send_signal(signal.SIGCONT)
    eventually(lambda: daemon.status()["leases"]["actions"].get("overdue") == 2, "both are released")
