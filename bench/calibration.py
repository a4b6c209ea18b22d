# SPDX-License-Identifier: GPL-2.0-or-later
"""Tests the switchback itself on saturated services: does it find a planted slowdown, and none where there is none?"""

import itertools
import time
from collections.abc import Iterator

from bench import intervals, stacks
from bench.daemon_cost import Line
from bench.intervals import Budget
from bench.placements import nowhere
from bench.results import CONTROL, Figure
from bench.rows import ClosedLoop
from bench.switchback import Slowdown
from bench.table import format_ratio
from bench.workloads import Cpus

COMPARISONS = 20
PLANTED = "planted"
SLOWDOWN = 0.03
SATURATED = [ClosedLoop(stacks.POSTGRES, 8), ClosedLoop(stacks.REDIS, 50), ClosedLoop(stacks.WEB_CHAIN, 16)]


def lines(cpus: Cpus, budget: Budget) -> Iterator[Line]:
    narrow = unbiased = found = 0
    for row in itertools.islice(itertools.cycle(SATURATED), COMPARISONS):
        began = time.monotonic()
        result = row.compare({CONTROL: nowhere, PLANTED: Slowdown(SLOWDOWN)}, cpus, budget)
        control, planted = (intervals.ratio(result, arm, Figure.THROUGHPUT) for arm in (CONTROL, PLANTED))
        narrow += control.high / control.value <= 1.02
        unbiased += not control.shows_difference
        found += planted.high < 1
        taken = f"{result.rounds} rounds in {time.monotonic() - began:.0f} s"
        yield row.name, f"control: {format_ratio(control)}; planted: {format_ratio(planted)}; {taken}", ""
    yield "the control's interval is within ±2%", f"{narrow} of {COMPARISONS}", "all"
    yield "it contains 1", f"{unbiased} of {COMPARISONS}", "17"
    yield f"a planted slowdown of {SLOWDOWN:.0%} is found", f"{found} of {COMPARISONS}", "18"
