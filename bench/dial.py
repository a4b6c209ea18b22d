# SPDX-License-Identifier: GPL-2.0-or-later
"""What each value of thresholds.risk removes and what it holds, with the model and with the rule."""

import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.machine import BUILD, PLBCTL, SHIPPED_SETTINGS

RISKS = (0.05, 0.2, 0.4, 0.5, 0.6, 0.7)
FORECASTS = {"model": "auto", "rule": "rule"}
COMPARED_REMOVALS = (0.4, 0.5, 0.6, 0.7)
STOCK = "stock"

# Runs the workload with that seed, under plbd with those settings or without it, and gives what it printed.
Runner = Callable[[list[str] | None, int], str]


@dataclass(frozen=True)
class Point:
    migrations: int
    removed: float
    held: float
    speed: float


def compare(arms: dict[str, list[str]], rounds: int, run: Runner) -> dict[str, Point]:
    """The arms of a round, and the stock one, have the same spells. Their order alternates."""
    everything: list[tuple[str, list[str] | None]] = [(STOCK, None), *arms.items()]
    sums = {name: np.zeros(3) for name, _ in everything}
    for seed in range(rounds):
        for name, settings in everything[:: -1 if seed % 2 else 1]:
            printed = dict(re.findall(r"(?m)^(\w+)=([\d.]+)$", run(settings, seed)))
            print(f"  round {seed + 1}, {name}: {printed}", file=sys.stderr, flush=True)
            sums[name] += [float(printed[figure]) for figure in ("migrations", "held", "per_second")]
    stock_migrations, _, stock_work = sums[STOCK]
    return {
        name: Point(round(migrations), 1 - migrations / stock_migrations, held / rounds, work / stock_work)
        for name, (migrations, held, work) in sums.items()
    }


def print_points(points: dict[str, Point]) -> None:
    print("| arm | migrations | removed | time held | speed |\n|---|---|---|---|---|")
    for name, point in points.items():
        print(f"| {name} | {point.migrations} | {point.removed:.0%} | {point.held:.0%} | {point.speed:.3f} |")


def held_for(curve: list[Point], removed: float) -> float:
    """The least that removes so much, between two settings if need be. NaN if none does."""
    best = [(0.0, 0.0)]
    for point in sorted(curve, key=lambda point: point.held):
        best += [(point.removed, point.held)] if point.removed > best[-1][0] else []
    removals, holds = np.array(best).T
    return float(np.interp(removed, removals, holds, right=np.nan))


def plot(curves: dict[str, list[Point]], path: Path) -> None:
    # It takes a second to load, and only this needs it.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (name, curve), colour, offset in zip(curves.items(), ("#0072b2", "#6a6f78"), ((-14, 6), (4, -11)), strict=True):
        places = [(100 * point.held, 100 * point.removed) for point in curve]
        axes.plot(*zip(*places, strict=True), "o-", color=colour, label=name)
        for risk, place in zip(RISKS, places, strict=True):
            axes.annotate(f"{risk:g}", place, xytext=offset, textcoords="offset points", color=colour, fontsize=8)
    axes.set(xlabel="Thread-time held (%)", ylabel="Migrations removed (%)", xlim=(-3, 103))
    axes.legend(title="Each point is a value of risk", loc="lower right")
    axes.grid(color="#eee")
    figure.savefig(path, dpi=100, metadata={"Software": None})


def main(rounds: int, seconds: float) -> None:
    def run(settings: list[str] | None, seed: int) -> str:
        overrides = [word for setting in settings or [] for word in ("--set", setting)]
        prefix = [str(PLBCTL), "run", *SHIPPED_SETTINGS, *overrides, "--"] if settings else []
        command = [*prefix, str(BUILD / "bench" / "spells"), str(seconds), str(seed)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    arms = {
        f"{name} at {risk}": [f"sources.forecast={forecast}", f"thresholds.risk={risk}"]
        for risk in RISKS
        for name, forecast in FORECASTS.items()
    }
    points = compare(arms, rounds, run)
    print_points(points)
    curves = {name: [points[f"{name} at {risk}"] for risk in RISKS] for name in FORECASTS}
    for removed in COMPARED_REMOVALS:
        held = ", ".join(f"the {name} {held_for(curve, removed):.0%}" for name, curve in curves.items())
        print(f"Time held to remove {removed:.0%}: {held}")
    plot(curves, Path("dial.png"))
    print(f"The plot is {Path('dial.png').resolve()}.")
