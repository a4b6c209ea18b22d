# SPDX-License-Identifier: GPL-2.0-or-later
"""plbd stands by under a real sched_ext scheduler, and resumes when that has gone."""

import base64
import json
import re
from pathlib import Path

import pytest

from live.rig import STEADY
from vm.guest import ALL_CPUS
from vm.image import run
from vm.needs import need
from vm.system import Puppet, await_true

pytestmark = pytest.mark.newest_kernel
STATE = "/sys/kernel/sched_ext/state"


class Scheduler:
    def __init__(self, guest, program):
        self.guest = guest
        guest.run(f"base64 -d <<<{base64.b64encode(program).decode()} >/dev/shm/scheduler.o")

    @property
    def state(self):
        return self.guest.run(f"cat {STATE}")

    def load(self):
        self.guest.run("/lab/bpftool struct_ops register /dev/shm/scheduler.o")
        assert self.state == "enabled"

    def remove(self):
        self.guest.run("/lab/bpftool struct_ops unregister name global_queue")
        await_true(lambda: self.state == "disabled", "the scheduler has gone")

    def runs(self, tid):
        return re.search(r"^ext\.enabled +: +(\d)", self.guest.run(f"cat /proc/{tid}/sched"), re.MULTILINE)[1] == "1"


@pytest.fixture
def scheduler(guest, tmp_path):
    need("clang")
    if guest.attempt(f"test -e {STATE}")[0] != 0:
        pytest.skip("this kernel lacks CONFIG_SCHED_CLASS_EXT")
    source, program = Path(__file__).with_name("global_queue.bpf.c"), tmp_path / "scheduler.o"
    run("clang", "-target", "bpf", "-O2", "-g", "-Wall", "-Werror", "-c", source, "-o", program)
    scheduler = Scheduler(guest, program.read_bytes())
    yield scheduler
    if scheduler.state == "enabled":
        scheduler.remove()


def finding(guest, name):
    checks = json.loads(guest.attempt("plbctl doctor --json")[1])["checks"]
    return next((check["state"] for check in checks if check["name"] == name), None)


def bpf_descriptors(guest, service):
    return guest.run(f"ls -l /proc/{service.show('MainPID')}/fd").count("anon_inode:bpf")


def test_it_lets_go_under_a_scheduler_and_holds_again_after(guest, service, scheduler):
    service.start(*STEADY)
    hogs = Puppet(guest, "hogs").ask("hogs 2")
    service.await_held(*hogs)
    assert bpf_descriptors(guest, service) > 0

    scheduler.load()
    service.await_masks(hogs)
    assert all(map(scheduler.runs, hogs))
    assert "sched_ext" in service.status()["standby"]
    assert bpf_descriptors(guest, service) == 0
    assert finding(guest, "sched_ext") == "problem"
    assert "standing by: a sched_ext scheduler" in service.log()

    scheduler.remove()
    service.await_held(*hogs)
    assert (service.status()["standby"], service.show("NRestarts")) == (None, "0")
    assert finding(guest, "sched_ext") is None
    service.stop()
    assert set(guest.masks(*hogs)) == {ALL_CPUS}


def test_threads_born_under_a_scheduler_are_held_only_once_it_has_gone(guest, service, scheduler):
    """The kernel has kept no load average for them until then."""
    scheduler.load()
    service.start(*STEADY)
    hogs = Puppet(guest, "hogs").ask("hogs 2")
    guest.run("sleep 3")
    status = service.status()
    assert all(map(scheduler.runs, hogs))
    assert (bool(status["standby"]), status["leases"]["taken"]) == (True, 0)
    scheduler.remove()
    service.await_held(*hogs)
    assert service.status()["sources"]["activity"] == "bpf"
