# SPDX-License-Identifier: GPL-2.0-or-later
"""How soon plbd reaches a result, and follows a program that changes."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator

from bench.daemon_cost import Line, puppet
from bench.machine import BUILD, PLBCTL, SHIPPED_SETTINGS

RUNS = 10
PHASE_SECONDS = 3
PHASES = 21
PATIENCE_SECONDS = 10


def first_result() -> float:
    with puppet() as load:
        time.sleep(1)
        began = time.monotonic()
        load.ask("rally")
        time.sleep(3)
        for _ in range(PATIENCE_SECONDS):
            asked = time.monotonic()
            groups = json.loads(subprocess.check_output([PLBCTL, "trials", "--json", "--runtime-dir", load.directory]))[
                "groups"
            ]
            if groups:
                return asked - began - float(groups[0]["seconds_ago"])
            time.sleep(1)
    return float("inf")


def summary(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s, of {len(seconds)}"


def lines() -> Iterator[Line]:
    yield "the first result, after a pair of threads turns busy", summary([first_result() for _ in range(RUNS)]), "2 s"
    command = [str(PLBCTL), "run", *SHIPPED_SETTINGS, "--output", os.devnull, str(BUILD / "bench" / "phases")]
    # The first phase follows no change.
    _, *phases = subprocess.check_output([*command, str(PHASE_SECONDS), str(PHASES)], text=True).splitlines()
    for kind, meaning in (("turns", "taking turns"), ("side_by_side", "working side by side")):
        seconds = [float(phase.split()[1]) for phase in phases if phase.startswith(kind)]
        yield f"the right placement, after a change to {meaning}", summary(seconds), "0.5 s"
