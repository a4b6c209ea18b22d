# SPDX-License-Identifier: GPL-2.0-or-later
"""What the daemon costs, and whether it is fair. Each function gives lines of a table: a figure and its target."""

import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.machine import BUILD, PLBCTL, SHIPPED_SETTINGS, scratch_directory

PING_PONG_PAIRS = 10
PING_PONG_LOOPS = 1_300_000
SETTLE_SECONDS = 3
WINDOW_SECONDS = 10
CROWD_SECONDS = 30

Line = tuple[str, str, str]


class Watched:
    """tests/live/puppet.c, under plbctl run or alone."""

    def __init__(self, process: "subprocess.Popen[str]", directory: Path) -> None:
        self.process = process
        self.directory = directory

    def ask(self, command: str) -> list[int]:
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        return [int(word) for word in self.process.stdout.readline().split()]

    def daemon_pid(self) -> int:
        return int(
            json.loads(subprocess.check_output([PLBCTL, "status", "--json", "--runtime-dir", self.directory]))["pid"]
        )


@contextmanager
def puppet(balanced: bool = True) -> Iterator[Watched]:
    directory = scratch_directory()
    wrapper = [str(PLBCTL), "run", *SHIPPED_SETTINGS, "--runtime-dir", str(directory), "--output", os.devnull]
    command = [*(wrapper if balanced else []), str(BUILD / "tests" / "puppet")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Watched(process, directory)


def scheduler_figures(tid: int) -> tuple[float, int]:
    """Its run time in seconds, and how often it was switched in."""
    run_ns, _, switches = Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()
    return int(run_ns) / 1e9, int(switches)


def over_a_window(tids: list[int]) -> list[tuple[float, float]]:
    """For each thread, its share of a CPU and its switches a second."""
    began, before = time.monotonic(), [scheduler_figures(tid) for tid in tids]
    time.sleep(WINDOW_SECONDS)
    seconds, after = time.monotonic() - began, [scheduler_figures(tid) for tid in tids]
    return [
        ((end[0] - start[0]) / seconds, (end[1] - start[1]) / seconds) for start, end in zip(before, after, strict=True)
    ]


def ping_pong(cpu: int) -> tuple[float, float]:
    """The slowdown while observed, and the seconds that it adds to a switch. On one CPU, switches come fastest."""
    bare = ["taskset", "-c", str(cpu), "perf", "bench", "--format=simple", "sched", "pipe", "-l", str(PING_PONG_LOOPS)]
    observed = [str(PLBCTL), "run", *SHIPPED_SETTINGS, "--set", "balancer.mode=observe", "--output", os.devnull, *bare]
    pairs = []
    for index in range(PING_PONG_PAIRS):
        step = -1 if index % 2 else 1
        pairs.append([float(subprocess.check_output(command)) for command in [bare, observed][::step]][::step])
    added = statistics.median(on - off for off, on in pairs) / (2 * PING_PONG_LOOPS)
    return statistics.median(on / off for off, on in pairs) - 1, added


def daemon_load(commands: list[str], seconds_per_switch: float) -> tuple[float, float]:
    """Its share of one core, and its resident megabytes.

    The sweep runs in the daemon's own time. The programs on the tracepoints do not, and timing them needs a setting
    for the whole machine, so their part is the threads' switches at the ping-pong's cost for each."""
    with puppet() as load:
        # Once it answers, plbd is up. Later, a crowd could keep plbctl from reading the status in time.
        load.ask("hogs 0")
        pid = load.daemon_pid()
        busy = [load.ask(command) for command in commands][-1]
        # Each must have had a few turns before it is held.
        time.sleep(SETTLE_SECONDS + len(busy) / 80)
        (share, _), *threads = over_a_window([pid, *busy])
        resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert resident
    return share + sum(rate for _, rate in threads) * max(seconds_per_switch, 0), int(resident[1]) / 1024


def answers(threads: int) -> Iterator[Line]:
    """plbctl has the daemon's priority, or the crowd would keep it from starting for longer than an answer takes."""
    with puppet() as load:
        load.ask("hogs 0")
        own_nice = os.getpriority(os.PRIO_PROCESS, 0)
        os.setpriority(os.PRIO_PROCESS, 0, -20)
        try:
            load.ask(f"crowd {threads}")
            seconds: dict[str, list[float]] = {"status": [], "metrics": [], "status --json": []}
            end = time.monotonic() + CROWD_SECONDS
            while time.monotonic() < end:
                for command, taken in seconds.items():
                    began = time.monotonic()
                    reply = subprocess.check_output([PLBCTL, *command.split(), "--runtime-dir", load.directory])
                    taken.append(time.monotonic() - began)
                    time.sleep(0.2)
            status = json.loads(reply)
        finally:
            os.setpriority(os.PRIO_PROCESS, 0, own_nice)
    for command, taken in seconds.items():
        measured = f"median {statistics.median(taken):.2f} s, slowest {max(taken):.2f} s, of {len(taken)}"
        yield f"plbctl {command} beside {threads:,} busy threads", measured, "1 s"
    seen = sum(status["reasons"].values())
    yield f"its memory then, with {seen:,} of them seen", f"{status['resident_bytes'] / 1e6:.0f} MB", "64 MB"


def costs(cpu: int) -> Iterator[Line]:
    slowdown, seconds_per_switch = ping_pong(cpu)
    yield (
        "pipe ping-pong on one CPU, while observed",
        f"{slowdown:+.1%}, {seconds_per_switch * 1e9:.0f} ns a switch",
        "+3%",
    )
    for name, commands, target in [
        ("100 busy threads", ["hogs 100"], "0.5%, 20 MB"),
        ("the same beside 10,000 sleeping ones", ["sleepers 10000", "hogs 100"], "no more"),
        ("2,000 busy threads", ["crowd 2000"], "2%"),
        ("nothing to do", ["sleepers 1"], "0.05%"),
    ]:
        share, megabytes = daemon_load(commands, seconds_per_switch)
        yield name, f"{share:.3%} of a core, {megabytes:.1f} MB resident", target
    yield from answers(10_000)


def shares(count: int, balanced: bool, nice: int = 0) -> list[float]:
    """Of busy threads, the last of which has the nice value."""
    with puppet(balanced) as load:
        hogs = load.ask(f"hogs {count}")
        os.setpriority(os.PRIO_PROCESS, hogs[-1], nice)
        return [share for share, _ in over_a_window(hogs)]


def fairness() -> Iterator[Line]:
    for count in (3, 5):
        stock, ours = (max(found) / min(found) - 1 for found in (shares(count, False), shares(count, True)))
        yield f"{count} equal threads: greatest over least CPU share", f"{ours:+.1%} (stock: {stock:+.1%})", "+10%"
    stock, ours = shares(3, False, 5)[-1], shares(3, True, 5)[-1]
    # Nice 5 has a weight of 335, and nice 0 of 1024.
    fair = 2 * 335 / (335 + 2 * 1024)
    yield "CPU share at nice 5 beside two at nice 0", f"{ours:.3f} (stock: {stock:.3f})", f"{fair:.3f} by weight"
