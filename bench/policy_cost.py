# SPDX-License-Identifier: GPL-2.0-or-later
"""The CPU time of one engine_tick(), on simulated input for a machine of 384 CPUs."""

import json
import os
import subprocess
from pathlib import Path

from bench.machine import BUILD

ROOT = Path(__file__).resolve().parents[1]
SIMULATE = BUILD / "tests" / "simulate"
TOPOLOGY = Path(os.environ.get("PLBD_TOPOLOGIES", ROOT.parent / "shared" / "topologies")) / "amd-epyc9654-zen4.xml"
CPUS = 384
GROUP_SIZE = 10
RUNS = 3
# So that every thread is held by the end of the warm-up.
SETTINGS = ["thresholds.risk=0", "balancer.trials=no"]


def lone_hog(index: int) -> dict[str, object]:
    return {"cpu": index % CPUS, "ipc": 1}


def talker(index: int) -> dict[str, object]:
    group = index // GROUP_SIZE
    return {"cpu": group * 8 % CPUS, "ipc": 1, "duty": 0.7, "group": str(group), "wakes": {str(group): 200}}


def time_ticks(threads: list[dict[str, object]]) -> dict[str, float]:
    # The warm-up lasts until max_moves has let every thread be held.
    scenario = {"topology": str(TOPOLOGY), "threads": threads, "warm_up": 6, "seconds": 10, "step": 0.025}
    text = json.dumps({**scenario, "unlogged": True, "model": True, "settings": SETTINGS})
    result = json.loads(subprocess.run([SIMULATE], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout)
    figures = {name: float(result["cost"][name]) for name in ("median_ms", "mean_ms", "worst_ms")}
    return {**figures, "held": sum(thread["held"] for thread in result["threads"]) / len(threads)}


def measure() -> dict[str, float]:
    """`held` is the share of the threads under a lease; `growth` is the mean tick for 10,000 over that for 1,000."""
    figures: dict[str, float] = {}
    for kind, make in (("hogs", lone_hog), ("groups", talker)):
        for count in (1000, 10000):
            # Every run does the same work, so the one with the middle mean stands for them all.
            runs = [time_ticks([make(index) for index in range(count)]) for _ in range(RUNS)]
            ticks = sorted(runs, key=lambda run: run["mean_ms"])[RUNS // 2]
            figures |= {f"{kind}_{count}_{name}": value for name, value in ticks.items()}
        figures[f"{kind}_growth"] = figures[f"{kind}_10000_mean_ms"] / figures[f"{kind}_1000_mean_ms"]
    return figures


def main() -> None:
    if not TOPOLOGY.exists():
        print(f"The policy's cost was not measured: set PLBD_TOPOLOGIES to the folder that has {TOPOLOGY.name}.")
        return
    print(f"Thread CPU time of one tick, on simulated input ({TOPOLOGY.name}):")
    for label, figure in measure().items():
        print(f"  {label:24} {figure:8.3f}")
