# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl compare, on a command and on a running daemon."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from live.rig import IS_HELD, STEADY, await_held, is_narrowed
from support import DEFAULTS, PLBCTL, eventually, overrides, plbctl, plbctl_json

NOT_MEASURED = {"off": None, "on": None, "ratio": None, "interval": [None, None]}
WITHOUT_BPF = (shutil.which("setpriv"), "--bounding-set=-bpf,-sys_admin")
IS_BALANCED = "grep -qx plbctl /proc/$PPID/comm"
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


def test_known_migrations_are_counted_in_both_arms(needs_bpf, two_cpus):
    domains = "topology.domains=" + " ".join(map(str, two_cpus))
    report = compare("--runs", 2, "--set", domains, "--", "/usr/bin/python3", "-c", HOPPER)
    for figure in ("migrations", "cross_cache_migrations"):
        assert min(report[figure]["off"], report[figure]["on"]) >= 199
    for arm in ("off", "on"):
        parts = [cause[arm] for cause in report["migrations_by_cause"].values()]
        assert report["cross_cache_migrations"][arm] <= report["migrations"][arm] == pytest.approx(sum(parts))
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
    assert report["verdict"] == "plbd held nothing"
    assert report["seconds"]["interval"] == [None, None]


def test_the_command_keeps_its_priority():
    done = plbctl("compare", *DEFAULTS, "--runs", 1, "--", "sh", "-c", "echo nice $(nice)")
    assert done.stderr.count(f"nice {os.nice(0)}\n") == 2


@pytest.mark.parametrize("perf", ["missing", "refused"])
def test_without_bpf_or_perf_migrations_are_not_measured(needs_root, tmp_path, perf):
    environment = with_program(tmp_path, "perf", "exit 255") if perf == "refused" else {"PATH": str(tmp_path)}
    environment["PLBD_RUNTIME_DIR"] = os.environ["PLBD_RUNTIME_DIR"]
    command = [*WITHOUT_BPF, PLBCTL, "compare", *DEFAULTS, "--runs", "1"]
    report = json.loads(subprocess.check_output([*command, "--json", "/bin/true"], env=environment))
    for figure in ("migrations", "ipc"):
        assert report[figure].items() >= NOT_MEASURED.items()
        assert "perf" in report[figure]["not_measured"]
    assert report["seconds"]["off"] > 0
    assert b"not measured: perf" in subprocess.check_output([*command, "/bin/true"], env=environment)


def test_without_bpf_perf_counts_the_migrations(needs_perf):
    command = [*WITHOUT_BPF, PLBCTL, "compare", "--json", *DEFAULTS, "--runs", "1", sys.executable, "-c", HOPPER]
    report = json.loads(subprocess.check_output(command))
    assert "no BPF" in report["cross_cache_migrations"]["not_measured"]
    if "not_measured" in report["migrations"]:
        pytest.skip("perf needs CAP_SYS_ADMIN here, which would allow BPF too")
    assert min(report["migrations"]["off"], report["migrations"]["on"]) >= 199


def test_a_command_is_judged_by_each_figure_that_it_prints():
    script = f"""if {IS_BALANCED}; then echo 'tps = 150'; echo ' 99%  1.30ms' >&2
                 else printf 'tps = 1\\ntps = 100\\r\\n\\377 99%%  900us\\n'; fi
                 timeout 0.6 sh -c 'while :; do :; done' || :"""
    metrics = ["--metric", "tps = ([0-9.]+)", "--metric", r"99%\s+([0-9.]+)"]
    held = [*DEFAULTS, *overrides(STEADY), "--runs", 2]
    done = plbctl("compare", "--json", *held, *metrics, "--", "sh", "-c", script, errors="replace")
    report = json.loads(done.stdout)
    assert [(metric["name"], metric["goal"], round(metric["ratio"], 2)) for metric in report["metrics"]] == [
        ("tps", "higher", 1.5),
        ("99%", "lower", 1.44),
    ]
    assert (report["metric"]["name"], report["verdict"], done.stderr.count("tps = 150")) == ("tps", "worse", 2)
    turned = plbctl("compare", *held, *metrics, "--metric-goal", "higher", "--", "sh", "-c", script, errors="replace")
    assert "Verdict:     better" in turned.stdout
    assert turned.stdout.splitlines()[-1].startswith("Run it as: plbctl run --config /dev/null --set thresholds.risk=0")


def test_a_metric_that_matches_nothing_ends_the_first_run():
    done = plbctl("compare", *DEFAULTS, "--metric", "tps = ([0-9.]+)", "--", "echo", "TPS: 5", expect=1)
    assert (done.stderr.count("TPS: 5"), "matches nothing" in done.stderr) == (1, True)


def test_a_command_of_fixed_length_is_pointed_to_metric():
    report = compare("--runs", 1, "--", "sleep", "4")
    assert (report["verdict"], report["recommendation"]["action"]) == ("plbd held nothing", "measure again")
    assert "--metric" in report["recommendation"]["text"]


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
        ("--metric-command true -- true", "only with --live"),
        ("--metric ( -- true", "regular expression"),
        ("--metric-goal lower -- true", "only with --metric"),
        ("--live 1s --metric x", "needs --metric-command"),
        ("--live 1s --unit no-such-unit", "no unit named no-such-unit"),
        ("--live 1s --pid=", "is that program running"),
        ("--live 1s --pid 2147483647", "there is no process"),
        ("--live 1s --cgroup /no/such", "cgroup"),
        ("--config /dev/null --set thresholds.risk=50 -- true", "out of range"),
        ("--live soon", "--live soon"),
        ("--live 10ms", "too short"),
        ("--live 9s --static 0", "whole machine"),
        ("--static 0-x -- true", "--static 0-x"),
        ("--static 4000 -- true", "no CPU that is online"),
        ("--config /dev/null --metric score=([0-9]+) -- echo score=5", "give --metric-goal"),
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
    report = plbctl_json(*arguments, "--metric-goal", "higher")
    assert report["metric"]["readings"] == {"off": [2, 2], "on": [1, 1]}
    assert (report["metric"]["goal"], report["verdict"]) == ("higher", "worse")
    assert report["seconds"].items() >= NOT_MEASURED.items()
    assert not daemon.status()["suspended"]
    assert "Verdict:     better" in plbctl(*arguments, "--metric-goal", "lower").stdout


def test_live_measures_the_daemons_scope(needs_bpf, start_load, start_daemon):
    daemon = start_daemon(start_load("sleepers 1"))
    outsider = f"/usr/bin/python3 -c '{HOPPER}'; echo $PLB_WINDOW_SECONDS"
    report = plbctl_json(*live(daemon, "200ms", "--runs", 1, "--metric-command", outsider, "--metric-goal", "lower"))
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


def test_live_needs_a_scope_or_a_service():
    assert "without --pid, --unit or --cgroup" in plbctl("compare", "--live", "1s", expect=1).stderr


@pytest.mark.parametrize("mode", ["observe", "off"])
def test_a_service_that_does_not_balance_is_named_before_the_run(start_load, start_daemon, mode):
    daemon = start_daemon(start_load("hogs 1"), *STEADY, f"balancer.mode={mode}")
    done = plbctl(*live(daemon, "1s", "--runs", 1))
    assert done.stderr.index(f"the service is in {mode} mode") < done.stderr.index("pair 1")
    assert f"plbd held nothing (it was in {mode} mode)" in done.stdout


def test_a_lease_that_stood_before_the_comparison_counts(held):
    assert plbctl_json(*live(held[0], "1s", "--runs", 1))["leases_taken"] >= 1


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
