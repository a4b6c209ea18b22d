# SPDX-License-Identifier: GPL-2.0-or-later
"""How long a read of a narrowed mask waits."""

import json
import os
import subprocess
from collections.abc import Iterator

from bench.daemon_cost import Line
from bench.machine import BUILD, PLBCTL, SHIPPED_SETTINGS

READS = 100_000
READERS = 8
READ_GAP_USEC = 10_000
READ_SECONDS = 900


def time_reads(mode: str) -> str:
    load = [BUILD / "tests" / "mask_reads", mode, READERS, READ_GAP_USEC, READS, READ_SECONDS]
    command = [PLBCTL, "run", *SHIPPED_SETTINGS, "--output", os.devnull, "--", *load]
    seen = json.loads(subprocess.check_output(list(map(str, command))))
    times = "; ".join(
        "{} {p50}, {p99} and {max} µs".format(name, **seen[key])
        for name, key in (("CPU time", "cpu_us"), ("elapsed", "elapsed_us"))
    )
    return f"{seen['wrong']} wrong of {seen['reads']:,}; at p50, p99 and worst: {times}"


def reads() -> Iterator[Line]:
    target = "none wrong; p99 under 500 µs"
    yield f"reads by {READERS} threads that take turns, beside an idle CPU", time_reads("turns"), target
    yield f"reads by {READERS} CPU-bound threads", time_reads("apart"), target
