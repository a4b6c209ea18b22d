# SPDX-License-Identifier: GPL-2.0-or-later
"""The real plb-accel gives a GPU back. The device is PoCL's, and what its driver says of it is imitated."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from accel.rig import HELPER
from live.rig import with_mounts
from plb_model.model import SHIPPED_MODEL
from support import BUILD, eventually

pytestmark = pytest.mark.usefixtures("needs_opencl")
IMITATION = BUILD / "tests" / "libimitated_gpu.so"
IDLE = "3 0"


@pytest.fixture
def set_load(tmp_path):
    def write(text):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").rename(tmp_path / "0000:c1:02.1" / "gpu_busy_percent")

    (tmp_path / "0000:c1:02.1").mkdir()
    write(IDLE)
    return write


@pytest.fixture
def listen_as(listen, tmp_path, set_load):
    def start(vendor):
        (tmp_path / "libnvidia-ml.so.1").symlink_to(IMITATION)
        variables = {"LD_PRELOAD": str(IMITATION), "LD_LIBRARY_PATH": str(tmp_path)}
        if vendor == "nvidia":
            return listen(GPU_LOAD=str(tmp_path / "0000:c1:02.1" / "gpu_busy_percent"), **variables)
        prefix = with_mounts('mount --bind "$0" /sys/bus/pci/devices', tmp_path)
        return listen([*prefix, HELPER], GPU_IS_AMD="1", **variables)

    return start


def await_scoring(client):
    client.now += 60
    eventually(lambda: client.tick(100)["using"] == "accelerator", "the helper scores", seconds=120, pause=0.1)


@pytest.mark.parametrize(("vendor", "load"), [("nvidia", "100 0"), ("nvidia", "4 1"), ("amd", "100 0")])
def test_it_leaves_a_busy_gpu_and_comes_back_when_that_is_idle(listen_as, connect, set_load, vendor, load):
    listener = listen_as(vendor)
    client = connect(SHIPPED_MODEL)
    await_scoring(client)
    set_load(load)
    eventually(lambda: client.tick(100)["busy"], "it has yielded", pause=0.05)
    assert listener.helpers[0].wait(60) == 0
    left = client.tick(100)
    assert (left["using"], left["failed"], left["failures"], left["difference"]) == ("cpu", False, 0, 0)
    assert "is left to another program" in left["finding"]

    client.now += 60
    eventually(lambda: client.tick(100) and len(listener.helpers) == 2, "another helper waits")
    assert client.tick(100)["busy"]
    set_load(IDLE)
    await_scoring(client)
    assert (len(listener.helpers), client.tick(100)["busy"]) == (2, False)


def test_it_does_not_begin_on_a_busy_gpu(listen_as, connect, set_load):
    set_load("100 0")
    listener = listen_as("nvidia")
    client = connect(SHIPPED_MODEL)
    eventually(lambda: client.tick(100)["busy"], "it says so", seconds=60)
    assert (listener.helpers[0].wait(60), client.tick(100)["costs"]) == (0, [])


def test_the_benchmark_measures_a_gpu_that_was_busy_at_first(listen_as, connect, set_load):
    set_load("100 0")
    listener = listen_as("nvidia")
    client = connect(SHIPPED_MODEL)
    with ThreadPoolExecutor() as pool:
        measurement = pool.submit(client.measure)
        eventually(lambda: listener.helpers and listener.helpers[0].poll() == 0, "it has given up", seconds=60)
        set_load(IDLE)
        assert measurement.result()["costs"]


def test_it_ends_when_no_batch_comes_and_that_is_no_failure(listen, connect):
    listener = listen()
    client = connect(SHIPPED_MODEL)
    await_scoring(client)
    assert listener.helpers[0].wait(60) == 0
    tick = client.tick(100)
    assert (tick["using"], tick["failures"], tick["difference"]) == ("cpu", 0, 0)
    await_scoring(client)


def test_a_missing_nvidia_uvm_is_not_blamed_on_the_driver(listen, connect, tmp_path):
    prefix = with_mounts(
        "mount -t tmpfs none /sys/module && mkdir /sys/module/nvidia && mount -t tmpfs none /dev", "sh"
    )
    listen([*prefix, HELPER], OCL_ICD_VENDORS=str(tmp_path))
    assert "/dev/nvidia-uvm cannot be opened" in connect(SHIPPED_MODEL).measure()["finding"]
