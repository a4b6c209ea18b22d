# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl compare --live on processes that are running, with a plbd of its own; and doctor, which finds them."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from live.rig import STEADY, await_held, is_narrowed, mask
from live.test_compare import IS_BALANCED
from live.test_requests import SERVER
from support import DEFAULTS, PLBCTL, eventually, overrides, plbctl, plbctl_json

# Prints how many of the threads are held, once the "on" arm has had time to hold the first.
COUNT_HELD = """held() {{ grep -qx 'Cpus_allowed_list:.[0-9]*' /proc/$1/status; }}
until held {0} || {ctl} status --runtime-dir $(dirname $(readlink /proc/$$/fd/1)) | grep -q Suspended; do :; done
count=0; for tid in {1}; do if held $tid; then count=$((count + 1)); fi; done; echo held_ops=$count"""
# Sends so many messages a second on a socket, and writes as many to a file. That alone takes about 1% of a CPU, where a
# thread only just counts as active, so it spins for another 5%.
SENDER = """
import os, socket, time
near, far = socket.socketpair()
null, began = os.open(os.devnull, os.O_WRONLY), time.monotonic()
for count in range(10**9):
    near.send(b"x"), far.recv(1), os.write(null, b"x")
    end = time.monotonic() + 0.0001
    while time.monotonic() < end: pass
    time.sleep(max(began + count / 500 - time.monotonic(), 0))
"""
GENERATOR = """
import socket, sys, time
stream, began = socket.create_connection(("127.0.0.1", int(sys.argv[1]))), time.monotonic()
for count in range(10**9):
    stream.send(b"0.2\\n"), stream.recv(1)
    time.sleep(max(began + count / 500 - time.monotonic(), 0))
"""


def scope(two_cpus, *loads):
    settings = (*STEADY, "topology.domains=" + " ".join(map(str, two_cpus)))
    return ["compare", *DEFAULTS, *overrides(settings), *(word for load in loads for word in ("--pid", str(load.pid)))]


def count_held(*tids):
    return ["--metric-command", COUNT_HELD.format(tids[0], " ".join(map(str, tids)), ctl=PLBCTL)]


def open_files(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.open_files()
    return []


@pytest.fixture
def start_process():
    processes = []

    def start(*command, **options):
        processes.append(subprocess.Popen(command, process_group=0, **options))
        return processes[-1]

    yield start
    for process in processes:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture
def partners(start_process, tmp_path):
    """Two programs that answer each other, and are not related."""
    programs = []
    there, back = os.pipe(), os.pipe()
    os.write(there[1], b"x")
    for name, source, sink in (("pinger", there[0], back[1]), ("ponger", back[0], there[1])):
        (tmp_path / name).symlink_to("/bin/cat")
        programs.append(start_process(tmp_path / name, stdin=source, stdout=sink))
    for descriptor in (*there, *back):
        os.close(descriptor)
    return programs


def test_it_holds_only_its_scope_and_ends_with_settings_that_do_the_same(start_load, start_daemon, two_cpus, tmp_path):
    inside, outside = start_load("hogs 1"), start_load("hogs 1")
    option, command = count_held(*inside.tids, *outside.tids)
    note_directory = f"echo $(dirname $(readlink /proc/$$/fd/1)) >{tmp_path / 'directory'}"
    done = plbctl(*scope(two_cpus, inside), "--live", "2s", "--runs", 2, option, f"{note_directory}; {command}")
    assert done.stdout.splitlines()[1].split()[:3] == ["held_ops", "0.000", "1.000"]
    assert "Recommendation: enable" in done.stdout
    directory = Path((tmp_path / "directory").read_text().strip())
    assert (is_narrowed(inside.tids[0]), directory.name.startswith("plbd-run-"), directory.exists()) == (
        False,
        True,
        False,
    )

    pasted = tmp_path / "pasted.conf"
    pasted.write_text(done.stdout[done.stdout.index("# /etc/plbd/plbd.conf.d/puppet.conf") :])
    settings = plbctl_json("check-config", pasted)
    assert (settings["balancer"]["mode"], settings["thresholds"]["risk"]) == ("off", 0.2)
    assert settings["rule puppet"].items() >= {"process": "puppet", "mode": "balance", "risk": 0}.items()
    start_daemon(inside, config=pasted)
    await_held(*inside.tids)


def test_one_daemon_takes_several_trees_and_lasts_as_long_as_any(start_load, start_daemon, source):
    first, second, outsider = (start_load("hogs 1") for _ in range(3))
    daemon = start_daemon(None, *STEADY, *source, arguments=("--pid", f"{first.pid} {second.pid}"))
    await_held(*first.tids, *second.tids)
    assert (daemon.status()["scope"]["pids"], is_narrowed(outsider.tids[0])) == ([first.pid, second.pid], False)
    first.process.kill()
    await_held(*second.ask("hogs 1"))
    second.process.kill()
    assert daemon.process.wait(15) == 0


def test_with_no_metric_the_progress_signal_counts_sends_and_writes(needs_bpf, start_process):
    sender = start_process(sys.executable, "-c", SENDER)
    start_process(sys.executable, "-c", SENDER)
    done = plbctl("compare", "--json", *DEFAULTS, "--live", "8s", "--pid", sender.pid)
    report = json.loads(done.stdout)
    assert "progress signal" in done.stderr
    assert (report["judged_by"], report["progress"]["signal"], report["window_seconds"]) == ("progress", "messages", 1)
    # Before Linux 6.3, sends on a unix socket are not seen.
    assert any(report["progress"]["off"] == pytest.approx(rate, rel=0.2) for rate in (1000, 500))
    assert (report["verdict"], report["recommendation"]["action"]) == ("plbd held nothing", "leave off")
    assert max(report["reasons"], key=report["reasons"].get) in report["reason"]
    assert "mode = off" in report["recommendation"]["settings"]


def test_an_idle_scope_is_said_to_be_idle(needs_bpf, start_load):
    report = plbctl_json("compare", *DEFAULTS, "--live", "2s", "--runs", 2, "--pid", start_load("sleepers 1").pid)
    assert (report["verdict"], report["reasons"]) == ("plbd held nothing", {})
    assert "no thread was busy" in report["reason"]


def test_a_partner_outside_the_scope_is_named(needs_bpf, partners):
    pinger, ponger = partners
    done = plbctl("compare", *DEFAULTS, "--live", "8s", "--pid", pinger.pid, "--set", "thresholds.min_age=1min")
    assert done.stderr.index("talk to ponger") < done.stderr.index("pair 1")
    assert f"To try them together, add --pid {ponger.pid}\n" in done.stdout


def test_doctor_gives_a_command_that_tries_partners_together(needs_bpf, partners):
    report = plbctl_json("doctor", *DEFAULTS)
    (found,) = (entry for entry in report["workloads"] if entry["members"][0]["pid"] == partners[0].pid)
    assert [member["pid"] for member in found["members"]] == [process.pid for process in partners]
    assert found["wakeups_per_second"] > 1000
    words = shlex.split(found["command"].removeprefix("sudo ").replace("2min", "6s"))
    comparison = plbctl_json(*words[1:], *DEFAULTS, "--runs", 1)
    assert comparison["trials"]["run"] >= 1
    assert "talk to" not in comparison["recommendation"]["text"]


def test_a_running_service_yields_the_scope_and_goes_on_with_the_rest(start_load, start_daemon, two_cpus):
    inside, outside = start_load("hogs 1"), start_load("hogs 1")
    service = start_daemon(inside, *STEADY, arguments=("--pid", str(outside.pid)))
    await_held(*inside.tids, *outside.tids)
    options = ("--runtime-dir", service.directory, "--live", "2s", "--runs", 2)
    report = plbctl_json(*scope(two_cpus, inside), *options, *count_held(*inside.tids, *outside.tids))
    assert report["metric"]["readings"] == {"off": [1, 1], "on": [2, 2]}
    assert (service.status()["suspensions"], "mode = off" in report["recommendation"]["settings"]) == (0, False)
    await_held(*inside.tids)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_however_it_ends_it_leaves_nothing_behind(start_load, start_daemon, start_compare, two_cpus, ending):
    load = start_load("hogs 1")
    service = start_daemon(load, *STEADY, "balancer.mode=observe")
    command = [*scope(two_cpus, load), "--runtime-dir", service.directory, "--live", "1min", "--runs", "30"]
    process = start_compare(*command)
    await_held(*load.tids)
    service.await_reason(load.tids[0], "claimed")
    assert "another plbctl compare" in plbctl(*command, expect=1).stderr
    files = (Path(file.path) for child in psutil.Process(process.pid).children(True) for file in open_files(child))
    (directory,) = {path.parent for path in files if path.name == "lock"}
    process.send_signal(ending)
    process.wait(15)
    eventually(lambda: not directory.exists(), "its daemon has gone")
    assert not is_narrowed(load.tids[0])
    eventually(lambda: service.thread(load.tids[0]).get("home"), "the service has the thread again")


def test_the_death_of_its_daemon_or_of_a_process_ends_it(start_load, two_cpus):
    load = start_load("hogs 1")
    daemon = f"{PLBCTL} status --runtime-dir $(dirname $(readlink /proc/$$/fd/1)) | sed -n 's/.*(pid \\(.*\\))/\\1/p'"
    command = [*scope(two_cpus, load), "--live", "4s", "--runs", 2, "--metric-command"]
    kill_it = f"{count_held(*load.tids)[1]}; [ $count = 0 ] || kill -9 $({daemon})"
    assert "plbd has died" in plbctl(*command, kill_it, expect=1).stderr
    assert not is_narrowed(load.tids[0])
    assert f"process {load.pid} has exited" in plbctl(*command, f"kill {load.pid}; echo ops=1", expect=1).stderr


def test_a_command_can_be_compared_together_with_its_server(start_load, two_cpus):
    server = start_load("hogs 1")
    is_held = f"grep -qx 'Cpus_allowed_list:.[0-9]*' /proc/{server.tids[0]}/status"
    client = f"if {IS_BALANCED}; then until {is_held}; do sleep 0.05; done; fi; ! {is_held}; echo $?"
    report = plbctl_json(*scope(two_cpus, server), "--runs", 2, "--metric", "^(?<ops>[01])$", "--", "sh", "-c", client)
    assert report["metric"]["readings"] == {"off": [0, 0], "on": [1, 1]}
    assert not is_narrowed(server.tids[0])


@pytest.fixture
def server_and_generator(start_process):
    """A server whose requests take 0.2 ms, and a program of another name that sends it 500 a second."""
    server = start_process(sys.executable, SERVER, "tcp", "127.0.0.1", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    os.write(server.stdin.fileno(), b"\n")
    return server, start_process(sys.executable, "-c", GENERATOR, server.stdout.readline())


def test_a_server_alone_is_judged_by_its_requests_and_its_generator_is_left_out(needs_bpf, server_and_generator):
    server, generator = server_and_generator
    done = plbctl("compare", "--json", *DEFAULTS, "--live", "8s", "--pid", server.pid)
    report = json.loads(done.stdout)
    assert report["judged_by"] == "requests"
    assert report["load"]["requests_per_second"] == pytest.approx([500, 500], rel=0.3)
    assert 200 <= report["p50_usec"]["off"] <= report["p99_usec"]["off"]
    assert report["cpu_usec_per_request"]["off"] > 100
    assert f"--pid {generator.pid}" not in done.stderr + done.stdout


def test_the_static_arm_pins_the_scope_and_its_children_and_gives_them_back(start_load, two_cpus):
    load = start_load("hogs 1")
    cpu = max(two_cpus)
    pinned = f"grep -cx 'Cpus_allowed_list:.{cpu}' /proc/{load.pid}/status; :"
    options = ("--static", cpu, "--runs", 2, "--metric-goal", "higher")
    live = plbctl_json(*scope(two_cpus, load), *options, "--live", "3s", "--metric-command", pinned)
    assert live["metric"]["readings"] == {"off": [0, 0], "on": [0, 0], "static": [1, 1]}
    assert (live["static"]["cpus"], live["static"]["verdict"]) == (str(cpu), "worse")
    both = f"cat /proc/{load.pid}/status /proc/self/status | grep -cx 'Cpus_allowed_list:.{cpu}'; :"
    runs = plbctl_json(*scope(two_cpus, load), *options, "--metric", "^[0-9]$", "--", "sh", "-c", both)
    assert (runs["metric"]["readings"]["off"], runs["metric"]["readings"]["static"]) == ([0, 0], [2, 2])
    assert mask(load.pid) == mask(load.tids[0]) == two_cpus


def test_a_compare_that_is_killed_in_its_static_arm_leaves_no_mask(start_load, start_compare, two_cpus):
    load = start_load("sleepers 1")
    process = start_compare(*scope(two_cpus, load), "--static", str(max(two_cpus)), "--live", "6s", "--runs", "2")
    await_held(load.pid)
    (child,) = load.ask("sleepers 1")
    process.kill()
    eventually(lambda: mask(load.pid) == mask(load.tids[0]) == mask(child) == two_cpus, "every mask is back")


def test_the_settings_name_the_program_that_a_wrapper_starts(start_load, two_cpus):
    script = "import time\nwhile time.process_time() < 1.2: pass\nprint('ops=1')"
    command = ("--metric", "ops=([0-9]+)", "--", "env", "A=1", sys.executable, "-c", script)
    report = plbctl_json(
        *scope(two_cpus, start_load("sleepers 1")), "--set", "thresholds.risk=1", "--runs", 1, *command
    )
    programs = re.findall("process = (.*)", report["recommendation"]["settings"])
    assert programs == ["puppet", Path(sys.executable).name]
