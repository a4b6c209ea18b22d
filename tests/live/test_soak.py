# SPDX-License-Identifier: GPL-2.0-or-later
"""Kills and stops at random moments, with the shipped settings: scripts/test -k soak --soak 1000"""

import os
import random
import signal
import threading
import time
from collections import Counter

import pytest

from live.rig import is_narrowed, masks_in_group
from support import eventually

DEEDS = ["look", "look", "look", "thread", "fork", "orphan", "daemon", "nproc", "ring"]


def end(daemon, how):
    if how == "freeze and kill":
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
    daemon.end("stop" if how == "stop" else "kill")


@pytest.mark.soak
def test_no_mask_is_left(needs_bpf, start_load, start_daemon, two_cpus, request, record_figure):
    endings = Counter()
    for seed in range(request.config.getoption("soak")):
        chance = random.Random(seed)
        load = start_load()
        hogs = load.ask("hogs 3")
        daemon = start_daemon(load)
        eventually(lambda hogs=hogs: any(map(is_narrowed, hogs)), "a thread is held", seconds=60)
        how = chance.choice(["stop", "kill", "freeze and kill"])
        ending = threading.Timer(chance.uniform(0, 0.15), end, [daemon, how])
        ending.start()
        while ending.is_alive():
            load.ask(f"{chance.choice(hogs)} {chance.choice(DEEDS)}")
            time.sleep(chance.uniform(0, 0.02))
        os.killpg(load.pid, signal.SIGSTOP)
        assert daemon.process.returncode == (0 if how == "stop" else -signal.SIGKILL), daemon.log
        assert all(found == two_cpus for found in masks_in_group(load.pid)), f"seed {seed}, after a {how}"
        load.close()
        endings[how] += 1
    record_figure("endings", *(f"{count} by {how}" for how, count in endings.items()))
