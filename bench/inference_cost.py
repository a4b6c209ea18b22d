# SPDX-License-Identifier: GPL-2.0-or-later
"""Batch inference in C beside scikit-learn's, one score of the balancer's network in BPF, and the accelerator."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from bench import accelerator_cost
from bench.machine import BUILD
from inference import DECISION, Floats, input_names, predict_in_c, score_in_bpf
from plb_model import learners, model
from plb_model.traces import TARGETS

ROWS = 1000
ROUNDS = 7
CALLS = 10


def time_scikit_learn(estimators: list[learners.Estimator], rows: Floats) -> float:
    began = time.perf_counter_ns()
    for estimator in estimators * CALLS:
        estimator.predict_proba(rows)
    return (time.perf_counter_ns() - began) / CALLS / len(rows)


def compare(kinds: list[str], names: list[str], rows: Floats, path: Path) -> tuple[dict[str, float], float]:
    """Predictors of the size that training makes, fitted to made-up rows. Gives medians of interleaved rounds."""
    fitted = model.Model(names, np.zeros(len(names)), np.ones(len(names)), {}, {})
    labels = rows.sum(axis=1) > np.median(rows.sum(axis=1))
    estimators = [learners.fit(kind, rows, labels, fitted.mean, fitted.scale, 0) for kind in kinds]
    for target, estimator in zip(TARGETS, estimators, strict=True):
        learners.install(fitted, target, estimator)
    model.save(fitted, path)
    rounds = [(predict_in_c(rows, path).nanoseconds, time_scikit_learn(estimators, rows)) for _ in range(ROUNDS)]
    ours = {name: statistics.median(costs[name] for costs, _ in rounds) for name in rounds[0][0]}
    return ours, statistics.median(theirs for _, theirs in rounds)


def main() -> None:
    names = input_names()
    rows = np.random.default_rng(0).random((ROWS, len(names)))
    shipped = list(model.load(model.SHIPPED_MODEL).card["kinds"].values())
    print(f"Nanoseconds a thread for both risks, in batches of {ROWS} (at most 100, and a third of scikit-learn's):")
    with tempfile.TemporaryDirectory() as folder:
        for kinds in [shipped, *([kind] * 2 for kind in learners.KINDS)]:
            ours, theirs = compare(kinds, names, rows, Path(folder) / "model.json")
            figures = ", ".join(f"{name} {cost:.0f}" for name, cost in ours.items())
            print(f"  {' and '.join(kinds):20}{figures}; scikit-learn {theirs:.0f}")
    for threads in (ROWS, 100, 10):
        command = [str(BUILD / "bench" / "forecast_cost"), str(threads)]
        features, rest = np.median([np.loadtxt([subprocess.check_output(command)]) for _ in range(ROUNDS)], axis=0)
        print(f"With {threads} threads, each takes {features:.0f} ns for features, and {rest:.0f} to infer and learn")
    cost = statistics.median(score_in_bpf(np.zeros(0, DECISION))[0] for _ in range(ROUNDS))
    print(f"One score of a balancer's decision, by BPF's test run: {cost:.0f} ns (at most 500)")
    accelerator_cost.main()
