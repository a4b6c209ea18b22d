# SPDX-License-Identifier: GPL-2.0-or-later
"""Real programs under perf stat, with and without the balancer."""

import argparse

from bench import machine, workloads
from bench.measure import PLBD, STOCK, measure


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--pairs", type=int, default=5, choices=range(1, 101), metavar="N", help="default: 5")
    parser.add_argument("--seconds", type=float, default=8, help="the length of one run; default: 8")
    options = parser.parse_args()
    cpus = machine.enter()
    print(f"Sizing the workloads, then {options.pairs} interleaved pairs of runs for each.", flush=True)
    results = [
        measure(workload, workload.make(options.seconds, cpus), dict.fromkeys((STOCK, PLBD), options.pairs), [])
        for workload in (workloads.COMPRESSORS, workloads.HACKBENCH_PIPES[0])
    ]
    print(f"\nMedians on {machine.describe()}. A change is the median over the pairs.\n")
    print(f"{'':24}{'migrations':^27}{'seconds':^27}".rstrip())
    print(f"{'':24}" + f"{'without':>9}{'with':>9}{'change':>9}" * 2)
    for result in results:
        columns = [
            f"{result.median(STOCK, figure):9.{digits}f}{result.median(PLBD, figure):9.{digits}f}"
            f"{result.change(PLBD, figure):+9.1%}"
            for figure, digits in (("migrations", 0), ("cost", 2))
        ]
        print(f"{result.workload.name:24}" + "".join(columns))


if __name__ == "__main__":
    main()
