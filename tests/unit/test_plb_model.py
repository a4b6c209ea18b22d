# SPDX-License-Identifier: GPL-2.0-or-later
"""plb-model, on made-up traces whose right answers are known."""

import functools
import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score

from inference import input_names, predict_in_c
from plb_model import InputError, cli, evaluation, learners, model, sampling, traces, training
from plb_model.retraining import is_better
from support import ROOT, SAMPLES

feature_names = functools.cache(input_names)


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
    environment = os.environ | {"PYTHONPATH": str(ROOT / "model"), "OMP_NUM_THREADS": "1"}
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
    assert set(model.load(tmp_path / "first.json").card["comparison"]["forced"]) == set(learners.KINDS)
    report = (tmp_path / "first.html").read_text()
    assert [report.count(f">{title}<") for title in ("Precision and recall", "Calibration", "Features")] == [2] * 3
    unseen = make_trace(tmp_path / "unseen.csv", seed=1)
    scores = json.loads(plb_model("evaluate", "--json", "--model", tmp_path / "first.json", unseen).stdout)
    for target in ("forced", "any"):
        assert scores[target]["average_precision"] > scores[target]["baseline_average_precision"] + 0.25
        assert scores[target]["balanced_accuracy"] > 0.65


@pytest.mark.parametrize("kind", learners.KINDS)
def test_every_instruction_set_agrees_with_scikit_learn(tmp_path, kind):
    names = feature_names()
    # Few values, so that many rows lie next to a tree's thresholds; and a count that fills no vector evenly.
    rows = (np.random.default_rng(0).integers(0, 9, (1003, len(names))) / 7).astype("f4").astype(float)
    fitted = model.Model(names, rows.mean(axis=0), rows.std(axis=0), {}, {})
    expected = []
    for column, target in enumerate(traces.TARGETS):
        estimator = learners.fit(kind, rows, rows[:, column] + rows[:, -1] > 1, fitted.mean, fitted.scale, 0)
        learners.install(fitted, target, estimator)
        expected.append(estimator.predict_proba(rows if kind == "trees" else (rows - fitted.mean) / fitted.scale)[:, 1])
    model.save(fitted, tmp_path / "model.json")
    for name, risks in predict_in_c(rows, tmp_path / "model.json").risks.items():
        assert pytest.approx(np.array(expected), abs=1e-5) == risks.T, name


@pytest.mark.parametrize("name", [None, "model-v1.json", "model-v2.json"])
def test_both_readers_take_the_same_model(name):
    paths = [SAMPLES / name] if name else []
    names = feature_names()
    rows = np.random.default_rng(0).random((50, len(names)))
    loaded = model.load(next(iter(paths), cli.SHIPPED_MODEL))
    expected = [
        loaded.predict(target, rows[:, [names.index(name) for name in loaded.features]]) for target in traces.TARGETS
    ]
    assert pytest.approx(np.array(expected), abs=1e-5) == next(iter(predict_in_c(rows, *paths).risks.values())).T


@pytest.mark.parametrize("pinned", [{"traits": traces.TRAIT_OWN_MASK}, {"allowed": 3}])
def test_a_thread_that_another_has_pinned_is_no_example(tmp_path, pinned):
    assert len(traces.read_examples(make_trace(tmp_path / "a.csv", ticks=8, allowed="0-1", traits=0)).features) == 6
    assert len(traces.read_examples(make_trace(tmp_path / "b.csv", ticks=8, **pinned)).features) == 0


def test_ipc_is_used_where_traces_have_it_and_its_loss_is_trained_for(tmp_path):
    """The thread is pulled after half of the ticks in which its IPC was high."""
    rng = np.random.default_rng(0)
    ipc = 1 + rng.random(3000)
    pulled = np.roll((ipc > 1.8) & (rng.random(3000) < 0.5), 1).astype(int)
    columns = {"feature_ipc": ipc, "feature_has_ipc": 1, "migrations_forced": pulled, "registry": "ipc:per_cycle:pmu:0"}
    examples = traces.read_examples(make_trace(tmp_path / "a.csv", ticks=3000, **columns))
    trained = training.train_and_validate([examples], 0, ("trees",)).model
    assert (trained.card["saw_ipc"], next(iter(trained.card["ranking"]["any"]))) == (True, "ipc")

    def mean_risk(**changes):
        return trained.predict("any", examples.features.assign(**changes)[trained.features].to_numpy()).mean()

    assert mean_risk() == pytest.approx(examples.labels["any"].mean(), abs=0.03)
    assert mean_risk(ipc=1.4) + 0.02 < mean_risk(ipc=0) < mean_risk(ipc=1.9) - 0.15


def test_a_sample_stands_for_all_rows_in_memory_that_does_not_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "ROWS_PER_CLASS", 2000)
    examples = traces.read_examples(make_trace(tmp_path / "a.csv"))
    peaks = []
    for count in (12, 48):
        tracemalloc.start()
        sample = sampling.draw((examples for _ in range(count)), np.random.default_rng(0))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert sample.counts[sample.labels["any"]].sum() == pytest.approx(count * examples.labels["any"].sum(), rel=0.1)
    assert peaks[1] < 1.2 * peaks[0]


def test_a_fold_that_has_every_forced_migration_does_not_give_them_away(tmp_path):
    """Nothing foretells these, so no honest score can be much above chance."""
    at_random = (np.random.default_rng(5).random(1500) < 0.05).astype(int)
    columns = [{"migrations_forced": at_random}, *[{"migrations_forced": 0, "migrations_pull": at_random}] * 2]
    runs = [
        traces.read_examples(make_trace(tmp_path / f"a.{seed}.csv", seed, **changes))
        for seed, changes in enumerate(columns)
    ]
    scores = training.train_and_validate(runs, 0, ("linear",)).tallies["forced"].scores()
    assert scores["balanced_accuracy"] < 0.6


def test_a_link_is_written_through_and_a_directory_is_refused(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    model.write_atomically(tmp_path / "link", "text")
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "target").read_text()) == (True, "text")
    with pytest.raises(InputError, match="cannot write"):
        model.check_writable(tmp_path)


def test_binned_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    risks, rates = rng.random(5000) ** 4, rng.random(5000).round(1)
    labels = rng.random(5000) < risks * rates
    tally = evaluation.Tally(0.2)
    tally.add(labels, risks, rates, np.ones(5000))
    expected = [
        balanced_accuracy_score(labels, risks >= 0.2),
        *(average_precision_score(labels, x) for x in (risks, rates)),
    ]
    assert [tally.scores()[figure] for figure in evaluation.FIGURES] == pytest.approx(expected, abs=0.005)


def test_within_workload_is_the_mean_of_the_traces_with_ten_positives_and_gives_nothing_for_telling_them_apart(
    tmp_path,
):
    """The sample's risk of any migration falls with `wait`, which differs only between the traces."""
    rng = np.random.default_rng(0)
    paths = [
        make_trace(
            tmp_path / f"{name}.csv",
            seed,
            feature_wait=wait,
            feature_migration_rate=1 + wait,
            migrations_forced=0,
            migrations_pull=(rng.random(1500) < chance).astype(int),
        )
        for seed, (name, wait, chance) in enumerate([("calm", 0.9, 0.02), ("busy", 0.1, 0.5), ("rare", 0.9, 0.001)])
    ]
    scores = json.loads(plb_model("evaluate", "--json", "--model", SAMPLES / "model-v1.json", *paths).stdout)
    shares = [traces.read_examples(path).labels["any"].mean() for path in paths[:2]]
    chance = {"auc": 0.5, "average_precision": np.mean(shares)}
    assert scores["any"]["within_workload"] == pytest.approx(chance | {f"baseline_{k}": v for k, v in chance.items()})
    assert scores["any"]["average_precision"] > np.mean(shares) + 0.2
    assert scores["forced"]["within_workload"] == dict.fromkeys(evaluation.WITHIN_FIGURES)


def test_within_workload_figures_are_scikit_learns_and_lead(tmp_path):
    path = make_trace(tmp_path / "a.csv")
    examples, shipped = traces.read_examples(path), model.load(cli.SHIPPED_MODEL)
    forecasts = (shipped.predict("forced", evaluation.model_rows(shipped, examples)), examples.features["forced_rate"])
    expected = [f(examples.labels["forced"], x) for x in forecasts for f in (roc_auc_score, average_precision_score)]
    assert list(evaluation.score(shipped, [examples], "forced")["within_workload"].values()) == pytest.approx(expected)
    assert plb_model("evaluate", path).stdout.startswith("Within a workload")
    assert next(iter(shipped.card)) == "within_workload"


@pytest.mark.parametrize(("forced", "other", "better"), [(0.3, 0.5, True), (0.2, 0.5, False), (0.1, 0.9, False)])
def test_a_new_model_must_gain_and_lose_little(forced, other, better):
    def scores(*precisions):
        return {target: {"average_precision": value} for target, value in zip(traces.TARGETS, precisions, strict=True)}

    assert is_better(scores(forced, other), scores(0.2, 0.5)) == better
    assert not is_better(scores(None, None), scores(None, None))


def test_a_trace_of_version_1_without_the_later_features_is_still_scored():
    done = plb_model("evaluate", "--json", SAMPLES / "trace-v1.csv")
    assert "lacks" in done.stderr
    assert json.loads(done.stdout)["any"]["rows"] > 0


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
