# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes the manual's table and plot, and the README's headline figures, from a file of results."""

import re
from pathlib import Path

from bench import results, services
from bench.measure import CONTROL, PLBD, STATIC, STOCK, Result
from bench.workloads import Figure

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = ROOT / "bench" / "published.jsonl"
PLOT = ROOT / "docs" / "performance.png"
GENERATED = re.compile(r"(?s)(?<=<!-- from scripts/bench --publish -->\n).*?(?=<!-- end -->)")
UNITS = {Figure.THROUGHPUT: ("a second", 0), Figure.SECONDS: ("s", 1), Figure.P99: ("µs p99", 0)}


def percent(change: float) -> str:
    return "0%" if round(change, 2) == 0 else f"{change:+,.0%}".replace("-", "\N{MINUS SIGN}")


def medians(result: Result, figure: str, digits: int = 0) -> str:
    return " → ".join(f"{result.median(arm, figure):,.{digits}f}" for arm in (STOCK, PLBD))


def format_table(heading: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (heading, ["---"] * len(heading), *rows))


def format_row(result: Result) -> list[str]:
    unit, digits = UNITS[result.workload.figure]
    ratios = result.ratios(PLBD, "figure")
    return [
        result.workload.name,
        f"{medians(result, 'figure', digits)} {unit}",
        f"{percent(result.change(PLBD, 'figure'))} ({percent(ratios[0] - 1)} to {percent(ratios[-1] - 1)})",
        *(percent(result.change(arm, "figure")) if arm in result.runs else "" for arm in (STATIC, CONTROL)),
        medians(result, "migrations"),
    ]


def format_manual(origin: results.Origin, measured: list[Result]) -> str:
    pairs = " or ".join(map(str, sorted({len(result.runs[PLBD]) for result in measured})))
    settings = ", ".join(origin.settings) or "the shipped settings"
    heading = ["Workload", "Stock → plbd", "Change (range)", "Static", "Control", "Migrations"]
    return (
        f"Measured on {origin.machine}, with commit {origin.commit} and {settings}: "
        f"{pairs} pairs of runs, of about {origin.seconds:g} s each.\n\n"
    ) + format_table(heading, list(map(format_row, measured)))


def format_readme(measured: list[Result]) -> str:
    rows = [
        [result.workload.name, percent(result.change(PLBD, "figure")), medians(result, "migrations")]
        for result in measured
        if result.workload in services.CLOSED_LOOPS
    ]
    return format_table(["Service, with its client", "Requests a second", "Migrations: stock → plbd"], rows)


def generated_parts(path: Path) -> dict[Path, str]:
    origin, measured = results.read(path)
    return {
        ROOT / "docs" / "performance.md": format_manual(origin, measured),
        ROOT / "README.md": format_readme(measured),
    }


def plot(measured: list[Result]) -> None:
    # It takes a second to load, and only this needs it.
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(10, 1.2 + 0.24 * len(measured)), layout="constrained")
    speed, migrations = canvas.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    for row, result in enumerate(measured):
        ratios = [1 / ratio for ratio in result.ratios(PLBD, "cost")]
        speed.plot(ratios, [row] * len(ratios), "o", color="#0072b2", markersize=4, alpha=0.7)
        counts = [max(result.median(arm, "migrations"), 1) for arm in (STOCK, PLBD)]
        migrations.plot(counts, [row, row], color="#ccc", zorder=1)
        for count, arm, colour in zip(counts, (STOCK, PLBD), ("#8a8f98", "#0072b2"), strict=True):
            migrations.plot(count, row, "o", color=colour, markersize=5, label=None if row else arm)
    speed.axvline(1, color="#222", linewidth=0.8)
    speed.set_xscale("log", base=2)
    speed.xaxis.set_major_formatter("\N{MULTIPLICATION SIGN}{x:g}")
    speed.set_xlabel("Speed with plbd, in each pair (right is better)")
    speed.set_yticks(range(len(measured)), [result.workload.name for result in measured], fontsize=8)
    speed.set_ylim(len(measured) - 0.5, -0.5)
    migrations.set_xscale("log")
    migrations.set_xlabel("Migrations in a run (median)")
    migrations.legend(loc="upper right", fontsize=8)
    for axes in (speed, migrations):
        axes.grid(color="#eee")
    canvas.savefig(PLOT, dpi=100, metadata={"Software": None})


def publish(path: Path) -> None:
    """Nothing is written unless all of the results can stand in one table."""
    parts = generated_parts(path)
    PUBLISHED.write_text(path.read_text())
    for page, part in parts.items():
        before, after = GENERATED.split(page.read_text())
        page.write_text(before + part + after)
    plot(results.read(path)[1])
