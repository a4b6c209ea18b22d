# SPDX-License-Identifier: GPL-2.0-or-later
"""Fits one small network for each target."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from plb_model import InputError
from plb_model.model import Layer, Model
from plb_model.traces import TARGETS, Examples, Flags, Floats, select_features

HIDDEN_UNITS = 16
# A run with hundreds of threads would otherwise drown a run with three.
MAX_ROWS_PER_TRACE = 1500
MIN_EXAMPLES_PER_CLASS = 10
# The logit of a risk too small to start any lease.
NEVER = -10.0


def fit_network(rows: Floats, labels: Flags, seed: int) -> MLPClassifier:
    """The classes are not rebalanced, so that the output stays a probability that a threshold can be set on."""
    network = MLPClassifier((HIDDEN_UNITS,), alpha=0.05, learning_rate_init=0.003, max_iter=150, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return network.fit(rows, labels)


def export(network: MLPClassifier) -> list[Layer]:
    return [Layer(weights, bias) for weights, bias in zip(network.coefs_, network.intercepts_, strict=True)]


def can_be_learned(labels: Flags) -> bool:
    return bool(min(labels.sum(), (~labels).sum()) >= MIN_EXAMPLES_PER_CLASS)


def train(traces: list[Examples], seed: int) -> Model:
    rng = np.random.default_rng(seed)
    names = [name for name in traces[0].features if all(name in trace.features for trace in traces)]
    picks = [(trace, rng.permutation(len(trace.features))[:MAX_ROWS_PER_TRACE]) for trace in traces]
    rows = np.concatenate([select_features(trace, names)[pick] for trace, pick in picks])
    labels = {target: np.concatenate([trace.labels[target][pick] for trace, pick in picks]) for target in TARGETS}
    if not can_be_learned(labels["any"]):
        raise InputError(
            f"of {len(rows)} rows of busy threads, {labels['any'].sum()} come before a migration, and training needs "
            f"{MIN_EXAMPLES_PER_CLASS} that do and as many that do not: record for longer, with more threads than CPUs"
        )

    # A feature that never varied, such as IPC without a PMU, teaches nothing, and must not sway a forecast later.
    varied = rows.std(axis=0) > 1e-9
    rows = rows[:, varied]
    mean, scale = rows.mean(axis=0), rows.std(axis=0)
    networks, positives = {}, {}
    for target in TARGETS:
        usable = np.concatenate([trace.usable(target)[pick] for trace, pick in picks])
        known = labels[target][usable]
        positives[target] = int(known.sum())
        if can_be_learned(known):
            networks[target] = export(fit_network((rows[usable] - mean) / scale, known, seed))
        else:
            networks[target] = [Layer(np.zeros((len(mean), 1)), np.array([NEVER]))]
    features = [name for name, kept in zip(names, varied, strict=True) if kept]
    card = {
        "workloads": sorted({trace.name for trace in traces}),
        "traces": len(traces),
        "rows": len(rows),
        "positives": positives,
        "kernels": sorted({trace.kernel for trace in traces}),
        "cpu_counts": sorted({trace.cpu_count for trace in traces}),
        "saw_ipc": "ipc" in features,
        "seed": seed,
    }
    return Model(features, mean, scale, networks, card)
