# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes the manual's tables and plot, and the README's headline figures, from a file of results."""

import re
from pathlib import Path

from bench import intervals, results, rows, table
from bench.results import CONTROL, PLBD, Figure, Kind, Origin, Result

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = ROOT / "bench" / "published.jsonl"
PLOT = ROOT / "docs" / "performance.png"
GENERATED = re.compile(r"(?s)(?<=<!-- from scripts/bench --publish -->\n).*?(?=<!-- end -->)")
SECTIONS = {
    Kind.CLOSED_LOOP: "### Callers that send back to back\n",
    Kind.FIXED_RATE: "### Requests at a fixed rate\n",
    Kind.DAY: "### A day in two minutes\n",
    Kind.WHOLE_RUNS: "### Whole runs\n",
}
HEADLINES = (
    "Node and redis at 10%",
    "Node and redis at 30%",
    "pgbouncer and PostgreSQL at 30%",
    "PostgreSQL over TCP, 1 client",
    "PostgreSQL over TCP, 50 clients",
    "redis over TCP, 1 client",
    "JVM service, 1 caller",
    "the ten mixes",
    "hackbench -p -T -g 2",
)


def read_in_order(path: Path) -> tuple[Origin, list[Result]]:
    """That of the benchmark's rows. Those that it no longer has come last."""
    origin, measured = results.read(path)
    places = {row.name: place for place, row in enumerate(rows.ROWS)}
    return origin, sorted(measured, key=lambda result: places.get(result.workload, len(places)))


def format_manual(origin: Origin, measured: list[Result]) -> str:
    settings = ", ".join(origin.settings) or "the shipped settings"
    parts = [f"Measured on {origin.machine}, with commit {origin.commit} and {settings}.\n"]
    for kind, own in table.by_kind(measured).items():
        parts += [SECTIONS[kind], *table.format_kind(own, is_brief=True)]
    return "\n".join(parts)


def format_readme(measured: list[Result]) -> str:
    meanings = {Figure.THROUGHPUT: "throughput", Figure.CPU: "CPU a request", Figure.SECONDS: "run time"}
    meanings |= {Figure.P50: "p50", Figure.P99: "p99"}
    lines = [
        [
            result.workload,
            "; ".join(f"{meanings[figure]}: {table.format_cell(result, PLBD, figure)}" for figure in result.figures),
            table.format_migrations(result, PLBD),
        ]
        for name in HEADLINES
        for result in measured
        if result.workload == name
    ]
    return table.format_table(
        ["Workload", "With plbd, over stock (95% interval)", "Migrations, a second or a run"], lines
    )


def generated_parts(path: Path) -> dict[Path, str]:
    origin, measured = read_in_order(path)
    return {
        ROOT / "docs" / "performance.md": format_manual(origin, measured),
        ROOT / "README.md": format_readme(measured),
    }


def plot(measured: list[Result], path: Path) -> None:
    # It takes a second to load, and only this needs it.
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(10, 1.2 + 0.22 * len(measured)), layout="constrained")
    axes = canvas.subplots()
    middles = [0.5, 2.0]
    for arm, colour, shift in ((PLBD, "#0072b2", -0.15), (CONTROL, "#8a8f98", 0.15)):
        label: str | None = arm
        for row, result in enumerate(measured):
            if arm in result.pairs:
                ratio = intervals.ratio(result, arm, result.figure)
                power = 1 if result.figure == Figure.THROUGHPUT else -1
                axes.plot([ratio.low**power, ratio.high**power], [row + shift] * 2, color=colour)
                middles.append(ratio.value**power)
                axes.plot(middles[-1], row + shift, "o", color=colour, markersize=3, label=label)
                label = None
    axes.axvline(1, color="#222", linewidth=0.8)
    axes.set_xscale("log", base=2)
    # One interval that says nothing would squeeze all the others.
    axes.set_xlim(min(middles) / 1.3, max(middles) * 1.3)
    axes.xaxis.set_major_formatter(table.TIMES + "{x:g}")
    axes.set_xlabel("Times better than stock, with the 95% interval")
    names = [f"{each.workload}: {table.name_phase(each)}" if each.phase else each.workload for each in measured]
    axes.set_yticks(range(len(measured)), names, fontsize=8)
    axes.set_ylim(len(measured) - 0.5, -0.5)
    axes.legend(loc="lower right", fontsize=8)
    axes.grid(color="#eee")
    canvas.savefig(path, dpi=100, metadata={"Software": None})


def publish(path: Path) -> None:
    """Nothing is written unless all of the results can stand in one table."""
    parts = generated_parts(path)
    PUBLISHED.write_bytes(path.read_bytes())
    for page, part in parts.items():
        before, after = GENERATED.split(page.read_text())
        page.write_text(before + part + after)
    plot(read_in_order(path)[1], PLOT)
