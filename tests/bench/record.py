# SPDX-License-Identifier: GPL-2.0-or-later
"""Records the traces that the shipped model is trained on, as DIRECTORY/WORKLOAD.RUN.csv."""

import argparse
import re
import subprocess
from pathlib import Path

from bench import machine, programs, workloads

WORKLOADS = [
    workloads.COMPRESSORS,
    workloads.PLB_MIXES[1],
    workloads.PLB_MIXES[-1],
    workloads.mix(programs.XZ),
    workloads.mix(programs.GZIP, programs.BZIP2),
    workloads.mix(programs.GZIP, programs.BZIP2, programs.XZ, programs.GCC),
    workloads.mix(programs.GZIP, programs.BZIP2, programs.XZ, programs.GCC, programs.STOCKFISH),
    *workloads.HACKBENCH_PIPES,
    workloads.HACKBENCH_SOCKETS,
    workloads.PIPELINES,
    workloads.BURSTY,
    *workloads.NOTHING_TO_GAIN,
    *workloads.SERVERS,
]
# The last run is from /proc, so that the model knows what it is like to be without BPF.
SOURCES = ("yes", "yes", "no")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("--seconds", type=float, default=3)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    cpus = machine.enter()
    for run, bpf in enumerate(SOURCES):
        for workload in WORKLOADS:
            trace = options.directory / f"{re.sub(r'[^A-Za-z0-9]+', '-', workload.name)}.{run}.csv"
            record = [str(machine.PLBCTL), "record", *machine.SHIPPED_SETTINGS, "--set", f"sources.bpf={bpf}"]
            script = workload.make(options.seconds, cpus).free
            subprocess.run([*record, "--output", trace, "sh", "-ec", script], stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    main()
