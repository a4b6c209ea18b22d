# SPDX-License-Identifier: GPL-2.0-or-later
"""A real service, and batch jobs under perf stat, with and without the balancer."""

import argparse
import math

from bench import machine, rows, stacks, table, workloads
from bench.balancer import Balancer
from bench.intervals import Budget
from bench.results import PLBD


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--pairs", type=int, default=5, choices=range(1, 101), metavar="N", help="default: 5")
    parser.add_argument("--seconds", type=float, default=8, help="the length of one batch run; default: 8")
    options = parser.parse_args()
    method = rows.Method(machine.enter(), {PLBD: Balancer()}, Budget(math.inf, options.pairs), options.seconds, 0)
    Balancer().check()
    print(f"On {machine.describe()}. A figure is an arm's over stock's, with its 95% interval.")
    print("The static arm has the service on one CPU, and the control is stock once more.", flush=True)
    for row in (rows.ClosedLoop(stacks.WEB_CHAIN, 1, "connection"), rows.batch(workloads.COMPRESSORS)):
        print(f"\n{table.format_figures(row.measure(method))}", end="", flush=True)


if __name__ == "__main__":
    main()
