# SPDX-License-Identifier: GPL-2.0-or-later
"""The CPU time and the migrations of running processes, and with their requests, the figures of a span of time.

A reading must be quick. One of some milliseconds makes the kernel move a busy thread, perhaps for the whole window."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from bench.client import Requests, Span, summarise
from bench.results import Figure, Run
from bench.stacks import GONE, threads


@dataclass(frozen=True)
class Reading:
    time: float
    cpu_seconds: dict[int, float]
    migrations: dict[int, float]


@dataclass(frozen=True)
class Window:
    span: Span
    cpu_seconds: float
    migrations: float


def growth(before: dict[int, float], after: dict[int, float]) -> float:
    return sum(value - before[key] for key, value in after.items())


class Usage(ExitStack):
    """Of `others`, only the migrations count. They come from /proc, as a perf counter would slow every switch."""

    def __init__(self, pids: Sequence[int], others: Sequence[int] = ()) -> None:
        super().__init__()
        self.pids = pids
        self.files = []
        for tid in threads([*pids, *others]):
            with suppress(*GONE):
                self.files.append(os.open(f"/proc/{tid}/task/{tid}/sched", os.O_RDONLY))
                self.callback(os.close, self.files[-1])

    def read(self) -> Reading:
        """What has exited is left out."""
        cpu_seconds, migrations = {}, {}
        for file in self.files:
            with suppress(*GONE):
                migrations[file] = float(os.pread(file, 1024, 0).partition(b"se.nr_migrations")[2].split(None, 2)[1])
        for pid in self.pids:
            # The clock that clock_getcpuclockid() gives, which Python lacks. /proc counts only whole hundredths.
            with suppress(OSError):
                cpu_seconds[pid] = time.clock_gettime(~pid << 3 | 2)
        return Reading(time.monotonic(), cpu_seconds, migrations)

    def since(self, before: Reading) -> Window:
        ended, after = time.monotonic(), self.read()
        used, moves = growth(before.cpu_seconds, after.cpu_seconds), growth(before.migrations, after.migrations)
        return Window((before.time, ended), used, moves)


def figures(requests: Requests, windows: Sequence[Window]) -> Run:
    run = summarise(requests, [window.span for window in windows])
    seconds = sum(window.span[1] - window.span[0] for window in windows)
    run[Figure.CPU] = 1e6 * sum(window.cpu_seconds for window in windows) / seconds / run[Figure.THROUGHPUT]
    run[Figure.MIGRATIONS] = sum(window.migrations for window in windows) / seconds
    return run
