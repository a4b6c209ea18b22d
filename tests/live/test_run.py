# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl run, as a wrapper that a command does not notice."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from live.rig import STEADY, await_held, is_narrowed, mask
from support import DEFAULTS, PLBCTL, eventually, overrides, plbctl


@pytest.fixture
def start_run(start_load, two_cpus, tmp_path):
    def start(*settings, wrapper=()):
        domains = "topology.domains=" + " ".join(map(str, sorted(two_cpus)))
        options = [*DEFAULTS, *overrides([domains, *settings]), "--json", "--output", tmp_path / "summary.json"]
        return start_load(prefix=[*wrapper, PLBCTL, "run", *options, "--"])

    return start


def daemon_of(run):
    """Its pid and its private directory."""
    for pid in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split():
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        if words[0].endswith("plbd"):
            return int(pid), Path(words[words.index("--runtime-dir") + 1])
    raise AssertionError("plbctl has no plbd")


def test_streams_arguments_and_status_pass_through():
    script = 'cat; echo "$1" >&2; ls /proc/self/fd | wc -l; exit 7'
    done = plbctl("run", *DEFAULTS, "sh", "-c", script, "sh", "--json", input="in\n", expect=7)
    assert done.stdout == "in\n4\n"
    assert "--json\n" in done.stderr
    assert "Migrations:" in done.stderr


def test_the_command_gets_the_signal_state_that_we_got():
    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    assert plbctl("run", *DEFAULTS, "--", *show).stdout == subprocess.check_output(show, text=True)


@pytest.mark.parametrize(
    ("command", "status"), [(["no-such-command"], 127), ([__file__], 126), (["sh", "-c", "kill -9 $$"], 137)]
)
def test_commands_that_fail(command, status):
    assert f"exit status {status}" in plbctl("run", *DEFAULTS, "--", *command, expect=status).stderr


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--set", "thresholds.risk=7"], 2, "out of range"),
        (["--set", "risk"], 2, "SECTION.KEY=VALUE"),
        (["--set", "topology.cpus=8191"], 2, "leaves no CPU"),
        (["--output", "/no/such/folder/file"], 1, "cannot write"),
    ],
)
def test_with_bad_options_the_command_does_not_run(tmp_path, options, status, cause):
    assert cause in plbctl("run", *DEFAULTS, *options, "--", "touch", tmp_path / "ran", expect=status).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "give a command"),
        (["stauts"], "did you mean status?"),
        (["status", "extra"], "one argument too many"),
        (["record", "--", "true"], "--output"),
        (["record", "--output", "t.csv"], "one thing to record"),
    ],
)
def test_a_wrong_call(arguments, cause):
    assert cause in plbctl(*arguments, expect=2).stderr


def test_a_signal_reaches_the_command_and_nothing_is_left(start_run, tmp_path):
    run = start_run()
    await_held(*run.ask("hogs 3"))
    _, directory = daemon_of(run)
    run.process.terminate()
    assert run.process.wait(15) == 128 + signal.SIGTERM
    assert not directory.exists()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["leases"]["taken"] == summary["leases"]["released"] >= 3
    assert summary["migrations"]["total"] == sum(summary["migrations"]["by_cause"].values())
    assert summary["sources"]["binding"] == "sched_setaffinity"


@pytest.mark.parametrize("victims", ["plbd", "plbctl", "both"])
def test_the_command_outlives_a_kill_with_its_masks_back(start_run, two_cpus, tmp_path, victims):
    run = start_run(*STEADY)
    hogs = run.ask("hogs 2")
    await_held(*hogs)
    daemon, directory = daemon_of(run)
    if victims == "both":
        os.kill(daemon, signal.SIGSTOP)
    if victims != "plbd":
        run.process.kill()
        run.process.wait()
    if victims != "plbctl":
        os.kill(daemon, signal.SIGKILL)
    if victims == "both":
        assert "Restored 2 threads" in plbctl("restore").stdout
    eventually(lambda: all(mask(hog) == two_cpus for hog in hogs), "the masks are back")
    if victims == "plbd":
        run.process.terminate()
        run.process.wait(15)
        assert json.loads((tmp_path / "summary.json").read_text())["migrations"] is None
    eventually(lambda: not directory.exists(), "the directory is removed")


def test_its_orphans_are_told_from_a_pinned_one_of_the_same_shell(start_run, two_cpus):
    run = start_run(*STEADY)
    (hog,) = run.ask("hogs 1")
    await_held(hog)
    home = mask(hog)
    daemon, _ = daemon_of(run)
    os.kill(daemon, signal.SIGSTOP)
    (child,) = run.ask(f"{hog} orphan")
    script = f"taskset -c {min(home)} sleep 20 >/dev/null & echo $!"
    stranger = int(subprocess.check_output(["sh", "-c", script], process_group=run.pid))
    eventually(lambda: mask(stranger) == home, "the stranger is pinned")
    os.kill(daemon, signal.SIGKILL)
    eventually(lambda: mask(child) == two_cpus, "the child is restored")
    run.process.terminate()
    run.process.wait(15)
    assert mask(stranger) == home


def test_a_run_claims_its_command_from_the_service(start_run, start_daemon, source):
    """The service is a daemon whose scope is the shell that starts the run."""
    run = start_run("balancer.mode=off", wrapper=["sh", "-c", 'read -r line; echo; "$@"; true', "sh"])
    service = start_daemon(run, *source, *STEADY, directory=Path(os.environ["PLBD_RUNTIME_DIR"]))
    run.ask("go")
    (hog,) = run.ask("hogs 1")
    service.await_reason(hog, "claimed")
    assert not is_narrowed(hog)
    assert service.status()["leases"]["taken"] == 0
    run.process.stdin.close()
    run.process.stdin = None
    run.process.wait(15)
    assert not list((service.directory / "claims").iterdir())
