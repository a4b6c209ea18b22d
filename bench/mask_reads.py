# SPDX-License-Identifier: GPL-2.0-or-later
"""What it costs that reads of a narrowed mask wait: to the reads, and to the services that are watched for them."""

import contextlib
import json
import math
import os
import random
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator

from bench import servers, services
from bench.daemon_cost import Line
from bench.machine import BUILD, PLBCTL, SHIPPED_SETTINGS
from bench.measure import PLBD, STATIC, STOCK, arm_command
from bench.workloads import Commands, Cpus, Figure, Workload, pinned

READS = 100_000
READERS = 8
READ_GAP_USEC = 10_000
READ_SECONDS = 900
SETTLE_SECONDS = 4
WINDOW_SECONDS = 2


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


def requests_received(port: int) -> int:
    """Each is one segment."""
    sockets = subprocess.check_output(["ss", "--tcp", "--info", "--numeric", f"sport = :{port}"], text=True)
    return sum(map(int, re.findall(r"data_segs_in:(\d+)", sockets)))


def end_group(leader: subprocess.Popen[bytes]) -> None:
    """A server can outlive its shell, and must have gone before the next one starts."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGTERM)
        leader.wait()
        while True:
            os.killpg(leader.pid, 0)
            time.sleep(0.05)


def settled_rate(command: list[str], port: int | None) -> float:
    """With no port, the command times itself."""
    if port is None:
        return services.printed(command, "per_second")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0) as process:
        try:
            time.sleep(SETTLE_SECONDS)
            before, began = requests_received(port), time.monotonic()
            time.sleep(WINDOW_SECONDS)
            rate = (requests_received(port) - before) / (time.monotonic() - began)
            if process.poll() is not None:
                raise SystemExit(f"{command[-1][:200]} ended before its window did")
            return rate
        finally:
            end_group(process)


def jvm_commands(_: float, cpus: Cpus) -> Commands:
    command = f"java {servers.java_jobs()} 1 {WINDOW_SECONDS} {services.JOBS_PER_LOOK} {SETTLE_SECONDS}"
    return Commands(command, pinned(cpus[0], command))


def go_commands(seconds: float, cpus: Cpus) -> Commands:
    """A pinned Go program runs one goroutine at a time, which is quicker on one CPU, and which plbd must not cause."""
    commands = services.go_service(1).make(seconds, cpus)
    return Commands(commands.free, f"export GOMAXPROCS={len(cpus)}; {commands.static}")


def format_ratio(ours: list[float], theirs: list[float]) -> str:
    """The geometric mean of the rounds' ratios, and two standard errors to each side."""
    logs = [math.log(one / other) for one, other in zip(ours, theirs, strict=True)]
    mean, error = statistics.mean(logs), 2 * statistics.stdev(logs) / math.sqrt(len(logs))
    return f"x{math.exp(mean):.2f} ({math.exp(mean - error):.2f} to {math.exp(mean + error):.2f})"


def watched_services(cpus: Cpus, rounds: int) -> Iterator[Line]:
    for workload, port, target in (
        (services.pgbench(1), servers.postgres().port, 0.9),
        (services.redis_benchmark(1), servers.redis().port, 0.9),
        (services.go_service(1), servers.go_service().port, 0.85),
        (Workload("the same with GOMAXPROCS=2", go_commands, Figure.THROUGHPUT), servers.go_service().port, 0.85),
        (Workload("JVM pool, 1 caller", jvm_commands, Figure.THROUGHPUT), None, 0.85),
    ):
        commands = workload.make(10 * (SETTLE_SECONDS + WINDOW_SECONDS), cpus)
        rates: dict[str, list[float]] = {STOCK: [], PLBD: [], STATIC: []}
        for _ in range(max(rounds, 2)):
            for arm in random.sample(list(rates), len(rates)):
                rates[arm].append(settled_rate(arm_command(arm, workload, commands, []), port))
        measured = ", ".join(f"{format_ratio(rates[PLBD], rates[arm])} of {arm}" for arm in (STATIC, STOCK))
        yield f"{workload.name}, settled", measured, f"x{target} of static"
