# SPDX-License-Identifier: GPL-2.0-or-later
"""Records in guests, for the shipped models: DIRECTORY/WORKLOAD.RUN.csv, and DIRECTORY/decisions/WORKLOAD.RUN.csv."""

import argparse
import base64
import io
import shutil
import tarfile
import tempfile
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from support import PLBCTL, PLBD
from vm import image, patched_kernel
from vm.guest import Guest

COMPRESS = "while :; do {} -c /usr/bin/perf >/dev/null; done"


def workloads(cpus):
    """Named as on the build machine where they are alike, so that a split by workload keeps them together."""
    packers = [COMPRESS.format(("gzip -9", "xz -3")[index % 2]) for index in range(cpus + 1)]
    return {
        "gzip-xz": " & ".join(packers),
        "perl-loops": " & ".join(["perl -e 1while1"] * (cpus + cpus // 2)),
        "hackbench-p-T-g-2": "hackbench -p -T -g 2 -f 4 -l 100000000",
        "perl-bursts": " & ".join(
            ["perl -e 'for (;;) { $x++ for 1..rand 20000; select undef, undef, undef, 0.005 }'"] * (2 * cpus)
        ),
    }


def record(guest, cpus, label, runs, options, seconds):
    """`options` are plbctl's, with {} for the name of the file."""
    for run in runs:
        for workload, script in workloads(cpus).items():
            name = f"{workload}.{run}-guest-{label}-{cpus}-cpus.csv"
            guest.run(f"cat >/tmp/load <<'END'\n{script}\nEND")
            load = f"sh -c 'timeout {seconds} sh /tmp/load; :'"
            # The agent's priority would pass to the load.
            guest.run(f"cd /tmp/out; nice -n 15 /lab/plbctl record {options.format(name)} -- {load}")


def record_traces(guest, cpus, label, runs):
    record(guest, cpus, label, runs, "--output {}", 5)


def make_pulls_hot(guest):
    # An emulated thread is seldom off its CPU for less than the usual 0.5 ms, so hardly any pull would be forced.
    guest.run("echo 3000000 >/sys/kernel/debug/sched/migration_cost_ns")


def record_decisions(guest, cpus, label, runs):
    make_pulls_hot(guest)
    record(guest, cpus, label, runs, "--output /dev/null --decisions decisions/{}", 8)


def fetch(guest, directory):
    archive = base64.b64decode(guest.run("tar -C /tmp/out -c . | gzip -1 | base64"))
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory)


JOBS = {
    "traces": [
        (record_traces, "patched", 2, ("train-1", "train-2", "test")),
        (record_traces, "patched", 4, ("train-1", "test")),
        (record_traces, "6.1", 2, ("train-1",)),
    ],
    "decisions": [(record_decisions, "patched", 2, ("1", "2")), (record_decisions, "patched", 4, ("1",))],
}


@contextmanager
def booted(label, cpus, *programs):
    """A guest that has plbd, plbctl and those programs in /lab."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lab").mkdir()
        for program in (PLBD, PLBCTL, *programs):
            shutil.copy(program, folder / "lab")
        image.make_disk(folder / "lab", folder / "disk", "32M")
        kernel = patched_kernel.built() / "bzImage" if label == "patched" else label
        with closing(
            Guest(image.system_image(), kernel, folder / "disk", folder, "lockdep.prove_locking=0", cpus)
        ) as guest:
            yield guest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", choices=JOBS)
    options = parser.parse_args()
    for job, label, cpus, runs in JOBS[options.only] if options.only else chain(*JOBS.values()):
        with booted(label, cpus) as guest:
            guest.run("mkdir -p /tmp/out/decisions")
            job(guest, cpus, label, runs)
            fetch(guest, options.directory)


if __name__ == "__main__":
    main()
