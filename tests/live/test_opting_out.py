# SPDX-License-Identifier: GPL-2.0-or-later
"""A rule that opts a program out works from the first tick, or the operator is told that it does not."""

import shutil
import sys

import pytest

from live.rig import PUPPET, STEADY, await_held
from live.test_operator import ask
from support import eventually, plbctl


@pytest.mark.parametrize("how", ["glob", "path", "link", "script", "relative script"])
def test_a_program_is_known_by_its_whole_name(start_load, start_daemon, tmp_path, how):
    program = shutil.copy(PUPPET, tmp_path / "a-rather-long-name.exe")
    (tmp_path / "link").symlink_to(program)
    (tmp_path / "job.py").write_text("while True: pass")
    if "script" in how:
        load = start_load(prefix=(sys.executable, "-u"), program="job.py", cwd=tmp_path)
    else:
        load = start_load("hogs 1", program=program)
    names = {"glob": "*.EXE", "path": program, "link": tmp_path / "link", "script": "job.py"}
    daemon = start_daemon(load, *STEADY, f"rule a.process={names.get(how, tmp_path / 'job.py')}", "rule a.mode=off")
    daemon.await_reason(*(load.tids or [load.pid]), "off")
    assert daemon.status()["leases"]["taken"] == 0


def test_none_of_600_threads_is_held_when_two_rules_change_places(start_load, start_daemon, source, tmp_path):
    rules = ["[rule ours]\nprocess = puppet\nmode = off\n", "[rule other]\nprocess = other\nmode = balance\n"]
    config = tmp_path / "plbd.conf"
    config.write_text("".join(rules))
    load = start_load("crowd 600", prefix=("chrt", "--idle", "0"))
    daemon = start_daemon(load, *source, *STEADY, "thresholds.min_busy=0", config=config)
    eventually(lambda: daemon.status()["reasons"].get("off", 0) >= 600, "all are known")
    for _ in range(3):
        rules.reverse()
        config.write_text("".join(rules))
        ask(daemon, "reload")
        daemon.await_ticks(1)
        assert set(daemon.status()["reasons"]) <= {"off", "unexamined"}
    assert daemon.status()["leases"]["taken"] == 0
    config.write_text("")
    ask(daemon, "reload")
    eventually(lambda: daemon.status()["leases"]["taken"], "without the rule, some are held")


def test_status_names_a_rule_that_has_matched_nothing(start_load, start_daemon):
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY, "rule typo.process=pupet", "rule typo.mode=off", "rule all.process=puppet")
    await_held(*load.tids)
    assert [(rule["name"], rule["matched"]) for rule in daemon.status()["rules"]] == [("typo", False), ("all", True)]
    text = ask(daemon, "status").stdout
    assert "[rule typo]" in text
    assert "[rule all]" not in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("user = nobody-has-this-name", "a user that this machine does not know"),
        ("unit = multi-user.target", "has no processes"),
        ("unit = /system.slice/a.service", "use the key cgroup"),
        ("process = ^(a|b)$", "regular expression"),
        ("process = a, b", "a line for each"),
        ("process = 1234", "cannot match a pid"),
        ("thread = *-with-a-very-long-ending", "15 bytes"),
        ("cgroup = /sys/fs/cgroup/cpuset/a", "v1 controller"),
    ],
)
def test_check_config_says_why_a_rule_cannot_match(tmp_path, line, cause):
    config = tmp_path / "plbd.conf"
    config.write_text(f"\n[rule a]\n{line}\nmode = off\n")
    warning = plbctl("check-config", "--config", config).stderr
    assert f"{config}:" in warning
    assert cause in warning


def test_sound_rules_get_no_warning_and_are_printed_whole(tmp_path):
    config = tmp_path / "plbd.conf"
    config.write_text("[rule a]\nunit = big\nprocess = a\nprocess = /opt/b\nuser = root\nmode = off\n")
    done = plbctl("check-config", "--config", config)
    assert done.stderr == ""
    assert "process = a\nprocess = /opt/b\n" in done.stdout


def test_a_drop_in_that_takes_a_program_out_of_a_rule_is_pointed_out(tmp_path):
    folder = tmp_path / "etc" / "plbd" / "plbd.conf.d"
    folder.mkdir(parents=True)
    (folder.parent / "plbd.conf").write_text("[rule a]\nprocess = first\nmode = off\n")
    (folder / "more.conf").write_text("[rule a]\nprocess = second\n")
    assert "replaces process = first" in plbctl("check-config", "--root", tmp_path).stderr


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("[balancer]\npolicy = ipc\n[sources]\ncounted_threads = 0\n", "policy = ipc has no effect"),
        ("[thresholds]\nipc_drop = 33%\n[sources]\ncounted_threads = 0\n", "ipc_drop has no effect"),
        ("[topology]\ncpus = 0-1023,8000\n", "cpus has no effect on CPUs"),
    ],
)
def test_a_setting_without_effect_is_named_everywhere(start_load, start_daemon, tmp_path, text, warning):
    config = tmp_path / "plbd.conf"
    config.write_text("")
    daemon = start_daemon(start_load(), config=config)
    config.write_text(text)
    assert warning in ask(daemon, "reload").stderr
    assert warning in daemon.log
    assert warning in ask(daemon, "status").stdout
    assert warning in plbctl("check-config", "--config", config).stderr
    assert warning in ask(daemon, "doctor", "--config", config).stdout


def test_the_ipc_policy_without_a_pmu_is_named(start_load, start_daemon):
    load = start_load("hogs 1")
    daemon = start_daemon(load, "balancer.policy=ipc")
    if daemon.status()["sources"]["ipc"] == "perf":
        pytest.skip("this machine has hardware counters")
    assert "policy = ipc has no effect" in daemon.log
    assert (
        "policy = ipc has no effect"
        in plbctl("check-config", "--config", "/dev/null", "--set", "balancer.policy=ipc").stderr
    )
