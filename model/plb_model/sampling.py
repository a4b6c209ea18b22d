# SPDX-License-Identifier: GPL-2.0-or-later
"""A sample of any number of traces, of a fixed size, that keeps the rare rows before a forced migration."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd

from plb_model.tables import show_progress
from plb_model.traces import TARGETS, Examples, Flags, Floats

ROWS_PER_CLASS = 20_000
# A run with hundreds of threads would otherwise drown a run with three: no trace weighs more than this many rows.
MAX_ROWS_PER_TRACE = 1500
FOLDS = 3
MIN_WORKLOADS_TO_SPLIT_BY = 6
BOOKKEEPING = ["#forced", "#any", "#traced", "#workload", "#trace", "#stretch", "#weight", "#priority"]


@dataclass(frozen=True)
class Sample:
    features: pd.DataFrame
    labels: dict[str, Flags]
    traced: Flags
    # For each row: what it counts for in fitting, and how many rows of the traces it stands for.
    weights: Floats
    counts: Floats
    # Rows of one workload, trace or stretch of time are never on both sides of a split.
    folds: npt.NDArray[np.int64]
    stretches: npt.NDArray[np.int64]
    sources: dict[str, str]
    facts: dict[str, object]
    trace_numbers: npt.NDArray[np.int64]

    def usable(self, target: str) -> Flags:
        return self.traced if target == "forced" else np.ones_like(self.traced)


def tabulate(trace: Examples, workload: int, number: int, rng: np.random.Generator) -> pd.DataFrame:
    count = len(trace.features)
    weight = min(1, MAX_ROWS_PER_TRACE / max(count, 1))
    order = np.arange(count) if trace.times is None else np.argsort(np.argsort(trace.times, kind="stable"))
    stretch = order * FOLDS // max(count, 1)
    values = [
        trace.labels["forced"],
        trace.labels["any"],
        trace.traced,
        workload,
        number,
        stretch,
        weight,
        weight / (1 - rng.random(count)),
    ]
    return trace.features.astype("f4").assign(**dict(zip(BOOKKEEPING, values, strict=True)))


def draw(traces: Iterable[Examples], rng: np.random.Generator) -> Sample:
    """Priority sampling: each class keeps the rows with the highest weight over a random number, and a kept row then
    stands for the greater of its weight and the highest priority that was dropped."""
    kept: dict[int, pd.DataFrame] = {}
    floors = dict.fromkeys(range(len(TARGETS) + 1), 0.0)
    workloads: dict[str, int] = {}
    machines: Counter[tuple[str, int]] = Counter()
    positives: Counter[str] = Counter()
    sources: dict[str, str] = {}
    rows = 0
    for number, trace in enumerate(traces):
        table = tabulate(trace, workloads.setdefault(trace.name, len(workloads)), number, rng)
        if kept and (odd := set(table) ^ set(kept[0])):
            show_progress(f"warning: {len(odd)} features are left out, as {trace.name} or an earlier trace lacks them")
        machines[trace.kernel, trace.cpu_count] += 1
        positives.update({target: int(trace.labels[target].sum()) for target in TARGETS})
        sources |= trace.sources
        rows += len(table)
        classes = table["#forced"].astype(int) + table["#any"].astype(int)
        for kind in floors:
            merged = pd.concat([*([kept[kind]] if kind in kept else []), table[classes == kind]], join="inner")
            merged = merged.sort_values("#priority", ascending=False, kind="stable")
            floors[kind] = merged["#priority"].to_numpy()[ROWS_PER_CLASS:].max(initial=floors[kind])
            kept[kind] = merged.iloc[:ROWS_PER_CLASS].copy()

    table = pd.concat(kept.values(), ignore_index=True)
    weights = np.concatenate([np.maximum(kept[kind]["#weight"].to_numpy(float), floors[kind]) for kind in kept])
    split = (
        "workload"
        if len(workloads) >= MIN_WORKLOADS_TO_SPLIT_BY
        else "trace"
        if machines.total() >= FOLDS
        else "stretch"
    )
    facts: dict[str, object] = {
        "workloads": sorted(workloads),
        "traces": machines.total(),
        "rows": rows,
        "positives": {target: positives[target] for target in TARGETS},
        "kernels": sorted({kernel for kernel, _ in machines}),
        "cpu_counts": sorted({cpus for _, cpus in machines}),
        "machines": [
            {"kernel": kernel, "cpus": cpus, "traces": count} for (kernel, cpus), count in sorted(machines.items())
        ],
        "validated_by": split,
    }
    return Sample(
        features=table.drop(columns=BOOKKEEPING),
        labels={target: table[f"#{target}"].to_numpy(bool) for target in TARGETS},
        traced=table["#traced"].to_numpy(bool),
        weights=weights,
        counts=weights / table["#weight"].to_numpy(float),
        folds=table[f"#{split}"].to_numpy(np.int64) % FOLDS,
        stretches=table["#stretch"].to_numpy(np.int64),
        sources=sources,
        facts=facts,
        trace_numbers=table["#trace"].to_numpy(np.int64),
    )
