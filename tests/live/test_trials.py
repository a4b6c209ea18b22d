# SPDX-License-Identifier: GPL-2.0-or-later
"""Trials and the guard on real threads. Which arm wins depends on the machine, so no test here says which."""

import itertools
import json
import re
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from live.rig import AT_ANY_RISK, ENDINGS, STEADY, await_held, is_narrowed, mask, run_seconds
from support import BUILD, SAMPLES, eventually, plbctl

SOCKET_RALLY = """
import os, socket
ends = socket.socketpair()
ends[0].send(b"x")
end = ends[os.fork() == 0]
while True:
    end.send(end.recv(1))
"""


def test_a_trial_holds_and_frees_by_turns_and_every_command_shows_its_result(needs_bpf, start_load, start_daemon):
    load = start_load("rally")
    daemon = start_daemon(load, arguments=["--verbose"])
    trial = daemon.await_trials()[0]
    assert sorted(trial["threads"]) == sorted(load.tids)
    assert (trial["signal"], trial["home"].isdigit()) == ("messages", True)
    assert trial["interval"][0] <= trial["gain"] <= trial["interval"][1]
    assert trial["kept"] == (trial["finding"] in ("gain", "lower_latency", "less_cpu", "fewer_migrations"))
    # Each turn is one write and one wake-up, and far more than a thousand fit in a second.
    assert min(arm["progress"] for arm in trial["arms"].values()) > 1000

    def ask(*command):
        return plbctl(*command, "--runtime-dir", daemon.directory).stdout

    turns = re.findall(rf"thread {load.tids[0]}: (hold|release).* \(trial\)", daemon.log)
    # Each pair of windows has one switch. A hold that follows a hold is a move.
    turns = [turn for turn, _ in itertools.groupby(turns)]
    assert turns[: trial["pairs"]] == (["hold", "release"] * trial["pairs"])[: trial["pairs"]]

    def logged():
        results = re.findall(r" pairs, .*, so \w+ is (\w+) \(", daemon.log)
        return {"run": len(results), "kept": results.count("kept"), "rejected": results.count("rejected")}

    eventually(lambda: daemon.status()["trials"] == logged(), "the counts are those of the results in the log")
    assert logged()["kept" if trial["kept"] else "rejected"] >= 1
    assert daemon.thread(load.tids[0])["gain"] > 0
    assert "messages" in ask("trials")
    assert "Trials:" in ask("status")
    assert "\nplbd_trials_total " in ask("metrics")
    assert "by messages" in plbctl("explain", "--runtime-dir", daemon.directory, str(load.tids[0])).stdout


def test_sends_on_a_socket_are_messages(needs_bpf, start_load, start_daemon):
    if b"btf_trace_sock_send_length" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
        pytest.skip("this kernel has no tracepoint for sends")
    daemon = start_daemon(start_load(prefix=(sys.executable, "-c"), program=SOCKET_RALLY))
    assert daemon.await_trials()[0]["signal"] == "messages"


def test_observe_mode_runs_no_trial(needs_bpf, start_load, start_daemon):
    load = start_load("pair")
    daemon = start_daemon(load, *AT_ANY_RISK, "balancer.mode=observe")
    daemon.await_ticks(8)
    assert daemon.status()["trials"] == {"run": 0, "kept": 0, "rejected": 0}
    assert "trial" not in daemon.status()["leases"]["actions"]
    assert not any(map(is_narrowed, load.tids))
    assert "observe mode runs none" in plbctl("trials", "--runtime-dir", daemon.directory).stdout


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_trial_that_is_cut_off_leaves_no_mask(needs_bpf, start_load, start_daemon, two_cpus, ending):
    load = start_load("rally")
    daemon = start_daemon(load)
    await_held(*load.tids)
    daemon.end(ending)
    assert [mask(tid) for tid in load.tids] == [two_cpus] * 2


@pytest.mark.parametrize("idle_class_jobs", [0, 2])
def test_the_guard_lets_go_of_threads_that_wait_beside_an_idle_cpu(
    needs_bpf, start_load, start_daemon, two_cpus, idle_class_jobs
):
    if idle_class_jobs:
        start_load(f"hogs {idle_class_jobs}", prefix=("chrt", "--idle", "0"))
    # Three threads at a barrier, two of which share a CPU. The settings rule out the moves that would spare them.
    load = start_load(prefix=(BUILD / "bench" / "barrier", "3", "80000", "0"), program="100000")
    daemon = start_daemon(load, *STEADY, "thresholds.min_stay=1min")
    eventually(lambda: daemon.status()["leases"]["actions"].get("stranded"), "the guard has fired", seconds=40)
    assert daemon.status()["guard"]["releases"] > 0


def test_a_unit_is_credited_with_the_time_in_which_the_probes_are_detached(
    needs_bpf, start_load, start_daemon, two_cpus
):
    load = start_load("rally", prefix=("taskset", "-c", str(min(two_cpus))))
    daemon = start_daemon(load, "balancer.mode=observe")

    def seconds():
        """As counted by plbd and by the kernel, just after a tick."""
        daemon.await_ticks(1)
        counted = sum(unit["run_ns"] for unit in daemon.status()["units"]) / 1e9
        return counted, sum(map(run_seconds, load.tids))

    daemon.await_ticks(3)
    before = seconds()
    eventually(lambda: sum(map(run_seconds, load.tids)) > before[1] + 4, "it has run for 4 s", seconds=60)
    after = seconds()
    assert after[0] - before[0] == pytest.approx(after[1] - before[1], abs=1.2)


def test_a_burst_spills_and_the_home_closes_again(needs_bpf, start_load, start_daemon):
    load = start_load(prefix=(sys.executable,), program=Path(__file__).with_name("bursts.py"))
    daemon = start_daemon(load)
    deadline, jobs = time.monotonic() + 60, []
    # A window's end could pass for a spill, but not twice in a row.
    while jobs[-2:] != [b"spilt\n"] * 2:
        assert time.monotonic() < deadline, Counter(jobs)
        jobs.append(load.process.stdout.readline())
    assert daemon.status()["sources"]["spills"] >= 2
    assert "Spills:" in plbctl("status", "--runtime-dir", daemon.directory).stdout


def test_evidence_outlasts_a_restart_but_not_a_reset(needs_bpf, start_load, start_daemon, tmp_path):
    (state := tmp_path / "state").mkdir()
    load, stored = start_load("rally"), state / "evidence.json"
    daemon = start_daemon(load, arguments=("--state-dir", state))
    service = daemon.await_trials()[0]["service"]
    daemon.stop()
    evidence = json.loads(stored.read_text())
    assert {band["service"] for band in evidence["bands"]} == {service}

    # Whatever this machine showed, the next daemon is told of a clear gain.
    for band in evidence["bands"]:
        for plan in band["plans"].values():
            plan |= {"gain_pairs": 100, "gain_mean": 1, "gain_squares": 25}
    stored.write_text(json.dumps(evidence))
    daemon = start_daemon(load, arguments=("--state-dir", state))
    eventually(lambda: daemon.await_trials()[0]["pairs"] > 100, "the stored evidence is added to", seconds=60)
    assert daemon.status()["leases"]["actions"]["faster"] >= 2

    plbctl("model", "reset", "--runtime-dir", daemon.directory)
    assert not stored.exists()
    assert daemon.await_trials()[0]["pairs"] < 100


def test_damaged_evidence_does_not_stop_the_start(start_load, start_daemon, tmp_path):
    (tmp_path / "evidence.json").write_text((SAMPLES / "evidence-v1.json").read_text()[:100])
    assert "plans are tried afresh" in start_daemon(start_load(), arguments=("--state-dir", tmp_path)).log
