# SPDX-License-Identifier: GPL-2.0-or-later
"""Scores a model on traces, beside the rule "it migrated recently"."""

import numpy as np
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from plb_model.model import Model
from plb_model.traces import TARGETS, Examples, select_features

BASELINE_FEATURES = {"forced": "forced_rate", "any": "migration_rate"}

Scores = dict[str, float | int | None]


def decision_threshold(model: Model, target: str) -> float:
    """The share of positives in training, at which a calibrated risk gives the best balanced accuracy."""
    return float(model.card.get("positives", {}).get(target, 1) / model.card.get("rows", 2))


def score(model: Model, traces: list[Examples], target: str) -> Scores:
    labels = np.concatenate([trace.labels[target][trace.usable(target)] for trace in traces])
    names = [*model.features, BASELINE_FEATURES[target]]
    rows = np.concatenate([select_features(trace, names)[trace.usable(target)] for trace in traces])
    threshold = decision_threshold(model, target)
    scores: Scores = {"rows": len(labels), "positives": int(labels.sum()), "threshold": threshold}
    if labels.all() or not labels.any():
        return scores | dict.fromkeys(("balanced_accuracy", "average_precision", "baseline_average_precision"))
    risks = model.predict(target, rows[:, :-1])
    return scores | {
        "balanced_accuracy": float(balanced_accuracy_score(labels, risks >= threshold)),
        "average_precision": float(average_precision_score(labels, risks)),
        "baseline_average_precision": float(average_precision_score(labels, rows[:, -1])),
    }


def evaluate(model: Model, traces: list[Examples]) -> dict[str, Scores]:
    return {target: score(model, traces, target) for target in TARGETS}
