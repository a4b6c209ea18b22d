# SPDX-License-Identifier: GPL-2.0-or-later
"""The three kinds of predictor: fitting each with scikit-learn, and putting it in the model file's terms."""

import warnings
from typing import Any

import numpy as np
import numpy.typing as npt
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from plb_model.model import TREE_DEPTH, TREE_FORKS, Layer, Model, Tree
from plb_model.traces import Flags, Floats

KINDS = ("linear", "mlp", "trees")
# These two keep inference within 100 ns a thread.
HIDDEN_UNITS = 16
TREE_COUNT = 64
POSITIVE_SHARE = 0.3
# More copies of a rare row would be learned by heart.
MAX_COPIES = 6
MAX_FITTED_ROWS = 60_000
MIN_FITTED_ROWS = 2000

Estimator = Any


def rebalance(labels: Flags, weights: Floats, rng: np.random.Generator) -> npt.NDArray[np.int64]:
    """Indexes of rows drawn by weight, with a rare class made commoner. Calibration takes that bias out again."""
    size = int(np.clip(len(labels), MIN_FITTED_ROWS, MAX_FITTED_ROWS))
    natural = weights[labels].sum() / weights.sum()
    share = float(np.clip(natural, min(POSITIVE_SHARE, MAX_COPIES * labels.sum() / size), 1 - POSITIVE_SHARE))
    parts = [
        rng.choice(np.flatnonzero(side), max(round(size * part), 1), p=weights[side] / weights[side].sum())
        for side, part in ((labels, share), (~labels, 1 - share))
    ]
    return rng.permutation(np.concatenate(parts))


def fit_network(
    rows: Floats, labels: Flags, seed: int, hidden_units: int = HIDDEN_UNITS, alpha: float = 0.1
) -> MLPClassifier:
    passes = int(np.clip(400_000 / len(rows), 15, 100))
    network = MLPClassifier((hidden_units,), alpha=alpha, learning_rate_init=0.004, max_iter=passes, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return network.fit(rows, labels)


def fit(
    kind: str, rows: Floats, labels: Flags, mean: Floats, scale: Floats, seed: int, trends: list[int] | None = None
) -> Estimator:
    """For each column, `trends` has 1 if trees must let the risk rise with it, -1 if fall, and else 0."""
    if kind == "trees":
        forest = HistGradientBoostingClassifier(
            max_iter=TREE_COUNT,
            max_depth=TREE_DEPTH,
            learning_rate=0.12,
            min_samples_leaf=60,
            l2_regularization=10,
            early_stopping=False,
            monotonic_cst=trends,
            random_state=seed,
        )
        return forest.fit(rows.astype("f4"), labels)
    if kind == "mlp":
        return fit_network((rows - mean) / scale, labels, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LogisticRegression(C=0.1, max_iter=200).fit((rows - mean) / scale, labels)


def export(network: Estimator) -> list[Layer]:
    if isinstance(network, LogisticRegression):
        return [Layer(network.coef_.T, network.intercept_)]
    return [Layer(weights, bias) for weights, bias in zip(network.coefs_, network.intercepts_, strict=True)]


def export_tree(nodes: Any, offset: float) -> Tree:
    """A branch that ends early is filled out with forks whose sides are alike."""
    at = [0]
    inputs, thresholds = [], []
    for fork in range(TREE_FORKS):
        node = nodes[at[fork]]
        at += [at[fork]] * 2 if node["is_leaf"] else [node["left"], node["right"]]
        inputs.append(0 if node["is_leaf"] else node["feature_idx"])
        thresholds.append(0 if node["is_leaf"] else node["num_threshold"])
    # The greatest single-precision number that is not above the threshold splits single-precision inputs the same way.
    exact = np.array(thresholds, dtype=float)
    single = exact.astype("f4")
    single = np.where(single > exact, np.nextafter(single, np.float32(-np.inf)), single)
    return Tree(np.array(inputs, dtype=np.int64), single.astype(float), nodes["value"][at[TREE_FORKS:]] + offset)


def export_forest(forest: HistGradientBoostingClassifier) -> list[Tree]:
    """scikit-learn has no public view of these trees; a test checks that the copy predicts as they do."""
    baseline = float(np.ravel(forest._baseline_prediction)[0])
    return [export_tree(tree.nodes, baseline if index == 0 else 0) for index, (tree,) in enumerate(forest._predictors)]


def install(model: Model, target: str, estimator: Estimator, slope: float = 1, shift: float = 0) -> None:
    """Gives the model that predictor, with its logit multiplied by `slope` and `shift` added."""
    if isinstance(estimator, HistGradientBoostingClassifier):
        model.forests[target] = [
            Tree(tree.inputs, tree.thresholds, tree.leaves * slope + (shift if index == 0 else 0))
            for index, tree in enumerate(export_forest(estimator))
        ]
    else:
        *hidden, last = export(estimator)
        model.networks[target] = [*hidden, Layer(last.weights * slope, last.bias * slope + shift)]


def calibrate(logits: Floats, labels: Flags, weights: Floats) -> tuple[float, float]:
    """Platt's slope and shift, from logits of rows that were not fitted. Logits that say nothing get a slope of 0."""
    line = LogisticRegression(C=100).fit(logits[:, None], labels, sample_weight=weights)
    if line.coef_[0, 0] > 0:
        return float(line.coef_[0, 0]), float(line.intercept_[0])
    return 0, float(np.log(weights[labels].sum() / weights[~labels].sum()))
