# SPDX-License-Identifier: GPL-2.0-or-later
"""The rows of the benchmark, the target of each, and how the results are printed."""

import math
import statistics
from dataclasses import dataclass

from bench import services, workloads
from bench.measure import CONTROL, PLBD, RULE, STATIC, STOCK, Result
from bench.workloads import Figure, Workload

# A count is "no more, beyond noise" unless plbd's is the higher in so many pairs that chance would do it 1 time in 20.
SIGN_TEST_LEVEL = 0.05
EXTRA_ARMS = {RULE: "the same, with the rule for the model", CONTROL: "the same, with stock in place of plbd"}
UNITS = {Figure.SECONDS: ("s", 2), Figure.THROUGHPUT: ("a second", 0), Figure.P99: ("µs p99", 0)}


@dataclass(frozen=True)
class Row:
    workload: Workload
    # The greatest change against the stock arm that meets the target. None for migrations means no more, beyond noise.
    migrations: float | None
    cost: float = math.inf
    # The least speed, as a part of the better of stock and static.
    part_of_best: float = 0
    pairs: int = 10
    # The least part of what the static arm gains over stock.
    part_of_gain: float = 0


# The targets of the mixes are for their mean, and no mix may have more migrations.
MIXES = [Row(workload, -0.80, 0.01, pairs=5) for workload in workloads.PLB_MIXES]
NEVER_SLOWER = 1 / 0.98 - 1
ROWS = [
    *(Row(workload, math.inf, NEVER_SLOWER, part_of_best=0.9) for workload in services.CLOSED_LOOPS),
    *(Row(workload, math.inf, NEVER_SLOWER, part_of_gain=0.5) for workload in services.RUNTIMES),
    *(Row(workload, math.inf, 1 / 0.95 - 1) for workload in services.STEPS),
    *(Row(workload, math.inf, 0.03) for workload in services.FIXED_RATES),
    *(Row(workload, math.inf, part_of_best=0.9) for workload in workloads.TAKING_TURNS),
    *(Row(workload, math.inf, NEVER_SLOWER) for workload in workloads.SIDE_BY_SIDE),
    *(Row(workload, -0.85, part_of_best=0.95) for workload in workloads.HACKBENCH_PIPES + workloads.HACKBENCH_SOCKETS),
    Row(workloads.PIPELINES, -0.80, 0.01),
    *MIXES,
    Row(workloads.WAKE_DELAY, None, 0.10),
]

HEADING = (
    "| workload | migrations: stock, plbd | change | figure: stock, plbd | change (quartiles) | CPU time "
    "| static: migrations, figure | speed, of the better | short of its target in |\n" + "|---" * 9 + "|"
)


def rose_beyond_noise(ratios: list[float]) -> bool:
    decided = [ratio for ratio in ratios if ratio != 1]
    higher = sum(ratio > 1 for ratio in decided)
    chance: float = sum(math.comb(len(decided), count) for count in range(higher, len(decided) + 1)) / 2 ** len(decided)
    return chance < SIGN_TEST_LEVEL


def shortfalls(row: Row, result: Result) -> list[str]:
    if row in MIXES:
        return ["migrations"] if result.change(PLBD, "migrations") > 0 else []
    if row.migrations is None:
        too_many = rose_beyond_noise(result.ratios(PLBD, "migrations"))
    else:
        too_many = result.change(PLBD, "migrations") > row.migrations
    too_slow = result.change(PLBD, "cost") > row.cost or result.part_of_best() < row.part_of_best
    if row.part_of_gain and STATIC in result.runs and result.change(STATIC, "figure") > 0:
        too_slow |= result.change(PLBD, "figure") < row.part_of_gain * result.change(STATIC, "figure")
    return ["migrations"] * too_many + [row.workload.figure.value] * too_slow


def format_cpu_time(result: Result) -> str:
    figure = "cpu_us_per_request"
    if result.runs[STOCK][0].cpu_us_per_request is None:
        return f"{result.change(PLBD, 'busy_cpus'):+.1%}"
    return f"{result.median(STOCK, figure):.1f}, {result.median(PLBD, figure):.1f} µs a request"


def format_change(result: Result, arm: str) -> str:
    ratios = result.ratios(arm, "figure")
    low, _, high = statistics.quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    return f"{result.change(arm, 'figure'):+.1%} ({low - 1:+.0%} to {high - 1:+.0%})"


def format_row(row: Row, result: Result) -> str:
    unit, digits = UNITS[row.workload.figure]
    has_static = STATIC in result.runs
    cells = [
        row.workload.name,
        f"{result.median(STOCK, 'migrations'):.0f}, {result.median(PLBD, 'migrations'):.0f}",
        f"{result.change(PLBD, 'migrations'):+.0%}",
        f"{result.median(STOCK, 'figure'):.{digits}f}, {result.median(PLBD, 'figure'):.{digits}f} {unit}",
        format_change(result, PLBD),
        format_cpu_time(result),
        f"{result.change(STATIC, 'migrations'):+.0%}, {result.change(STATIC, 'figure'):+.0%}" if has_static else "",
        f"{result.part_of_best():.0%}" if has_static else "",
        ", ".join(shortfalls(row, result)),
    ]
    return "| " + " | ".join(cells) + " |"


def format_extra_row(result: Result, arm: str) -> str:
    return f"| {EXTRA_ARMS[arm]} | | {result.change(arm, 'migrations'):+.0%} | | {format_change(result, arm)} | | | | |"


def format_mean_of_mixes(results: list[Result]) -> str:
    def mean(arm: str, figure: str) -> float:
        return statistics.mean(result.change(arm, figure) for result in results)

    migrations, cost = mean(PLBD, "migrations"), mean(PLBD, "cost")
    has_static = STATIC in results[0].runs
    static = f"{mean(STATIC, 'migrations'):+.0%}, {mean(STATIC, 'cost'):+.0%}" if has_static else ""
    target = MIXES[0]
    short = ["migrations"] * (migrations > (target.migrations or 0)) + ["time"] * (cost > target.cost)
    cells = [f"{migrations:+.0%}", "", f"{cost:+.1%}", f"{mean(PLBD, 'busy_cpus'):+.1%}", static, "", ", ".join(short)]
    return f"| mean of {len(results)} mixes | | " + " | ".join(cells) + " |"
