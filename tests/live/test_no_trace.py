# SPDX-License-Identifier: GPL-2.0-or-later
"""After a stop, or a kill and a restore, every thread has the mask that it would have had without plbd."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import pytest

from live.rig import EAGER, ENDINGS, PUPPET, STEADY, await_held, is_narrowed, mask
from support import eventually, plbctl


@pytest.mark.parametrize("ending", ENDINGS)
def test_masks_come_back_and_bystanders_are_never_touched(start_load, start_daemon, two_cpus, source, ending):
    load = start_load("hogs 3")
    daemon = start_daemon(load, source)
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


@pytest.mark.parametrize("birth", ["thread", "fork", "orphan"])
def test_a_child_of_a_held_thread_is_repaired(start_load, start_daemon, two_cpus, source, birth):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, source, *STEADY)
    await_held(hog)
    (child,) = load.ask(f"{hog} {birth}")
    eventually(lambda: mask(child) == two_cpus, "the child is repaired")
    assert daemon.status()["leases"]["children_repaired"] >= 1


@pytest.mark.parametrize("ending", ENDINGS)
def test_children_that_plbd_never_saw_are_restored(start_load, start_daemon, two_cpus, source, ending):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, source, *STEADY)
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


@pytest.mark.parametrize("seed", range(4))
def test_a_kill_at_any_moment_under_a_fork_storm(start_load, start_daemon, two_cpus, source, seed):
    load = start_load("hogs 3")
    daemon = start_daemon(load, source, *EAGER, "thresholds.max_lag=100ms", "thresholds.min_stay=0")
    await_held(*load.tids)
    for hog in load.tids:
        load.ask(f"{hog} storm")
    time.sleep(random.Random(seed).uniform(0, 0.4))
    daemon.kill()
    time.sleep(0.1)
    daemon.restore()
    os.killpg(load.pid, signal.SIGSTOP)
    masks = []
    for path in Path("/proc").glob("[0-9]*/task/*"):
        try:
            if os.getpgid(int(path.name)) == load.pid and "\nState:\tZ" not in (path / "status").read_text():
                masks.append(mask(int(path.name)))
        except (ProcessLookupError, FileNotFoundError):
            continue
    assert len(masks) > 6
    assert all(found == two_cpus for found in masks)


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_an_owner_sets_is_kept(start_load, start_daemon, two_cpus, source, ending):
    load = start_load()
    pinned, changed = load.ask("hogs 2")
    os.sched_setaffinity(pinned, {min(two_cpus)})
    daemon = start_daemon(load, source, *STEADY)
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
    daemon = start_daemon(load, source, *STEADY)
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
    daemon = start_daemon(load, source, *STEADY)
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
    daemon = start_daemon(load, source, *STEADY, "thresholds.min_age=1500ms")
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
    daemon = start_daemon(load, source, *STEADY)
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
