# SPDX-License-Identifier: GPL-2.0-or-later
"""What plbctl gains reports on a day in two minutes, beside the client's own figures for the time that was held.

Each quarter is played with plbd and without it. After each, every figure so far is one case."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bench import day, stacks
from bench.balancer import Balancer, Daemon
from bench.client import Load, Span, summarise
from bench.daemon_cost import Line
from bench.machine import scratch_directory
from bench.results import Figure, Run
from bench.switchback import DRAIN_SECONDS
from bench.usage import Usage, Window, figures

TOLERANCE = 0.1
# A hold that is shorter has too few of the client's requests.
LEAST_HELD_SECONDS = 0.5
# A phase's time held, and the client's figures for that time with plbd and without it.
Sample = tuple[float, Run, Run]


def ask_gains(daemon: Daemon) -> dict[str, Any]:
    """Of the service that was held longest."""
    services = daemon.ask("gains", seconds=3600)["services"]
    return dict(max(services, key=lambda service: service["held_seconds"], default={"held_seconds": 0}))


def play(
    service: stacks.Service, phases: Sequence[day.Phase], seed: int, after_phase: Callable[[], None]
) -> Callable[[int, float], Run]:
    """Gives the figures of a phase's last seconds, as a hold lasts to its end. CPU time is that of the whole phase."""
    windows: list[Window] = []
    with Usage(stacks.family(service.scope())) as usage:
        service.take_requests()
        for number, phase in enumerate(phases):
            before = usage.read()
            service.offer(phase.load, seed * len(phases) + number)
            time.sleep(phase.seconds)
            windows.append(usage.since(before))
            after_phase()
    service.offer(Load())
    time.sleep(DRAIN_SECONDS)
    requests = service.take_requests()

    def read(number: int, seconds: float) -> Run:
        began, ended = windows[number].span
        span: Span = (max(ended - seconds, began), ended)
        return figures(requests, [windows[number]]) | summarise(requests, [span])

    return read


def list_cases(reported: dict[str, Any], samples: Sequence[Sample]) -> Iterator[tuple[str, float, list[float], float]]:
    """The name, plbd's figure with its interval, and the client's. Times are the microseconds saved."""
    weights = [seconds for seconds, _, _ in samples]

    def typical(figure: Figure, arm: int) -> float:
        return math.exp(np.average([math.log(sample[1:][arm][figure]) for sample in samples], weights=weights))

    def total(figure: Figure, arm: int, is_by_work: bool) -> float:
        amounts = [sample[1:][arm][figure] * (sample[1][Figure.THROUGHPUT] if is_by_work else 1) for sample in samples]
        return float(np.dot(amounts, weights))

    ratios = {
        "progress": typical(Figure.THROUGHPUT, 0) / typical(Figure.THROUGHPUT, 1),
        "cpu_per_request": total(Figure.CPU, 0, True) / total(Figure.CPU, 1, True),
        "migrations": total(Figure.MIGRATIONS, 0, False) / max(total(Figure.MIGRATIONS, 1, False), 1),
    }
    for key, ratio in ratios.items():
        if ours := reported.get(key):
            yield key, ours["ratio"], ours["interval"], ratio
    for key, figure in (("p50", Figure.P50), ("p99", Figure.P99)):
        if ours := reported.get(key):
            saved = [1e6 * ours["free"] * (1 - ratio) for ratio in (ours["ratio"], *reversed(ours["interval"]))]
            yield f"{key}, µs saved", saved[0], saved[1:], typical(figure, 1) - typical(figure, 0)


def lines() -> Iterator[Line]:
    with stacks.running(stacks.NODE, day.PEAK_CALLERS, has_client_in_scope=True) as service:
        capacity, state = service.capacity(day.PEAK_CALLERS), scratch_directory()
        service.offer(Load())
        samples: list[Sample] = []
        results, held = [], [0.0]
        for seed in range(day.QUARTERS):
            phases = day.draw_quarter(seed, capacity)
            del held[:-1]
            for has_plbd in random.sample([False, True], 2):
                if not has_plbd:
                    stock = play(service, phases, seed, lambda: None)
                    continue
                with Balancer().beside(service.scope(), state, "--state-dir", str(state)) as daemon:
                    time.sleep(day.DAEMON_START_SECONDS)
                    ours = play(service, phases, seed, lambda: held.append(ask_gains(daemon)["held_seconds"]))
                    reported = ask_gains(daemon)
            spans = [(number, seconds) for number, seconds in enumerate(np.diff(held)) if seconds >= LEAST_HELD_SECONDS]
            samples += [(seconds, ours(number, seconds), stock(number, seconds)) for number, seconds in spans]
            for name, value, (low, high), client in list_cases(reported, samples) if samples else ():
                results.append(low <= client <= high or abs(value - client) <= TOLERANCE * abs(client))
                measured = f"{value:.3g} ({low:.3g} to {high:.3g}); the client {client:.3g}"
                yield f"{name}, after quarter {seed + 1}", measured, "inside, or within 10%"
        yield "cases that agree", f"{sum(results)} of {len(results)}", "9 of 10"
