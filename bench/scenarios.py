# SPDX-License-Identifier: GPL-2.0-or-later
"""Seeded random scenarios in the simulator: plbd against the stock arm, and the best placement that a search finds."""

import json
import random
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.machine import PLBCTL, SHIPPED_SETTINGS
from bench.policy_cost import SIMULATE, TOPOLOGY

Facts = dict[str, Any]
# Each arm is judged over the same span, which begins once the first trials are over.
WARM_UP_SECONDS, SECONDS = 4, 12
SEARCH_SECONDS = 1
MAX_GROUPS = 12


@dataclass(frozen=True)
class Machine:
    path: Path
    domains: list[list[int]]
    nodes: list[list[int]]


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


def draw_group(rng: random.Random, name: str, cpu: int) -> list[Facts]:
    kind = rng.choice(["hog", "bursty", "turns", "turns", "parallel", "barrier"])
    if kind in ("hog", "bursty"):
        return [{"cpu": cpu, "duty": 1 if kind == "hog" else rng.uniform(0.2, 0.7), "burst": 0.02}]
    count = rng.randint(2, 6)
    jobs = {"turns": 1, "parallel": rng.randint(2, count), "barrier": count}[kind]
    facts: Facts = {"group": name, "cpu": cpu, "job": 10 ** rng.uniform(-5.3, -3.5), "silent": rng.random() < 0.4}
    if kind == "barrier":
        facts |= {"barrier": True, "silent": True, "spin": rng.choice([0, 20e-6, 200e-6])}
    return [{**facts, "jobs": int(index < jobs)} for index in range(count)]


def simulate(scenario: Facts, groups: list[list[Facts]], **more: object) -> list[float]:
    """What each group gets done."""
    text = json.dumps({**scenario, "threads": [thread for group in groups for thread in group], **more})
    threads = iter(json.loads(subprocess.check_output([SIMULATE], input=text, text=True))["threads"])
    return [sum(next(threads)["work"] for _ in group) for group in groups]


def search(scenario: Facts, groups: list[list[Facts]], machine: Machine) -> list[list[Facts]]:
    """Tries each group in turn free, on one CPU and in one domain, and keeps whatever raises the total."""
    brief = {"settings": ["balancer.mode=off"], "warm_up": 0.1, "seconds": SEARCH_SECONDS, "noise": 0}
    best, most = groups, sum(simulate(scenario, groups, **brief))
    for index, group in enumerate(groups):
        if len(group) == 1:
            continue
        taken = [cpu for other in best for cpu in other[0].get("pinned", "").split(",") if cpu]
        node = next(node for node in machine.nodes if group[0]["cpu"] in node)
        near = [domain for domain in machine.domains if domain[0] in node]
        domain = min(near, key=lambda cpus: sum(taken.count(str(cpu)) for cpu in cpus) / len(cpus))
        for cpus in ([min(domain, key=lambda cpu: taken.count(str(cpu)))], domain):
            pinned = [{**thread, "pinned": ",".join(map(str, cpus))} for thread in group]
            candidate = [*best[:index], pinned, *best[index + 1 :]]
            work = sum(simulate(scenario, candidate, **brief))
            best, most = (candidate, work) if work > most else (best, most)
    return best


def run_one(seed: int, machines: list[Machine]) -> tuple[float, float]:
    """plbd's work as a part of the stock arm's, and of the best arm's."""
    rng = random.Random(seed)
    machine = rng.choice(machines)
    cpus = [cpu for domain in machine.domains for cpu in domain]
    count = rng.randint(1, min(max(len(cpus) // 2, 2), MAX_GROUPS))
    groups = [draw_group(rng, str(index), rng.choice(cpus)) for index in range(count)]
    scenario = {
        "topology": str(machine.path),
        "seed": seed,
        "warm_up": WARM_UP_SECONDS,
        "seconds": SECONDS,
        "unlogged": True,
        "model": True,
        "noise": rng.uniform(0.05, 0.15),
        "idle_wake": rng.uniform(2e-6, 30e-6),
        "pmu": rng.random() < 0.5,
    }
    off = ["balancer.mode=off"]
    stock, ours = sum(simulate(scenario, groups, settings=off)), sum(simulate(scenario, groups))
    best = sum(simulate(scenario, search(scenario, groups, machine), settings=off))
    return ours / stock, ours / max(best, stock)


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
