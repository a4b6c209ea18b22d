# SPDX-License-Identifier: GPL-2.0-or-later
"""doctor, status, explain, history and pause."""

import os
import pty
import re
import signal
import subprocess

import pytest

from live.rig import STEADY, await_held, is_narrowed, mask
from live.test_compare import bpf_descriptors
from support import DEFAULTS, PLBCTL, eventually, plbctl, plbctl_json

ODD_NAME = '<b>"\x1b[2J\udcff\\n'
SHOWN_NAME = '<b>"\\x1b[2J\\xff\\x0a'


def ask(daemon, *words, expect=0):
    return plbctl(*words, "--runtime-dir", daemon.directory, expect=expect)


def ask_json(daemon, command, *words):
    return plbctl_json(command, *words, "--runtime-dir", daemon.directory)


def findings(*options):
    report = plbctl_json("doctor", "--watch", "0s", *DEFAULTS, *options)
    return report["outlook"], {check["name"]: check for check in report["checks"]}


def test_doctor_needs_no_service_and_gives_a_fix_for_each_lack(needs_bpf):
    _, checks = findings()
    assert {"domains", "permissions", "bpf", "verdicts", "patch", "pmu"} <= set(checks)
    assert (checks["bpf"]["state"], checks["service"]["finding"]) == ("ok", "not running")
    assert all(bool(check["fix"]) == (check["state"] != "ok") for check in checks.values())


@pytest.mark.parametrize("lacking", ["", "-bpf,-perfmon,-sys_admin,-sys_nice"])
def test_doctor_does_not_tell_root_to_be_root(needs_root, lacking):
    prefix = ["setpriv", f"--bounding-set={lacking}"] if lacking else []
    environment = {name: value for name, value in os.environ.items() if name != "SUDO_USER"}
    text = subprocess.check_output([*prefix, PLBCTL, "doctor", *DEFAULTS], text=True, env=environment)
    assert ("CAP_BPF" in text or not lacking, re.findall(r"sudo|\broot\b", text)) == (True, [])


def test_doctor_finds_other_movers_a_hypervisor_and_wrong_settings(tmp_path, needs_bpf):
    def lay(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    lay("proc/7/comm", "numadx\n")
    lay("proc/cpuinfo", "flags\t: fpu hypervisor\n")
    report = plbctl_json("doctor", "--watch", "0s", *DEFAULTS, "--root", tmp_path)
    assert (report["outlook"], "virtual machine" in report["reason"]) == ("uncertain", True)
    assert "numad" not in [check["name"] for check in report["checks"]]
    assert "halt polling" not in [check["name"] for check in report["checks"]]
    lay("sys/module/haltpoll/parameters/guest_halt_poll_ns", "0\n")
    assert "dear to wake" in findings("--root", tmp_path)[1]["halt polling"]["finding"]
    lay("proc/8/comm", "numad\n")
    lay("proc/9/comm", "tuned\n")
    lay("sys/kernel/sched_ext/state", "enabled\n")
    outlook, checks = findings("--root", tmp_path)
    assert (outlook, *(checks[name]["state"] for name in ("numad", "tuned", "sched_ext"))) == (
        "no",
        "problem",
        "note",
        "problem",
    )
    assert "out of range" in findings("--set", "thresholds.risk=50")[1]["settings"]["finding"]


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_doctor_has_colour_only_on_a_terminal_that_wants_it(no_color, coloured):
    ours, theirs = pty.openpty()
    subprocess.run(
        [PLBCTL, "doctor", "--watch", "0s", *DEFAULTS],
        stdout=theirs,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": no_color},
        check=True,
    )
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)
    assert "\x1b" not in plbctl("doctor", *DEFAULTS).stdout


def test_status_says_what_share_is_eligible_and_why_the_rest_is_not(start_load, start_daemon):
    load = start_load("hogs 2")
    os.sched_setaffinity(load.tids[0], [min(mask(load.pid))])
    daemon = start_daemon(load, *STEADY)
    await_held(load.tids[1])
    daemon.await_ticks(10)

    def shares_once_both_have_run():
        shares = daemon.status()["cpu_time"]
        return shares if min(shares["barred"].get("own_affinity", 0), shares["held"]) > 0.2 else None

    shares = eventually(shares_once_both_have_run, "each thread has its part of the CPU time")
    assert shares["eligible"] + sum(shares["barred"].values()) == pytest.approx(1, abs=0.01)
    text = ask(daemon, "status").stdout
    assert re.search(r"CPU time: +\d+% eligible.*% own_affinity", text)
    assert {"Guard:", "Forecast:", "Binding:"} <= set(text.split())


def test_explain_names_the_setting_and_the_rule_and_history_outlasts_the_thread(start_load, start_daemon, source):
    load = start_load("hogs 2")
    held, spared = load.tids
    load.ask(f"name {held} {ODD_NAME}")
    load.ask(f"name {spared} spared")
    daemon = start_daemon(load, *source, *STEADY, "rule mine.thread=spared", "rule mine.risk=1")
    await_held(held)
    daemon.await_reason(spared, "low_risk")
    why = ask_json(daemon, "explain", spared)
    assert [(setting["name"], setting["value"], setting["rule"]) for setting in why["settings"]] == [
        ("thresholds.risk", 1, "mine")
    ]
    effects = [abs(feature["effect"]) for feature in why["features"]]
    assert effects == sorted(effects, reverse=True) != []
    text = ask(daemon, "explain", held).stdout
    assert SHOWN_NAME in text
    assert re.search(r"Lease: +held on CPUs \d", text)
    assert "hardly run" in ask(daemon, "explain", os.getpid()).stdout

    load.ask(f"{held} exit")
    eventually(
        lambda: len(ask_json(daemon, "history")["actions"]) >= 2 and not daemon.thread(held), "the lease has ended"
    )
    actions = ask_json(daemon, "history")["actions"]
    assert [(action["action"], action["tid"], action["name"]) for action in (actions[0], actions[-1])] == [
        ("hold", held, SHOWN_NAME),
        ("release", held, SHOWN_NAME),
    ]
    assert ask_json(daemon, "explain", held)["state"] == "gone"
    assert SHOWN_NAME in ask(daemon, "history", "--since", "1h").stdout
    assert ask_json(daemon, "history", "--since", "1us")["actions"] == []
    assert ask_json(daemon, "history", "--unit", "no-such")["actions"] == []


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["explain"], 2, "give a thread's id"),
        (["explain", "1x"], 2, "give a thread's id"),
        (["explain", "2000000000"], 1, "there is no thread"),
        (["history", "--since", "5"], 2, "--since 5"),
        (["top", "--json"], 2, "status --json"),
        (["top", "-n", "some"], 2, "not a count"),
        (["doctor", "--watch", "5"], 2, "--watch 5"),
        (["model", "load"], 2, "give show, load FILE or reset"),
    ],
)
def test_wrong_calls(start_load, start_daemon, words, status, cause):
    assert cause in ask(start_daemon(start_load(), "sources.bpf=no"), *words, expect=status).stderr


def test_observe_mode_says_what_it_would_have_done(start_load, start_daemon):
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY, "balancer.mode=observe")
    eventually(lambda: "would hold" in ask(daemon, "history").stdout, "a hold is on record")
    assert "it would be held" in ask(daemon, "explain", load.tids[0]).stdout
    assert "would have done" in ask(daemon, "status").stdout
    assert not is_narrowed(load.tids[0])


def test_a_pause_frees_all_and_lasts_through_a_reload_and_a_restart(start_load, start_daemon, source, two_cpus):
    load = start_load("hogs 3")
    daemon = start_daemon(load, *source, *STEADY)
    await_held(*load.tids)
    assert ask_json(daemon, "pause")["released"] == 3
    assert [mask(tid) for tid in load.tids] == [two_cpus] * 3
    assert (bpf_descriptors(daemon), (daemon.directory / "journal").exists()) == ([], False)
    assert (daemon.status()["cpu_time"]["held"], sum(unit["held_threads"] for unit in daemon.status()["units"])) == (
        0,
        0,
    )
    assert "is paused" in ask(daemon, "compare", "--live", "5s", expect=1).stderr
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in daemon.log, "it has reloaded")
    assert (daemon.status()["paused"], bpf_descriptors(daemon)) == (True, [])
    daemon.kill()

    daemon = start_daemon(load, *source, *STEADY, directory=daemon.directory)
    assert (daemon.status()["paused"], daemon.status()["ticks"], bpf_descriptors(daemon)) == (True, 0, [])
    assert "Paused:" in ask(daemon, "status").stdout
    assert ask_json(daemon, "resume")["was_paused"]
    await_held(*load.tids)
    assert "not paused" in ask(daemon, "resume").stdout


def test_explain_takes_the_name_of_a_process_or_a_thread(start_load, start_daemon):
    load = start_load("hogs 2")
    load.ask(f"name {load.tids[0]} a-rather-long-n")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    eventually(lambda: daemon.thread(load.tids[0])["name"].startswith("a-rather"), "it has seen the name")
    assert {thread["tid"] for thread in ask_json(daemon, "explain", "puppet")["threads"][:2]} == set(load.tids)
    assert [thread["tid"] for thread in ask_json(daemon, "explain", "A-rather-long-name")["threads"]] == load.tids[:1]
    assert all(str(tid) in ask(daemon, "explain", "puppet").stdout for tid in load.tids)
    assert "such as puppet" in ask(daemon, "explain", "pupet", expect=2).stderr


def test_top_prints_every_thread_into_a_pipe(start_load, start_daemon):
    load = start_load("hogs 2")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    rows = [line.split() for line in ask(daemon, "top", "--sort", "tid").stdout.splitlines()]
    assert [int(row[0]) for row in rows if "at_risk" in row or "crowded" in row] == sorted(load.tids)
    text = ask(daemon, "top", "--batch", "--iterations", 3, "--interval", "100ms").stdout
    assert (text.count("REASON"), "\x1b" in text) == (3, False)


def test_a_reload_says_what_changed(start_load, start_daemon, tmp_path):
    config = tmp_path / "plbd.conf"
    rules = ["[rule a]\nprocess = a\n", "[rule b]\nprocess = b\n"]
    config.write_text("".join(rules) + "[rule old]\nthread = x\n")
    daemon = start_daemon(start_load(), config=config)
    assert "Nothing changed" in ask(daemon, "reload").stdout
    config.write_text("[thresholds]\nlease = 2s\n[balancer]\ntrials = no\n" + rules[1] + "mode = off\n" + rules[0])
    changes = [line.strip() for line in ask(daemon, "reload").stdout.splitlines()[1:]]
    assert changes == [
        "[balancer] trials: yes -> no",
        "[thresholds] lease: 1s -> 2s",
        "[rule b] mode: unset -> off",
        "[rule old] thread: x -> unset",
        "the rules are in another order",
    ]
    assert all(f"changed: {change}" in daemon.log for change in changes)
