# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's results, and their file: one line of JSON for each workload, with every run of it.

A day has a line for each phase. Lines can stand in one table if their `machine`, `commit`, `digest`, `seconds` and
`settings` are the same. A workload that is there twice has the rounds of both.

- workload, phase, kind, figure: what was measured, how, and which figure it is judged by.
- pairs: for each arm, a list with `[its run, the stock run beside it]` from each round. A run maps the figures of
  `Figure` to numbers.
- trials: the results of plbd's trials, each with its `arm`, its `round`, and the number of `groups` that it was
  for.

Version 1 has whole runs alone, as a list for each arm in `runs`, stock included."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

FORMAT_VERSION = 2
# The control is the stock arm once more. What it differs by is the machine's noise.
STOCK, CONTROL, PLBD, STATIC = "stock", "control", "plbd", "static"


class Figure(StrEnum):
    SECONDS = "seconds"
    THROUGHPUT = "per_second"
    P50 = "p50_us"
    P99 = "p99_us"
    # The median time of the parallel requests.
    PARALLEL = "parallel_us"
    CPU = "cpu_us_per_request"
    BUSY_CPUS = "busy_cpus"
    # In a whole run; for a service, in a second.
    MIGRATIONS = "migrations"
    # These two are of plbd's start beside a running service.
    SETTLING = "settling_seconds"
    LOST = "lost_seconds"


class Kind(StrEnum):
    CLOSED_LOOP = "closed loop"
    FIXED_RATE = "fixed rate"
    DAY = "day"
    WHOLE_RUNS = "whole runs"


# What one arm measured in one round.
Run = dict[Figure, float]
Trial = dict[str, Any]


class Pair(NamedTuple):
    """An arm's run, and the stock run that is nearest to it in time, so that the machine's drift cancels."""

    run: Run
    stock: Run


@dataclass(frozen=True)
class Result:
    workload: str
    kind: Kind
    # What the workload is judged by.
    figure: Figure
    # For each arm but stock, one from each round. A static arm's may end early.
    pairs: dict[str, list[Pair]] = field(default_factory=dict)
    # Every result of a trial, with the `arm` and the `round`.
    trials: list[Trial] = field(default_factory=list)
    # A day has a result for each of its phases.
    phase: str = ""

    @property
    def rounds(self) -> int:
        return len(self.pairs.get(CONTROL) or self.pairs.get(PLBD, []))

    @property
    def figures(self) -> list[Figure]:
        """CPU time may be saved at the requests' cost, so at a fixed rate their times stand beside it."""
        return [self.figure, *[Figure.P50, Figure.P99] * (self.kind == Kind.FIXED_RATE)]

    def add(self, arm: str, pair: Pair, trials: Sequence[Trial] = ()) -> None:
        pairs = self.pairs.setdefault(arm, [])
        self.trials.extend(trial | {"arm": arm, "round": len(pairs)} for trial in trials)
        pairs.append(pair)

    def values(self, arm: str, figure: Figure) -> tuple[list[float], list[float]]:
        """The arm's, and those of stock beside them."""
        pairs = [pair for pair in self.pairs.get(arm, []) if figure in pair.run and figure in pair.stock]
        return [pair.run[figure] for pair in pairs], [pair.stock[figure] for pair in pairs]


@dataclass(frozen=True)
class Origin:
    """Results can stand in one table only if all of this is the same."""

    machine: str
    commit: str
    # Of the daemon's binary, which tells builds of one commit apart.
    digest: str
    # The length of a whole run.
    seconds: float
    settings: tuple[str, ...]


def append(path: Path, origin: Origin, result: Result) -> None:
    line = {"version": FORMAT_VERSION, **dataclasses.asdict(origin), **dataclasses.asdict(result)}
    # Seven digits are far beyond the noise, and halve the file.
    rounded = json.loads(json.dumps(line), parse_float=lambda text: float(f"{float(text):.7g}"))
    with path.open("a") as file:
        print(json.dumps(rounded, separators=(",", ":")), file=file)


def migrate_from_1(line: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had whole runs alone, and left it to the workload to say what its `figure` was."""
    first = line["runs"][STOCK][0]
    if first["figure"] == first["seconds"]:
        figure = Figure.SECONDS
    elif first["cpu_us_per_request"] is not None or line["workload"] == "1 ms sleeper beside batch jobs":
        figure = Figure.P99
    else:
        figure = Figure.THROUGHPUT
    runs = {
        arm: [
            {figure if key == "figure" else key: value for key, value in run.items() if value is not None}
            for run in runs
        ]
        for arm, runs in line["runs"].items()
    }
    pairs = {arm: list(zip(runs[arm], runs[STOCK], strict=False)) for arm in runs if arm != STOCK}
    return line | {"kind": Kind.WHOLE_RUNS, "figure": figure, "pairs": pairs, "trials": [], "phase": ""}


def parse_run(run: dict[str, float]) -> Run:
    return {Figure(name): float(value) for name, value in run.items()}


def parse(text: str) -> tuple[Origin, Result]:
    line = json.loads(text)
    if line["version"] not in (1, FORMAT_VERSION):
        raise ValueError(f"it has version {line['version']}, and the newest known is {FORMAT_VERSION}")
    line = migrate_from_1(line) if line["version"] == 1 else line
    pairs = {arm: [Pair(*map(parse_run, pair)) for pair in pairs] for arm, pairs in line["pairs"].items()}
    return (
        Origin(line["machine"], line["commit"], line["digest"], line["seconds"], tuple(line["settings"])),
        Result(line["workload"], Kind(line["kind"]), Figure(line["figure"]), pairs, line["trials"], line["phase"]),
    )


def add_rounds(earlier: Result, later: Result) -> None:
    for arm, pairs in later.pairs.items():
        for number, pair in enumerate(pairs):
            earlier.add(arm, pair, [trial for trial in later.trials if (trial["arm"], trial["round"]) == (arm, number)])


def read(path: Path) -> tuple[Origin, list[Result]]:
    """A workload that was measured twice has the rounds of both, so that none is dropped."""
    origins: set[Origin] = set()
    results: dict[tuple[str, str, Figure], Result] = {}
    for number, text in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not text.strip():
            continue
        try:
            origin, result = parse(text)
            origins.add(origin)
            if (first := results.setdefault((result.workload, result.phase, result.figure), result)) is not result:
                add_rounds(first, result)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"{path}:{number}: this is not a result that the benchmark can use: {error}") from None
    if len(origins) != 1:
        raise ValueError(f"{path} must hold results of one machine, build, length of run and settings: {origins}")
    return origins.pop(), list(results.values())
