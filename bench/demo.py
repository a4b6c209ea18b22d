# SPDX-License-Identifier: GPL-2.0-or-later
"""A real service at a fixed rate, and at a peak, with and without the balancer."""

import argparse
import math
import random
import statistics

from bench import day, machine, rows, stacks, table
from bench.balancer import Balancer
from bench.client import Load
from bench.intervals import Budget
from bench.placements import nowhere
from bench.results import PLBD, STOCK, Figure, Run

PEAK = Load(day.PEAK_CALLERS)
PHASES = [
    day.Phase("one caller", 3, Load(1)),
    day.Phase(f"{PEAK.callers} callers, the first 0.25 s", 0.25, PEAK),
    day.Phase(f"{PEAK.callers} callers, after that", 2, PEAK),
    day.Phase("one caller again", 2, Load(1)),
]


def show_peak(method: rows.Method, rounds: int) -> str:
    runs: dict[str, list[dict[str, Run]]] = {STOCK: [], PLBD: []}
    state = machine.scratch_directory()
    with stacks.running(stacks.NODE, rows.POOL_CONNECTIONS, has_client_in_scope=True) as service:
        for seed in range(rounds):
            turn = day.Quarter(service, method.cpus, seed, PHASES)
            for arm in random.sample(list(runs), len(runs)):
                runs[arm].append(turn.balanced(Balancer(), state)[0] if arm == PLBD else turn.fixed(nowhere, 1))
    lines = [
        [
            phase.name,
            *(f"{statistics.median(run[phase.name][Figure.THROUGHPUT] for run in own):,.0f}" for own in runs.values()),
        ]
        for phase in PHASES
    ]
    return table.format_table([f"Requests a second, median of {rounds}", "Stock", "plbd"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--pairs", type=int, default=5, choices=range(1, 101), metavar="N", help="default: 5")
    parser.add_argument("--seconds", type=float, default=16, help="at the fixed rate, for each pair; default: 16")
    options = parser.parse_args()
    method = rows.Method(machine.enter(), {PLBD: Balancer()}, Budget(options.pairs * options.seconds), math.nan)
    Balancer().check()
    print(f"On {machine.describe()}. A figure is an arm's over stock's, with its 95% interval.")
    print("The static arm has the servers on one CPU, and the control is stock once more.", flush=True)
    print(f"\n{table.format_figures(rows.FixedRate(stacks.NODE, 10).measure(method))}", flush=True)
    print("One caller is held on one CPU with the servers. Then a peak comes, and plbd gives way.", flush=True)
    print(f"\n{show_peak(method, options.pairs)}", end="")


if __name__ == "__main__":
    main()
