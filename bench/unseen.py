# SPDX-License-Identifier: GPL-2.0-or-later
"""Scores the shipped model's recipe on families of workloads that are left out of training, and finds the ceiling."""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier

from bench.machine import BUILD
from plb_model import model, report
from plb_model.evaluation import BASELINE_FEATURES, Tally, model_rows
from plb_model.traces import TARGETS, THREAD, Examples, Floats, read_examples, read_table, select_features
from plb_model.training import can_be_learned, train_and_validate

# Workloads that share a program are left out together. The first word that a name has decides its family.
FAMILIES = {
    "CPU-bound jobs": ("glpsol", "gzip", "perl-loops", "parallel"),
    "hackbench, lock": ("hackbench", "lock"),
    "pipes, bursts": ("zstd", "bursty", "bursts"),
    "servers": ("redis", "nginx", "PostgreSQL"),
}
# As in scripts/train-model.
KINDS = ("trees",)
LEARNING_SECONDS = 60
LEFT_OUT = "left out of training"


@dataclass(frozen=True)
class Trace:
    path: Path
    examples: Examples
    # The tick and the CPU of each example, indexed by its row in the file.
    places: pd.DataFrame
    seconds: float
    family: str

    @property
    def is_emulated(self) -> bool:
        return "guest" in self.path.name

    @property
    def is_for_training(self) -> bool:
        return ".train" in self.path.name


def read_trace(path: Path) -> Trace:
    examples = read_examples(path)
    table = read_table(path, ["cpu"]).sort_values([*THREAD, "time_usec"])
    family = next(name for name, words in FAMILIES.items() if any(word in examples.name for word in words))
    seconds = np.ptp(table["time_usec"].to_numpy()) / 1e6
    return Trace(path, examples, table.iloc[examples.features.index][["tick", "cpu"]], seconds, family)


def without_timing(examples: Examples) -> Examples:
    timing = [name for name, source in examples.sources.items() if source == "timing"]
    return replace(examples, features=examples.features.drop(columns=timing))


def predict(trained: model.Model, trace: Trace) -> dict[str, Floats]:
    return {target: trained.predict(target, model_rows(trained, trace.examples)) for target in TARGETS}


def learn_on_site(trained: model.Model, earlier: list[Trace], trace: Trace) -> dict[str, Floats]:
    """By the daemon's own code, with the rule standing in wherever the daemon would let it."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(trained, path := Path(folder) / "model.json")
        command = [BUILD / "bench" / "forecast", path, LEARNING_SECONDS, *(run.path for run in earlier), trace.path]
        risks = np.loadtxt(subprocess.check_output(list(map(str, command)), text=True).splitlines())
    return dict(zip(TARGETS, risks[trace.places.index].T, strict=True))


def fit_to_the_workload(earlier: list[Trace], trace: Trace, target: str) -> Floats:
    """Trees far larger than the daemon could afford."""
    labels = np.concatenate([run.examples.labels[target] for run in earlier])
    if not can_be_learned(labels):
        return np.zeros(len(trace.places))
    trees = HistGradientBoostingClassifier(learning_rate=0.04, max_iter=150, max_depth=6, early_stopping=False)
    trees.fit(pd.concat([run.examples.features for run in earlier]), labels)
    return np.asarray(trees.predict_proba(trace.examples.features)[:, 1])


def foresee_each_cpu(trace: Trace) -> Floats:
    """From the future: the share of a CPU's threads that will migrate, but not which, nor whether by force."""
    leaving = trace.places.assign(leaves=trace.examples.labels["any"])
    return np.asarray(leaving.groupby(["tick", "cpu"])["leaves"].transform("mean"))


class Results:
    def __init__(self) -> None:
        self.tallies: dict[str, dict[str, Tally]] = defaultdict(lambda: {target: Tally(0) for target in TARGETS})

    def add(self, rows: list[str], trace: Trace, risks: dict[str, Floats]) -> None:
        for target in TARGETS:
            baseline = select_features(trace.examples, [BASELINE_FEATURES[target]])[:, 0]
            for row in rows:
                self.tallies[row][target].add(
                    trace.examples.labels[target], risks[target], baseline, np.ones(len(baseline))
                )

    def show(self) -> None:
        figures = ("traces", "AUC", "rule's", "precision", "rule's")
        print(f"\n{'':44}" + "".join(f"{target:>50}" for target in TARGETS))
        print(f"{'':44}" + "".join(f"{figure:>10}" for figure in figures * 2))
        for row, tallies in sorted(self.tallies.items()):
            print(f"{row:44}", end="")
            for within in (tally.within for tally in tallies.values()):
                means = within.sums[[0, 2, 1, 3]] / (within.traces or np.nan)
                print(f"{within.traces:10}" + "".join(f"{mean:10.3f}" for mean in means), end="")
            print()

    def plot(self, path: Path) -> None:
        figure = Figure(figsize=(8, 3.4), layout="constrained")
        for axes, (target, tally) in zip(figure.subplots(1, 2), self.tallies[LEFT_OUT].items(), strict=True):
            report.plot_calibration(axes, tally)
            axes.set_title(f"{target.capitalize()} migration")
        figure.savefig(path, dpi=100, metadata={"Software": None})


def score_family(family: str, traces: list[Trace], results: Results) -> None:
    others = [trace.examples for trace in traces if trace.family != family and trace.is_for_training]
    trained = train_and_validate(others, 0, KINDS).model
    untimed = train_and_validate(map(without_timing, others), 0, KINDS).model
    own = [trace for trace in traces if trace.family == family and trace.examples.traced.all()]
    for trace in own:
        if trace.is_emulated:
            results.add([f"{LEFT_OUT}, in emulated guests"], trace, predict(trained, trace))
            continue
        results.add([LEFT_OUT, f"{LEFT_OUT}: {family}"], trace, predict(trained, trace))
        results.add([f"{LEFT_OUT}, without timing"], trace, predict(untimed, trace))
        results.add(["told how many leave each CPU"], trace, dict.fromkeys(TARGETS, foresee_each_cpu(trace)))
        earlier = [run for run in own if run.examples.name == trace.examples.name and not run.is_emulated]
        earlier = [run for run in earlier if run.is_for_training]
        if not trace.is_for_training and sum(run.seconds for run in earlier) >= LEARNING_SECONDS:
            results.add(["on site, before learning"], trace, predict(trained, trace))
            results.add(["on site, after a minute"], trace, learn_on_site(trained, earlier, trace))
            fitted = {target: fit_to_the_workload(earlier, trace, target) for target in TARGETS}
            results.add(["on site, large trees fitted to the workload"], trace, fitted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write a plot of the calibration")
    options = parser.parse_args()
    traces = [read_trace(path) for path in sorted(options.directory.glob("*.csv"))]
    results = Results()
    for family in FAMILIES:
        score_family(family, traces, results)
    results.show()
    if options.plot:
        results.plot(options.plot)


if __name__ == "__main__":
    main()
