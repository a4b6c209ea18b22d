# SPDX-License-Identifier: GPL-2.0-or-later
import os

import pytest

from machines import each_topology, topologies
from support import DEFAULTS, overrides, plbctl, plbctl_json

# The level, the number of domains, the first of them, and the last.
MACHINES = {
    "amd-epyc7451-zen1": ("l3", 16, ["0-2,48-50"], "45-47,93-95"),
    "amd-epyc9654-zen4": ("l3", 24, ["0-7,192-199"], "184-191,376-383"),
    "intel-cascadelake-6230-interleaved": ("l3", 2, [], ",".join(map(str, range(1, 80, 2)))),
    "intel-core2-e5345-no-l3": ("l2", 4, ["0,4", "1,5", "2,6"], "3,7"),
    "intel-raptorlake-1370p": ("l2", 8, ["0-1", "2-3", "4-5", "6-7", "8-9", "10-11", "12-15"], "16-19"),
    "intel-arrowlake-225u": ("l3", 3, ["0-3", "4-11"], "12-13"),
    "arm-gb10-biglittle": ("l3", 4, ["0-4", "5-9", "10-14"], "15-19"),
    "xeon-4s-offline-cpus": ("l3", 4, ["0,4,12", "1", "3,15"], "6"),
    "opteron-cgroup2-restricted": ("l3", 2, ["0-3"], "4-5"),
    "itanium-no-caches-v1": ("numa", 2, ["0-3"], "16-19"),
    "power9-smt4-gpu-numa-v1": ("l3", 20, ["8-15"], "168-175"),
}


def describe(source, *settings):
    return plbctl_json("topology", *DEFAULTS, "--input", source, *overrides(settings))


def domains(source, *settings):
    return [domain["cpus"] for domain in describe(source, *settings)["domains"]]


def members(lists):
    ranges = [item.split("-") for text in lists for item in text.split(",")]
    return sorted(cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1))


@pytest.mark.parametrize("path", each_topology(*MACHINES))
def test_the_shapes_of_real_machines(path):
    level, count, first, last = MACHINES[path.stem]
    found = domains(path)
    assert describe(path)["level"] == level
    assert (len(found), found[: len(first)], found[-1]) == (count, first, last)


@pytest.mark.parametrize("path", each_topology(*MACHINES))
def test_at_every_level_each_cpu_is_in_exactly_one_domain(path):
    cpus = members(domains(path))
    assert len(cpus) == len(set(cpus)) == path.read_text().count('<object type="PU"')
    for level in ("package", "numa", "l3", "l2", "core"):
        assert members(domains(path, f"topology.level={level}")) == cpus


@pytest.mark.parametrize("path", each_topology("arm-gb10-biglittle"))
def test_small_cores_are_slower(path):
    assert [domain["speed"] for domain in describe(path)["domains"]] == pytest.approx([718 / 997, 1] * 2, abs=1e-4)


@pytest.mark.parametrize(
    ("path", "speeds"),
    [*topologies("intel-arrowlake-225u", [1, 0.7, 0.49]), *topologies("intel-raptorlake-1370p", [1] * 6 + [0.7] * 2)],
)
def test_the_core_types_in_a_file_are_kinds(path, speeds):
    assert [domain["speed"] for domain in describe(path)["domains"]] == pytest.approx(speeds)


@pytest.mark.parametrize("path", each_topology("xeon-4s-offline-cpus"))
def test_cpus_are_checked_by_membership_not_by_count(path):
    assert domains(path, "topology.cpus=12,15") == ["12", "15"]


@pytest.mark.parametrize(
    ("machine", "settings", "expected"),
    [
        ("l3:2 core:2 pu:2", [], ["0-3", "4-7"]),
        ("l3:1 l2:2 core:2 pu:1", [], ["0-1", "2-3"]),
        ("l3:1 l2:1 core:2 pu:2", [], ["0-1", "2-3"]),
        ("package:2 core:2 pu:1", [], ["0-1", "2-3"]),
        ("l3:2 numa:2 core:2 pu:1", [], ["0-1", "2-3", "4-5", "6-7"]),
        ("pu:1", [], ["0"]),
        ("l3:2 l2:2 core:1 pu:2", ["topology.cpus=0x0f"], ["0-1", "2-3"]),
        ("l3:2 core:4 pu:1", ["topology.domains=0,4 1 - 2, 5"], ["0,4", "1-2,5", "3", "6-7"]),
    ],
)
def test_synthetic_machines(machine, settings, expected):
    assert domains(machine, *settings) == expected


def test_2048_cpus():
    found = domains("package:8 l3:16 core:8 pu:2")
    assert (len(found), found[-1]) == (128, "2032-2047")


def test_our_own_mask_hides_no_cpu():
    last = max(os.sched_getaffinity(0))
    confined = plbctl_json("topology", *DEFAULTS, preexec_fn=lambda: os.sched_setaffinity(0, {last}))
    assert confined == plbctl_json("topology", *DEFAULTS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--input", "missing.xml"], "there is no file missing.xml"),
        (["--input", "nonsense"], "neither a file nor a synthetic topology"),
        (["--input", __file__], "XML|cannot read"),
        (["--input", "pu:4", "--set", "topology.cpus=9"], "the online ones are 0-3"),
    ],
)
def test_bad_input(arguments, cause):
    message = plbctl("topology", *DEFAULTS, *arguments, expect=2).stderr
    assert any(part in message for part in cause.split("|"))


def test_a_substituted_topology_is_refused():
    refused = plbctl("topology", *DEFAULTS, expect=2, env=os.environ | {"HWLOC_SYNTHETIC": "core:64 pu:1"})
    assert "unset HWLOC_XMLFILE, HWLOC_SYNTHETIC" in refused.stderr
