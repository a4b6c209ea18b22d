# SPDX-License-Identifier: GPL-2.0-or-later
"""Requests are timed from their sockets, where a connection is one request and one reply at a time. The client is this
process, which is out of plbd's scope."""

import ctypes
import itertools
import os
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import plbctl

SERVER = Path(__file__).with_name("server.py")
CLONE_NEWNET = 0x40000000
SECONDS = 3


def connect_over_veth(server_pid, port):
    """Run it in a thread of its own, which moves to a new network namespace."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    script = (
        "ip link add outer up type veth peer name inner netns $0; ip address add 10.9.0.1/24 dev outer; "
        "nsenter -n -t $0 sh -ec 'ip address add 10.9.0.2/24 dev inner; ip link set inner up'"
    )
    if subprocess.run(["sh", "-ec", script, str(server_pid)], capture_output=True).returncode != 0:
        pytest.skip("this kernel cannot make a veth")
    return socket.create_connection(("10.9.0.2", port))


@pytest.fixture
def serve(needs_bpf, start_load, start_daemon, tmp_path):
    """Gives the connection, and a daemon that watches the server."""
    streams = []

    def start(way):
        path = tmp_path / "socket"
        prefix = [*["unshare", "--net"] * (way == "veth"), sys.executable, SERVER, "unix" if way == "unix" else "tcp"]
        load = start_load(prefix=prefix, program={"loopback": "127.0.0.1", "veth": "0.0.0.0", "unix": path}[way])
        (port,) = load.ask("")
        if way == "unix":
            if b"btf_trace_sk_data_ready" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
                pytest.skip("unix sockets are timed from Linux 6.3")
            streams.append(socket.socket(socket.AF_UNIX))
            streams[-1].connect(os.fspath(path))
        else:
            with ThreadPoolExecutor(1) as thread:
                over_veth = way == "veth" and thread.submit(connect_over_veth, load.pid, port).result()
            streams.append(over_veth or socket.create_connection(("127.0.0.1", port)))
            streams[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return streams[-1], start_daemon(load)

    yield start
    for stream in streams:
        stream.close()


def call(stream, requests, under_way=1):
    """Gives the time of each."""
    sent, times, requests = [], [], itertools.cycle(requests)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        while len(sent) < under_way:
            sent.append(time.monotonic())
            stream.sendall(next(requests) + b"\n")
        times += [time.monotonic() - sent.pop(0) for _ in range(stream.recv(4096).count(b"\n"))]
    return times


@pytest.mark.parametrize("way", ["loopback", "veth", "unix"])
def test_the_times_are_those_that_the_client_sees(serve, way):
    stream, daemon = serve(way)
    times = call(stream, [b"2"] * 19 + [b"20"])
    (server,) = daemon.status()["servers"]
    assert server["p50"] == pytest.approx(statistics.median(times), rel=0.15)
    assert server["p99"] == pytest.approx(statistics.quantiles(times, n=100)[-1], rel=0.15)
    assert server["per_second"] == pytest.approx(len(times) / SECONDS, rel=0.25)
    assert " ms in the server" in plbctl("status", "--runtime-dir", daemon.directory).stdout


@pytest.mark.parametrize("request_", [b"2:" + b"x" * 100_000, b"2 0"], ids=["a long request", "a reply in two sends"])
def test_a_request_or_a_reply_may_come_in_pieces(serve, request_):
    stream, daemon = serve("veth")
    times = call(stream, [request_])
    (server,) = daemon.status()["servers"]
    assert server["p50"] == pytest.approx(statistics.median(times), rel=0.3)


@pytest.mark.parametrize("way", ["loopback", "unix"])
@pytest.mark.parametrize(
    ("request_", "under_way"), [(b"2", 2), (b"1", 8), (b"1 1 1 1", 1)], ids=["two at once", "pipelined", "a stream"]
)
def test_no_time_is_given_where_the_ends_do_not_take_turns(serve, way, request_, under_way):
    stream, daemon = serve(way)
    call(stream, [request_], under_way)
    assert [(server["p50"], server["p99"]) for server in daemon.status()["servers"]] == [(None, None)]
    assert "not timed" in plbctl("status", "--runtime-dir", daemon.directory).stdout
