# SPDX-License-Identifier: GPL-2.0-or-later
"""Turns traces into examples: a thread's features at one tick, and whether it migrated in the 100 ms after."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd

from plb_model import InputError

VERSION = 1
HORIZON_USEC = 100_000
# Ticks come a little late, and one that ends just past the horizon should still count.
HORIZON_SLACK_USEC = 20_000
# A thread that runs or waits less than this is not busy, and is never held alone.
BUSY_DEMAND = 0.1
FEATURE_PREFIX = "feature_"
FORCED_COLUMNS = ["migrations_forced", "migrations_active_balance"]
BALANCING_COLUMNS = [*FORCED_COLUMNS, "migrations_wakeup", "migrations_pull", "migrations_unknown"]
THREAD = ["tid", "start_ticks"]
NUMERIC_COLUMNS = ["version", "tick", "time_usec", "traced", "held", *THREAD, *BALANCING_COLUMNS]
TARGETS = ("forced", "any")

Floats = npt.NDArray[np.float64]
Flags = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class Examples:
    name: str
    features: pd.DataFrame
    labels: dict[str, Flags]
    # Without BPF no migration has a cause, so those rows say nothing about forced ones.
    traced: Flags
    kernel: str
    cpu_count: int

    def usable(self, target: str) -> Flags:
        return self.traced if target == "forced" else np.ones_like(self.traced)


def read_table(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, low_memory=False, encoding_errors="replace", dtype={"kernel": str, "places": str})
        with path.open("rb") as file:
            file.seek(-1, 2)
            cut_short = file.read() != b"\n"
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is not a trace ({str(error).strip()}): make one with plbctl record") from error
    if cut_short and "tick" in table and len(table):
        table = table.iloc[:-1]
    if "version" in table and len(other := table["version"][table["version"].astype(str) != str(VERSION)]):
        raise InputError(f"{path} has version {other.iloc[0]}, and this plb-model reads version {VERSION}")
    required = [*NUMERIC_COLUMNS, "places", "kernel", "feature_run", "feature_wait"]
    if missing := [column for column in required if column not in table]:
        raise InputError(f"{path} is not a trace, as it has no column {missing[0]}: make one with plbctl record")
    for column in [*NUMERIC_COLUMNS, *(name for name in table if name.startswith(FEATURE_PREFIX))]:
        numbers = pd.to_numeric(table[column], errors="coerce").astype(float)
        if len(bad := numbers.index[~np.isfinite(numbers)]):
            raise InputError(f"{path}:{bad[0] + 2}: {column} is not a number")
        table = table.assign(**{column: numbers})
    return table


def look_ahead(table: pd.DataFrame) -> tuple[dict[str, Flags], Flags]:
    """The labels, and which rows have them: those whose thread stayed in sight, and free, up to the horizon.

    The table must be sorted by thread, then time."""
    thread = table.groupby(THREAD, sort=False).ngroup().to_numpy()
    time = table["time_usec"].to_numpy() - table["time_usec"].min()
    # One axis on which each thread has a stretch of its own.
    position = thread * (time.max() + 10 * HORIZON_USEC) + time
    row = np.arange(len(table))
    last = np.searchsorted(position, position + HORIZON_USEC + HORIZON_SLACK_USEC, side="right") - 1

    def ahead(columns: list[str]) -> Flags:
        total = table[columns].sum(axis=1).to_numpy().cumsum()
        return np.asarray(total[last] > total[row])

    tick = table["tick"].to_numpy()
    complete = (time[last] - time >= HORIZON_USEC - HORIZON_SLACK_USEC) & (tick[last] - tick == last - row)
    free = ~ahead(["held"]) & (table["held"].to_numpy() == 0)
    return {"forced": ahead(FORCED_COLUMNS), "any": ahead(BALANCING_COLUMNS)}, complete & free


def read_examples(path: Path) -> Examples:
    table = read_table(path)
    if table.empty:
        raise InputError(f"{path} has no rows: record a command that keeps a CPU busy for a few seconds")
    machine = table.dropna(subset=["places", "kernel"]).head(1)
    table = table.sort_values([*THREAD, "time_usec"], ignore_index=True)
    labels, labelled = look_ahead(table)
    keep = labelled & (table["feature_run"] + table["feature_wait"] >= BUSY_DEMAND).to_numpy()
    features = table.loc[keep, [name for name in table if name.startswith(FEATURE_PREFIX)]]
    return Examples(
        name=path.name.split(".")[0],
        features=features.rename(columns=lambda name: name.removeprefix(FEATURE_PREFIX)),
        labels={target: labels[target][keep] for target in TARGETS},
        traced=table["traced"].to_numpy()[keep] == 1,
        kernel=".".join(machine["kernel"].iloc[0].split(".")[:2]) if len(machine) else "unknown",
        cpu_count=len(machine["places"].iloc[0].split()) if len(machine) else 0,
    )


def select_features(examples: Examples, names: list[str]) -> Floats:
    if missing := [name for name in names if name not in examples.features]:
        raise InputError(f"the trace {examples.name} has no feature {missing[0]}: record it again with this plbctl")
    return np.asarray(examples.features[names], dtype=np.float64)
