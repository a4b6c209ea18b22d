# SPDX-License-Identifier: GPL-2.0-or-later
"""Interleaved runs under perf stat. No run is ever dropped: one that fails ends the benchmark."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.machine import PLBCTL, SHIPPED_SETTINGS
from bench.workloads import Commands, Figure, Workload

STOCK, PLBD, RULE, STATIC = "stock", "plbd", "rule", "static"
# The stock arm once more. What it differs by is the machine's noise.
CONTROL = "control"


@dataclass(frozen=True)
class Run:
    migrations: int
    seconds: float
    busy_cpus: float
    # The workload's own.
    figure: float
    # Under a fixed rate: of the server, its client and plbd together.
    cpu_us_per_request: float | None


@dataclass(frozen=True)
class Result:
    workload: Workload
    runs: dict[str, list[Run]]

    def values(self, arm: str, figure: str) -> list[float]:
        """`figure` is a field of Run; or cost, which is the workload's own figure turned so that less is better."""
        if figure != "cost":
            return [getattr(run, figure) for run in self.runs[arm]]
        return [1 / run.figure if self.workload.figure == Figure.THROUGHPUT else run.figure for run in self.runs[arm]]

    def median(self, arm: str, figure: str) -> float:
        return statistics.median(self.values(arm, figure))

    def ratios(self, arm: str, figure: str) -> list[float]:
        """Of each run to the stock run beside it in time, so that the machine's drift cancels."""
        pairs = zip(self.values(arm, figure), self.values(STOCK, figure), strict=False)
        floor = 1 if figure == "migrations" else 0
        return sorted(max(ours, floor) / max(stock, floor) for ours, stock in pairs)

    def change(self, arm: str, figure: str) -> float:
        return statistics.median(self.ratios(arm, figure)) - 1

    def part_of_best(self) -> float:
        """plbd's speed, over that of whichever of the stock and the static arm has the better median."""
        best = min({STOCK, STATIC} & self.runs.keys(), key=lambda arm: self.median(arm, "cost"))
        pairs = zip(self.values(best, "cost"), self.values(PLBD, "cost"), strict=False)
        return statistics.median(theirs / ours for theirs, ours in pairs)


def run_once(command: list[str], figure: Figure) -> Run:
    """perf stat is around everything, so plbd's start-up and its own moves count."""
    began = time.monotonic()
    done = subprocess.run(
        ["perf", "stat", "-x,", "-e", "cpu-migrations,task-clock", "-o", "perf.csv", "--", *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    seconds = time.monotonic() - began
    if done.returncode != 0:
        raise SystemExit(f"{command[-1][:200]} failed with status {done.returncode}:\n{done.stderr[-2000:]}")
    # An unprivileged perf prints cpu-migrations:u, which is always 0.
    counts = Path("perf.csv").read_text()
    count = re.search(r"^(\d+),,cpu-migrations,", counts, re.MULTILINE)
    clock = re.search(r"^([\d.]+),(msec|ns|),task-clock,", counts, re.MULTILINE)
    if not count or not clock:
        raise SystemExit("migrations were not measured: run this as root")
    printed = {name: float(value) for name, value in re.findall(r"^(\w+)=([\d.]+)$", done.stdout, re.MULTILINE)}
    own = seconds if figure == Figure.SECONDS else printed.get(figure.value)
    if not own:
        raise SystemExit(f"{command[-1][:200]} printed no {figure.value}:\n{done.stderr[-2000:]}")
    cpu_seconds = float(clock[1]) / (1e3 if clock[2] == "msec" else 1e9)
    serving_seconds = cpu_seconds - printed.get("batch_seconds", 0)
    per_request = 1e6 * serving_seconds / printed["requests"] if "requests" in printed else None
    return Run(int(count[1]), seconds, cpu_seconds / seconds, own, per_request)


def arm_command(arm: str, workload: Workload, commands: Commands, settings: list[str]) -> list[str]:
    script = commands.static if arm == STATIC else commands.free
    shell = ["sh", "-ec", f"exec >/dev/null; {script}" if workload.figure == Figure.SECONDS else script]
    own = ["sources.forecast=rule"] if arm == RULE else []
    overrides = [word for setting in (*settings, *own) for word in ("--set", setting)]
    return [str(PLBCTL), "run", *SHIPPED_SETTINGS, *overrides, "--", *shell] if arm in (PLBD, RULE) else shell


@contextmanager
def running(commands: tuple[str, ...]) -> Iterator[None]:
    with ExitStack() as stack:
        for command in commands:
            stack.callback(stack.enter_context(subprocess.Popen(command.split())).kill)
        yield


def measure(workload: Workload, commands: Commands, rounds: dict[str, int], settings: list[str]) -> Result:
    """`rounds` gives the number of runs of each arm. The order within a round alternates."""
    runs: dict[str, list[Run]] = {arm: [] for arm in rounds}
    for index in range(max(rounds.values())):
        arms = [arm for arm in rounds if index < rounds[arm]]
        for arm in reversed(arms) if index % 2 else arms:
            with running(commands.beside):
                runs[arm].append(run_once(arm_command(arm, workload, commands, settings), workload.figure))
        figures = ", ".join(f"{arm} {runs[arm][-1].figure:.2f} ({runs[arm][-1].migrations} migrations)" for arm in arms)
        print(f"  {workload.name}, round {index + 1}, {workload.figure.value}: {figures}", file=sys.stderr, flush=True)
    return Result(workload, runs)
