# SPDX-License-Identifier: GPL-2.0-or-later
"""What a user of plb-tune sees."""

import os
import re
import shutil
import subprocess

import pytest

from plb_tune import launch
from support import PLBCTL, ROOT, SAMPLES

COST = "echo seconds=$((10 + (PLB_KNOB_N - 3) * (PLB_KNOB_N - 3)))"


def test_a_run_ends_with_a_confirmed_gain_a_plot_and_drop_ins(tuner):
    result = tuner.run("sched --knob n=1,2,3,4,5 --knob idle=a,b --trials 40 --output out --json", COST, plot=True)
    assert (result["best"], result["verdict"], result["dropped"]) == ({"n": 3, "idle": "a"}, "gain", ["idle"])
    assert result["gain"] == pytest.approx(4 / 14)
    assert (tuner.folder / "out/plot.png").read_bytes().startswith(b"\x89PNG")
    launcher = [tuner.folder / "out/drop-ins/launch", "printenv", "PLB_KNOB_N"]
    assert subprocess.check_output(launcher, text=True) == "3\n"
    assert "Gain: 28.6%" in tuner.run("resume out")
    assert "/40]" not in tuner.errors


def test_no_gain_is_an_answer(tuner):
    result = tuner.run("sched --knob n=1,2 --metric ops --goal higher --json", "echo ops=$((9 - PLB_KNOB_N))")
    assert (result["best"], result["verdict"], result["drop_ins"]) == ({"n": 1}, "no gain", [])


def test_failures_and_hangs_are_failed_trials(tuner):
    script = f"case $PLB_KNOB_N in 2) echo oops; exit 3;; 4) exec sleep 100;; esac; {COST}"
    result = tuner.run("sched --knob n=1,2,3,4 --timeout 1s --trials 24 --json", script)
    assert (result["best"], result["failed"]) == ({"n": 3}, 2)
    assert "exit status 3: oops" in tuner.errors
    assert "no end after 1 s" in tuner.errors


def test_the_command_gets_its_policy_slice_and_cpus(tuner):
    if not launch.own_slice_us() or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this needs two CPUs, and a kernel that gives a task its own slice")
    script = """awk -v cpus=$(nproc) '$1 == "policy" { p = $3 } $1 == "se.slice" { s = $3 }
        END { print "seconds=" 9 - (p == 3) - (s == 100000000) - (cpus == 1) }' /proc/self/sched"""
    del tuner.environment["OMP_NUM_THREADS"]
    result = tuner.run("sched --knob process --knob process.slice_us=100000 --json", script)
    assert result["figures"]["candidate"]["seconds"] == 6
    assert "CPUSchedulingPolicy=batch" in tuner.read(result["drop_ins"][1])
    assert "seconds=7" in tuner.run("launch --policy batch --slice-us 100000", script)


def test_thresholds_reach_plbd_through_plbctl(tuner):
    if not PLBCTL.exists():
        pytest.skip("plbctl is not built")
    tuner.lay_out({"bin/plbctl": f'#!/bin/sh\nexport CALL="$*"\nexec {PLBCTL} "$@"'})
    (tuner.folder / "bin/plbctl").chmod(0o755)
    tuner.environment["PATH"] = f"{tuner.folder}/bin:{os.environ['PATH']}"
    script = "case $CALL in *thresholds[.]risk=0.93*) echo seconds=1;; *) echo seconds=2;; esac"
    result = tuner.run("sched --knob plbd.risk=0.93 --knob process.policy=other --trials 9 --json", script)
    assert result["best"]["plbd.risk"] == 0.93
    tuner.run("sched --knob plbd.risk=50 -- true", expect=2)
    assert "out of range" in tuner.errors
    assert subprocess.run([PLBCTL, "check-config", *result["drop_ins"]], capture_output=True).returncode == 0


def test_a_killed_run_resumes_without_repeating_itself(tuner):
    script = f"echo run >>log; [ $(wc -l <log) != 9 ] || kill -KILL $PPID; {COST}"
    tuner.run("sched --knob n=1,2,3,4,5 --trials 24 --output out", script, expect=-9)
    with (tuner.folder / "out/run.jsonl").open("a") as file:
        file.write('{"phase": "sea')
    result = tuner.run("resume out --json")
    assert (result["best"], result["trials"], len(tuner.read("log").split())) == ({"n": 3}, 24, 25)


def test_a_run_of_version_1_resumes(tuner):
    shutil.copyfile(SAMPLES / "tuning-run-v1.jsonl", tuner.folder / "run.jsonl")
    (tuner.folder / "run.jsonl").chmod(0o644)
    assert tuner.run("resume . --json")["best"] == {"n": 3}
    assert "[ 1/24]" not in tuner.errors
    tuner.lay_out({"run.jsonl": tuner.read("run.jsonl").replace('"version": 1', '"version": 2')})
    tuner.run("resume .", expect=1)
    assert "has version 2" in tuner.errors


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("sched --knob nonsense -- true", 2, "no such knob or group"),
        ("sched --knob n=1,,2 -- true", 2, "a value is empty"),
        ("sched --knob n=1 -- true", 2, "only one setting"),
        ("sched --knob process.policy=fifo -- true", 2, "give other, batch or idle"),
        ("sched --knob n=1,2 --set-command m=true -- true", 2, "add --knob m="),
        ("sched -- no-such-program", 2, "not a program"),
        ("sched --knob cpufreq -- true", 1, "no cpufreq driver"),
        ("sched --knob n=1,2 -- false", 1, "runs failed, the last with: exit status 1"),
        ("energy --p99-limit 500 --knob n=1,2 -- true", 2, "as in 500us"),
        ("energy --p99-limit 1ms -- true", 2, "name what may be changed"),
        ("resume nowhere", 2, "holds no run.jsonl"),
    ],
)
def test_bad_input_is_explained(tuner, arguments, status, message):
    tuner.run(arguments, expect=status)
    assert message in tuner.errors


@pytest.mark.parametrize(("name", "arguments"), [("journal.json", "restore"), ("run.jsonl", "resume runtime")])
def test_a_named_pipe_is_refused(tuner, name, arguments):
    tuner.journal.parent.mkdir(mode=0o700)
    os.mkfifo(tuner.journal.parent / name, 0o600)
    tuner.run(arguments, expect=1)
    assert f"{name} is not a regular file" in tuner.errors


def test_the_manual_has_every_option(tuner):
    manual = (ROOT / "man/plb-tune.1").read_text().replace("\\-", "-")
    assert tuner.run("--version") == "plb-tune 0.3.0\n"
    for action in ("sched", "energy", "resume", "restore", "knobs", "launch"):
        text = tuner.run([action, "--help"])
        assert "examples:" in text
        assert [option for option in re.findall(r"--[a-z0-9-]+", text) if option not in manual] == []
