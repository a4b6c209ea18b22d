# SPDX-License-Identifier: GPL-2.0-or-later
"""Networks on the load balancer's decisions: the one that plbd runs in the kernel, and the published experiments."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from plb_model import InputError, learners
from plb_model.decisions import QUESTIONS, Decisions, Question, join
from plb_model.model import BALANCER_TARGET, Model, logistic
from plb_model.tables import show_progress
from plb_model.traces import Flags, Floats
from plb_model.training import can_be_learned

# DECISION_HIDDEN in base/decision.h.
HIDDEN_UNITS = 8
FOLDS = 3
LEAKY_QUESTION = "run_ends_forced"


def fit(question: Question, kind: str, seed: int, slope: float = 1, shift: float = 0) -> tuple[Model, float]:
    """With the share of positives that it was fitted to, which is the risk that gives the best balanced accuracy."""
    rows = question.features.to_numpy(float)
    model = Model(list(question.features), rows.mean(axis=0), np.maximum(rows.std(axis=0), 0.25), {}, {})
    picks = learners.rebalance(question.labels, np.ones(len(rows)), np.random.default_rng(seed))
    rows, labels = rows[picks], question.labels[picks]
    if kind == "trees":
        estimator = learners.fit(kind, rows, labels, model.mean, model.scale, seed)
    else:
        estimator = learners.fit_network((rows - model.mean) / model.scale, labels, seed, HIDDEN_UNITS)
    learners.install(model, BALANCER_TARGET, estimator, slope, shift)
    return model, float(labels.mean())


def cross_validate(runs: list[Question], kind: str, seed: int) -> tuple[Question, Floats, Flags] | None:
    """The runs joined; each row's logit from a model of other runs; and that model's answer. None if some part has
    too little to learn from."""
    order, logits, answers = [], [], []
    for fold in range(FOLDS):
        others = join([run for index, run in enumerate(runs) if index % FOLDS != fold])
        if not can_be_learned(others.labels):
            return None
        model, threshold = fit(others, kind, seed)
        order.append(join(runs[fold::FOLDS]))
        logits.append(model.logits(BALANCER_TARGET, order[-1].features.to_numpy(float)))
        answers.append(logistic(logits[-1]) >= threshold)
    return join(order), np.concatenate(logits), np.concatenate(answers)


def gather(logs: Iterable[Decisions]) -> list[Decisions]:
    runs = list(logs)
    if len(runs) < FOLDS:
        raise InputError(f"rows are split by run, so give at least {FOLDS} logs from plbctl record --decisions")
    return runs


def score(question: Question, logits: Floats, answers: Flags) -> dict[str, Any]:
    return {
        "rows": len(logits),
        "positives": int(question.labels.sum()),
        "balanced_accuracy": round(float(balanced_accuracy_score(question.labels, answers)), 4),
        "average_precision": round(float(average_precision_score(question.labels, logits)), 4),
        "rule_balanced_accuracy": round(float(balanced_accuracy_score(question.labels, question.rule)), 4),
    }


def deal_rows(runs: list[Question], seed: int) -> list[Question]:
    """Parts that each have rows of every run, and so of the same threads at nearly the same times."""
    whole = join(runs)
    parts = np.random.default_rng(seed).integers(FOLDS, size=len(whole.labels))
    return [Question(whole.features[own], whole.labels[own], whole.rule[own]) for own in parts == np.c_[:FOLDS]]


def memorise(parts: list[Question], seed: int) -> float:
    """The balanced accuracy of a learner that is large enough to remember single threads and moments."""
    risks, labels = [], []
    for fold in range(FOLDS):
        others, own = (
            join([part for index, part in enumerate(parts) if index % FOLDS != fold]),
            join(parts[fold::FOLDS]),
        )
        forest = RandomForestClassifier(max_features=0.5, random_state=seed).fit(others.features, others.labels)
        risks.append(forest.predict_proba(own.features)[:, 1] >= others.labels.mean())
        labels.append(own.labels)
    return round(float(balanced_accuracy_score(np.concatenate(labels), np.concatenate(risks))), 4)


def measure_leaks(runs: list[Decisions], seed: int) -> dict[str, dict[str, float | None]]:
    """How much of a published figure comes from pid and time, with runs kept apart and with their rows mixed."""
    honest = [run.questions[LEAKY_QUESTION] for run in runs]
    named = [
        Question(pd.concat([question.features, run.identities], axis=1), question.labels, question.rule)
        for run, question in zip(runs, honest, strict=True)
    ]
    results: dict[str, dict[str, float | None]] = {"by run": {}, "by row": {}}
    for name, questions in (("without", honest), ("with", named)):
        for split, parts in (("by run", questions), ("by row", deal_rows(questions, seed))):
            network = cross_validate(parts, "mlp", seed)
            results[split][f"network_{name}"] = network and score(*network)["balanced_accuracy"]
            results[split][f"forest_{name}"] = network and memorise(parts, seed)
    return results


def run_experiments(logs: Iterable[Decisions], seed: int) -> dict[str, dict[str, Any] | None]:
    runs = gather(logs)
    results = {}
    for name, text in QUESTIONS.items():
        show_progress(text)
        network, trees = (
            cross_validate([run.questions[name] for run in runs], kind, seed) for kind in ("mlp", "trees")
        )
        results[name] = (
            score(*network) | {"trees_balanced_accuracy": score(*trees)["balanced_accuracy"]}
            if network and trees
            else None
        )
    if leaky := results[LEAKY_QUESTION]:
        leaky["with_pid_and_time"] = measure_leaks(runs, seed)
    return results


def train_balancer(logs: Iterable[Decisions], seed: int) -> Model:
    runs = gather(logs)
    outcome = cross_validate([run.questions[BALANCER_TARGET] for run in runs], "mlp", seed)
    if not outcome:
        raise InputError("too few refusals are followed by a forced migration: record more, or longer, runs")
    question, logits, _ = outcome
    model, _ = fit(question, "mlp", seed, *learners.calibrate(logits, question.labels, np.ones(len(logits))))
    model.card.update(
        workloads=sorted({run.name for run in runs}),
        runs=len(runs),
        sources=sorted({run.source for run in runs}),
        seed=seed,
        **score(*outcome),
    )
    return model
