# SPDX-License-Identifier: GPL-2.0-or-later
"""plb-accel as the packages install it, on PoCL."""

import re
import shutil

import pytest

from support import SAMPLES
from vm import image
from vm.guest import Guest
from vm.needs import need
from vm.system import Service, await_true
from vm.tune_image import KERNEL, tune_image


@pytest.fixture
def guest(packages, tmp_path):
    need("qemu-system-x86_64", "mmdebstrap", "mke2fs")
    shutil.copytree(packages, tmp_path / "lab", ignore=shutil.ignore_patterns("*-dbgsym_*"))
    shutil.copy(SAMPLES / "model-v2.json", tmp_path / "lab")
    image.make_disk(tmp_path / "lab", tmp_path / "disk", "16M")
    guest = Guest(tune_image(), KERNEL, tmp_path / "disk", tmp_path, cpus=2)
    try:
        guest.run("journalctl -q -n 1 --cursor-file /dev/shm/cursor; dpkg -i /lab/*.deb", 400)
        yield guest
    finally:
        guest.close()


def test_the_service_scores_through_the_confined_helper(guest, record_figure):
    service = Service(guest)

    def await_batches():
        before = service.status()["accelerator"] or {"batches": 0}

        def has_scored():
            now = service.status()["accelerator"]
            return now if now and now["batches"] > before["batches"] else None

        return await_true(has_scored, "the helper has scored", seconds=400)

    assert guest.attempt("systemctl is-enabled plb-accel.socket")[1].strip() == "disabled"
    # It stands in for NVIDIA's, and only root can write there.
    guest.run("printf '#!/bin/sh\\necho $1 >>/run/nvidia' >/usr/bin/nvidia-modprobe; chmod +x /usr/bin/nvidia-modprobe")
    guest.run("systemctl enable --now plb-accel.socket; systemd-run --quiet --unit load -p Nice=19 sha1sum /dev/zero")
    # The model is tiny, as emulated vectors take a minute to measure the built-in one.
    settings = ("sources.model=/lab/model-v2.json", "sources.accelerator=always", "sources.accelerator_wait=5s")
    service.start(*settings)
    assert await_batches()["failures"] == 0

    assert "--unified-memory" in guest.run("cat /run/nvidia")
    helper = guest.run("pgrep -x -u _plb-accel plb-accel").strip()
    status = guest.run(f"cat /proc/{helper}/status")
    assert all(line in status for line in ("CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"))
    assert guest.run("stat -c '%U %a' /run/plb-accel.socket").strip() == "root 600"
    assert "libOpenCL" in guest.run(f"cat /proc/{helper}/maps")
    assert "OpenCL" not in guest.run(f"cat /proc/{service.show('MainPID')}/maps")
    exposure = re.search(r"level for .*: ([\d.]+)", guest.run(f"systemd-analyze security $(ps -o unit= -p {helper})"))
    record_figure("exposure", exposure[1])
    assert float(exposure[1]) < 2

    guest.run(f"kill -KILL {helper}")
    await_true(lambda: "plb-accel has gone" in service.log(), "plbd has noticed")
    await_batches()

    guest.run("dpkg --purge plbd-tools")
    await_true(lambda: service.status()["accelerator"]["using"] == "cpu", "the CPU scores")
    assert guest.attempt("pgrep -x plb-accel")[0] == 1
    assert guest.run("{ ls -A /run /var/cache; systemctl list-units --all; } | grep plb-accel || :") == ""
