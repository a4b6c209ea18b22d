# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's results as a file: one line of JSON for each workload, with every run of it."""

import dataclasses
import hashlib
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench import machine, table
from bench.measure import Result, Run

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Origin:
    """Results can stand in one table only if all of this is the same."""

    machine: str
    commit: str
    # Of the daemon's binary, which tells builds of one commit apart.
    digest: str
    seconds: float
    settings: tuple[str, ...]


def current_origin(seconds: float, settings: list[str]) -> Origin:
    describe = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, capture_output=True, text=True, check=False).stdout.strip()
    digest = hashlib.sha256((machine.BUILD / "plbd").read_bytes()).hexdigest()[:12]
    return Origin(machine.describe(), commit or "unknown", digest, seconds, tuple(settings))


def append(path: Path, origin: Origin, result: Result) -> None:
    runs = {arm: [dataclasses.asdict(run) for run in runs] for arm, runs in result.runs.items()}
    line = {"version": FORMAT_VERSION, **dataclasses.asdict(origin), "workload": result.workload.name, "runs": runs}
    with path.open("a") as file:
        print(json.dumps(line), file=file)


def read(path: Path) -> tuple[Origin, list[Result]]:
    """In the table's order. A workload that was measured twice has the rounds of both, so that none is dropped."""
    workloads = {row.workload.name: row.workload for row in table.ROWS}
    origins: set[Origin] = set()
    by_name: dict[str, dict[str, list[Run]]] = {}
    for number, text in enumerate(path.read_text().splitlines(), 1):
        line = json.loads(text)
        if line.get("version") != FORMAT_VERSION or line["workload"] not in workloads:
            raise ValueError(f"{path}:{number}: this is not a result of this benchmark, in version {FORMAT_VERSION}")
        origins.add(Origin(line["machine"], line["commit"], line["digest"], line["seconds"], tuple(line["settings"])))
        arms = by_name.setdefault(line["workload"], {})
        if len({len(runs) for runs in arms.values()}) > 1 or (arms and arms.keys() != line["runs"].keys()):
            raise ValueError(f"{path}:{number}: {line['workload']} is there twice, in rounds that do not pair up")
        for arm, runs in line["runs"].items():
            arms.setdefault(arm, []).extend(Run(**run) for run in runs)
    if len(origins) != 1:
        raise ValueError(f"{path} must hold results of one machine, build, length of run and settings: {origins}")
    return origins.pop(), [Result(workload, by_name[name]) for name, workload in workloads.items() if name in by_name]
