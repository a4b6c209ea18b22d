# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's statistics, on made-up runs whose truth is known."""

import math
import random

import numpy as np
import pytest

from bench import intervals, table
from bench.intervals import Budget, Estimate
from bench.results import CONTROL, PLBD, STATIC, Figure, Kind, Pair, Result

RATE = Figure.THROUGHPUT


def sample(rng, truths, noise, budget, kind=Kind.CLOSED_LOOP):
    """The host's speed is anywhere within a factor of two, but the same for both runs of a pair."""
    result = Result("made up", kind, RATE)
    for _ in budget.count_rounds([result]):
        for arm, truth in truths.items():
            speed = rng.uniform(1, 2)
            run = {RATE: speed * truth * math.exp(rng.gauss(0, noise)), Figure.P50: 1, Figure.P99: rng.uniform(1, 1.2)}
            result.add(arm, Pair(run, {RATE: speed, Figure.P50: 1, Figure.P99: 1.1}))
    return result


def test_stopping_when_the_intervals_are_narrow_keeps_them_honest():
    rng = random.Random(1)
    results = [sample(rng, {CONTROL: 1, PLBD: 0.97}, 0.04, Budget(math.inf)) for _ in range(200)]
    controls, planted = ([intervals.ratio(result, arm, RATE) for result in results] for arm in (CONTROL, PLBD))
    assert max(ratio.high / ratio.value for ratio in controls + planted) < 1.016
    assert 2 <= sum(ratio.shows_difference for ratio in controls) <= 18
    assert sum(ratio.high < 1 for ratio in planted) >= 190


def test_a_large_change_needs_fewer_rounds_and_a_noisy_tail_more():
    def rounds(truth, noise, **options):
        return sample(random.Random(1), {CONTROL: 1, PLBD: truth}, noise, Budget(math.inf), **options).rounds

    assert rounds(3, 0.04) == rounds(1, 0.001) == intervals.MIN_ROUNDS_TO_STOP_EARLY
    assert min(rounds(1, 0.04), rounds(1, 0.001, kind=Kind.FIXED_RATE)) > 20


@pytest.mark.parametrize(
    ("budget", "step", "rounds"), [(Budget(0), 1, 3), (Budget(0), 10, 10), (Budget(0, 5), 1, 5), (Budget(9, 5), 4, 8)]
)
def test_when_the_time_is_up_or_the_rounds_are_given(budget, step, rounds):
    assert list(budget.count_rounds([], step)) == list(range(rounds))


def test_the_interval_of_sparse_counts_holds_their_true_ratio():
    rng = np.random.default_rng(1)
    draws = ((rng.poisson(0.5, 20).tolist(), rng.poisson(2, 20).tolist()) for _ in range(400))
    ratios = [intervals.ratio_of_totals(*draw) for draw in draws]
    assert sum(ratio.low <= 0.25 <= ratio.high for ratio in ratios) >= 360
    assert sum(ratio.high < 1 for ratio in ratios) >= 380


@pytest.mark.parametrize(
    ("ratio", "printed"),
    [
        (Estimate(0.87, 0.7, 1.08), "no difference (0.70 to 1.08)"),
        (Estimate(0.97, 0.96, 0.98), "**x0.97** (0.96 to 0.98)"),
        (Estimate(0.98, 0.964, 0.998), "**x0.98** (0.964 to 0.998)"),
        (intervals.ratio_of_totals([0, 0, 0], [4, 0, 0]), "not known"),
        (intervals.ratio_of_totals([1, 2, 3], [0, 0, 0]), "not known"),
    ],
)
def test_a_result_inside_its_interval_is_printed_as_no_difference(ratio, printed):
    assert table.format_ratio(ratio) == printed.replace("x", table.TIMES)


def test_one_run_is_not_printed_as_a_finding():
    result = sample(random.Random(1), {PLBD: 1, STATIC: 1.45}, 0, Budget(0, 1))
    assert table.format_cell(result, STATIC, RATE) == f"{table.TIMES}1.45 in one run"
