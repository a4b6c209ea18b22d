# SPDX-License-Identifier: GPL-2.0-or-later
"""A program does not size itself from a mask of ours, and does not keep one that it has saved."""

import os
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest

from live.rig import ENDINGS, PUPPET, STEADY, await_held, is_narrowed, mask
from support import DEFAULTS, eventually, overrides, plbctl

# Spins until it is given a line, runs that, and answers with the number that it gives.
OBEY = """
import os, select, sys
while True:
    for _ in range(200000): pass
    if select.select([0], [], [], 0)[0]:
        scope = globals()
        exec(sys.stdin.readline(), scope)
        print(scope.pop("answer", ""), flush=True)
"""
BLAS_THREADS = (
    "import numpy, threadpoolctl; "
    "answer = next((p['num_threads'] for p in threadpoolctl.threadpool_info() if p['internal_api'] == 'openblas'), 0)"
)
KEEP_LOADING = """
import mmap, time
code, end = open("/bin/sh", "rb"), time.monotonic() + 2
while time.monotonic() < end:
    for _ in range(200000): pass
    mmap.mmap(code.fileno(), 1, mmap.MAP_PRIVATE, mmap.PROT_EXEC).close()
"""
RUST_PROGRAM = """fn main() { loop {
    for i in 0..300_000_000u64 { std::hint::black_box(i); }
    std::thread::available_parallelism().unwrap();
} }
"""
NODE_PROGRAM = (
    "for (;;) { for (const end = Date.now() + 300; Date.now() < end; ); require('os').availableParallelism() }"
)


@pytest.fixture
def python(start_load):
    load = start_load(prefix=(sys.executable, "-c"), program=OBEY)
    load.ask("pass")
    return load


def need_source(daemon, name, *ways):
    if daemon.status()["sources"][name] not in ways:
        pytest.skip(f"this kernel does not show {name}")


def test_numpy_that_is_imported_late_gets_every_cpu(needs_bpf, python, start_load, start_daemon, two_cpus):
    if subprocess.check_output([sys.executable, "-c", f"{BLAS_THREADS}; print(answer)"]) != b"2\n":
        pytest.skip("numpy does not use a threaded OpenBLAS here")
    start_load("hogs 2")
    daemon = start_daemon(python, *STEADY, "thresholds.min_age=1s")
    need_source(daemon, "code_loads", "bpf")
    await_held(python.pid)
    assert python.ask(BLAS_THREADS) == [len(two_cpus)]
    await_held(python.pid)


def test_a_load_of_code_frees_the_whole_process_for_a_while(start_load, start_daemon, source):
    load = start_load("hogs 2")
    daemon = start_daemon(load, source, *STEADY, "thresholds.min_age=4s")
    need_source(daemon, "code_loads", "bpf", "proc")
    await_held(*load.tids)
    load.ask(f"{load.tids[0]} load")
    eventually(lambda: not any(map(is_narrowed, load.tids)), "both are free")
    daemon.await_reason(load.tids[1], "too_young")
    await_held(*load.tids)


def test_a_replay_knows_of_the_loads_that_were_recorded(needs_bpf, tmp_path):
    trace = tmp_path / "trace.csv"
    plbctl("record", *DEFAULTS, "--output", trace, "--", sys.executable, "-c", KEEP_LOADING)
    settings = overrides(["thresholds.risk=0", "thresholds.min_age=500ms", "topology.level=core"])
    assert "hold" not in plbctl("replay", *DEFAULTS, *settings, "--verbose", trace).stdout.split()
    pd.read_csv(trace).drop(columns="last_load_usec").to_csv(trace, index=False)
    assert "hold" in plbctl("replay", *DEFAULTS, *settings, "--verbose", trace).stdout.split()


def test_a_load_does_not_wait_for_a_tick(needs_bpf, start_load, start_daemon):
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY, "balancer.interval=1s")
    need_source(daemon, "code_loads", "bpf")
    await_held(*load.tids)
    load.ask(f"{load.tids[0]} load")
    # With min_age at 0 a tick would see no cause to let go, so only the event can have done this.
    eventually(lambda: daemon.status()["leases"]["actions"].get("too_young"), "the load has ended the lease")


def test_a_program_that_reads_its_mask_is_not_held_again_even_in_a_new_process(
    needs_bpf, start_load, start_daemon, tmp_path
):
    other = shutil.copy(PUPPET, tmp_path / "other")
    load = start_load()
    reader, bystander = load.ask("hogs 2")
    daemon = start_daemon(load, *STEADY)
    need_source(daemon, "mask_reads", "fentry", "syscalls")
    await_held(reader, bystander)
    # A burst of syscalls anywhere on the machine suspends the watch for 10 s.
    eventually(lambda: daemon.status()["sources"]["watching_mask_reads"], "reads are watched", seconds=60)
    load.ask(f"{reader} look")
    for tid in (reader, bystander):
        daemon.await_reason(tid, "runtime")
        assert not is_narrowed(tid)
    assert daemon.status()["sources"]["mask_reads_seen"] == 1

    load.ask(f"{reader} exec {other}")
    (hog,) = load.ask("hogs 1")
    await_held(hog)
    load.ask(f"{hog} exec {PUPPET}")
    daemon.await_reason(*load.ask("hogs 1"), "runtime")


def test_a_rule_can_still_have_a_reader_held(needs_bpf, start_load, start_daemon):
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY, "balancer.hold_runtimes=yes")
    await_held(*load.tids)
    load.ask(f"{load.tids[0]} look")
    daemon.await_ticks(3)
    await_held(*load.tids)


@pytest.mark.parametrize("tool", ["rustc", "node"])
def test_rust_and_node_are_let_go_once_they_ask_for_the_parallelism(
    needs_bpf, start_load, start_daemon, tmp_path, tool
):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    if tool == "rustc":
        subprocess.run([tool, "-O", "-o", tmp_path / "asker", "-"], input=RUST_PROGRAM, text=True, check=True)
        load = start_load(program=tmp_path / "asker")
    else:
        load = start_load(prefix=(tool, "-e"), program=NODE_PROGRAM)
    daemon = start_daemon(load, *STEADY)
    need_source(daemon, "mask_reads", "fentry", "syscalls")
    eventually(lambda: daemon.thread(load.pid).get("reason") == "runtime", "its read is seen", seconds=60)
    assert not is_narrowed(load.pid)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_mask_of_ours_that_a_program_puts_back_is_undone(python, start_daemon, two_cpus, source, ending):
    daemon = start_daemon(python, source, *STEADY)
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
    daemon = start_daemon(python, source, *STEADY, "thresholds.fork_quiet=1min")
    await_held(python.pid)
    python.ask(f"saved = os.sched_getaffinity(0); os.sched_setaffinity(0, {two_cpus} - saved)")
    daemon.await_reason(python.pid, "own_affinity")
    # Having forked, it is not held again, so the mask that it ends with is not a new lease.
    python.ask("os.posix_spawnp('sleep', ['sleep', '60'], {}); os.sched_setaffinity(0, saved)")
    eventually(lambda: mask(python.pid) == two_cpus, "it has every CPU")
