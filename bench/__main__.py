# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures plbd against the stock scheduler and the best static placement. All of it takes about 12 hours."""

import argparse
from pathlib import Path

from bench import (
    daemon_cost,
    dial,
    inference_cost,
    machine,
    manual,
    mask_reads,
    policy_cost,
    reaction,
    results,
    scenarios,
    service_cost,
    table,
)
from bench.measure import CONTROL, PLBD, RULE, STATIC, STOCK, measure

PARTS = (
    "workloads",
    "reaction",
    "cost",
    "service-cost",
    "mask-reads",
    "watched",
    "delay",
    "fairness",
    "policy",
    "simulated",
    "inference",
    "dial",
)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--only", action="append", metavar="TEXT", help="the workloads whose names contain this")
    parser.add_argument("--pairs", type=int, metavar="N", help="default: 10, and 5 for a mix")
    parser.add_argument("--static-runs", type=int, metavar="N", help="default: as many as pairs")
    parser.add_argument("--seconds", type=float, default=20, help="the length of one run; default: 20")
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="for the workloads")
    parser.add_argument("--scenarios", type=int, default=1000, metavar="N", help="simulated; default: 1000")
    parser.add_argument("--rule", action="store_true", help="add an arm in which the simple rule replaces the model")
    parser.add_argument("--control", action="store_true", help="add a second stock arm, which shows the noise")
    parser.add_argument("--publish", type=Path, metavar="RUNS", help="only write the manual's figures from this file")
    options = parser.parse_args()
    if (options.pairs is not None and options.pairs < 1) or options.seconds < 1:
        parser.error("give at least 1 pair, of at least 1 second")
    return options


def run_workloads(options: argparse.Namespace, cpus: tuple[int, int]) -> None:
    rows = [row for row in table.ROWS if any(text in row.workload.name for text in options.only or [""])]
    if not rows:
        raise SystemExit("no workload has such a name: " + ", ".join(row.workload.name for row in table.ROWS))
    print(f"\n{table.HEADING}", flush=True)
    origin = results.current_origin(options.seconds, options.set)
    mixes = []
    for row in rows:
        pairs = options.pairs or row.pairs
        static_runs = pairs if options.static_runs is None else min(options.static_runs, pairs)
        rounds = {STOCK: pairs, PLBD: pairs} | ({STATIC: static_runs} if static_runs > 0 else {})
        rounds |= {RULE: pairs} if options.rule else {}
        # On the other side of the stock run from plbd's, and so as near to it in time.
        rounds = ({CONTROL: pairs} if options.control else {}) | rounds
        result = measure(row.workload, row.workload.make(options.seconds, cpus), rounds, options.set)
        results.append(Path("runs.jsonl"), origin, result)
        print(table.format_row(row, result), flush=True)
        for arm in sorted(table.EXTRA_ARMS.keys() & rounds.keys()):
            print(table.format_extra_row(result, arm), flush=True)
        if row in table.MIXES:
            mixes.append(result)
            if not any(later in table.MIXES for later in rows[rows.index(row) + 1 :]):
                print(table.format_mean_of_mixes(mixes), flush=True)


def main() -> None:
    options = parse_options()
    if options.publish:
        try:
            manual.publish(options.publish)
        except (OSError, ValueError) as error:
            raise SystemExit(str(error)) from None
        return
    parts = options.part or (["workloads"] if options.only else PARTS)
    cpus = machine.enter()
    print(f"On {machine.describe()}. Every run is kept in {Path('runs.jsonl').resolve()}.")
    if "workloads" in parts:
        run_workloads(options, cpus)
    tables = {
        "reaction": reaction.lines(),
        "cost": daemon_cost.costs(cpus[0]),
        "service-cost": service_cost.costs(cpus),
        "mask-reads": mask_reads.reads(),
        "watched": mask_reads.watched_services(cpus, options.pairs or 10),
        "delay": service_cost.delay_against_p99(cpus),
        "fairness": daemon_cost.fairness(),
    }
    for part, lines in tables.items():
        if part in parts:
            print(f"\n| {part} | measured | target |\n|---|---|---|")
            for line in lines:
                print("| " + " | ".join(line) + " |", flush=True)
    if "policy" in parts:
        print()
        policy_cost.main()
    if "simulated" in parts:
        print()
        scenarios.main(options.scenarios)
    if "inference" in parts:
        print()
        inference_cost.main()
    if "dial" in parts:
        print()
        dial.main(options.pairs or 10, options.seconds)


if __name__ == "__main__":
    main()
