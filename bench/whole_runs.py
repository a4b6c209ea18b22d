# SPDX-License-Identifier: GPL-2.0-or-later
"""Whole runs of batch jobs under perf stat, with the arms in random order. A run that fails ends the benchmark."""

import json
import random
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bench.balancer import Balancer, condense
from bench.intervals import Budget
from bench.results import CONTROL, STATIC, STOCK, Figure, Kind, Pair, Result, Run, Trial
from bench.stacks import started
from bench.workloads import Commands

SUMMARY = Path("summary.json")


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
    cpu_seconds = float(clock[1]) / (1e3 if clock[2] == "msec" else 1e9)
    run = {Figure.SECONDS: seconds, Figure.MIGRATIONS: int(count[1]), Figure.BUSY_CPUS: cpu_seconds / seconds}
    if figure in run:
        return run
    if not (printed := re.search(rf"^{figure}=([\d.]+)$", done.stdout, re.MULTILINE)):
        raise SystemExit(f"{command[-1][:200]} printed no {figure}:\n{done.stderr[-2000:]}")
    return run | {figure: float(printed[1])}


def run_arm(script: str, balancer: Balancer | None, figure: Figure, beside: Sequence[str]) -> tuple[Run, list[Trial]]:
    shell = ["sh", "-ec", f"exec >/dev/null; {script}" if figure == Figure.SECONDS else script]
    with ExitStack() as exits:
        for command in beside:
            exits.enter_context(started(command))
        run = run_once(balancer.around(shell, SUMMARY) if balancer else shell, figure)
    if not balancer:
        return run, []
    summary = json.loads(SUMMARY.read_text())
    if summary["migrations"] is None:
        raise SystemExit(f"plbd died beside {script[:200]}")
    return run, condense(summary.get("history", {}).get("trials", []))


def compare(
    name: str,
    figure: Figure,
    jobs: Sequence[Commands],
    balancers: dict[str, Balancer],
    budget: Budget,
    static_rounds: int | None,
) -> Result:
    """Several jobs take a round each, in turn."""
    result = Result(name, Kind.WHOLE_RUNS, figure)
    for number in budget.count_rounds([result], step=len(jobs)):
        job = jobs[number % len(jobs)]
        arms = [*balancers, *[STATIC] * (static_rounds is None or number < static_rounds), CONTROL]
        runs = {
            arm: run_arm(job.static if arm == STATIC else job.free, balancers.get(arm), figure, job.beside)
            for arm in random.sample([*arms, STOCK], len(arms) + 1)
        }
        for arm in arms:
            result.add(arm, Pair(runs[arm][0], runs[STOCK][0]), runs[arm][1])
    return result
