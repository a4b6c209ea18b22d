# SPDX-License-Identifier: GPL-2.0-or-later
"""Results as tables of Markdown, for the terminal and the manual alike."""

import math
import statistics
from collections.abc import Iterable, Sequence
from itertools import groupby

from bench import day, intervals
from bench.intervals import Estimate
from bench.results import CONTROL, PLBD, STATIC, Figure, Kind, Result

TIMES = "\N{MULTIPLICATION SIGN}"
# An interval that reaches further above its middle says nothing.
MAX_SPREAD = 100
UNITS = {
    Figure.SECONDS: "s",
    Figure.THROUGHPUT: "a second",
    Figure.P50: "µs p50",
    Figure.P99: "µs p99",
    Figure.PARALLEL: "µs p50",
    Figure.CPU: "µs of CPU a request",
}


def format_number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f}"


def format_bounds(estimate: Estimate, digits: int) -> str:
    return f"({estimate.low:.{digits}f} to {estimate.high:.{digits}f})"


def format_ratio(ratio: Estimate) -> str:
    if ratio.high > MAX_SPREAD * max(ratio.value, 1):
        return "not known"
    # An end that would be printed as 1.00 must still show on which side of 1 it is.
    digits = 3 if any(abs(end - 1) < 0.005 for end in (ratio.low, ratio.high)) else 2
    finding = f"**{TIMES}{ratio.value:.2f}**" if ratio.shows_difference else "no difference"
    return f"{finding} {format_bounds(ratio, digits)}"


def format_mean(values: Sequence[float]) -> str:
    if len(values) < 2:
        return "not known"
    estimate = intervals.mean(values)
    return f"{estimate.value:.2f} {format_bounds(estimate, 2)}"


def format_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (heading, ["---"] * len(heading), *rows))


def format_cell(result: Result, arm: str, figure: Figure) -> str:
    count = len(result.values(arm, figure)[0])
    if count == 0:
        return ""
    ratio = intervals.ratio(result, arm, figure)
    return format_ratio(ratio) if count > 1 else f"{TIMES}{ratio.value:.2f} in one run"


def stock_mean(result: Result, figure: Figure) -> float:
    return statistics.fmean(result.values(PLBD, figure)[1])


def format_migrations(result: Result, arm: str) -> str:
    ours, stock = (format_number(statistics.fmean(values)) for values in result.values(arm, Figure.MIGRATIONS))
    return f"{stock} → {ours}: {format_cell(result, arm, Figure.MIGRATIONS)}"


def format_trials(result: Result) -> str:
    kept = [trial["kept"] for trial in result.trials if trial["arm"] == PLBD]
    return f"{sum(kept)} of {len(kept)}" if kept else ""


def list_arms(results: Sequence[Result]) -> list[str]:
    arms = {arm for result in results for arm in result.pairs}
    return sorted(arms, key=lambda arm: (arm != PLBD, arm == CONTROL, arm.startswith(STATIC), arm))


def list_balancers(results: Sequence[Result]) -> list[str]:
    return [arm for arm in list_arms(results) if arm != CONTROL and not arm.startswith(STATIC)]


def name_phase(result: Result) -> str:
    return result.phase + ", its parallel requests" * (result.figure == Figure.PARALLEL)


def format_figures(results: Sequence[Result], is_brief: bool = False) -> str:
    """The results are of one kind. A brief table leaves out the control, the trials and the rounds."""
    balancers, kind = list_balancers(results), results[0].kind
    arms = [arm for arm in list_arms(results) if not (is_brief and arm == CONTROL)]
    rows = []
    for result in results:
        name = name_phase(result) or result.workload
        counts = [format_migrations(result, arm) if arm in result.pairs else "" for arm in balancers]
        counts += [] if is_brief else [format_trials(result), str(result.rounds)]
        for figure in result.figures:
            stock = f"{format_number(stock_mean(result, figure))} {UNITS[figure]}"
            rows.append([name, stock, *(format_cell(result, arm, figure) for arm in arms), *counts])
            name, counts = "", [""] * len(counts)
    migrations = "Migrations" if kind == Kind.WHOLE_RUNS else "Migrations a second"
    counted = [f"{migrations}: stock → {arm}" for arm in balancers]
    titles = [arm if arm == PLBD else arm[0].upper() + arm[1:] for arm in arms]
    first = "Phase" if kind == Kind.DAY else "Workload"
    return format_table([first, "Stock", *titles, *counted, *([] if is_brief else ["Trials kept", "Rounds"])], rows)


def format_start_ups(results: Sequence[Result]) -> str:
    def format_values(result: Result, figure: Figure) -> str:
        values = [pair.run[figure] for pair in result.pairs[PLBD] if figure in pair.run]
        return format_mean(values) if values else "no trial"

    rows = [
        [result.workload, *(format_values(result, each) for each in (Figure.SETTLING, Figure.LOST))]
        for result in results
    ]
    return format_table(["Start-up beside", "Seconds until its last trial ends", "Seconds of work lost"], rows)


def format_scores(phases: Sequence[Result]) -> str:
    """An outage in one quarter widens its phase's interval until that says nothing, so the worst one is given too."""

    def describe(phase: Result) -> str:
        return f"{name_phase(phase)}, against {day.best_fixed(phase)}"

    rows = []
    for arm in [*list_balancers(phases), CONTROL]:
        worst = min(phases, key=lambda phase: day.score([phase], arm).value)
        once = min(phases, key=lambda phase: min(day.shortfalls(phase, arm)))
        part = day.part_of_gain(phases, arm)
        rows.append(
            [
                arm,
                format_ratio(day.score(phases, arm)),
                f"{describe(worst)}: {format_ratio(day.score([worst], arm))}",
                f"{describe(once)}: {TIMES}{math.exp(min(day.shortfalls(once, arm))):.2g}",
                f"{part.value:.2f} {format_bounds(part, 2)}" if math.isfinite(part.high) else "not known",
            ]
        )
    heading = ["Against the best fixed placement", "Mean", "Worst phase", "Worst in one quarter", "Part of its gain"]
    return format_table(heading, rows)


def format_kind(results: Sequence[Result], is_brief: bool = False) -> list[str]:
    if results[0].kind == Kind.CLOSED_LOOP and not is_brief:
        return [format_figures(results, is_brief), format_start_ups(results)]
    if results[0].kind != Kind.DAY:
        return [format_figures(results, is_brief)]
    days = [(name, list(phases)) for name, phases in groupby(results, lambda result: result.workload)]
    tables = [(f"In {name}:\n", format_figures(phases, is_brief), format_scores(phases)) for name, phases in days]
    return [part for parts in tables for part in parts]


def by_kind(results: Sequence[Result]) -> dict[Kind, list[Result]]:
    return {kind: own for kind in Kind if (own := [result for result in results if result.kind == kind])}


def format_all(results: Sequence[Result]) -> str:
    return "\n".join(part for own in by_kind(results).values() for part in format_kind(own))
