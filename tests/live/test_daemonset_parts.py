# SPDX-License-Identifier: GPL-2.0-or-later
"""What the DaemonSet's containers run, on processes of our own and with no kubelet."""

import contextlib
import fcntl
import http.client
import json
import os
import signal
import socket
import subprocess

import pytest

from live.rig import STEADY, WITHOUT_BPF, await_held, mask
from support import PLBCTL, eventually, plbctl


@pytest.fixture
def start_plbctl():
    processes = []

    def start(*arguments):
        processes.append(subprocess.Popen([PLBCTL, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        first_line = processes[-1].stderr.readline()
        assert b"listening" in first_line or b"watching" in first_line
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def fetch(port, path, method="GET"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request(method, path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def project(folder, version, text):
    """As the kubelet writes a ConfigMap."""
    (folder / f"..{version}").mkdir(parents=True)
    (folder / f"..{version}" / "plbd.conf").write_text(text)
    (folder / "..data_tmp").symlink_to(f"..{version}")
    (folder / "..data_tmp").rename(folder / "..data")
    with contextlib.suppress(FileExistsError):
        (folder / "plbd.conf").symlink_to("..data/plbd.conf")


def test_settings_are_reloaded_when_their_link_is_swapped(start_load, start_daemon, tmp_path, two_cpus):
    folder = tmp_path / "settings"
    project(folder, 1, "[balancer]\nmode = off\n")
    load = start_load("hogs 1")
    daemon = start_daemon(load, *STEADY, config=folder / "plbd.conf", arguments=["--watch-config"])
    project(folder, 2, "[balancer]\nmode = balance\n")
    await_held(*load.tids)

    project(folder, 3, "[balancer]\nmode = of\n")
    eventually(lambda: daemon.status()["reload_failed"], "the wrong settings are refused")
    assert "plbd.conf:2" in plbctl("status", "--runtime-dir", daemon.directory).stdout
    assert len(mask(load.tids[0])) == 1
    project(folder, 4, "[balancer]\nmode = off\n")
    eventually(lambda: mask(load.tids[0]) == two_cpus, "the thread is let go")
    assert not daemon.status()["reload_failed"]
    assert (daemon.log.count("reloaded the settings"), daemon.log.count("the old settings stay")) == (2, 1)


def test_no_home_is_on_a_cpu_that_the_kubelet_has_given_away(start_load, start_daemon, tmp_path, two_cpus):
    def give(*cpus):
        pool = ",".join(str(cpu) for cpu in range(os.cpu_count()) if cpu not in cpus)
        (tmp_path / "draft").write_text(json.dumps({"policyName": "static", "defaultCpuSet": pool}))
        (tmp_path / "draft").rename(tmp_path / "state")

    load = start_load()
    (hog,) = load.ask("hogs 1")
    setting = f"sources.kubelet_state={tmp_path / 'state'}"
    assert "which does not exist" in plbctl("check-config", os.devnull, "--set", setting).stderr
    daemon = start_daemon(load, *STEADY, setting)
    daemon.await_reason(hog, "exclusive")
    assert (daemon.hindrances(), daemon.status()["leases"]["taken"]) == (["kubelet_state"], 0)
    give()
    await_held(hog)
    home = mask(hog)
    give(*home)
    eventually(lambda: daemon.status()["exclusive_cpus"] == str(*home), "the daemon has read it")
    daemon.await_ticks(2)
    assert mask(hog) != home

    (tmp_path / "state").write_text("{")
    eventually(lambda: daemon.hindrances() == ["kubelet_state"], "the damage is reported")
    assert "Hindered:    kubelet_state: cannot tell" in plbctl("status", "--runtime-dir", daemon.directory).stdout
    assert 'plbd_hindered{cause="kubelet_state"} 1' in plbctl("metrics", "--runtime-dir", daemon.directory).stdout
    assert mask(hog) == two_cpus
    give(*two_cpus)
    eventually(lambda: daemon.hindrances() == ["no_cpus"], "it is read again")
    daemon.await_reason(hog, "exclusive")
    plbctl("reload", "--runtime-dir", daemon.directory)
    assert mask(hog) == two_cpus
    give()
    await_held(hog)
    assert daemon.hindrances() == []


@pytest.mark.parametrize("emptied", ["plbd.conf", "plbd.conf.d/off.conf"])
def test_a_file_that_is_empty_while_it_is_written_undoes_no_opt_out(start_load, start_daemon, tmp_path, emptied):
    (tmp_path / "plbd.conf.d").mkdir()
    (tmp_path / "plbd.conf").touch()
    (tmp_path / emptied).write_text("[balancer]\nmode = off\n")
    daemon = start_daemon(start_load(), config=tmp_path / "plbd.conf", arguments=["--watch-config"])
    (tmp_path / emptied).write_text("")
    eventually(lambda: "is empty" in daemon.status().get("reload_error", ""), "the file is refused")
    assert daemon.status()["mode"] == "off"
    (tmp_path / emptied).write_text("# The defaults.\n")
    eventually(lambda: daemon.status()["mode"] == "balance", "it is taken up")
    assert not daemon.status()["reload_failed"]


def test_a_reload_takes_up_an_empty_file_and_the_watch_goes_on(start_load, start_daemon, tmp_path):
    (tmp_path / "plbd.conf.d").mkdir()
    (tmp_path / "plbd.conf").write_text("[balancer]\nmode = off\n")
    daemon = start_daemon(start_load(), config=tmp_path / "plbd.conf", arguments=["--watch-config"])
    (tmp_path / "plbd.conf").write_text("")
    plbctl("reload", "--runtime-dir", daemon.directory)
    (tmp_path / "plbd.conf.d" / "more.conf").write_text("[balancer]\nmode = observe\n")
    eventually(lambda: daemon.status()["mode"] == "observe", "the drop-in is taken up")


def test_a_daemon_that_cannot_watch_reads_says_that_it_holds_nothing(start_load, start_daemon):
    assert start_daemon(start_load(), "sources.bpf=no").hindrances() == ["unwatched"]
    assert start_daemon(start_load(), *WITHOUT_BPF).hindrances() == []


def test_a_watcher_restores_after_each_death_and_outlasts_a_stalled_daemon(
    start_load, start_daemon, start_plbctl, tmp_path, two_cpus
):
    load = start_load()
    (hog,) = load.ask("hogs 1")
    watcher = start_plbctl("restore", "--watch", "--json", "--runtime-dir", tmp_path / "run")
    daemon = start_daemon(load, *STEADY, directory=tmp_path / "run")
    await_held(hog)
    daemon.kill()
    assert b"plbd has died" in watcher.stderr.readline()
    assert mask(hog) == two_cpus

    daemon = start_daemon(load, *STEADY, directory=tmp_path / "run")
    await_held(hog)
    daemon.process.send_signal(signal.SIGSTOP)
    watcher.terminate()
    eventually(lambda: mask(hog) == two_cpus, "the mask is back, though the daemon is not dead yet")
    assert (watcher.poll(), (daemon.directory / "journal").exists()) == (None, True)
    daemon.kill()
    assert watcher.wait(5) == 0
    assert [path.name for path in daemon.directory.iterdir()] == ["lock"]
    assert json.load(watcher.stdout)["restored"] >= 2


def test_a_watcher_that_cannot_read_the_journal_says_so(start_plbctl, tmp_path):
    folder = tmp_path / "run"
    (folder / "journal").mkdir(parents=True, mode=0o700)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        watcher = start_plbctl("restore", "--watch", "--runtime-dir", folder)
        watcher.terminate()
        assert watcher.wait(5) == 1
    assert str(folder / "journal") in watcher.stderr.read().decode()


def test_probes_and_metrics_over_http(start_load, start_daemon, start_plbctl, tmp_path, port):
    server = start_plbctl("metrics", "--listen", f"127.0.0.1:{port}", "--runtime-dir", tmp_path / "run")
    assert (fetch(port, "/healthz")[0], fetch(port, "/metrics")[1].splitlines()[-1]) == (503, "plbd_up 0")
    start_daemon(start_load("hogs 1"), *STEADY, directory=tmp_path / "run")
    eventually(lambda: fetch(port, "/healthz") == (200, "ok\n"), "the probe passes")
    eventually(lambda: "\nplbd_leases 1\n" in fetch(port, "/metrics?x=1")[1], "the lease is counted")
    assert fetch(port, "/metrics", "HEAD") == (200, "")
    assert (fetch(port, "/")[0], fetch(port, "/metrics", "POST")[0]) == (404, 405)
    assert "Address already in use" in plbctl("metrics", "--listen", f"127.0.0.1:{port}", expect=1).stderr
    server.terminate()
    assert server.wait(5) == 0


def test_a_stalled_daemon_is_down_before_a_scrape_gives_up(start_load, start_daemon, start_plbctl, port):
    daemon = start_daemon(start_load())
    start_plbctl("metrics", "--listen", f"127.0.0.1:{port}", "--runtime-dir", daemon.directory)
    daemon.process.send_signal(signal.SIGSTOP)
    assert fetch(port, "/metrics")[1].splitlines()[-1] == "plbd_up 0"
    assert "did not answer within 1.5 s" in fetch(port, "/healthz")[1]


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        ("GET http://localhost/metrics HTTP/1.1\r\nHost: localhost", 200),
        ("\r\nGET /metrics HTTP/1.1\r\nHost: localhost", 200),
        ("GET /metrics HTTP/1.0", 200),
        ("GET /metrics HTTP/1.1", 400),
    ],
)
def test_requests_are_read_as_rfc_9112_asks(start_plbctl, port, request_text, status):
    start_plbctl("metrics", "--listen", f"127.0.0.1:{port}")
    with socket.create_connection(("127.0.0.1", port), timeout=5) as client:
        client.sendall(f"{request_text}\r\n\r\n".encode())
        assert client.recv(12) == f"HTTP/1.1 {status}".encode()


def test_silent_and_garbled_clients_keep_no_probe_out(start_plbctl, port):
    start_plbctl("metrics", "--listen", f"127.0.0.1:{port}")
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"GET /met")
        for request in (b"GET\n\n", b"GET /metrics HTTP/x\r\n\r\n", b"GET /" + b"a" * 40000):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=5))
            client.sendall(request)
            with contextlib.suppress(ConnectionResetError):
                assert client.recv(10) in (b"", b"HTTP/1.1 4")
        assert fetch(port, "/metrics")[0] == 200


@pytest.mark.parametrize("address", ["", "9753", "localhost:9753", "127.0.0.1:0", "127.0.0.1:65536", "::1:9753"])
def test_a_wrong_address_is_met_with_examples(address):
    assert "give 127.0.0.1:9753" in plbctl("metrics", f"--listen={address}", expect=2).stderr


@pytest.mark.parametrize("arguments", [[], ["--public-totals"]])
def test_other_users_see_the_totals_only_if_those_are_public(start_load, start_daemon, needs_root, arguments):
    daemon = start_daemon(start_load("hogs 1"), *STEADY, arguments=arguments)
    with contextlib.ExitStack() as stack:
        folder = os.open(daemon.directory, os.O_PATH)
        stack.callback(os.close, folder)
        program = stack.enter_context(PLBCTL.open("rb")).fileno()
        command = [f"/proc/self/fd/{program}", "status", "--json", "--runtime-dir", f"/proc/self/fd/{folder}"]
        status = json.loads(subprocess.check_output(command, user=65534, pass_fds=[folder, program]))
    assert {"threads", "units", "containers"} & set(status) == ({"units", "containers"} if arguments else set())
