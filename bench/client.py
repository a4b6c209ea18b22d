# SPDX-License-Identifier: GPL-2.0-or-later
"""Drives load.c, and turns its log of requests into figures."""

import mmap
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.machine import BUILD
from bench.results import Figure, Run
from bench.servers import Server

LOAD = BUILD / "bench" / "load"
# These follow load.c's Log, Entry and Kind.
HEADER_BYTES = 16
ENTRY = np.dtype([("due", "f8"), ("seconds", "f4"), ("kind", "u4")])
SMALL, PARALLEL, UNSENT = range(3)
# Room for 40 s at 200,000 requests a second.
LOG_BYTES = 128 << 20

Requests = NDArray[Any]
# Its start and its end, by time.monotonic().
Span = tuple[float, float]


@dataclass(frozen=True)
class Load:
    """load.c says what these mean."""

    callers: int = 0
    rate: float = 0
    slope: float = 0
    parallel_gap: float = 0

    def line(self, seed: int) -> str:
        return f"{self.callers} {self.rate} {self.slope} {self.parallel_gap} {seed}"


class Client:
    def __init__(self, process: "subprocess.Popen[str]", log: mmap.mmap) -> None:
        self.process = process
        self.count = np.frombuffer(log, "u8", 1)
        self.entries = np.frombuffer(log, ENTRY, offset=HEADER_BYTES)

    def offer(self, load: Load, seed: int = 0) -> None:
        """One seed always gives the same arrivals."""
        assert self.process.stdin
        os.write(self.process.stdin.fileno(), f"{load.line(seed)}\n".encode())

    def take_requests(self) -> Requests:
        """Those that have ended since the last call. Any that end during the call are lost."""
        requests = self.entries[: int(self.count[0])].copy()
        self.count[0] = 0
        return requests


@contextmanager
def connected(server: Server, connections: int, threads: int) -> Iterator[Client]:
    with open(os.memfd_create("requests"), "r+b") as file:
        file.truncate(LOG_BYTES)
        arguments = [LOAD, server.protocol, server.port, connections, threads, f"/proc/self/fd/{file.fileno()}"]
        with subprocess.Popen(
            list(map(str, arguments)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            pass_fds=[file.fileno()],
        ) as process:
            if not (process.stdout and process.stdout.readline()):
                raise SystemExit(f"the client could not connect to {server.command}")
            yield Client(process, mmap.mmap(file.fileno(), LOG_BYTES))


def within(times: NDArray[np.float64], spans: Sequence[Span]) -> NDArray[np.bool_]:
    """The spans are in order, and do not overlap."""
    return (np.searchsorted(np.ravel(spans), times, side="right") % 2).astype(bool)


def summarise(requests: Requests, spans: Sequence[Span]) -> Run:
    """Throughput counts the replies that came in the spans. The times are of the requests that were due in them."""
    is_answered = (requests["kind"] != UNSENT) & within(requests["due"] + requests["seconds"], spans)
    # A stall counts as one reply, so that it has a ratio to others, and need not be dropped.
    run = {Figure.THROUGHPUT: max(int(is_answered.sum()), 1) / sum(end - start for start, end in spans)}
    due = requests[within(requests["due"], spans)]
    small, parallel = (1e6 * due["seconds"][(due["kind"] == PARALLEL) == wanted] for wanted in (False, True))
    if len(small):
        run[Figure.P50], run[Figure.P99] = map(float, np.percentile(small, [50, 99]))
    if len(parallel):
        run[Figure.PARALLEL] = float(np.median(parallel))
    return run
