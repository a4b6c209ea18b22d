# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures plbd against the stock scheduler and static placements. With no options, that takes hours."""

import argparse
import sys
import time
from pathlib import Path

from bench import (
    calibration,
    daemon_cost,
    dial,
    gains,
    inference_cost,
    machine,
    manual,
    mask_reads,
    policy_cost,
    reaction,
    requests,
    results,
    rows,
    scenarios,
    service_cost,
    table,
    tails,
)
from bench.balancer import Balancer
from bench.intervals import Budget
from bench.results import PLBD, Origin
from bench.workloads import Cpus

PARTS = (
    "workloads",
    "calibration",
    "reaction",
    "cost",
    "service-cost",
    "mask-reads",
    "requests",
    "tails",
    "gains",
    "fairness",
    "policy",
    "simulated",
    "inference",
    "dial",
)
LIMIT_SECONDS = 180
# For --quick and --publish.
SHORT_LIMIT_SECONDS = 60
RUN_SECONDS = 6
DIAL_PAIRS, DIAL_SECONDS = 10, 20
# What --publish has when it is given no file.
MEASURE_FIRST = Path()


def absolute(text: str) -> Path:
    """The benchmark changes its directory."""
    return Path(text).resolve()


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add, choice = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    choice("--quick", action="store_true", help="some workloads of every kind, in about 20 minutes")
    choice("--only", action="append", metavar="TEXT", help="the workloads whose names contain this")
    choice(
        "--publish",
        nargs="?",
        type=absolute,
        const=MEASURE_FIRST,
        metavar="RUNS",
        help="measure for about 45 minutes, or take the results in this file, and write the manual's figures",
    )
    choice("--show", type=absolute, metavar="RUNS", help="only print the tables of the results in this file")
    add("--part", action="append", choices=PARTS, help="default: all")
    add("--limit", type=float, metavar="SECONDS", help="for each workload; default: 180, and 60 in the two sets")
    add("--pairs", type=int, metavar="N", help="so many rounds, whatever the limit and the intervals")
    add("--seconds", type=float, help=f"the length of a whole run; default: {RUN_SECONDS}")
    add("--static-runs", type=int, metavar="N", help="of a workload that is run whole; default: one in each round")
    add("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="for this build's arm")
    add(
        "--build", action="append", default=[], type=absolute, metavar="DIR", help="add an arm for the plbd built there"
    )
    add("--rule", action="store_true", help="add an arm in which the simple rule replaces the model")
    add("--output", type=absolute, metavar="RUNS", help="add the results to this file; a set has a new one by default")
    add("--scenarios", type=int, default=1000, metavar="N", help="simulated; default: 1000")
    options = parser.parse_args(arguments)
    if not all(value is None or value >= 1 for value in (options.pairs, options.seconds, options.limit)):
        parser.error("--pairs, --seconds and --limit must be at least 1")
    if not choose_rows(options):
        parser.error("no workload has such a name. They are:\n  " + "\n  ".join(row.name for row in rows.ROWS))
    return options


def choose_rows(options: argparse.Namespace) -> list[rows.Row]:
    if options.quick or options.publish:
        return rows.QUICK if options.quick else rows.PUBLISHED
    return [row for row in rows.ROWS if any(text in row.name for text in options.only or [""])]


def run_workloads(options: argparse.Namespace, cpus: Cpus, budget: Budget) -> None:
    balancers = {PLBD: Balancer(settings=tuple(options.set))} | {str(path): Balancer(path) for path in options.build}
    if options.rule:
        balancers["rule"] = Balancer(settings=(*options.set, "sources.forecast=rule"))
    for balancer in balancers.values():
        balancer.check()
    method = rows.Method(cpus, balancers, budget, options.seconds or RUN_SECONDS, options.static_runs)
    origin = Origin(machine.describe(), *machine.identify_build(), method.run_seconds, tuple(options.set))
    name = time.strftime("runs-%Y%m%d-%H%M%S.jsonl") if options.quick or options.publish else "runs.jsonl"
    path = options.output or absolute(name)
    path.touch()
    print(f"Every run is kept in {path}, with the results of its trials.", flush=True)
    began, measured = time.monotonic(), []
    for row in choose_rows(options):
        for result in (own := row.measure(method)):
            results.append(path, origin, result)
        measured += own
        print(f"\nAfter {(time.monotonic() - began) / 60:.1f} minutes:\n{table.format_all(own)}", file=sys.stderr)
    print(f"\n{table.format_all(measured)}", end="")
    if options.publish:
        manual.publish(path)


def run_parts(options: argparse.Namespace) -> None:
    is_a_set = options.quick or options.publish
    parts = options.part or (["workloads"] if options.only or is_a_set else PARTS)
    budget = Budget(options.limit or (SHORT_LIMIT_SECONDS if is_a_set else LIMIT_SECONDS), options.pairs)
    cpus = machine.enter()
    print(f"On {machine.describe()}.")
    if "workloads" in parts:
        run_workloads(options, cpus, budget)
    tables = {
        "calibration": calibration.lines(cpus, budget),
        "reaction": reaction.lines(),
        "cost": daemon_cost.costs(cpus[0]),
        "service-cost": service_cost.costs(cpus),
        "mask-reads": mask_reads.reads(),
        "requests": requests.lines(),
        "tails": tails.lines(budget.seconds),
        "gains": gains.lines(),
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
        dial.main(options.pairs or DIAL_PAIRS, options.seconds or DIAL_SECONDS)


def main() -> None:
    options = parse_options(sys.argv[1:])
    try:
        if options.show:
            print(table.format_all(manual.read_in_order(options.show)[1]), end="")
        elif options.publish and options.publish != MEASURE_FIRST:
            manual.publish(options.publish)
        else:
            run_parts(options)
    except (OSError, ValueError) as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. The workloads that had ended are in the file of results.") from None


if __name__ == "__main__":
    main()
