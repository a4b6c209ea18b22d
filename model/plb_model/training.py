# SPDX-License-Identifier: GPL-2.0-or-later
"""For each target: compares the kinds of predictor on rows that they were not fitted to, and calibrates the best.

A row is an example if its thread was busy for a tenth of the time, and stayed free for the next 100 ms. Training
samples at most 60,000 rows, a third of them before forced migrations, and no trace weighs more than 1,500. It
compares a linear model, a small network and boosted trees on three folds, which are split by workload, by trace or
by stretch of time, and never by row. The kind with the best average precision within workloads is calibrated on the
held-out rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
from sklearn.metrics import roc_curve

from plb_model import InputError, learners
from plb_model.evaluation import BASELINE_FEATURES, Tally
from plb_model.learners import HIDDEN_UNITS, KINDS, export, fit_network
from plb_model.model import Layer, Model, logistic
from plb_model.sampling import FOLDS, MAX_ROWS_PER_TRACE, Sample, draw
from plb_model.tables import show_progress
from plb_model.traces import TARGETS, Examples, Flags, Floats

__all__ = [
    "HIDDEN_UNITS",
    "MAX_ROWS_PER_TRACE",
    "Training",
    "can_be_learned",
    "export",
    "fit_network",
    "train",
    "train_and_validate",
]

MIN_EXAMPLES_PER_CLASS = 10
# The logit of a risk too small to start any lease.
NEVER = -10.0
# A source that is lost takes these with it. Each is lost in this share of the fitted rows.
OPTIONAL_SOURCES = {
    "bpf": ("bpf", "timing", "verdicts"),
    "timing": ("timing",),
    "verdicts": ("verdicts",),
    "pmu": ("pmu",),
}
LOST_SHARE = 0.12
RANKED_ROWS = 4000
# The risk can only rise, or only fall, with a feature whose name has one of these. Trees that are free to find
# otherwise learn which workload a rate belongs to, and that fails on the next workload.
TRENDS = {
    "migration_rate": 1,
    "forced_rate": 1,
    "gap": 1,
    "imbalance": 1,
    "failures": 1,
    "pull_due": 1,
    "since_": -1,
    "forced_pull": -1,
}


@dataclass
class Training:
    model: Model
    # Of rows that the predictor which scored them was not fitted to.
    tallies: dict[str, Tally] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """One target's rows."""

    target: str
    blank: Model
    rows: Floats
    labels: Flags
    weights: Floats
    folds: npt.NDArray[np.int64]
    sources: dict[str, str]
    seed: int

    def fit(self, kind: str, chosen: Flags, slope: float = 1, shift: float = 0) -> Model:
        rng = np.random.default_rng(self.seed)
        picks = np.flatnonzero(chosen)[learners.rebalance(self.labels[chosen], self.weights[chosen], rng)]
        rows = self.rows[picks]
        for lost in OPTIONAL_SOURCES.values():
            columns = np.array([self.sources.get(name) in lost for name in self.blank.features])
            rows[np.ix_(rng.random(len(rows)) < LOST_SHARE, columns)] = 0
        model = Model(self.blank.features, self.blank.mean, self.blank.scale, {}, {})
        trends = [sum(trend for word, trend in TRENDS.items() if word in name) for name in model.features]
        estimator = learners.fit(kind, rows, self.labels[picks], model.mean, model.scale, self.seed, trends)
        learners.install(model, self.target, estimator, slope, shift)
        return model

    def cross_validate(self, kind: str) -> tuple[Floats, dict[int, Model]]:
        """Each row's logit from the model of the other folds."""
        logits = np.zeros(len(self.rows))
        models = {}
        for fold in range(FOLDS):
            held_out = self.folds == fold
            if held_out.any():
                models[fold] = self.fit(kind, ~held_out)
                logits[held_out] = models[fold].logits(self.target, self.rows[held_out])
        return logits, models

    def rank_features(self, models: dict[int, Model]) -> dict[str, float]:
        """How far the held-out logits move, on average, when one feature is shuffled."""
        rng = np.random.default_rng(self.seed)
        effects = np.zeros(len(self.blank.features))
        for fold, model in models.items():
            weights = self.weights * (self.folds == fold)
            rows = self.rows[rng.choice(len(weights), RANKED_ROWS // FOLDS, p=weights / weights.sum())]
            logits = model.logits(self.target, rows)
            for column in range(rows.shape[1]):
                shuffled = rows.copy()
                shuffled[:, column] = rng.permutation(rows[:, column])
                effects[column] += np.abs(model.logits(self.target, shuffled) - logits).mean() / len(models)
        return {
            self.blank.features[column]: round(effects[column], 4) for column in np.argsort(-effects, kind="stable")
        }


def can_be_learned(labels: Flags) -> bool:
    return bool(min(labels.sum(), (~labels).sum()) >= MIN_EXAMPLES_PER_CLASS)


def choose_folds(sample: Sample, target: str) -> npt.NDArray[np.int64] | None:
    """The first split that leaves both classes outside each fold, for a fold that could not be scored would give its
    label away. None if the target is too rare for any."""
    labels = sample.labels[target][sample.usable(target)]
    for split in (sample.folds, sample.stretches) if can_be_learned(labels) else ():
        folds = split[sample.usable(target)]
        if all(len(np.unique(labels[folds != fold])) == 2 for fold in range(FOLDS)):
            if split is not sample.folds:
                show_progress(f"{target} migrations are in too few of the traces, so they are split by stretch of time")
            return np.asarray(folds)
    return None


def best_threshold(risks: Floats, labels: Flags, counts: Floats) -> float:
    """The one with the best balanced accuracy."""
    false_alarms, hits, thresholds = roc_curve(labels, risks, sample_weight=counts)
    return float(min(thresholds[np.argmax(hits - false_alarms)], 1))


def tally_sample(sample: Sample, target: str, risks: Floats, threshold: float) -> Tally:
    usable = sample.usable(target)
    baseline = sample.features.loc[usable, BASELINE_FEATURES[target]].to_numpy(float)
    labels, counts, numbers = sample.labels[target][usable], sample.counts[usable], sample.trace_numbers[usable]
    tally = Tally(threshold)
    for own in (numbers == number for number in np.unique(numbers)):
        tally.add(labels[own], risks[own], baseline[own], counts[own])
    return tally


def find_precision(sample: Sample, target: str, logits: Floats) -> float:
    """Within workloads, unless no trace has enough migrations for that."""
    scores = tally_sample(sample, target, logistic(logits), 0).scores()
    return float(scores["within_workload"]["average_precision"] or scores["average_precision"])


def learn(
    training: Training, sample: Sample, target: str, folds: npt.NDArray[np.int64], kinds: tuple[str, ...], seed: int
) -> None:
    model, usable = training.model, sample.usable(target)
    rows = sample.features.loc[usable, model.features].to_numpy(float)
    labels, weights, counts = sample.labels[target][usable], sample.weights[usable], sample.counts[usable]
    problem = Problem(target, model, rows, labels, weights, folds, sample.sources, seed)
    trials = {}
    for kind in kinds:
        show_progress(f"fitting {kind} for {target} migrations")
        trials[kind] = problem.cross_validate(kind)
    precisions = {kind: find_precision(sample, target, trial[0]) for kind, trial in trials.items()}
    best = max(kinds, key=precisions.__getitem__)
    logits, fold_models = trials[best]
    slope, shift = learners.calibrate(logits, labels, weights)
    final = problem.fit(best, np.ones_like(labels), slope, shift)
    model.networks.update(final.networks)
    model.forests.update(final.forests)

    risks = logistic(logits * slope + shift)
    threshold = best_threshold(risks, labels, counts)
    training.tallies[target] = tally_sample(sample, target, risks, threshold)
    within = training.tallies[target].within.scores()
    model.card["within_workload"][target] = {name: value and round(value, 4) for name, value in within.items()}
    model.card["kinds"][target] = best
    model.card["thresholds"][target] = float(f"{threshold:.6g}")
    model.card["comparison"][target] = {kind: round(float(value), 4) for kind, value in precisions.items()}
    model.card["ranking"][target] = problem.rank_features(fold_models)


def train_and_validate(traces: Iterable[Examples], seed: int, kinds: tuple[str, ...] = KINDS) -> Training:
    sample = draw(traces, np.random.default_rng(seed))
    if not can_be_learned(sample.labels["any"]):
        raise InputError(
            f"of {sample.facts['rows']} rows of free, busy threads, {sample.labels['any'].sum()} come before a "
            f"migration, and training needs {MIN_EXAMPLES_PER_CLASS} that do and as many that do not: record for "
            "longer, with more threads than CPUs"
        )
    # A feature that never varied, such as IPC without a PMU, teaches nothing, and must not sway a forecast later.
    features = [name for name in sample.features if sample.features[name].nunique() > 1]
    if not features:
        raise InputError("no feature varies in these traces: record for longer")
    rows = sample.features[features].to_numpy(float)
    mean = np.average(rows, axis=0, weights=sample.weights)
    scale = np.maximum(np.sqrt(np.average((rows - mean) ** 2, axis=0, weights=sample.weights)), 1e-3)
    optional = {
        source: [name for name in features if sample.sources.get(name) == source] for source in OPTIONAL_SOURCES
    }
    card: dict[str, Any] = {"within_workload": {}, **sample.facts, "saw_ipc": "ipc" in features, "seed": seed}
    card["optional_features"] = {source: names for source, names in optional.items() if names}
    card |= {key: {} for key in ("kinds", "thresholds", "comparison", "ranking")}
    training = Training(Model(features, mean, scale, {}, card))
    for target in TARGETS:
        if (folds := choose_folds(sample, target)) is not None:
            learn(training, sample, target, folds, kinds, seed)
        else:
            show_progress(f"too few {target} migrations to learn from, or all at one time: that risk will be about 0")
            training.model.networks[target] = [Layer(np.zeros((len(features), 1)), np.array([NEVER]))]
    return training


def train(traces: Iterable[Examples], seed: int) -> Model:
    return train_and_validate(traces, seed).model
