# SPDX-License-Identifier: GPL-2.0-or-later
"""A program does not size itself from a mask of ours, and does not keep one that it has saved."""

import json
import os
import platform
import signal
import subprocess
import sys
import time

import pytest

from live.rig import ENDINGS, MASK_READS, STEADY, await_held, is_narrowed, mask
from support import BUILD, DEFAULTS, eventually, plbctl

MAX_WAIT_NS = 50e6
# Spins until it is given a line, runs that, and answers with the number that it gives.
OBEY = """
import os, re, select, sys
while True:
    for _ in range(200000): pass
    if select.select([0], [], [], 0)[0]:
        scope = globals()
        exec(sys.stdin.readline(), scope)
        print(scope.pop("answer", ""), flush=True)
"""
# A Python expression, which gives a held thread's home.
FIRST_CPU = r'int(re.search(r"Cpus_allowed_list:\s*(\d+)", open("/proc/self/status").read())[1])'
BLAS_THREADS = (
    "import numpy, threadpoolctl; "
    "answer = next((p['num_threads'] for p in threadpoolctl.threadpool_info() if p['internal_api'] == 'openblas'), 0)"
)


@pytest.fixture
def python(start_load):
    load = start_load(prefix=(sys.executable, "-c"), program=OBEY)
    load.ask("pass")
    return load


@pytest.fixture
def held(needs_bpf, start_load, start_daemon):
    """A load, its one thread that is held, and the daemon."""
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *STEADY)
    await_held(hog)
    return load, hog, daemon


def waits_and_timeouts(daemon):
    sources = daemon.status()["sources"]
    return sources["mask_waits"], sources["mask_wait_timeouts"]


@pytest.mark.parametrize("look", ["look", "look {hog}", "look32"])
def test_a_read_waits_for_the_whole_mask_and_the_lease_goes_on(held, two_cpus, look):
    if look == "look32" and platform.machine() != "x86_64":
        pytest.skip("the load makes 32-bit syscalls only on x86-64")
    load, hog, daemon = held
    for _ in range(20):
        assert load.ask(f"{hog} {look.format(hog=hog)}") == [len(two_cpus)]
        await_held(hog)
    assert waits_and_timeouts(daemon) == (20, 0)
    leases = daemon.status()["leases"]
    assert (leases["taken"], leases["released"], leases["overridden"]) == (1, 0, 0)
    assert "plbd_mask_waits_total 20\n" in plbctl("metrics", "--runtime-dir", daemon.directory).stdout
    assert "20 waits" in plbctl("status", "--runtime-dir", daemon.directory).stdout


@pytest.mark.parametrize("prefix", [(), ("unshare", "--pid", "--fork")], ids=["host", "pid namespace"])
def test_a_read_by_another_thread_of_the_process_waits_too(needs_bpf, start_load, start_daemon, two_cpus, prefix):
    load = start_load(prefix=prefix)
    hog, reader = load.ask("hogs 2")
    daemon = start_daemon(load, *STEADY)
    for count in range(1, 4):
        eventually(
            lambda: sum(is_narrowed(thread["tid"]) for thread in daemon.status()["threads"]) == 2, "both are held"
        )
        assert load.ask(f"{reader} look {hog}") == [len(two_cpus)]
        assert waits_and_timeouts(daemon) == (count, 0)


def test_a_child_that_reads_first_of_all_gets_every_cpu(held, two_cpus):
    load, hog, daemon = held
    for _ in range(20):
        await_held(hog)
        assert load.ask(f"{hog} nproc") == [len(two_cpus)]
    eventually(lambda: daemon.status()["leases"]["children_repaired"] == 20, "each child counts as repaired")


def test_a_program_that_a_held_thread_execs_gets_every_cpu(held, two_cpus, tmp_path):
    load, hog, _ = held
    (tmp_path / "count").write_text("#!/bin/sh\nexec nproc\n")
    (tmp_path / "count").chmod(0o755)
    assert load.ask(f"{hog} exec {tmp_path / 'count'}") == [len(two_cpus)]


def test_a_read_never_widens_a_mask_that_its_owner_has_set(needs_bpf, start_load, start_daemon, two_cpus):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    # No tick is to see the change before the read does.
    daemon = start_daemon(load, *STEADY, "balancer.interval=1s")
    await_held(hog)
    own = two_cpus - mask(hog)
    os.sched_setaffinity(hog, own)
    assert load.ask(f"{hog} look") == [1]
    assert (mask(hog), waits_and_timeouts(daemon)) == (own, (0, 0))


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_program_that_pins_itself_to_its_very_home_keeps_that(needs_bpf, python, start_daemon, ending):
    daemon = start_daemon(python, *STEADY)
    await_held(python.pid)
    home = mask(python.pid)
    assert python.ask(f"os.sched_setaffinity(0, {home}); answer = len(os.sched_getaffinity(0))") == [1]
    daemon.await_reason(python.pid, "own_affinity")
    daemon.end(ending)
    assert mask(python.pid) == home


@pytest.mark.parametrize("side", ["BEFORE", "AFTER"])
@pytest.mark.parametrize("write", ["releaser's", "release", "narrowing"])
def test_a_program_keeps_a_mask_that_it_sets_during_a_write_of_ours(
    needs_bpf, python, start_daemon, tmp_path, write, side
):
    stall = tmp_path / "stall"
    imitation = {"LD_PRELOAD": str(BUILD / "tests" / "libstalled_write.so"), f"STALL_{side}": str(stall)}
    if write == "narrowing":
        os.kill(python.pid, signal.SIGSTOP)
    daemon = start_daemon(python, *STEADY, env=os.environ | imitation)
    if write != "narrowing":
        await_held(python.pid)
    stall.touch()
    os.kill(python.pid, signal.SIGCONT)
    # The releaser writes because the program does. The other writes come first, and the program looks out for them.
    wait = "pass" if write == "releaser's" else f"all(iter(lambda: os.path.exists('{stall}'), False))"
    python.ask(f"print(flush=True); {wait}; answer = {FIRST_CPU}; os.sched_setaffinity(0, {{answer}})")
    if write == "release":
        daemon.stop()
    own = {int(python.process.stdout.readline())}
    if write != "release":
        daemon.await_reason(python.pid, "own_affinity")
        daemon.stop()
    assert (mask(python.pid), stall.exists()) == (own, False)


def test_a_thread_that_reads_without_end_is_left_free(held, two_cpus):
    load, hog, daemon = held
    load.ask(f"{hog} flood")
    daemon.await_reason(hog, "runtime")
    eventually(lambda: daemon.status()["sources"]["mask_reads_seen"] > 10_000, "it has read many times")
    time.sleep(3)
    waits, timeouts = waits_and_timeouts(daemon)
    # Its credit is for 400 reads, and it gets that again after each rest of 2 s.
    assert (waits < 2000, timeouts) == (True, 0)
    assert load.process.poll() is None, "it has seen its mask change"


def test_a_stopped_daemon_costs_one_wait_in_all(needs_bpf, start_load, start_daemon, two_cpus):
    load = start_load()
    hogs = load.ask("hogs 2")
    daemon = start_daemon(load, *STEADY)
    await_held(*hogs)
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WNOWAIT)
    for hog in hogs * 20:
        load.ask(f"{hog} look")
    daemon.process.send_signal(signal.SIGCONT)
    sources = daemon.status()["sources"]
    assert sources["mask_wait_timeouts"] == 2
    assert MAX_WAIT_NS <= sources["mask_wait_ns"] < 2 * MAX_WAIT_NS
    await_held(*hogs)
    assert load.ask(f"{hogs[0]} look") == [len(two_cpus)]


def test_threads_on_every_cpu_read_at_the_same_instant(needs_bpf, record_figure):
    load = (MASK_READS, "together", 3, 20_000, 400, 50)
    done = plbctl("run", *DEFAULTS, "--json", "--", *load)
    seen, sources = json.loads(done.stdout), json.loads(done.stderr)["sources"]
    record_figure("reads, and those at one instant with another", seen["reads"], seen["at_once"])
    assert seen["at_once"] >= 10
    assert (seen["wrong"], sources["mask_wait_timeouts"]) == (0, 0)


def test_numpy_that_is_imported_late_gets_every_cpu(needs_bpf, python, start_load, start_daemon, two_cpus):
    if subprocess.check_output([sys.executable, "-c", f"{BLAS_THREADS}; print(answer)"]) != b"2\n":
        pytest.skip("numpy does not use a threaded OpenBLAS here")
    start_load("hogs 2")
    start_daemon(python, *STEADY)
    await_held(python.pid)
    assert python.ask(BLAS_THREADS) == [len(two_cpus)]
    await_held(python.pid)


def test_without_bpf_nothing_is_held_but_where_a_rule_asks(start_load, start_daemon):
    load = start_load()
    plain, chosen = load.ask("hogs 2")
    load.ask(f"name {chosen} chosen")
    daemon = start_daemon(load, *STEADY, "sources.bpf=no", "rule a.thread=chosen", "rule a.hold_runtimes=yes")
    await_held(chosen)
    daemon.await_reason(plain, "unwatched")
    assert not is_narrowed(plain)
    assert "nothing is held unless hold_runtimes" in plbctl("status", "--runtime-dir", daemon.directory).stdout


def test_hold_runtimes_lets_a_thread_see_our_mask(needs_bpf, start_load, start_daemon):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *STEADY, "balancer.hold_runtimes=yes")
    await_held(hog)
    assert (load.ask(f"{hog} look"), waits_and_timeouts(daemon)) == ([1], (0, 0))


def test_syscalls_are_watched_only_while_a_mask_is_narrowed(held):
    load, hog, daemon = held
    sources = daemon.status()["sources"]
    assert sources["watching_mask_reads"]
    if sources["mask_reads"] != "syscalls":
        pytest.skip("this kernel has a watch that costs other syscalls nothing")
    load.ask(f"{hog} rest")
    eventually(lambda: not daemon.status()["sources"]["watching_mask_reads"], "the watch is detached")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_mask_of_ours_that_a_program_puts_back_is_undone(python, start_daemon, two_cpus, source, ending):
    daemon = start_daemon(python, *source, *STEADY)
    await_held(python.pid)
    saved = mask(python.pid)
    os.sched_setaffinity(python.pid, two_cpus - saved)
    daemon.await_reason(python.pid, "own_affinity")
    # Longer than a hold is remembered after an ordinary release.
    time.sleep(4.5)
    daemon.await_ticks(1)
    if ending == "kill":
        daemon.kill()
    os.sched_setaffinity(python.pid, saved)
    if ending == "kill":
        daemon.restore()
    else:
        daemon.stop()
    assert mask(python.pid) == two_cpus


def test_a_program_that_saves_and_restores_its_own_mask_gets_every_cpu_back_at_once(
    python, start_daemon, two_cpus, source
):
    daemon = start_daemon(python, *source, *STEADY, "thresholds.fork_quiet=1min")
    await_held(python.pid)
    python.ask(f"saved = os.sched_getaffinity(0); os.sched_setaffinity(0, {two_cpus - mask(python.pid)})")
    daemon.await_reason(python.pid, "own_affinity")
    # Having forked, it is not held again, so the mask that it ends with is not a new lease.
    python.ask("os.posix_spawnp('sleep', ['sleep', '60'], {}); os.sched_setaffinity(0, saved)")
    eventually(lambda: mask(python.pid) == two_cpus, "it has every CPU")
