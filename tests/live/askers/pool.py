# SPDX-License-Identifier: GPL-2.0-or-later
import itertools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

while not Path("/proc/thread-self/status").read_text().split("Cpus_allowed_list:")[1].split()[0].isdigit():
    sum(range(100_000))
print(ProcessPoolExecutor()._max_workers, flush=True)
sum(itertools.count())
