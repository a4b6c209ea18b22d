# SPDX-License-Identifier: GPL-2.0-or-later
"""Estimates with 95% intervals, and when there are rounds enough. No run is ever dropped."""

import itertools
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from scipy.stats import t as student

from bench.results import CONTROL, STATIC, Figure, Result

CONFIDENCE = 0.95
# An interval this narrow shows a change of 3% about 97 times in 100.
WANTED_MARGIN = 0.015
# A large change need only be known to this part of itself.
WANTED_PART_OF_CHANGE = 0.05
# Fewer give no interval worth printing.
MIN_ROUNDS = 3
# Fewer can look narrow by luck.
MIN_ROUNDS_TO_STOP_EARLY = 8


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @property
    def shows_difference(self) -> bool:
        """Of a ratio."""
        return not self.low <= 1 <= self.high

    def exp(self) -> "Estimate":
        return Estimate(*(math.exp(min(bound, 700)) for bound in (self.value, self.low, self.high)))


def quantile(count: int) -> float:
    return float(student.ppf((1 + CONFIDENCE) / 2, count - 1))


def margin(values: Sequence[float]) -> float:
    """Student's, of their mean."""
    return quantile(len(values)) * statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.inf


def mean(values: Sequence[float]) -> Estimate:
    middle, half = statistics.fmean(values), margin(values)
    return Estimate(middle, middle - half, middle + half)


def log_ratios(result: Result, arm: str, figure: Figure) -> list[float]:
    return [math.log(ours / stock) for ours, stock in zip(*result.values(arm, figure), strict=True)]


def ratio_of_totals(ours: Sequence[float], stock: Sequence[float]) -> Estimate:
    """For values that may be 0, as a short window's migrations are.

    The interval is Fieller's: every r for which the mean of ours - r * stock may be 0. That is a quadratic in r."""
    top, bottom = statistics.fmean(ours), statistics.fmean(stock)
    unknown = Estimate(top / bottom if bottom else 1, -math.inf, math.inf)
    if len(stock) < 2:
        return unknown
    weight = quantile(len(stock)) ** 2 / len(stock)
    square = bottom**2 - weight * statistics.variance(stock)
    linear = top * bottom - weight * statistics.covariance(ours, stock)
    constant = top**2 - weight * statistics.variance(ours)
    if square <= 0:
        return unknown
    root = math.sqrt(max(linear**2 - square * constant, 0))
    return Estimate(unknown.value, (linear - root) / square, (linear + root) / square)


def ratio(result: Result, arm: str, figure: Figure) -> Estimate:
    """The arm's figure over stock's."""
    if figure != Figure.MIGRATIONS:
        return mean(log_ratios(result, arm, figure)).exp()
    counts = ratio_of_totals(*result.values(arm, figure))
    return replace(counts, low=max(counts.low, 0))


def is_narrow(result: Result, figure: Figure) -> bool:
    """A static arm is only a landmark, and is not waited for."""
    logs = {arm: log_ratios(result, arm, figure) for arm in result.pairs if not arm.startswith(STATIC)}
    least_change = min((abs(statistics.fmean(logs[arm])) for arm in logs if arm != CONTROL), default=0)
    return max(map(margin, logs.values())) <= max(WANTED_MARGIN, WANTED_PART_OF_CHANGE * least_change)


@dataclass(frozen=True)
class Budget:
    """For one workload."""

    seconds: float
    # If it is given, there are so many.
    rounds: int | None = None

    def is_enough(self, results: Sequence[Result], done: int, seconds_with_more: float) -> bool:
        """That goes by the intervals' width, and never by whether they contain 1."""
        if self.rounds is not None:
            return done >= self.rounds
        if seconds_with_more > self.seconds:
            return done >= MIN_ROUNDS
        return done >= MIN_ROUNDS_TO_STOP_EARLY and all(
            is_narrow(result, figure) for result in results for figure in result.figures
        )

    def count_rounds(self, results: Sequence[Result], step: int = 1) -> Iterator[int]:
        """The caller adds to the results meanwhile. It stops only after a multiple of `step`."""
        began = time.monotonic()
        for done in itertools.count(step, step):
            yield from range(done - step, done)
            if self.is_enough(results, done, (time.monotonic() - began) * (done + step) / done):
                return
