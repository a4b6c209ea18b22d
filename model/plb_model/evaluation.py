# SPDX-License-Identifier: GPL-2.0-or-later
"""Scores a model on traces, beside the rule "it migrated recently", in memory that does not grow with the traces."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from plb_model.model import Model, logistic
from plb_model.tables import show_progress
from plb_model.traces import TARGETS, Examples, Flags, Floats, select_features

BASELINE_FEATURES = {"forced": "forced_rate", "any": "migration_rate"}
FIGURES = ("balanced_accuracy", "average_precision", "baseline_average_precision")
WITHIN_FIGURES = ("auc", "average_precision", "baseline_auc", "baseline_average_precision")
# With fewer, a trace's own figures are mostly chance.
MIN_POSITIVES = 10
# Risks, and the baseline's rates, are counted in this many steps of their logit or logarithm.
BINS = 4000
BIN_LOGITS = np.linspace(-20, 20, BINS)

Scores = dict[str, Any]


def count_in_bins(logits: Floats, labels: Flags, counts: Floats) -> Floats:
    bins = np.searchsorted(BIN_LOGITS, logits).clip(0, BINS - 1)
    return np.stack([np.bincount(bins[side], counts[side], BINS) for side in (~labels, labels)])


def average_precision(histogram: Floats) -> float:
    weights = histogram.ravel()
    seen = weights > 0
    return float(
        average_precision_score(
            np.repeat([0, 1], BINS)[seen], np.tile(BIN_LOGITS, 2)[seen], sample_weight=weights[seen]
        )
    )


@dataclass
class TraceMean:
    """Scores each trace by itself. Pooled figures reward telling workloads apart, which the daemon never has to do."""

    sums: Floats = field(default_factory=lambda: np.zeros(len(WITHIN_FIGURES)))
    traces: int = 0

    def add(self, labels: Flags, risks: Floats, baseline: Floats, counts: Floats | None = None) -> None:
        if labels.sum() < MIN_POSITIVES or labels.all():
            return
        self.sums += [
            figure(labels, values, sample_weight=counts)
            for values in (risks, baseline)
            for figure in (roc_auc_score, average_precision_score)
        ]
        self.traces += 1

    def scores(self) -> Scores:
        means = (self.sums / self.traces).tolist() if self.traces else [None] * len(WITHIN_FIGURES)
        return dict(zip(WITHIN_FIGURES, means, strict=True))


@dataclass
class Tally:
    """Each array has the rows before no migration, and then those before one."""

    threshold: float
    model: Floats = field(default_factory=lambda: np.zeros((2, BINS)))
    baseline: Floats = field(default_factory=lambda: np.zeros((2, BINS)))
    alarms: Floats = field(default_factory=lambda: np.zeros(2))
    within: TraceMean = field(default_factory=TraceMean)

    def add(self, labels: Flags, risks: Floats, baseline: Floats, counts: Floats) -> None:
        """The rows of one trace."""
        self.within.add(labels, risks, baseline, counts)
        bounded = risks.clip(1e-12, 1 - 1e-12)
        self.model += count_in_bins(np.log(bounded / (1 - bounded)), labels, counts)
        self.baseline += count_in_bins(np.log(np.maximum(baseline, 1e-12)), labels, counts)
        self.alarms += [counts[side & (risks >= self.threshold)].sum() for side in (~labels, labels)]

    def scores(self) -> Scores:
        negatives, positives = self.model.sum(axis=1)
        scores: Scores = {
            "within_workload": self.within.scores(),
            "scored_traces": self.within.traces,
            "rows": round(negatives + positives),
            "positives": round(positives),
            "threshold": self.threshold,
        }
        if negatives == 0 or positives == 0:
            return scores | dict.fromkeys(FIGURES)
        accuracy = float(1 - self.alarms[0] / negatives + self.alarms[1] / positives) / 2
        return scores | dict(
            zip(FIGURES, (accuracy, average_precision(self.model), average_precision(self.baseline)), strict=True)
        )

    def calibration(self, groups: int = 10) -> tuple[Floats, Floats]:
        """The mean risk, and the share that migrated, in groups that each expect about as many migrations."""
        rows = self.model.sum(axis=0)
        expected = rows * logistic(BIN_LOGITS)
        group = np.minimum(np.cumsum(expected) * groups // expected.sum(), groups - 1).astype(int)
        sizes, risks, migrated = (np.bincount(group, values) for values in (rows, expected, self.model[1]))
        return risks[sizes > 0] / sizes[sizes > 0], migrated[sizes > 0] / sizes[sizes > 0]


def decision_threshold(model: Model, target: str) -> float:
    """As fixed in training. Failing that, the share of positives there, which is the best for a calibrated risk."""
    prevalence = model.card.get("positives", {}).get(target, 1) / model.card.get("rows", 2)
    return float(model.card.get("thresholds", {}).get(target, prevalence))


def model_rows(model: Model, trace: Examples) -> Floats:
    """A trace from a release with fewer features is still scored. A source that it lacks altogether is taken as lost,
    which the model was trained for, and any other feature is at its mean."""
    missing = {name: mean for name, mean in zip(model.features, model.mean, strict=True) if name not in trace.features}
    for names in model.card.get("optional_features", {}).values():
        missing |= dict.fromkeys(names, 0) if set(names) <= set(missing) else {}
    if missing:
        show_progress(f"warning: {trace.name} lacks {len(missing)} of the model's features, so the scores will be low")
    return np.asarray(trace.features.assign(**missing)[model.features], dtype=float)


def add_trace(tallies: Iterable[Tally], model: Model, trace: Examples, target: str, rows: Floats) -> None:
    usable = trace.usable(target)
    risks = model.predict(target, rows[usable])
    baseline = select_features(trace, [BASELINE_FEATURES[target]])[usable, 0]
    for tally in tallies:
        tally.add(trace.labels[target][usable], risks, baseline, np.ones(len(risks)))


def tally_traces(model: Model, traces: Iterable[Examples]) -> tuple[dict[str, Tally], dict[str, Scores]]:
    """The traces of one workload must come together."""
    totals = {target: Tally(decision_threshold(model, target)) for target in TARGETS}
    workloads: dict[str, Scores] = {target: {} for target in TARGETS}
    for name, runs in groupby(traces, key=lambda trace: trace.name):
        own = {target: Tally(totals[target].threshold) for target in TARGETS}
        for trace in runs:
            rows = model_rows(model, trace)
            for target in TARGETS:
                add_trace((totals[target], own[target]), model, trace, target, rows)
        for target in TARGETS:
            workloads[target][name] = own[target].scores()
    return totals, {target: totals[target].scores() | {"workloads": workloads[target]} for target in TARGETS}


def evaluate(model: Model, traces: Iterable[Examples]) -> dict[str, Scores]:
    return tally_traces(model, traces)[1]


def score(model: Model, traces: Iterable[Examples], target: str) -> Scores:
    return evaluate(model, traces)[target]
