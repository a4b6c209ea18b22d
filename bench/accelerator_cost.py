# SPDX-License-Identifier: GPL-2.0-or-later
"""What a batch costs on the CPU's vectors and through plb-accel, by the measurement that the daemon itself makes."""

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accel import rig
from bench import machine
from inference import Floats
from plb_model.model import SHIPPED_MODEL

MEASUREMENTS = 3
PRINTED_ROWS = (1, 256, rig.MAX_ROWS)


@dataclass(frozen=True)
class Curves:
    device: str
    rows: list[int]
    cpu_usec: Floats
    accelerator_usec: Floats
    # Of each measurement.
    crossovers: list[int | None]


def measure(socket: Path, model: Path) -> Curves:
    statuses = []
    for _ in range(MEASUREMENTS):
        with contextlib.closing(rig.Client(socket, model, rig.random_rows(1))) as client:
            statuses.append(client.measure())
        if statuses[-1]["failed"]:
            raise SystemExit(statuses[-1]["finding"])
    rows, cpu, accelerator = np.median(
        [
            [[cost[key] for cost in status["costs"]] for key in ("rows", "cpu_usec", "accelerator_usec")]
            for status in statuses
        ],
        axis=0,
    )
    crossovers = [status["crossover"] for status in statuses]
    return Curves(statuses[0]["device"], [int(count) for count in rows], cpu, accelerator, crossovers)


def print_table(models: dict[str, Curves]) -> None:
    print("| Model | " + " | ".join(f"Batch of {rows:,}" for rows in PRINTED_ROWS) + " | Crossover |")
    print("|---" * (len(PRINTED_ROWS) + 2) + "|")
    for name, curves in models.items():
        places = [curves.rows.index(rows) for rows in PRINTED_ROWS]
        costs = " | ".join(f"{curves.cpu_usec[at]:,.0f} / {curves.accelerator_usec[at]:,.0f}" for at in places)
        crossovers = ", ".join(dict.fromkeys(str(rows or "none") for rows in curves.crossovers))
        print(f"| {name} | {costs} | {crossovers} |")


def plot(models: dict[str, Curves], device: str, path: Path) -> None:
    # It takes a second to load, and only this needs it.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(ncols=len(models), sharey=True)
    for axes, (name, curves) in zip(panels, models.items(), strict=True):
        axes.loglog(curves.rows, curves.cpu_usec, ".-", color="#6a6f78", label="the CPU's vectors")
        axes.loglog(curves.rows, curves.accelerator_usec, ".-", color="#0072b2", label="plb-accel")
        axes.set(title=name, xlabel="Threads in the batch")
        axes.set_xticks([1, 16, 256, 16384], ["1", "16", "256", "16,384"])
        axes.minorticks_off()
        axes.grid(color="#eee")
    panels[0].set_ylabel("Cost of the batch (µs)")
    panels[0].legend(loc="upper left")
    figure.suptitle(f"OpenCL device: {device}. Machine: {machine.describe()}", fontsize=9)
    figure.savefig(path, dpi=100, metadata={"Software": None})


def main() -> None:
    if reason := rig.lack():
        print(f"The accelerator is not measured, as {reason}.")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = {
            "built-in": SHIPPED_MODEL,
            "largest networks": rig.write_model(folder / "networks.json", rig.DEEPEST, rig.DEEPEST),
            "largest forests": rig.write_model(folder / "forests.json", rig.MOST_TREES, rig.MOST_TREES),
        }
        with contextlib.closing(rig.Listener(folder / "socket")):
            models = {title: measure(folder / "socket", path) for title, path in paths.items()}
    device = models["built-in"].device
    print(f"\nMicroseconds for a batch, on the CPU's vectors / through plb-accel on {device}:")
    print_table(models)
    plot(models, device, Path("accelerator.png"))
    print(f"The plot is {Path('accelerator.png').resolve()}.")
