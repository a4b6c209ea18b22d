# SPDX-License-Identifier: GPL-2.0-or-later
"""The trace of a day, and its scores."""

from itertools import pairwise

import pytest

from bench import day, table
from bench.results import CONTROL, PLBD, STATIC, STOCK, Figure, Kind, Pair, Result

CAPACITY = 10_000


def test_a_day_is_two_minutes_and_its_seed_decides_it():
    quarters = [day.draw_quarter(seed, CAPACITY) for seed in range(day.QUARTERS)]
    assert sum(phase.seconds for quarter in quarters for phase in quarter) == pytest.approx(120)
    assert quarters[0] == day.draw_quarter(0, CAPACITY) != day.draw_quarter(day.QUARTERS, CAPACITY)
    assert len({(first.name, second.name) for first, second, *_ in quarters[:3]} | {quarters[3][0].name}) == 4
    for quarter in quarters:
        names = [phase.name for phase in quarter]
        assert set(names) == {name for name, _ in day.SCORED}
        assert {("one caller", "start of a peak"), ("one caller", "surge"), ("quiet", "ramp")} <= set(pairwise(names))


@pytest.mark.parametrize("length", [1, day.SHORTENED])
def test_a_ramp_ends_at_the_same_rate_however_short_it_is(length):
    (ramp,) = (phase.scaled(length) for phase in day.draw_quarter(0, CAPACITY) if phase.name == "ramp")
    assert ramp.load.rate < 0.1 * CAPACITY
    assert 0.53 <= (ramp.load.rate + ramp.load.slope * ramp.seconds) / CAPACITY <= 0.67


def phase(name, figure, ours, statics):
    """Stock has 1 in every round."""
    result = Result("a day", Kind.DAY, figure, phase=name)
    for wobble, static in zip((0.99, 1, 1.01, 1), statics, strict=True):
        for arm, value in ((PLBD, ours * wobble), (STATIC, static), (CONTROL, wobble)):
            result.add(arm, Pair({figure: value}, {figure: 1}))
    return result


def test_each_phase_is_scored_against_its_own_best_placement():
    phases = [
        phase("one caller", Figure.THROUGHPUT, 2.7, [3] * 4),
        phase("peak", Figure.THROUGHPUT, 0.7, [0.7] * 4),
        phase("quiet", Figure.P50, 0.625, [0.5] * 4),
        phase("lucky", Figure.THROUGHPUT, 1, [1, 1.8, 0.9, 1]),
    ]
    assert list(map(day.best_fixed, phases)) == [STATIC, STOCK, STATIC, STOCK]
    assert [day.score([each], PLBD).value for each in phases] == pytest.approx([0.9, 0.7, 0.8, 1], abs=1e-3)
    assert day.score(phases, PLBD).value == pytest.approx((0.9 * 0.7 * 0.8) ** (1 / 4), abs=1e-3)
    # The logarithm of 2.7 * 0.7 * 1.6, over that of 3 * 2.
    assert day.part_of_gain(phases, PLBD).value == pytest.approx(0.618, abs=1e-3)
    worst = "| peak, against stock: **x0.70** (0.69 to 0.71) | peak, against stock: x0.69 |"
    assert worst.replace("x", table.TIMES) in table.format_scores(phases)
