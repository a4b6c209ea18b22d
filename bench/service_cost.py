# SPDX-License-Identifier: GPL-2.0-or-later
"""What plbd costs beside a real service, and whether a trial's delay follows the client's own 99th percentile."""

import json
import math
import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import servers, services
from bench.daemon_cost import Line, ping_pong, scheduler_figures
from bench.machine import PLBCTL, SHIPPED_SETTINGS, scratch_directory
from bench.workloads import Cpus, pinned

SETTLE_SECONDS = 5
WINDOW_SECONDS = 5
# The workload must outlast both calls of plbctl status, however long they wait for a CPU.
SPARE_SECONDS = 4
PACKET_PAIRS = 12
PACKET_SECONDS = 0.5
LATENCY_PAIRS = 3
LATENCY_SECONDS = 2


def under_plbd(script: str, *options: str) -> list[str]:
    return [str(PLBCTL), "run", *SHIPPED_SETTINGS, "--output", os.devnull, *options, "--", "sh", "-ec", script]


def seconds_per_packet(cpu: int) -> float:
    """What the programs add to a request and its answer on one CPU, halved: a packet, a wake-up and a switch.

    Under plbctl record they are never detached, and nothing is held."""
    client = services.own_client("closed_loop", servers.redis().port, services.REQUESTS["redis"], 1, PACKET_SECONDS)
    bare = ["sh", "-ec", pinned(cpu, servers.script([servers.redis()], client))]
    watched = [str(PLBCTL), "record", *SHIPPED_SETTINGS, "--output", str(scratch_directory() / "trace"), "--", *bare]
    added = []
    for index in range(PACKET_PAIRS):
        step = -1 if index % 2 else 1
        off, on = [services.printed(command, "per_second") for command in [bare, watched][::step]][::step]
        added.append((1 / on - 1 / off) / 2)
    return statistics.median(added)


def daemon_load(script: str, packet_seconds: float, switch_seconds: float) -> str:
    """The programs' part is a little too high, as a packet's cost includes that of a switch."""
    directory = str(scratch_directory())

    def status() -> Any:
        return json.loads(subprocess.check_output([PLBCTL, "status", "--json", "--runtime-dir", directory]))

    def seconds_spent() -> tuple[float, float]:
        sources = status()["sources"]
        traced = sources["traced_packets"] * packet_seconds + sources["traced_switches"] * switch_seconds
        return scheduler_figures(pid)[0], traced

    with subprocess.Popen(under_plbd(script, "--runtime-dir", directory), stdout=subprocess.DEVNULL):
        time.sleep(SETTLE_SECONDS)
        pid = status()["pid"]
        before = seconds_spent()
        time.sleep(WINDOW_SECONDS)
        after = seconds_spent()
        memory = Path(f"/proc/{pid}/status").read_text()
    resident, peak = (int(memory.split(f"{name}:")[1].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
    machine_seconds = WINDOW_SECONDS * len(os.sched_getaffinity(0))
    daemon, programs = ((end - start) / machine_seconds for start, end in zip(before, after, strict=True))
    return f"{daemon:.2%} of two CPUs, and {programs:.2%} for its programs; {resident:.1f} MB, at most {peak:.1f}"


def costs(cpus: Cpus) -> Iterator[Line]:
    packet_seconds, switch_seconds = seconds_per_packet(cpus[0]), ping_pong(cpus[0])[1]
    yield "a loopback packet, with its wake-up and switch", f"{packet_seconds * 1e9:.0f} ns", ""
    yield "a switch, with its wake-up", f"{switch_seconds * 1e9:.0f} ns", ""
    for workload in (services.WEB_CHAIN, services.web_chain(16), services.pgbench(50), services.go_service(1)):
        script = workload.make(SETTLE_SECONDS + WINDOW_SECONDS + SPARE_SECONDS, cpus).free
        load = daemon_load(script, max(packet_seconds, 0), max(switch_seconds, 0))
        yield workload.name, load, "1% of the machine, 25 MB"


def trial_delays(script: str) -> list[float]:
    """Of the trials that judged a server. As one group, its threads are tried on one CPU together."""
    command = under_plbd(script, "--verbose", "--set", "balancer.group_by=cgroup", "--set", "thresholds.min_busy=0")
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return [float(ratio) for ratio in re.findall(r"serving, delay x([\d.]+)", log)]


def delay_against_p99(cpus: Cpus) -> Iterator[Line]:
    """At rates that one CPU has room for. At others a trial ends within milliseconds."""
    for name in ("PostgreSQL", "redis", "nginx"):
        for percent in (5, 20):
            workload = services.fixed_rate(name, percent, with_batch=False)
            script = workload.make(LATENCY_SECONDS, cpus).free
            p99s, delays = [], []
            for _ in range(LATENCY_PAIRS):
                free, held = (
                    services.printed(["sh", "-ec", text], "p99_us") for text in (script, pinned(cpus[0], script))
                )
                p99s.append(held / free)
                delays += trial_delays(script)
            delay = statistics.median(delays) if delays else math.nan
            measured = f"p99 x{statistics.median(p99s):.2f}, delay x{delay:.2f} in {len(delays)} trials"
            yield f"{workload.name}, on one CPU", measured, "on the same side of 1"
