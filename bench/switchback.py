# SPDX-License-Identifier: GPL-2.0-or-later
"""Settled figures. One instance of a service keeps running, and the arms take turns in random order.

A shared host's speed wanders: two windows differ by about 4% when one follows the other, and by about 7% a few
seconds apart. So each arm's window has a stock window of its own right beside it, with the same arrivals."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import stacks
from bench.balancer import Balancer
from bench.client import Load, Requests, summarise
from bench.intervals import Budget
from bench.machine import scratch_directory
from bench.placements import Placement, placed
from bench.results import Figure, Kind, Pair, Result, Trial
from bench.stacks import Service
from bench.usage import Usage, Window, figures
from bench.workloads import Cpus

# A percentile needs more requests than a rate does.
WINDOW_SECONDS = {Kind.CLOSED_LOOP: 0.25, Kind.FIXED_RATE: 0.5}
# Without load, before each window. The kernel then places the threads anew, and no arm inherits another's placement.
PAUSE_SECONDS = 0.01
# After that, it takes up to 60 ms to spread them.
WASHOUT_SECONDS = 0.1
# It varies, or every window would see the same part of the daemon's cycle of ticks.
SETTLE_SECONDS = (3.5, 4.5)
# At a fixed rate it takes longer to prove a tail, so the daemon first has up to this long, and keeps its evidence.
LEARNING_SECONDS = 60
INFORMED_SETTLE_SECONDS = (1.5, 2.5)
# For the last requests of a window to end.
DRAIN_SECONDS = 0.05


@dataclass(frozen=True)
class Slowdown:
    """An arm with a known result, to test the benchmark itself: stock, with no load for this part of the time."""

    part: float


Arm = Balancer | Placement | Slowdown


@dataclass(frozen=True)
class Switchback:
    service: Service
    load: Load
    cpus: Cpus
    window_seconds: float

    def window(self, seed: int, daemons: Sequence[int] = (), idle_part: float = 0) -> Window:
        """The daemon's CPU time and migrations count as the service's. The batch jobs' CPU time does not."""
        serving = [*stacks.family(self.service.serving_roots()), *daemons]
        with Usage(serving, [job.pid for job in self.service.batch_jobs]) as usage:
            self.service.offer(Load())
            time.sleep(PAUSE_SECONDS)
            self.service.offer(self.load, seed)
            time.sleep(WASHOUT_SECONDS)
            before = usage.read()
            if idle_part:
                self.service.offer(Load())
                time.sleep(idle_part * self.window_seconds)
                self.service.offer(self.load, seed)
            time.sleep(max(before.time + self.window_seconds - time.monotonic(), 0))
            return usage.since(before)

    def finish(self) -> Requests:
        self.service.offer(self.load, random.getrandbits(32))
        time.sleep(DRAIN_SECONDS)
        return self.service.take_requests()

    def fixed_turn(self, arm: Placement | Slowdown, seed: int) -> Pair:
        def own_window() -> Window:
            if isinstance(arm, Slowdown):
                return self.window(seed, idle_part=arm.part)
            with placed(self.service, arm, self.cpus):
                return self.window(seed)

        if random.getrandbits(1):
            stock, ours = self.window(seed), own_window()
        else:
            ours, stock = own_window(), self.window(seed)
        requests = self.finish()
        return Pair(figures(requests, [ours]), figures(requests, [stock]))

    def learn(self, balancer: Balancer) -> Path:
        """The directory that has its evidence."""
        directory, deadline = scratch_directory(), time.monotonic() + LEARNING_SECONDS
        with balancer.beside(self.service.scope(), directory, "--state-dir", str(directory)) as daemon:
            while time.monotonic() < deadline:
                time.sleep(2)
                self.service.take_requests()
                if any(trial["kept"] for trial in daemon.trials()):
                    break
        return directory

    def balanced_turn(self, balancer: Balancer, seed: int, state: Path | None) -> tuple[Pair, list[Trial]]:
        """Its stock window must come after its own, as the time before is taken by the daemon's start."""
        began, began_realtime = time.monotonic(), time.time()
        options = ("--state-dir", str(state)) if state else ()
        with balancer.beside(self.service.scope(), scratch_directory(), *options) as daemon:
            time.sleep(random.uniform(*(INFORMED_SETTLE_SECONDS if state else SETTLE_SECONDS)))
            ours = self.window(seed, [daemon.pid])
            trials = daemon.trials()
        stock = self.window(seed)
        requests = self.finish()
        run = figures(requests, [ours])
        start_up = (began, ours.span[0])
        part_done = summarise(requests, [start_up])[Figure.THROUGHPUT] / run[Figure.THROUGHPUT]
        run[Figure.LOST] = (1 - part_done) * (start_up[1] - start_up[0])
        if trials:
            run[Figure.SETTLING] = trials[-1]["time_usec"] / 1e6 - began_realtime
        return Pair(run, figures(requests, [stock])), trials


def compare(service: Service, load: Load, cpus: Cpus, arms: dict[str, Arm], budget: Budget, result: Result) -> Result:
    switchback = Switchback(service, load, cpus, WINDOW_SECONDS[result.kind])
    switchback.finish()
    learners = {name: arm for name, arm in arms.items() if isinstance(arm, Balancer) and result.kind == Kind.FIXED_RATE}
    states = {name: switchback.learn(arm) for name, arm in learners.items()}
    for _ in budget.count_rounds([result]):
        for name, arm in random.sample(list(arms.items()), len(arms)):
            seed = random.getrandbits(32)
            if isinstance(arm, Balancer):
                result.add(name, *switchback.balanced_turn(arm, seed, states.get(name)))
            else:
                result.add(name, switchback.fixed_turn(arm, seed))
    return result
