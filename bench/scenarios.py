# SPDX-License-Identifier: GPL-2.0-or-later
"""Seeded random scenarios in the simulator: plbd against the stock arm, and the best placement that a search finds."""

import json
import random
import statistics
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.machine import PLBCTL, SHIPPED_SETTINGS
from bench.policy_cost import SIMULATE, TOPOLOGY

Facts = dict[str, Any]
# Every service changes its load at these times, and has its first load again at the last.
PHASE_STARTS, SECONDS = (0, 10, 20), 30
SEARCH_SECONDS = 1
MAX_SERVICES = 500
OFF = ["balancer.mode=off"]


@dataclass(frozen=True)
class Machine:
    path: Path
    domains: list[list[int]]
    nodes: list[list[int]]


@dataclass(frozen=True)
class Service:
    threads: list[Facts]
    # Two, each with what it sets in every thread.
    loads: list[list[Facts]]

    def under(self, load: int) -> list[Facts]:
        return [thread | own for thread, own in zip(self.threads, self.loads[load], strict=True)]

    def changing(self) -> list[Facts]:
        return [
            thread | {"phases": [self.loads[number % 2][index] | {"at": at} for number, at in enumerate(PHASE_STARTS)]}
            for index, thread in enumerate(self.threads)
        ]


def read_machine(path: Path) -> Machine:
    def regions(level: str) -> list[list[int]]:
        command = [
            str(PLBCTL),
            "topology",
            *SHIPPED_SETTINGS,
            "--set",
            f"topology.level={level}",
            "--json",
            "--input",
            str(path),
        ]
        found = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["domains"]
        ranges = [[part.split("-") for part in domain["cpus"].split(",")] for domain in found]
        return [[cpu for ends in parts for cpu in range(int(ends[0]), int(ends[-1]) + 1)] for parts in ranges]

    return Machine(path, regions("auto"), regions("numa"))


def draw_service(rng: random.Random, name: str, cpu: int) -> Service:
    kind = rng.choice(["hog", "bursty", "turns", "turns", "event loops", "barrier"])
    if kind in ("hog", "bursty"):
        duties = [1 if kind == "hog" else rng.uniform(0.2, 0.7), rng.choice([0, 0.3, 1])]
        return Service([{"group": name, "cpu": cpu, "burst": 0.02}], [[{"duty": duty}] for duty in duties])
    count = rng.randint(2, 6)
    facts: Facts = {"group": name, "cpu": cpu, "job": 10 ** rng.uniform(-5.3, -3.5), "silent": rng.random() < 0.4}
    facts["event_loop"] = kind == "event loops"
    callers = rng.sample([1, rng.choice([1, 2, count, 24])], 2)
    if kind == "barrier":
        facts |= {"barrier": True, "silent": True, "spin": rng.choice([0, 20e-6, 200e-6])}
        callers = [count, count]
    return Service([facts] * count, [[{"jobs": (n + count - 1 - i) // count} for i in range(count)] for n in callers])


def simulate(scenario: Facts, groups: list[list[Facts]], **more: object) -> list[float]:
    """What each group gets done."""
    text = json.dumps({**scenario, "threads": [thread for group in groups for thread in group], **more})
    threads = iter(json.loads(subprocess.check_output([SIMULATE], input=text, text=True))["threads"])
    return [sum(next(threads)["work"] for _ in group) for group in groups]


def pin(groups: list[list[Facts]], machine: Machine, is_on_one_cpu: bool) -> list[list[Facts]]:
    """Each group of several threads goes to the emptiest domain of its node, or to the emptiest CPU there."""
    taken: Counter[int] = Counter()
    placed = []
    for group in groups:
        node = next(node for node in machine.nodes if group[0]["cpu"] in node)
        near = [domain for domain in machine.domains if domain[0] in node]
        cpus = min(near, key=lambda domain: sum(taken[cpu] for cpu in domain) / len(domain))
        cpus = [min(cpus, key=taken.__getitem__)] if is_on_one_cpu else cpus
        taken.update(cpus * (len(group) > 1))
        placed.append([thread | {"pinned": ",".join(map(str, cpus))} for thread in group] if len(group) > 1 else group)
    return placed


def find_best_gain(scenario: Facts, groups: list[list[Facts]], machine: Machine) -> tuple[float, float]:
    """The work under one load, free and in the best of these: all on a CPU each, all in a domain each, or each group
    as it did best."""
    brief = {"settings": OFF, "warm_up": 0.1, "seconds": SEARCH_SECONDS, "noise": 0}
    arms = [groups, pin(groups, machine, is_on_one_cpu=True), pin(groups, machine, is_on_one_cpu=False)]
    works = [simulate(scenario, arm, **brief) for arm in arms]
    best_arms = [own.index(max(own)) for own in zip(*works, strict=True)]
    mixed = simulate(scenario, [arms[arm][index] for index, arm in enumerate(best_arms)], **brief)
    return sum(works[0]), max(map(sum, [*works, mixed]))


def draw_scenario(seed: int, machines: list[Machine]) -> tuple[Facts, list[Service], Machine]:
    rng = random.Random(seed)
    machine = rng.choice(machines)
    cpus = [cpu for domain in machine.domains for cpu in domain]
    count = round(min(1.4 * len(cpus), MAX_SERVICES) ** rng.random())
    scenario = {
        "topology": str(machine.path),
        "seed": seed,
        "warm_up": 0,
        "seconds": SECONDS,
        "unlogged": True,
        "model": True,
        "noise": rng.uniform(0.05, 0.15),
        "idle_wake": rng.uniform(2e-6, 30e-6),
        "pmu": rng.random() < 0.5,
    }
    return scenario, [draw_service(rng, str(index), rng.choice(cpus)) for index in range(count)], machine


def run_one(seed: int, machines: list[Machine]) -> tuple[float, float]:
    """plbd's work, its start included, as a part of the stock arm's, and of that with the best placement for each
    load."""
    scenario, services, machine = draw_scenario(seed, machines)
    groups = [service.changing() for service in services]
    of_stock = sum(simulate(scenario, groups)) / sum(simulate(scenario, groups, settings=OFF))
    first, second = (find_best_gain(scenario, [each.under(load) for each in services], machine) for load in (0, 1))
    return of_stock, of_stock * (2 * first[0] + second[0]) / (2 * first[1] + second[1])


def main(count: int) -> None:
    machines = [read_machine(path) for path in sorted(TOPOLOGY.parent.glob("*.xml"))]
    if not machines:
        print("No scenario was simulated: set PLBD_TOPOLOGIES to a folder of hwloc XML files.")
        return
    with ThreadPoolExecutor(2) as workers:
        of_stock, of_best = zip(*workers.map(lambda seed: run_one(seed, machines), range(count)), strict=True)
    losses = sorted(1 - part for part in of_best)
    slower = sorted((part, seed) for seed, part in enumerate(of_stock) if part < 0.98)
    print(f"{count} simulated scenarios on {len(machines)} real topologies:")
    print(f"  loss against the best placement: median {statistics.median(losses):.1%} (target: 3%),", end=" ")
    print(f"9 in 10 under {losses[count * 9 // 10]:.1%}")
    print(
        f"  against the stock arm: median x{statistics.median(of_stock):.2f}, {len(slower)} over 2% below (target: 0)"
    )
    for part, seed in slower[:10]:
        print(f"    seed {seed}: x{part:.3f}")
