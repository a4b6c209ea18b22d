# SPDX-License-Identifier: GPL-2.0-or-later
"""A day in two minutes: a seeded trace of changing load, and each phase's score against the best fixed placement.

The arms take turns after each quarter of the day. Whole days would be minutes apart, and by then the host's speed can
have changed by a fifth. The daemon starts again before each quarter, with the state that it has stored."""

import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench import intervals, stacks
from bench.balancer import Balancer
from bench.client import Load
from bench.intervals import Budget, Estimate
from bench.machine import scratch_directory
from bench.placements import Placement, nowhere, placed
from bench.results import STATIC, STOCK, Figure, Kind, Pair, Result, Run, Trial
from bench.stacks import Service
from bench.switchback import DRAIN_SECONDS
from bench.usage import Usage, Window, figures
from bench.workloads import Cpus

QUARTERS = 4
QUARTER_SECONDS = 30
# With no load, for it to attach its programs.
DAEMON_START_SECONDS = 0.5
PEAK_CALLERS = 24
PARALLEL_GAP_SECONDS = 0.06
# A fixed placement learns nothing, so the control and the static arms play a quarter in this part of its time.
SHORTENED = 0.2
# What each phase is scored by.
SCORED = [
    ("quiet", Figure.P50),
    ("one caller", Figure.THROUGHPUT),
    ("start of a peak", Figure.THROUGHPUT),
    ("peak", Figure.THROUGHPUT),
    ("one caller, after a peak", Figure.THROUGHPUT),
    ("ramp", Figure.P50),
    ("surge", Figure.P50),
    ("mixed", Figure.THROUGHPUT),
    ("mixed", Figure.PARALLEL),
]


@dataclass(frozen=True)
class Phase:
    name: str
    seconds: float
    load: Load

    def scaled(self, factor: float) -> "Phase":
        """A ramp still ends at the same rate."""
        return Phase(self.name, self.seconds * factor, replace(self.load, slope=self.load.slope / factor))


def draw_quarter(seed: int, capacity: float) -> list[Phase]:
    """Phases that depend on what came before them stay together. Each such episode opens one quarter of a day."""
    rng = random.Random(seed)

    def rate(low: float, high: float) -> float:
        return capacity * rng.uniform(low, high)

    one, peak = Load(1), Load(PEAK_CALLERS)
    episodes = [
        [
            Phase("one caller", 4, one),
            Phase("start of a peak", 0.5, peak),
            Phase("peak", 3, peak),
            Phase("one caller, after a peak", 3, one),
        ],
        [
            Phase("quiet", 4, Load(rate=rate(0.01, 0.03))),
            Phase("ramp", 4, Load(0, rate(0.03, 0.07), rate(0.5, 0.6) / 4)),
        ],
        [Phase("one caller", 4, one), Phase("surge", 3, Load(rate=rate(0.65, 0.75)))],
        [Phase("mixed", 4.5, Load(1, parallel_gap=PARALLEL_GAP_SECONDS))],
    ]
    first = episodes.pop(seed % QUARTERS)
    rng.shuffle(episodes)
    phases = [phase.scaled(rng.uniform(0.8, 1.2)) for episode in (first, *episodes) for phase in episode]
    return [phase.scaled(QUARTER_SECONDS / sum(each.seconds for each in phases)) for phase in phases]


def play(service: Service, phases: Sequence[Phase], seed: int, daemons: Sequence[int] = ()) -> dict[str, Run]:
    """The figures of each kind of phase."""
    windows: dict[str, list[Window]] = {phase.name: [] for phase in phases}
    with Usage([*stacks.family(service.scope()), *daemons]) as usage:
        service.take_requests()
        for number, phase in enumerate(phases):
            before = usage.read()
            service.offer(phase.load, seed * len(phases) + number)
            time.sleep(phase.seconds)
            windows[phase.name].append(usage.since(before))
    service.offer(Load())
    time.sleep(DRAIN_SECONDS)
    requests = service.take_requests()
    return {name: figures(requests, own) for name, own in windows.items()}


@dataclass(frozen=True)
class Quarter:
    service: Service
    cpus: Cpus
    seed: int
    phases: list[Phase]

    def fixed(self, placement: Placement, length: float) -> dict[str, Run]:
        with placed(self.service, placement, self.cpus):
            return play(self.service, [phase.scaled(length) for phase in self.phases], self.seed)

    def balanced(self, balancer: Balancer, directory: Path) -> tuple[dict[str, Run], dict[str, list[Trial]]]:
        """With the trials that ended in each kind of phase."""
        with balancer.beside(self.service.scope(), directory, "--state-dir", str(directory)) as daemon:
            time.sleep(DAEMON_START_SECONDS)
            runs = play(self.service, self.phases, self.seed, [daemon.pid])
            unsorted, ended = daemon.trials(), time.time()
        trials: dict[str, list[Trial]] = {phase.name: [] for phase in self.phases}
        for trial in unsorted:
            trials[phase_at(self.phases, QUARTER_SECONDS - (ended - trial["time_usec"] / 1e6))].append(trial)
        return runs, trials


def phase_at(phases: Sequence[Phase], seconds: float) -> str:
    for phase in phases:
        seconds -= phase.seconds
        if seconds < 0:
            break
    return phase.name


def compare(
    name: str, service: Service, cpus: Cpus, arms: dict[str, Balancer | Placement], budget: Budget
) -> list[Result]:
    """A round is a quarter. Its number is its seed, so every run of the benchmark plays the same days."""
    results = [Result(name, Kind.DAY, figure, phase=phase) for phase, figure in SCORED]
    capacity = service.capacity(PEAK_CALLERS)
    service.offer(Load())
    for number in budget.count_rounds(results, step=QUARTERS):
        if number % QUARTERS == 0:
            directories = {arm: scratch_directory() for arm in arms}
        quarter = Quarter(service, cpus, number, draw_quarter(number, capacity))
        runs, trials = {}, {}
        for arm, how in random.sample([*arms.items(), (STOCK, nowhere)], len(arms) + 1):
            if isinstance(how, Balancer):
                runs[arm], trials[arm] = quarter.balanced(how, directories[arm])
            else:
                runs[arm] = quarter.fixed(how, 1 if arm == STOCK else SHORTENED)
        for result in results:
            for arm in arms:
                pair = Pair(runs[arm][result.phase], runs[STOCK][result.phase])
                result.add(arm, pair, trials.get(arm, {}).pop(result.phase, []))
    return results


def gains(result: Result, arm: str) -> list[float]:
    """In each round, the logarithm of how many times better than stock the arm is."""
    if arm == STOCK:
        return [0] * result.rounds
    sign = 1 if result.figure == Figure.THROUGHPUT else -1
    return [sign * log for log in intervals.log_ratios(result, arm, result.figure)]


def best_fixed(result: Result) -> str:
    """A static arm must beat stock beyond its interval, or luck alone would raise the bar."""
    statics = [arm for arm in result.pairs if arm.startswith(STATIC) and intervals.mean(gains(result, arm)).low > 0]
    return max([STOCK, *statics], key=lambda arm: statistics.fmean(gains(result, arm)))


def shortfalls(result: Result, arm: str) -> list[float]:
    return [ours - best for ours, best in zip(gains(result, arm), gains(result, best_fixed(result)), strict=True)]


def score(results: Sequence[Result], arm: str) -> Estimate:
    """The arm as a part of the best fixed placement: the geometric mean over these phases."""
    rounds = zip(*(shortfalls(result, arm) for result in results), strict=True)
    return intervals.mean(list(map(statistics.fmean, rounds))).exp()


def part_of_gain(results: Sequence[Result], arm: str) -> Estimate:
    """What the arm gains over stock in all phases, as a part of what the best fixed placements gain."""
    ours = zip(*(gains(result, arm) for result in results), strict=True)
    best = zip(*(gains(result, best_fixed(result)) for result in results), strict=True)
    return intervals.ratio_of_totals(list(map(sum, ours)), list(map(sum, best)))
