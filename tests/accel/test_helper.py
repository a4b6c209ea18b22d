# SPDX-License-Identifier: GPL-2.0-or-later
"""The real plb-accel, on whatever OpenCL device this machine has."""

import fcntl
import os
import signal
import socket
import struct
import subprocess

import numpy as np
import pytest

from accel.rig import DEEPEST, HELPER, MAX_ROWS, MOST_TREES, random_rows, write_model
from plb_model.model import SHIPPED_MODEL
from support import BUILD, PLBCTL, PLBD, ROOT, SAMPLES

pytestmark = pytest.mark.usefixtures("needs_opencl")
WAIT = 1
MODELS = {
    "built-in": lambda path: SHIPPED_MODEL,
    "version 1": lambda path: SAMPLES / "model-v1.json",
    "linear, and layers of odd widths": lambda path: write_model(path, (), (17, 5), width=7),
    "two trees, which read few columns": lambda path: write_model(path, 1, 1),
    "the largest network and forest": lambda path: write_model(path, DEEPEST, MOST_TREES),
}


@pytest.mark.parametrize("kind", MODELS)
def test_it_agrees_with_the_cpu(listen, connect, tmp_path, kind, record_figure):
    listen()
    client = connect(MODELS[kind](tmp_path / "model.json"))
    assert not client.measure()["failed"]
    ticks = [client.tick(rows) for rows in (1, 63, 65, 1000, MAX_ROWS)]
    assert (ticks[-1]["batches"], ticks[-1]["failures"]) == (len(ticks), 0)
    assert max(tick["difference"] for tick in ticks) <= 1e-5
    record_figure("greatest difference", max(tick["difference"] for tick in ticks))


def test_it_agrees_on_rows_that_are_not_finite(listen, connect, tmp_path):
    rows = random_rows(3 * 64)
    for number, row in enumerate(rows):
        row[number // 3 % len(row)] = (np.nan, np.inf, -np.inf)[number % 3]
    listen()
    client = connect(write_model(tmp_path / "model.json", (), 20), rows)
    client.measure()
    tick = client.tick(len(rows))
    assert (tick["batches"], tick["difference"] <= 1e-5) == (1, True)


def assert_costs_one_failure(client, cause):
    """The CPU's own risks differ by exactly 0, and no tick tries again before its time."""
    before = client.tick(0)
    first, *later = (client.tick(100) for _ in range(5))
    assert cause in first["finding"]
    for tick in (first, *later):
        assert (tick["using"], tick["difference"]) == ("cpu", 0)
        assert (tick["batches"], tick["failures"]) == (before["batches"], before["failures"] + 1)
    return first


def assert_recovers(client):
    before = client.measure()
    tick = client.tick(100)
    assert (tick["using"], tick["batches"]) == ("accelerator", before["batches"] + 1)


def test_a_stopped_helper_costs_one_wait(listen, connect):
    listener = listen()
    client = connect(SHIPPED_MODEL, wait_seconds=WAIT)
    client.measure()
    listener.helpers[0].send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, listener.helpers[0].pid, os.WSTOPPED)
    assert WAIT <= assert_costs_one_failure(client, "did not answer within 1000 ms")["seconds"] < 5 * WAIT
    assert_recovers(client)
    listener.helpers[0].send_signal(signal.SIGCONT)
    assert listener.helpers[0].wait(60) == 0


def test_a_killed_helper_costs_no_wait(listen, connect):
    listener = listen()
    client = connect(SHIPPED_MODEL)
    client.measure()
    listener.helpers[0].kill()
    listener.helpers[0].wait()
    assert_costs_one_failure(client, "has gone")
    assert_recovers(client)


def test_an_absent_helper_is_used_once_it_is_there(listen, connect):
    client = connect(SHIPPED_MODEL)
    tick = client.tick(100)
    assert (tick["using"], tick["difference"]) == ("cpu", 0)
    assert "No such file" in tick["finding"]
    listen()
    client.now = 1
    assert_recovers(client)


def test_a_device_that_another_program_is_using_is_left_to_it(listen, connect, tmp_path):
    """We are the other program: busy_device.c starts no kernel of the helper's while we have the lock."""
    with (tmp_path / "device").open("w") as device:
        listener = listen(LD_PRELOAD=str(BUILD / "tests" / "libbusy_device.so"), BUSY_DEVICE=device.name)
        client = connect(SHIPPED_MODEL, wait_seconds=WAIT)
        client.measure()
        fcntl.flock(device, fcntl.LOCK_EX)
        assert_costs_one_failure(client, "did not answer")
        # The next try finds it busy too, and no tick waits for that.
        client.now += 10
        assert [client.tick(100)["failures"] for _ in range(5)] == [1] * 5
    assert listener.helpers[0].wait(60) == 0
    assert_recovers(client)


@pytest.mark.parametrize("lacking", ["driver", "device"])
def test_the_helpers_failure_reaches_the_status(listen, connect, tmp_path, lacking):
    if lacking == "driver":
        listener, cause = listen(OCL_ICD_VENDORS=str(tmp_path)), "install the OpenCL driver"
    else:
        listener, cause = listen([HELPER, "--device", "abacus"]), 'no device has "abacus" in its name: there is '
    assert cause in connect(SHIPPED_MODEL).measure()["finding"]
    assert listener.helpers[0].wait(60) == 1


@pytest.mark.parametrize(
    ("packet", "cause"),
    [
        (b"hello", b"version 2"),
        (struct.pack("IIQQ", 3, 1, 1, 0), b"version 2"),
        (struct.pack("IIQQ", 2, 1, 1, 0), b"memory"),
    ],
    ids=["short", "later version", "no memory"],
)
def test_a_wrong_request_is_refused(listen, tmp_path, packet, cause):
    listen()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(str(tmp_path / "socket"))
        connection.send(packet)
        assert cause in connection.recv(1000)


def test_it_says_how_it_is_started_and_its_page_has_its_options():
    done = subprocess.run([HELPER], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, "plb-accel.socket" in done.stderr) == (2, True)
    options = {word for word in subprocess.check_output([HELPER, "--help"], text=True).split() if word[:2] == "--"}
    page = (ROOT / "man" / "plb-accel.8").read_text().replace("\\-", "-")
    assert [option for option in options if option.split("=")[0] not in page] == ["--help"]


def test_only_the_helper_links_opencl():
    linked = [b"OpenCL" in subprocess.check_output(["ldd", program]) for program in (PLBD, PLBCTL, HELPER)]
    assert linked == [False, False, True]
