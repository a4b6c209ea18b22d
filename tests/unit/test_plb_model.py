# SPDX-License-Identifier: GPL-2.0-or-later
"""plb-model, on made-up traces whose right answers are known."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from plb_model import cli, model, traces, training
from support import BUILD, ROOT, SAMPLES


def predict_in_c(rows, *model_path):
    done = subprocess.run(
        [BUILD / "tests" / "predict", *model_path], input=rows.astype("f4").tobytes(), capture_output=True, check=True
    )
    names, *risks = done.stdout.decode().splitlines()
    return names.split(), np.array([line.split() for line in risks], dtype=float)


def feature_names():
    return predict_in_c(np.zeros(0))[0]


def make_trace(path, seed=0, ticks=1500, **columns):
    """One thread, which is pulled in the tick after its CPU's imbalance was high."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({f"feature_{name}": rng.random(ticks) for name in feature_names()})
    table = table.assign(version=1, tick=range(ticks), time_usec=np.arange(ticks) * 50_000, traced=1, held=0)
    table = table.assign(tid=7, start_ticks=1, places="0:0 1:1", kernel="6.1.0", feature_run=1, feature_ipc=0)
    table = table.assign(**dict.fromkeys(traces.BALANCING_COLUMNS, 0))
    table["migrations_forced"] = (table["feature_imbalance"].shift(1) > 0.8).astype(int)
    table.assign(**columns).to_csv(path, index=False)
    return path


def plb_model(*arguments, expect=0):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "model")}
    done = subprocess.run(
        [sys.executable, "-m", "plb_model", *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == expect, done.stderr
    return done


def test_labels_look_100_ms_ahead_and_never_back(tmp_path):
    path = make_trace(tmp_path / "a.csv", ticks=8, migrations_forced=0, migrations_pull=[0, 0, 0, 1, 0, 0, 0, 0])
    examples = traces.read_examples(path)
    assert examples.labels["any"].tolist() == [False, True, True, False, False, False]
    assert not examples.labels["forced"].any()


def test_a_held_thread_is_no_example_and_a_reused_tid_is_another_thread(tmp_path):
    held = traces.read_examples(make_trace(tmp_path / "a.csv", ticks=8, held=[0, 0, 0, 0, 1, 0, 0, 0]))
    assert held.features.index.tolist() == [0, 1, 5]
    reused = traces.read_examples(make_trace(tmp_path / "b.csv", ticks=8, start_ticks=[1] * 4 + [2] * 4))
    assert reused.features.index.tolist() == [0, 1, 4, 5]


def test_training_finds_the_signal_and_repeats_with_its_seed(tmp_path):
    for name in ("first.json", "second.json"):
        plb_model("train", "--output", tmp_path / name, make_trace(tmp_path / "train.csv"))
    assert (tmp_path / "first.json").read_bytes() == (tmp_path / "second.json").read_bytes()
    assert "ipc" not in model.load(tmp_path / "first.json").features
    unseen = make_trace(tmp_path / "unseen.csv", seed=1)
    scores = json.loads(plb_model("evaluate", "--json", "--model", tmp_path / "first.json", unseen).stdout)
    for target in ("forced", "any"):
        assert scores[target]["average_precision"] > scores[target]["baseline_average_precision"] + 0.25
        assert scores[target]["balanced_accuracy"] > 0.65


def test_c_agrees_with_scikit_learn(tmp_path):
    names = feature_names()
    rng = np.random.default_rng(0)
    rows = rng.random((500, len(names)))
    mean, scale = rows.mean(axis=0), rows.std(axis=0)
    fitted = {
        target: training.fit_network((rows - mean) / scale, rows[:, column] + rows[:, 5] > 1, 0)
        for column, target in enumerate(traces.TARGETS)
    }
    networks = {target: training.export(network) for target, network in fitted.items()}
    model.save(model.Model(names, mean, scale, networks, {}), tmp_path / "model.json")
    risks = predict_in_c(rows, tmp_path / "model.json")[1]
    for column, target in enumerate(traces.TARGETS):
        assert risks[:, column] == pytest.approx(fitted[target].predict_proba((rows - mean) / scale)[:, 1], abs=1e-5)


@pytest.mark.parametrize("path", [None, SAMPLES / "model-v1.json"], ids=["built in", "version 1"])
def test_both_readers_take_the_same_model(path):
    names = feature_names()
    rows = np.random.default_rng(0).random((50, len(names)))
    loaded = model.load(path or cli.SHIPPED_MODEL)
    expected = loaded.predict("any", rows[:, [names.index(name) for name in loaded.features]])
    assert predict_in_c(rows, *filter(None, [path]))[1][:, 1] == pytest.approx(expected, abs=1e-5)


def test_a_trace_cut_short_loses_only_its_last_row(tmp_path):
    path = make_trace(tmp_path / "a.csv", ticks=20)
    path.write_bytes(path.read_bytes()[:-40])
    assert len(traces.read_examples(path).features) == 17


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"version": 2}, "has version 2"),
        ({"feature_wait": "x"}, "a.csv:2: feature_wait is not a number"),
        ({"migrations_forced": 0}, "record for longer"),
        ({"feature_run": 0, "feature_wait": 0}, "of 0 rows"),
    ],
)
def test_traces_that_cannot_be_used(tmp_path, columns, cause):
    trace = make_trace(tmp_path / "a.csv", **columns)
    assert cause in plb_model("train", "--output", tmp_path / "model.json", trace, expect=1).stderr
    assert not (tmp_path / "model.json").exists()


def test_files_that_are_something_else(tmp_path):
    assert "cannot read" in plb_model("evaluate", tmp_path / "none.csv", expect=1).stderr
    assert "is not a trace" in plb_model("evaluate", SAMPLES / "settings-v1.conf", expect=1).stderr
    assert "not a model" in plb_model("evaluate", "--model", SAMPLES / "journal-v1", "a.csv", expect=1).stderr
