# SPDX-License-Identifier: GPL-2.0-or-later
"""The daemon as a service manager and an operator see it."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from live.rig import STEADY, await_held, is_narrowed, mask
from support import BUILD, DEFAULTS, PLBD, ROOT, eventually, plbctl

NOBODY = 65534


def plbd(*arguments, expect):
    done = subprocess.run([PLBD, *DEFAULTS, *map(str, arguments)], capture_output=True, text=True, timeout=20)
    assert done.returncode == expect, done.stderr
    return done.stderr


def connect(daemon):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(10)
    folder = os.open(daemon.directory, os.O_PATH)
    client.connect(f"/proc/self/fd/{folder}/control.sock")
    os.close(folder)
    return client


def ask(daemon, request):
    with connect(daemon) as client:
        client.sendall(request)
        return json.loads(client.makefile().readline())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--system, --pid PID or --cgroup PATH"),
        (["--pid", "1x"], "not a process id"),
        (["--pid", "0"], "not a process id"),
        (["--pid", "2147483647"], "there is no process"),
        (["--pid", "2147483647", "--system"], "exactly one scope"),
        (["--cgroup", "/no/such/group"], "cgroup"),
        (["--nonsense"], "Unknown option"),
    ],
)
def test_a_wrong_call(arguments, cause):
    assert cause in plbd(*arguments, expect=2)


def test_one_instance_to_a_directory(start_load, start_daemon):
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    assert "another plbd is running" in plbd("--pid", load.pid, "--runtime-dir", daemon.directory, expect=1)
    assert is_narrowed(*load.tids)
    assert daemon.status()["pid"] == daemon.process.pid


def test_a_directory_that_anyone_can_write_is_refused(start_load, tmp_path):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    assert "writable by all" in plbd("--pid", start_load().pid, "--runtime-dir", tmp_path / "open", expect=1)


def test_it_ends_with_its_process(start_load, start_daemon):
    load = start_load()
    daemon = start_daemon(load)
    load.process.kill()
    assert daemon.process.wait(15) == 0


def test_readiness_watchdog_reload_and_stop_are_notified(start_load, start_daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        manager.settimeout(10)

        def expect(*messages):
            for message in messages:
                while message not in manager.recv(4096).decode():
                    continue

        address = "@" + manager.getsockname()[1:].decode()
        daemon = start_daemon(start_load(), env=os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "600000"})
        expect("READY=1", "WATCHDOG=1", "WATCHDOG=1")
        daemon.process.send_signal(signal.SIGHUP)
        expect("RELOADING=1", "READY=1")
        daemon.process.terminate()
        expect("STOPPING=1")
        assert daemon.process.wait(15) == 0


def test_reload_applies_good_settings_and_keeps_the_old_ones_otherwise(start_load, start_daemon, two_cpus, tmp_path):
    config = tmp_path / "plbd.conf"
    config.write_text("")
    load = start_load()
    (hog,) = load.ask("hogs 1")
    daemon = start_daemon(load, *STEADY, config=config)
    await_held(hog)

    config.write_text("[balancer]\nmode = off\n[topology]\ncpus = 7-3\n")
    assert f"{config}:4: " in plbctl("reload", "--runtime-dir", daemon.directory, expect=2).stderr
    daemon.await_ticks(3)
    assert is_narrowed(hog)

    for text, held in [
        ("[balancer]\nmode = observe", False),
        ("[sources]\nbpf = no\n[balancer]\nhold_runtimes = yes", True),
        ("[sources]\nbpf = no", False),
        ("", True),
        ("[balancer]\nmode = off", False),
        ("", True),
    ]:
        config.write_text(text)
        plbctl("reload", "--runtime-dir", daemon.directory)
        eventually(lambda held=held: is_narrowed(hog) == held, f"{text!r} applies")
    daemon.stop()
    assert mask(hog) == two_cpus


def test_a_reload_that_changes_the_risk_ends_the_leases_begun_under_the_old_one(start_load, start_daemon, tmp_path):
    config = tmp_path / "plbd.conf"
    config.write_text("[thresholds]\nrisk = 0")
    load = start_load("hogs 1")
    daemon = start_daemon(load, *(setting for setting in STEADY if "risk" not in setting), config=config)
    await_held(*load.tids)
    config.write_text("[thresholds]\nrisk = 1")
    plbctl("reload", "--runtime-dir", daemon.directory)
    daemon.await_reason(*load.tids, "low_risk")
    assert not is_narrowed(*load.tids)


def test_after_repeated_crashes_it_only_observes_until_a_clean_stop(start_load, start_daemon, tmp_path):
    load = start_load("hogs 1")
    modes = []
    for ending in ("kill", "kill", "stop", "stop"):
        daemon = start_daemon(load, *STEADY, directory=tmp_path / "run", arguments=["--observe-after-crashes", "2"])
        plbctl("reload", "--runtime-dir", daemon.directory)
        modes.append(daemon.status()["mode"])
        daemon.end(ending)
    assert modes == ["balance", "balance", "observe", "balance"]


def test_bad_and_silent_clients_stall_nothing(start_load, start_daemon):
    daemon = start_daemon(start_load("hogs 1"), *STEADY)
    with connect(daemon) as silent:
        assert "not valid JSON" in ask(daemon, b"\xff status\n")["error"]
        assert "not a JSON object" in ask(daemon, b"[]\n")["error"]
        assert "no command" in ask(daemon, b'{"command": 7}\n')["error"]
        assert "at most 4096 bytes" in ask(daemon, b" " * 4097)["error"]
        daemon.await_ticks(2)
        assert silent.recv(1) == b""


def test_anyone_may_ask_for_the_status_and_only_root_may_change(needs_root, start_load, start_daemon):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        program = shutil.copy(BUILD / "plbctl", folder)
        load = start_load("hogs 1")
        daemon = start_daemon(load, *STEADY, directory=Path(folder) / "run")
        await_held(*load.tids)

        def as_nobody(command):
            arguments = [program, command, "--json", "--runtime-dir", daemon.directory]
            return subprocess.run(arguments, user=NOBODY, group=NOBODY, capture_output=True, text=True)

        status = json.loads(as_nobody("status").stdout)
        assert status["leases"]["active"] == 1
        assert "threads" not in status
        assert "only root may reload" in as_nobody("reload").stderr
        assert as_nobody("restore").returncode == 1
        assert is_narrowed(*load.tids)
        daemon.stop()


def test_install(tmp_path):
    def install():
        subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path], check=True)

    install()
    settings = tmp_path / "etc/plbd/plbd.conf"
    assert settings.read_text() == (ROOT / "systemd/plbd.conf").read_text()
    (unit,) = tmp_path.glob("**/lib/systemd/system/plbd.service")
    commands = [line.split("=")[1].split() for line in unit.read_text().splitlines() if line.startswith("Exec")]
    assert [command[1] for command in commands] == ["--system", "reload", "restore"]
    assert all((tmp_path / command[0].lstrip("/")).stat().st_mode & stat.S_IXUSR for command in commands)
    subprocess.run([tmp_path / commands[1][0].lstrip("/"), "run", *DEFAULTS, "true"], cwd="/", check=True)

    settings.write_text("# mine\n")
    install()
    assert settings.read_text() == "# mine\n"
