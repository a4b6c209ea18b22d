# SPDX-License-Identifier: GPL-2.0-or-later
"""Records, on this machine, traces that the shipped model is trained and scored on: DIRECTORY/WORKLOAD.RUN.csv."""

import argparse
import re
import subprocess
from pathlib import Path

from bench import machine, programs, servers, stacks, workloads
from bench.client import Load
from bench.stacks import Stack
from bench.workloads import Cpus, Workload

CONNECTIONS = 4
PART_OF_CAPACITY = 0.2
WORKLOADS: list[Workload | Stack] = [
    workloads.COMPRESSORS,
    workloads.PLB_MIXES[1],
    workloads.PLB_MIXES[-1],
    workloads.mix(programs.GZIP, programs.BZIP2),
    workloads.mix(programs.GZIP, programs.BZIP2, programs.XZ, programs.GCC),
    workloads.mix(programs.GZIP, programs.BZIP2, programs.XZ, programs.GCC, programs.STOCKFISH),
    workloads.HACKBENCH_PIPES[0],
    workloads.HACKBENCH_SOCKETS[0],
    workloads.PIPELINES,
    workloads.BURSTY,
    workloads.HACKBENCH_ALONE,
    *workloads.SINGLE_JOBS,
    stacks.REDIS,
    Stack("redis beside batch jobs", stacks.REDIS.tiers, batch_jobs=3),
    Stack("nginx beside batch jobs", lambda _: [servers.nginx()], batch_jobs=3),
    stacks.POSTGRES,
]
# A run is a workload twice over. Five of them give the minute that learning on site is scored after.
# One run is from /proc, so that the model knows what it is like to be without BPF.
RUNS = {
    "train-1": ("yes", WORKLOADS),
    "train-2": ("yes", WORKLOADS),
    **{f"train-{number}": ("yes", WORKLOADS[::2]) for number in (3, 4, 5)},
    "train-proc": ("no", WORKLOADS[::4]),
    "test": ("yes", WORKLOADS),
}


def record(workload: Workload | Stack, command: list[str], seconds: float, cpus: Cpus) -> None:
    if isinstance(workload, Workload):
        script = f"for round in 1 2; do ({workload.make(seconds, cpus).free}\n); done"
        subprocess.run([*command, "sh", "-ec", script], stdout=subprocess.DEVNULL, check=True)
        return
    with stacks.running(workload, CONNECTIONS, has_client_in_scope=True) as service:
        service.offer(Load(rate=PART_OF_CAPACITY * service.capacity(CONNECTIONS)))
        scope = [word for pid in service.scope() for word in ("--pid", str(pid))]
        subprocess.run([*command, *scope, "--duration", f"{2 * seconds:g}s"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("--seconds", type=float, default=8)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    cpus = machine.enter()
    for run, (bpf, chosen) in RUNS.items():
        for workload in chosen:
            trace = options.directory / f"{re.sub(r'[^A-Za-z0-9]+', '-', workload.name)}.{run}.csv"
            command = [str(machine.PLBCTL), "record", *machine.SHIPPED_SETTINGS, "--set", f"sources.bpf={bpf}"]
            record(workload, [*command, "--output", str(trace)], options.seconds, cpus)


if __name__ == "__main__":
    main()
