# SPDX-License-Identifier: GPL-2.0-or-later
"""The 99th percentile over minutes, with plbd's trials in it, and in each second of a ramp.

The arms take turns in blocks that have the same arrivals. plbd starts again for each, with the evidence that it has
stored, and a plan that has lost begins its rest anew."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench import intervals, stacks
from bench.balancer import Balancer
from bench.client import Load, Requests
from bench.daemon_cost import Line
from bench.day import DAEMON_START_SECONDS, Phase
from bench.machine import scratch_directory
from bench.results import CONTROL, PLBD, STOCK
from bench.rows import POOL_CONNECTIONS
from bench.switchback import DRAIN_SECONDS

BLOCK_SECONDS = 30
RAMP_SECONDS = 15


def play(service: stacks.Service, phases: Sequence[Phase], seed: int, state: Path | None) -> Requests:
    """With plbd, if it is given a directory for its state. The requests are due from 0 on."""
    service.offer(Load())
    with ExitStack() as exits:
        if state:
            exits.enter_context(Balancer().beside(service.scope(), state, "--state-dir", str(state)))
        time.sleep(DAEMON_START_SECONDS)
        service.take_requests()
        began = time.monotonic()
        for phase in phases:
            service.offer(phase.load, seed)
            time.sleep(phase.seconds)
        service.offer(Load())
        time.sleep(DRAIN_SECONDS)
        requests = service.take_requests()
    requests["due"] -= began
    return requests


def play_rounds(service: stacks.Service, phases: Sequence[Phase], seconds: float) -> dict[str, list[Requests]]:
    state = scratch_directory()
    blocks: dict[str, list[Requests]] = {STOCK: [], PLBD: [], CONTROL: []}
    for seed in range(max(round(seconds / len(blocks) / sum(phase.seconds for phase in phases)), 2)):
        for arm in random.sample(list(blocks), len(blocks)):
            blocks[arm].append(play(service, phases, seed, state if arm == PLBD else None))
    return blocks


def p99(requests: Requests) -> float:
    return float(np.percentile(requests["seconds"], 99))


def describe_tails(blocks: dict[str, list[Requests]]) -> str:
    def describe(arm: str) -> str:
        logs = [np.log(p99(ours) / p99(stock)) for ours, stock in zip(blocks[arm], blocks[STOCK], strict=True)]
        typical = intervals.mean(logs).exp()
        overall = p99(np.concatenate(blocks[arm])) / p99(np.concatenate(blocks[STOCK]))
        return f"{arm} x{overall:.2f}, and in a block x{typical.value:.2f} ({typical.low:.2f} to {typical.high:.2f})"

    return f"{describe(PLBD)}; {describe(CONTROL)}"


def describe_ramps(blocks: dict[str, list[Requests]]) -> str:
    def by_second(arm: str) -> list[float]:
        return [p99(block[block["due"] // 1 == second]) for block in blocks[arm] for second in range(2 * RAMP_SECONDS)]

    stock = np.array(by_second(STOCK))
    counts = [f"{arm} {np.sum(by_second(arm) > 2 * stock)}" for arm in (PLBD, CONTROL)]
    return f"of {len(stock)} seconds, those with twice stock's p99: {', '.join(counts)}"


def lines(seconds: float) -> Iterator[Line]:
    for stack in (stacks.NODE, stacks.PGBOUNCER):
        with stacks.running(stack, POOL_CONNECTIONS, has_client_in_scope=False) as service:
            capacity = service.capacity(POOL_CONNECTIONS)
            blocks = play_rounds(service, [Phase("steady", BLOCK_SECONDS, Load(rate=0.3 * capacity))], seconds)
            yield f"p99 of {stack.name} at 30%", describe_tails(blocks), "no worse than the control"
            slope = 0.8 * capacity / RAMP_SECONDS
            ramp = [
                Phase("up", RAMP_SECONDS, Load(0, 0.1 * capacity, slope)),
                Phase("down", RAMP_SECONDS, Load(0, 0.9 * capacity, -slope)),
            ]
            measured = describe_ramps(play_rounds(service, ramp, seconds))
            yield f"{stack.name} from 10% to 90% and back", measured, "no more than the control"
