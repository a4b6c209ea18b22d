# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl compare, on a command and on a running daemon."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from live.rig import IS_HELD, STEADY, await_held, is_narrowed
from support import DEFAULTS, PLBCTL, eventually, overrides, plbctl, plbctl_json

NOT_MEASURED = {"off": None, "on": None, "ratio": None, "interval": [None, None]}
# Moves itself 200 times and exits, so that nothing is left in /proc to read.
HOPPER = "import os; cpus = sorted(os.sched_getaffinity(0)); [os.sched_setaffinity(0, [c]) for c in cpus * 100]"
# Stays busy long enough for a service to hold it, until a file appears, and under `plbctl run` until it is held.
SPIN_UNTIL_SEEN_AND_HELD = f"""import os, sys, time
balanced = open(f"/proc/{{os.getppid()}}/cmdline").read().split("\\0")[1] == "run"
def done():
    held = {IS_HELD}
    return time.process_time() > 0.8 and os.path.exists(sys.argv[1]) and held == balanced
while not done() and time.process_time() < 20:
    pass
sys.exit(not done())"""


def compare(*arguments, **options):
    return plbctl_json("compare", *DEFAULTS, *arguments, **options)


def live(daemon, *arguments):
    return ["compare", "--runtime-dir", daemon.directory, "--live", *arguments]


def with_program(tmp_path, name, script):
    """An environment in which this script stands in for a program."""
    path = tmp_path / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}


def bpf_descriptors(daemon):
    return [fd for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir() if "bpf" in str(fd.resolve())]


@pytest.fixture
def needs_perf(needs_root):
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")


@pytest.fixture
def held(start_load, start_daemon):
    """A daemon, and the one busy thread that it holds."""
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    return daemon, load.tids[0]


@pytest.fixture
def start_compare():
    processes = []

    def start(*arguments):
        processes.append(subprocess.Popen([PLBCTL, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
        process.communicate()


def test_known_migrations_are_counted_in_both_arms(needs_perf, needs_bpf, two_cpus):
    domains = "topology.domains=" + " ".join(map(str, two_cpus))
    report = compare("--runs", 2, "--set", domains, "--", "/usr/bin/python3", "-c", HOPPER)
    for figure in ("migrations", "cross_cache_migrations"):
        assert min(report[figure]["off"], report[figure]["on"]) >= 199
    for figure in ("migrations", "seconds", "wait_seconds"):
        low, high = report[figure]["interval"]
        assert low <= report[figure]["ratio"] <= high
        assert report[figure]["ratio"] == pytest.approx(report[figure]["on"] / report[figure]["off"], rel=1e-4)
    assert sorted(report["first"]) == ["off", "on"]


def test_moves_within_a_domain_do_not_cross_caches(needs_bpf, two_cpus):
    domain = "topology.domains=" + ",".join(map(str, two_cpus))
    report = compare("--runs", 1, "--set", domain, "--", "/usr/bin/python3", "-c", HOPPER)
    assert report["cross_cache_migrations"]["off"] == 0
    assert report["cross_cache_migrations"]["ratio"] is None


def test_the_wait_of_exited_threads_counts(needs_bpf, two_cpus):
    script = """while :; do :; done &
                while read -r run wait rest </proc/$$/schedstat && [ "$wait" -lt 300000000 ]; do :; done; kill $!"""
    report = compare("--runs", 1, "--", "taskset", "-c", min(two_cpus), "sh", "-c", script)
    assert min(report["wait_seconds"]["off"], report["wait_seconds"]["on"]) >= 0.3


def test_the_command_keeps_its_locale_and_its_output_stays_out_of_the_json():
    environment = {**os.environ, "LC_ALL": "de_DE.UTF-8"}
    done = plbctl("compare", *DEFAULTS, "--json", "--runs", 1, "--", "printenv", "LC_ALL", "PATH", env=environment)
    assert done.stderr.count(f"de_DE.UTF-8\n{os.environ['PATH']}\n") == 2
    assert "pair 1 of 1: off" in done.stderr
    report = json.loads(done.stdout)
    assert report["verdict"] == "inconclusive"
    assert report["seconds"]["interval"] == [None, None]


@pytest.mark.parametrize("perf", ["missing", "refused"])
def test_without_perf_migrations_are_not_measured(tmp_path, perf):
    environment = with_program(tmp_path, "perf", "exit 255") if perf == "refused" else {"PATH": str(tmp_path)}
    environment["PLBD_RUNTIME_DIR"] = os.environ["PLBD_RUNTIME_DIR"]
    report = compare("--runs", 1, "--", "/bin/true", env=environment)
    for figure in ("migrations", "ipc"):
        assert report[figure].items() >= NOT_MEASURED.items()
        assert "perf" in report[figure]["not_measured"]
    assert report["seconds"]["off"] > 0
    assert "not measured: perf" in plbctl("compare", *DEFAULTS, "--runs", 1, "/bin/true", env=environment).stdout


@pytest.mark.parametrize(
    ("command", "status"), [(["sh", "-c", "exit 3"], 3), (["sh", "-c", "kill -9 $$"], 137), (["no-such-command"], 127)]
)
def test_a_failing_command_gives_no_result(command, status):
    done = plbctl("compare", *DEFAULTS, "--json", "--", *command, expect=1)
    assert f"exit status {status} in pair 1" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give one thing"),
        ("--live 1s -- true", "give one thing"),
        ("--runs 0 -- true", "1 to 1000"),
        ("--runs many -- true", "1 to 1000"),
        ("--unit a.service -- true", "only with --live"),
        ("--config /dev/null --set thresholds.risk=50 -- true", "out of range"),
        ("--live soon", "--live soon"),
        ("--live 10ms", "too short"),
        ("--live 1s --set thresholds.risk=0", "own settings"),
        ("--live 1s --metric-command true --metric-goal up", "higher or lower"),
    ],
)
def test_wrong_calls(arguments, cause):
    assert cause in plbctl("compare", *arguments.split(), expect=2).stderr


def test_ctrl_c_ends_the_command(start_compare, tmp_path):
    note = tmp_path / "pid"
    process = start_compare("compare", *DEFAULTS, "--", "sh", "-c", f"echo $$ >{note}; exec sleep 60")
    pid = int(eventually(lambda: note.exists() and note.read_text(), "the command runs"))
    process.send_signal(signal.SIGINT)
    assert process.wait(15) == 1
    assert not Path(f"/proc/{pid}").exists()


def test_a_running_service_leaves_both_arms_alone(start_daemon, two_cpus, tmp_path):
    seen = tmp_path / "seen"
    spin = ["python3", "-c", SPIN_UNTIL_SEEN_AND_HELD, seen]
    steady = (*STEADY, "topology.domains=" + " ".join(map(str, two_cpus)))
    command = [PLBCTL, "compare", "--json", *DEFAULTS, *overrides(steady), "--runs", "1", "--", *spin]
    gated = ["sh", "-c", 'read go; "$@" || echo }; read stop', "sh", *command]
    with subprocess.Popen(gated, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as shell:
        # With no least age at all, the service could meet plbctl itself in the moment before it files the claim.
        settings = (*steady, "thresholds.min_age=300ms")
        service = start_daemon(shell, *settings, directory=Path(os.environ["PLBD_RUNTIME_DIR"]))
        shell.stdin.write(b"\n")
        eventually(lambda: "claimed" in service.status()["reasons"], "the service sees the claim")
        seen.touch()
        report = json.loads(b"".join(iter(shell.stdout.readline, b"}\n")) + b"}")
        assert service.status()["leases"]["taken"] == 0
    assert report["leases_taken"] > 0
    assert list((service.directory / "claims").iterdir()) == []


def test_live_frees_the_thread_when_off_and_holds_it_when_on(held):
    daemon, tid = held
    # In an "on" window it waits for the hold, so that no timing is assumed.
    metric = f"""until taskset -cp {tid} | grep -q ': [0-9]*$'; do
                     {PLBCTL} status --runtime-dir {daemon.directory} | grep -q Suspended &&
                         echo cpus=2 && exit
                 done; echo cpus=1"""
    arguments = live(daemon, "400ms", "--runs", 2, "--metric-command", metric)
    report = plbctl_json(*arguments)
    assert report["metric"]["readings"] == {"off": [2, 2], "on": [1, 1]}
    assert (report["metric"]["goal"], report["verdict"]) == ("higher", "worse")
    assert report["seconds"].items() >= NOT_MEASURED.items()
    assert not daemon.status()["suspended"]
    assert "Verdict:     better" in plbctl(*arguments, "--metric-goal", "lower").stdout


def test_live_measures_the_daemons_scope(needs_perf, needs_bpf, start_load, start_daemon):
    daemon = start_daemon(start_load("sleepers 1"))
    outsider = f"/usr/bin/python3 -c '{HOPPER}'; echo $PLB_WINDOW_SECONDS"
    report = plbctl_json(*live(daemon, "200ms", "--runs", 1, "--metric-command", outsider))
    assert report["metric"]["off"] == report["window_seconds"] == 0.1
    assert report["cross_cache_migrations"]["off"] == report["wait_seconds"]["off"] == 0
    assert not report["migrations"]["off"]


@pytest.mark.parametrize(
    ("metric", "cause"),
    [("exit 4", "exit status 4"), ("echo fine", "printed no figure"), ("echo 1; echo 1,250", "read in two ways")],
)
def test_a_bad_metric_command_leaves_the_service_on(held, metric, cause):
    daemon, _ = held
    assert cause in plbctl(*live(daemon, "1s", "--metric-command", metric), expect=1).stderr
    assert not daemon.status()["suspended"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_service_comes_back_however_compare_ends(held, start_compare, ending):
    daemon, tid = held
    process = start_compare(*live(daemon, "2s", "--runs", "1"))
    eventually(lambda: daemon.status()["suspended"], "the service is suspended")
    process.send_signal(signal.SIGSTOP)
    plbctl("reload", "--runtime-dir", daemon.directory)
    assert not is_narrowed(tid)
    assert bpf_descriptors(daemon) == []
    assert "another plbctl compare" in plbctl(*live(daemon, "1s"), expect=1).stderr
    process.send_signal(ending)
    process.send_signal(signal.SIGCONT)
    process.wait(15)
    assert daemon.status()["suspended"] == (ending == signal.SIGKILL)
    await_held(tid)


def test_live_needs_a_service_that_covers_the_unit(held):
    assert "no plbd is running" in plbctl("compare", "--live", "1s", expect=1).stderr
    assert "leave out --unit" in plbctl(*live(held[0], "1s", "--unit", "a.service"), expect=2).stderr


def test_another_user_can_neither_suspend_nor_get_a_clean_arm(needs_root, start_load, start_daemon):
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        daemon = start_daemon(start_load("sleepers 1"), directory=Path(name) / "run")
        program = shutil.copy(PLBCTL, name)
        for arguments, cause in [(["--live", "1s"], "only root may"), ([*DEFAULTS, "true"], "cannot claim")]:
            command = [program, "compare", "--runtime-dir", daemon.directory, *arguments]
            done = subprocess.run(command, user=65534, capture_output=True, text=True, timeout=60)
            assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
        assert daemon.status()["suspensions"] == 0
        daemon.stop()
