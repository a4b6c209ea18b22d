# SPDX-License-Identifier: GPL-2.0-or-later
"""What plbd costs beside a real service."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from bench import stacks, switchback
from bench.balancer import Balancer
from bench.client import Load
from bench.daemon_cost import Line, ping_pong, scheduler_figures
from bench.machine import scratch_directory
from bench.placements import placed, with_client
from bench.results import Figure
from bench.rows import ClosedLoop
from bench.usage import figures
from bench.workloads import Cpus

SETTLE_SECONDS = 5
WINDOW_SECONDS = 5
PACKET_PAIRS = 12
PACKET_SECONDS = 0.5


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
