# SPDX-License-Identifier: GPL-2.0-or-later
"""Figures as load scripts print them, in any locale."""

import pytest

from plb_tune import TuneError
from plb_tune.measurement import note_figures


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("p99_ms=0,9", {"p99_ms": 0.9, "p99_us": 900}),
        ("joules=0,250", {"joules": 0.25}),
        ("joules=1058,125", {"joules": 1058.125}),
        ("joules=1,058.5", {"joules": 1058.5}),
        ("joules=1.058,5", {"joules": 1058.5}),
        ("joules=1,250,000", {"joules": 1_250_000}),
        ("joules=12,50,000", {"joules": 1_250_000}),
        ("joules=1\u202f250,125", {"joules": 1250.125}),
        ("joules=1'250.5", {"joules": 1250.5}),
        ("joules=-1,5e3", {"joules": -1500}),
        ("joules=1.250", {"joules": 1.25}),
        ("joules=1,5,load=2, n=3;m=4,", {"joules": 1.5, "load": 2, "n": 3, "m": 4}),
        ("joules=7 12 runs", {"joules": 7}),
        ("joules=7 unused=1,250 cpus=0,1,2", {"joules": 7}),
        ("joules=... joules=1,5kJ", {}),
    ],
)
def test_the_figure_meant(line, meant):
    figures = {}
    note_figures(line, figures, "joules")
    assert figures == meant


@pytest.mark.parametrize("text", ["1,250", "1 250", "1 250,5", "1,2,3", "1.250.000"])
def test_a_metric_without_one_clear_reading_is_refused(text):
    with pytest.raises(TuneError, match=f"joules={text}, which can be read"):
        note_figures(f"joules={text} load=1", {}, "joules")


def test_a_latency_with_a_decimal_comma_breaks_the_limit(tuner):
    script = "[ $PLB_KNOB_SPEED = fast ] && echo joules=100 p99_ms=0,2 || echo joules=60 p99_ms=0,9"
    result = tuner.run("energy --p99-limit 500us --knob speed=fast,slow --trials 8 --json", script)
    assert (result["best"], result["over_limit"]) == ({"speed": "fast"}, 1)


@pytest.mark.parametrize(("options", "words"), [("", "p99_us=1,250"), ("--watch 1s", "p99_us=1 load=1,250")])
def test_an_unclear_figure_that_matters_ends_the_tuning(tuner, options, words):
    tuner.run(f"energy --p99-limit 500us --knob n=1,2 {options}", f"echo joules=1 {words}", expect=1)
    assert "=1,250, which can be read" in tuner.errors


def test_a_rate_is_never_taken_to_be_better_lower(tuner):
    tuner.run("sched --knob n=1,2 --metric ops", "echo ops=$PLB_KNOB_N", expect=2)
    assert "--goal higher" in tuner.errors


def test_a_unit_that_changes_ends_the_tuning(tuner):
    script = "[ $PLB_KNOB_N = 1 ] && echo delay=900 us || echo delay=1.2 ms"
    tuner.run("sched --knob n=1,2 --metric delay", script, expect=1)
    assert 'in "us" and now in "ms"' in tuner.errors


def test_a_setting_whose_requests_fail_is_not_the_best(tuner):
    script = "echo delay=$((9 - PLB_KNOB_N)); [ $PLB_KNOB_N != 3 ] || echo '  Non-2xx or 3xx responses: 12'"
    assert tuner.run("sched --knob n=1,2,3 --metric delay --json", script)["best"] == {"n": 2}
