# SPDX-License-Identifier: GPL-2.0-or-later
"""How near plbd's times for a server are to its client's own."""

import time
from collections.abc import Iterator

from bench import stacks
from bench.balancer import Balancer
from bench.client import Load, summarise
from bench.daemon_cost import Line
from bench.machine import scratch_directory
from bench.results import Figure
from bench.rows import POOL_CONNECTIONS

SECONDS = 8


def compare_times(service: stacks.Service, load: Load) -> str:
    """While a trace is recorded, the programs are never detached."""
    directory = scratch_directory()
    service.offer(Load())
    observer = Balancer(settings=("balancer.mode=observe",))
    with observer.beside(service.scope(), directory, "--record", str(directory / "trace")) as daemon:
        time.sleep(1)
        service.take_requests()
        began = time.monotonic()
        service.offer(load)
        time.sleep(SECONDS)
        servers, ended = daemon.ask("status")["servers"], time.monotonic()
    client = summarise(service.take_requests(), [(began, ended)])
    ours = max(servers, key=lambda server: server["threads"])
    if ours["p50"] is None:
        return "not timed"
    return "; ".join(
        f"{name} {1e6 * ours[name]:,.0f} µs, the client's {client[figure]:,.0f}"
        for name, figure in (("p50", Figure.P50), ("p99", Figure.P99))
    )


def lines() -> Iterator[Line]:
    for stack in (stacks.FLASK, stacks.NODE, stacks.PGBOUNCER):
        with stacks.running(stack, POOL_CONNECTIONS, has_client_in_scope=False) as service:
            capacity = service.capacity(POOL_CONNECTIONS)
            for percent in (10, 30, 70):
                measured = compare_times(service, Load(rate=capacity * percent / 100))
                yield f"{stack.name} at {percent}%", measured, "within 15% or 250 µs, from 1 ms on"
