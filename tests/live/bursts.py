# SPDX-License-Identifier: GPL-2.0-or-later
"""Two processes that take turns, and now and then both work for 5 ms. After each such job the first prints a word:
`spilt` if it began on one CPU and ended with more. It looks in /proc, as asking for its mask would free it."""

import os
import time
from pathlib import Path

TURNS_PER_JOB = 1000
JOB_SECONDS = 0.005


def is_on_one_cpu():
    return Path("/proc/self/status").read_text().split("Cpus_allowed_list:")[1].split()[0].isdigit()


def work():
    until = time.thread_time() + JOB_SECONDS
    while time.thread_time() < until:
        pass


there, back = os.pipe(), os.pipe()
if os.fork() == 0:
    os.close(there[1])
    while order := os.read(there[0], 1):
        if order == b"j":
            work()
        os.write(back[1], order)
    os._exit(0)
while True:
    for _ in range(TURNS_PER_JOB):
        os.write(there[1], b"t")
        os.read(back[0], 1)
    was_narrow = is_on_one_cpu()
    os.write(there[1], b"j")
    work()
    print("spilt" if was_narrow and not is_on_one_cpu() else "stayed", flush=True)
    os.read(back[0], 1)
