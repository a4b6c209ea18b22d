# SPDX-License-Identifier: GPL-2.0-or-later
"""Kinds of core and sizes of caches, from made-up sysfs trees. An XML file can say what a live load never learns."""

import os
from dataclasses import dataclass

import pytest

from support import DEFAULTS, plbctl, plbctl_json

MIB = 1 << 20
CPUS = "sys/devices/system/cpu"


@dataclass
class Core:
    """Has one CPU, and an L2 of its own. A figure that is None has no file."""

    mhz: int | None = None
    highest_perf: int | None = None
    capacity: int | None = None
    pmu: str | None = None
    l3: int | None = 0
    l3_mib: int = 32


def lay_out(root, cores, isolated=""):
    """Gives the environment in which plbctl takes the tree for this machine's."""

    def put(path, value):
        if value is not None:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(f"{value}\n")

    def put_cache(folder, level, mib, cpus):
        files = {"level": level, "type": "Unified", "size": f"{mib * 1024}K", "shared_cpu_map": mask(cpus)}
        for name, value in files.items():
            put(f"{folder}/cache/index{level}/{name}", value)

    def mask(cpus):
        return f"{sum(1 << cpu for cpu in cpus):x}"

    put("proc/cpuinfo", "")
    put(f"{CPUS}/online", f"0-{len(cores) - 1}")
    put(f"{CPUS}/isolated", isolated)
    for pmu in {core.pmu for core in cores} - {None}:
        put(f"sys/devices/{pmu}/cpus", ",".join(str(cpu) for cpu, core in enumerate(cores) if core.pmu == pmu))
    for cpu, core in enumerate(cores):
        folder = f"{CPUS}/cpu{cpu}"
        put(f"{folder}/topology/physical_package_id", 0)
        put(f"{folder}/topology/package_cpus", mask(range(len(cores))))
        put(f"{folder}/topology/core_id", cpu)
        put(f"{folder}/topology/core_cpus", mask([cpu]))
        put(f"{folder}/cpufreq/cpuinfo_max_freq", core.mhz and core.mhz * 1000)
        put(f"{folder}/acpi_cppc/highest_perf", core.highest_perf)
        put(f"{folder}/cpu_capacity", core.capacity)
        put_cache(folder, 2, 1, [cpu])
        if core.l3 is not None:
            put_cache(folder, 3, core.l3_mib, [other for other, its in enumerate(cores) if its.l3 == core.l3])
    return os.environ | {"HWLOC_FSROOT": str(root), "HWLOC_THISSYSTEM": "1"}


def speeds(environment):
    """With the package as the level, only kinds part the domains."""
    found = plbctl_json("topology", *DEFAULTS, "--set", "topology.level=package", env=environment)
    return {domain["cpus"]: domain["speed"] for domain in found["domains"]}


P_CORES = [Core(5200, 67, pmu="cpu_core"), Core(5000, 64, pmu="cpu_core")]
E_CORES = [Core(3900, 39, pmu="cpu_atom")] * 2
MACHINES = {
    "P and E cores": (P_CORES + E_CORES, {"0-1": 1, "2-3": 0.7}),
    "P and E cores without cpufreq": ([Core(pmu="cpu_atom"), Core(pmu="cpu_core")], {"0": 0.7, "1": 1}),
    "P and E cores with capacities": (
        [Core(capacity=1024, pmu="cpu_core"), Core(capacity=985, pmu="cpu_core"), Core(capacity=640, pmu="cpu_atom")],
        {"0-1": 1, "2": 640 / 1024},
    ),
    "low-power cores with a PMU of their own": (
        [*P_CORES, *E_CORES, Core(2500, pmu="cpu_lowpower", l3=None)],
        {"0-1": 1, "2-3": 0.7, "4": 0.49},
    ),
    "low-power cores known by the L3 that they lack": (
        [*P_CORES, *E_CORES, Core(3500, pmu="cpu_atom", l3=None)],
        {"0-1": 1, "2-3": 0.7, "4": 0.49},
    ),
    "no small cores but those outside the L3": ([*P_CORES, Core(3700, pmu="cpu_atom", l3=None)], {"0-1": 1, "2": 0.7}),
    "compact cores": (
        [Core(5100, 208, 1024), Core(5100, 196, 1024), Core(3300, 125, 1024), Core(3300, 125, 1024)],
        {"0-1": 1, "2-3": 3300 / 5100},
    ),
    "compact cores under a driver with one frequency": (
        [Core(4400, 208), Core(4400, 196), Core(4400, 125), Core(4400, 125)],
        {"0-1": 1, "2-3": 125 / 208},
    ),
    "three ARM capacities": (
        [Core(2000, capacity=280), Core(2800, capacity=855), Core(2800, capacity=855), Core(3200, capacity=1024)],
        {"0": 280 / 1024, "1-2": 855 / 1024, "3": 1},
    ),
    "like capacities at unlike clocks": ([Core(2000, capacity=1000), Core(3000, capacity=1024)], {"0-1": 1}),
    "Intel's favoured cores": ([Core(4000, 40), Core(3500, 35), Core(3500, 35)], {"0-2": 1}),
    "AMD's ranking of favoured cores": ([Core(25 * perf, perf) for perf in range(166, 237, 10)], {"0-7": 1}),
    "a die with more cache and a lower clock": ([Core(5250, 186), Core(5750, 226, l3=1)], {"0-1": 1}),
    "a CPU whose figures are missing": ([Core(5000, 200), Core(), Core(5000, 200)], {"0-2": 1}),
}


@pytest.mark.parametrize("name", MACHINES)
def test_slower_cores_are_a_kind_and_favoured_ones_are_not(tmp_path, name):
    cores, expected = MACHINES[name]
    assert speeds(lay_out(tmp_path, cores)) == pytest.approx(expected, abs=1e-3)


def test_an_isolated_cpu_is_not_asked_for_its_highest_perf(tmp_path):
    """The kernel would interrupt it. Had it been asked, the others would be the slower kind."""
    cores = [Core(highest_perf=125), Core(highest_perf=125), Core(highest_perf=208)]
    assert speeds(lay_out(tmp_path, cores, isolated="2")) == {"0-1": 1}


def test_each_domain_shows_the_sizes_of_its_caches(tmp_path):
    environment = lay_out(tmp_path, [Core(l3_mib=96)] * 2 + [Core(l3=1)] * 3 + [Core(l3=None)])
    domains = plbctl_json("topology", *DEFAULTS, env=environment)["domains"]
    sizes = [(domain["l2_bytes"], domain["l3_bytes"]) for domain in domains]
    assert sizes == [(2 * MIB, 96 * MIB), (3 * MIB, 32 * MIB), (MIB, None)]
    assert [line.split() for line in plbctl("topology", *DEFAULTS, env=environment).stdout.splitlines()[1:]] == [
        ["DOMAIN", "CORES", "SPEED", "CPUS", "L2", "L3"],
        ["0", "2", "1.00", "0-1", "2MiB", "96MiB"],
        ["1", "3", "1.00", "2-4", "3MiB", "32MiB"],
        ["2", "1", "1.00", "5", "1MiB", "-"],
    ]
