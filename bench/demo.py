# SPDX-License-Identifier: GPL-2.0-or-later
"""A real service and batch jobs under perf stat, with and without the balancer."""

import argparse

from bench import machine, services, workloads
from bench.measure import PLBD, STOCK, measure
from bench.workloads import Figure

FIGURES = {Figure.THROUGHPUT: ("requests a second", 0), Figure.SECONDS: ("seconds", 2)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--pairs", type=int, default=5, choices=range(1, 101), metavar="N", help="default: 5")
    parser.add_argument("--seconds", type=float, default=8, help="the length of one run; default: 8")
    options = parser.parse_args()
    cpus = machine.enter()
    print(f"Sizing the workloads, then {options.pairs} interleaved pairs of runs for each.", flush=True)
    results = [
        measure(workload, workload.make(options.seconds, cpus), dict.fromkeys((STOCK, PLBD), options.pairs), [])
        for workload in (services.WEB_CHAIN, workloads.COMPRESSORS)
    ]
    print(f"\nMedians on {machine.describe()}. A change is the median over the pairs.\n")
    for result in results:
        print(f"{result.workload.name:34}{'without':>9}{'with':>9}{'change':>9}")
        for figure, name, digits in (("figure", *FIGURES[result.workload.figure]), ("migrations", "migrations", 0)):
            print(
                f"  {name:32}{result.median(STOCK, figure):9.{digits}f}{result.median(PLBD, figure):9.{digits}f}"
                f"{result.change(PLBD, figure):+9.1%}"
            )


if __name__ == "__main__":
    main()
