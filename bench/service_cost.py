# SPDX-License-Identifier: GPL-2.0-or-later
"""What plbd costs beside a real service, and whether a trial's delay follows the client's own 99th percentile."""

import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from bench import intervals, stacks, switchback
from bench.balancer import Balancer
from bench.client import Load
from bench.daemon_cost import Line, ping_pong, scheduler_figures
from bench.intervals import Budget
from bench.machine import scratch_directory
from bench.placements import placed, with_client
from bench.results import PLBD, STATIC, Figure, Kind, Result
from bench.rows import ClosedLoop
from bench.usage import figures
from bench.workloads import Cpus

SETTLE_SECONDS = 5
WINDOW_SECONDS = 5
PACKET_PAIRS = 12
PACKET_SECONDS = 0.5
LATENCY_ROUNDS = 3
CONNECTIONS = 4


def seconds_per_packet(cpus: Cpus) -> float:
    """What the programs add to a request and its answer on one CPU, halved: a packet, a wake-up and a switch.

    While a trace is recorded they are never detached, and nothing is held."""
    added = []
    with stacks.running(stacks.REDIS, 1, has_client_in_scope=True) as service, placed(service, with_client, cpus):
        turns = switchback.Switchback(service, Load(1), cpus, PACKET_SECONDS)
        for _ in range(PACKET_PAIRS):
            directory = scratch_directory()
            with Balancer().beside(service.scope(), directory, "--record", str(directory / "trace")):
                time.sleep(PACKET_SECONDS)
                watched = turns.window(0)
            bare, requests = turns.window(0), turns.finish()
            on, off = (figures(requests, [window])[Figure.THROUGHPUT] for window in (watched, bare))
            added.append((1 / on - 1 / off) / 2)
    return statistics.median(added)


def daemon_load(row: ClosedLoop, packet_seconds: float, switch_seconds: float) -> str:
    """The programs' part is a little too high, as a packet's cost includes that of a switch."""

    def seconds_spent() -> tuple[float, float]:
        sources = daemon.ask("status")["sources"]
        traced = sources["traced_packets"] * packet_seconds + sources["traced_switches"] * switch_seconds
        return scheduler_figures(daemon.pid)[0], traced

    with (
        stacks.running(row.stack, row.callers, has_client_in_scope=True) as service,
        Balancer().beside(service.scope(), scratch_directory()) as daemon,
    ):
        time.sleep(SETTLE_SECONDS)
        before = seconds_spent()
        time.sleep(WINDOW_SECONDS)
        after = seconds_spent()
        memory = Path(f"/proc/{daemon.pid}/status").read_text()
    resident, peak = (int(memory.split(f"{name}:")[1].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
    own, programs = ((end - start) / (2 * WINDOW_SECONDS) for start, end in zip(before, after, strict=True))
    return f"{own:.2%} of two CPUs, and {programs:.2%} for its programs; {resident:.1f} MB, at most {peak:.1f}"


def costs(cpus: Cpus) -> Iterator[Line]:
    packet_seconds, switch_seconds = seconds_per_packet(cpus), ping_pong(cpus[0])[1]
    yield "a loopback packet, with its wake-up and switch", f"{packet_seconds * 1e9:.0f} ns", ""
    yield "a switch, with its wake-up", f"{switch_seconds * 1e9:.0f} ns", ""
    for stack, callers in ((stacks.WEB_CHAIN, 1), (stacks.WEB_CHAIN, 16), (stacks.POSTGRES, 50), (stacks.GO, 1)):
        row = ClosedLoop(stack, callers)
        yield row.name, daemon_load(row, max(packet_seconds, 0), max(switch_seconds, 0)), "1% of the machine, 25 MB"


def delay_against_p99(cpus: Cpus) -> Iterator[Line]:
    """At rates that one CPU has room for. At others a trial ends within milliseconds."""
    # As one group, the threads are tried on one CPU together.
    as_one = Balancer(settings=("balancer.group_by=cgroup", "thresholds.min_busy=0"))
    arms: dict[str, switchback.Arm] = {PLBD: as_one, STATIC: with_client}
    for stack in (stacks.POSTGRES, stacks.REDIS, stacks.WEB_CHAIN):
        with stacks.running(stack, CONNECTIONS, has_client_in_scope=True) as service:
            capacity = service.capacity(CONNECTIONS)
            for percent in (5, 20):
                result = Result(f"{stack.name} at {percent}%, on one CPU", Kind.FIXED_RATE, Figure.P99)
                load = Load(rate=capacity * percent / 100)
                switchback.compare(service, load, cpus, arms, Budget(math.inf, LATENCY_ROUNDS), result)
                delays = [trial["delay"] for trial in result.trials if trial["serves"] and trial["delay"]]
                delay = statistics.median(delays) if delays else math.nan
                p99 = intervals.ratio(result, STATIC, Figure.P99).value
                measured = f"p99 x{p99:.2f}, delay x{delay:.2f} in {len(delays)} trials"
                yield result.workload, measured, "on the same side of 1"
