# SPDX-License-Identifier: GPL-2.0-or-later
"""Logs of the load balancer's decisions, and the questions that can be asked of each decision."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from plb_model import InputError
from plb_model.tables import features_of, read_csv
from plb_model.traces import Flags

VERSION = 1
NUMERIC_COLUMNS = [
    "time_ns",
    "tid",
    "since_ran_ns",
    "hot_ns",
    "running",
    "pinned",
    "balance_failures",
    "cache_nice_tries",
]
FORCED = ["forced", "active_balance"]
PULLS = ["allowed", *FORCED]
NEAR_NS = 100e6
# Refusals further apart than this are separate runs of them.
RUN_GAP_NS = 250e6
QUESTIONS = {
    "imitate": "does can_migrate_task allow it?",
    "run_ends_forced": "does this run of refusals end in a forced migration?",
    "is_forced": "is this call a forced migration?",
    "near": "does a forced migration follow this refusal within 100 ms?",
}


@dataclass(frozen=True)
class Question:
    features: pd.DataFrame
    labels: Flags
    # What a plain rule answers.
    rule: Flags


@dataclass(frozen=True)
class Decisions:
    name: str
    source: str
    questions: dict[str, Question]
    # The tid and the time of each refusal. Only the experiment on leaks may use them.
    identities: pd.DataFrame | None = None


def follow_refusals(table: pd.DataFrame) -> tuple[Flags, Flags, Flags]:
    """For each row: whether its run ends in a forced migration, whether one is near, and whether the log lasts long
    enough to tell. The table must be sorted by thread, then time."""
    threads = table.groupby("tid")
    is_forced = table["verdict"].isin(FORCED)
    begins_run = ~(threads["time_ns"].diff() <= RUN_GAP_NS) | threads["verdict"].shift().isin(PULLS)
    runs = begins_run.cumsum()
    next_forced = table["time_ns"].where(is_forced).groupby(table["tid"]).bfill()
    is_over = table["time_ns"].groupby(runs).transform("max") + RUN_GAP_NS <= table["time_ns"].max()
    ends_forced = is_forced.groupby(runs).transform("last")
    return ends_forced.to_numpy(bool), (next_forced - table["time_ns"] <= NEAR_NS).to_numpy(), is_over.to_numpy()


def read_decisions(path: Path) -> Decisions:
    table = read_csv(path, "log of decisions", VERSION, NUMERIC_COLUMNS, ["source", "verdict"], [])
    if table.empty:
        raise InputError(f"{path} has no decisions: record more threads than CPUs, with plbctl record --decisions")
    table = table.assign(verdict=table["verdict"].fillna("").str.strip().str.lower())
    # Anything unknown would count as a refusal.
    for word in table["verdict"].unique():
        if not re.fullmatch("[a-z_]+", word):
            raise InputError(f"{path} has the verdict {word[:40]!r}, which plbd never writes: use the recorded file")
    table = table.sort_values(["tid", "time_ns"], kind="stable", ignore_index=True)
    verdict, features = table["verdict"], features_of(table)
    movable = ((table["running"] == 0) & (table["pinned"] == 0)).to_numpy()
    hot = (table["since_ran_ns"] < table["hot_ns"]).to_numpy()
    insisting = (table["balance_failures"] > table["cache_nice_tries"]).to_numpy()
    failing = (table["balance_failures"] > 0).to_numpy()
    ends_forced, near, is_over = follow_refusals(table)
    refusals = ~verdict.isin(PULLS).to_numpy() & is_over
    questions = {
        "imitate": Question(features, verdict.isin([*PULLS, "no_gain"]).to_numpy(), movable & (~hot | insisting)),
        "run_ends_forced": Question(features[refusals], ends_forced[refusals], failing[refusals]),
        "is_forced": Question(features, verdict.isin(FORCED).to_numpy(), movable & hot & insisting),
        "near": Question(features[refusals], near[refusals], failing[refusals]),
    }
    identities = table.loc[refusals, ["tid", "time_ns"]]
    return Decisions(path.name.split(".")[0], str(table["source"].iloc[0]), questions, identities)


def join(questions: list[Question]) -> Question:
    return Question(
        pd.concat([question.features for question in questions], ignore_index=True, join="inner"),
        np.concatenate([question.labels for question in questions]),
        np.concatenate([question.rule for question in questions]),
    )
