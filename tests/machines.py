# SPDX-License-Identifier: GPL-2.0-or-later
"""Topologies with the shapes of real machines, and the real machines' own files where those are at hand.

hwloc's synthetic descriptions are symmetric, so these are written as its XML."""

import atexit
import functools
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import ROOT

REAL = Path(os.environ.get("PLBD_TOPOLOGIES", ROOT.parent / "shared" / "topologies"))


@dataclass(frozen=True)
class Part:
    kind: str
    children: tuple
    attributes: str = ""

    @functools.cached_property
    def cpus(self):
        return [cpu for child in self.children for cpu in (child.cpus if isinstance(child, Part) else [child])]


def core(*cpus):
    return Part("Core", cpus)


def cache(level, kilobytes, children):
    return Part(f"L{level}Cache", tuple(children), f'cache_size="{kilobytes << 10}" depth="{level}"')


def package(*children):
    return Part("Package", children)


def node(*children):
    """What has a NUMA node of its own. A machine with no such part has one node."""
    return Part("Group", children)


def cores(firsts, sibling=None, l2=1024):
    """Each has an L2 of its own, and perhaps a second CPU whose number is so much higher."""
    return [cache(2, l2, [core(first, *([first + sibling] if sibling else []))]) for first in firsts]


def cluster(cpus, l2=2048):
    return cache(2, l2, map(core, cpus))


def pieces(first, end, size):
    return [range(start, start + size) for start in range(first, end, size)]


def bitmap(numbers):
    bits = sum(1 << number for number in numbers)
    return ",".join(f"{bits >> shift & 0xFFFFFFFF:#010x}" for shift in reversed(range(0, bits.bit_length() or 1, 32)))


def write_xml(*parts, kinds=(), offline=(), empty_nodes=0):
    """Each of `kinds` is its CPUs, and the name and the value of what tells it apart."""
    root = Part("Machine", parts)

    def find_nodes(part):
        inner = [child for child in part.children if isinstance(child, Part)]
        return [part] if part.kind == "Group" else [found for child in inner for found in find_nodes(child)]

    nodes = [*(find_nodes(root) or [root]), *[node()] * empty_nodes]

    def element(kind, cpus, near, attributes, inside="", absent=()):
        sets = f'cpuset="{bitmap(cpus)}" complete_cpuset="{bitmap([*cpus, *absent])}"'
        near = f'nodeset="{bitmap(near)}" complete_nodeset="{bitmap(near)}"'
        return f'<object type="{kind}" {sets} {near} {attributes}>{inside}</object>\n'

    def nodes_of(cpus):
        return [number for number, owner in enumerate(nodes) if not set(cpus).isdisjoint(owner.cpus)]

    def contents(part):
        memory = [number for number, owner in enumerate(nodes) if owner is part]
        return "".join([*map(numa_node, memory), *map(write, part.children)])

    def numa_node(number):
        return element("NUMANode", nodes[number].cpus, [number], f'os_index="{number}"')

    def write(part):
        if isinstance(part, int):
            return element("PU", [part], nodes_of([part]), f'os_index="{part}"')
        return element(part.kind, part.cpus, nodes_of(part.cpus), part.attributes, contents(part))

    everywhere = range(len(nodes))
    memory_alone = [element("Group", [], [n], "", numa_node(n)) for n in everywhere if not nodes[n].cpus]
    allowed = f'allowed_cpuset="{bitmap(root.cpus)}" allowed_nodeset="{bitmap(everywhere)}"'
    machine = element("Machine", root.cpus, everywhere, allowed, contents(root) + "".join(memory_alone), offline)
    kind = '<cpukind cpuset="{}"><info name="{}" value="{}"/></cpukind>\n'
    listed = "".join(kind.format(bitmap(cpus), name, value) for cpus, name, value in kinds)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n{machine}{listed}</topology>\n'


def zen(first, end, per_l3, sibling, kilobytes):
    return [cache(3, kilobytes, cores(firsts, sibling)) for firsts in pieces(first, end, per_l3)]


def power9(first):
    pairs = [[core(*cpus[:4]), core(*cpus[4:])] for cpus in pieces(first, first + 80, 8)]
    return package(node(*(cache(3, 10240, [cache(2, 512, pair)]) for pair in pairs)))


# By the name of the real machine's file.
SHAPES = {
    "amd-epyc7451-zen1": lambda: write_xml(
        *(package(*(node(*zen(die, die + 6, 3, 48, 8192)) for die in range(at, at + 24, 6))) for at in (0, 24))
    ),
    "amd-epyc9654-zen4": lambda: write_xml(*(package(node(*zen(at, at + 96, 8, 192, 32768))) for at in (0, 96))),
    "arm-gb10-biglittle": lambda: write_xml(
        package(cache(3, 8192, cores(range(10))), cache(3, 16384, cores(range(10, 20)))),
        kinds=[
            ([*range(5), *range(10, 15)], "LinuxCapacity", 718),
            ([*range(5, 10), *range(15, 20)], "LinuxCapacity", 997),
        ],
    ),
    "intel-arrowlake-225u": lambda: write_xml(
        package(cache(3, 12288, [*cores([0, 2], 1, 2048), *map(cluster, pieces(4, 12, 4))]), cluster([12, 13])),
        kinds=[
            ([12, 13], "CoreType", "IntelLowPower"),
            (range(4, 12), "CoreType", "IntelAtom"),
            (range(4), "CoreType", "IntelCore"),
        ],
    ),
    "intel-cascadelake-6230-interleaved": lambda: write_xml(
        *(package(cache(3, 28160, cores(range(first, 40, 2), 40))) for first in (0, 1))
    ),
    "intel-core2-e5345-no-l3": lambda: write_xml(
        *(package(*(cluster([cpu, cpu + 4], 4096) for cpu in (first, first + 2))) for first in (0, 1))
    ),
    "intel-raptorlake-1370p": lambda: write_xml(
        package(cache(3, 24576, [*cores(range(0, 12, 2), 1, 1280), *map(cluster, pieces(12, 20, 4))])),
        kinds=[(range(12, 20), "CoreType", "IntelAtom"), (range(12), "CoreType", "IntelCore")],
    ),
    "itanium-no-caches-v1": lambda: write_xml(
        *(node(*(package(*map(core, cpus)) for cpus in pieces(first, first + 4, 2))) for first in (0, 16)),
        offline=[*range(4, 8), *range(20, 24)],
        empty_nodes=1,
    ),
    "opteron-cgroup2-restricted": lambda: write_xml(
        package(*(node(cache(3, 5118, cores(cpus))) for cpus in (range(4), range(4, 6)))),
        offline=range(6, 32),
        empty_nodes=4,
    ),
    "power9-smt4-gpu-numa-v1": lambda: write_xml(power9(8), power9(96), offline=range(8), empty_nodes=4),
    "xeon-4s-offline-cpus": lambda: write_xml(
        package(cache(3, 4096, [*cores([0]), *cores([4], 8)])),
        *(package(cache(3, 4096, cores(cpus))) for cpus in ([1], [3, 15], [6])),
        offline=[2, 5, 7, 8, 9, 10, 11, 13, 14],
    ),
}


@functools.cache
def synthetic_folder():
    folder = Path(tempfile.mkdtemp(prefix="plbd-topologies-"))
    atexit.register(shutil.rmtree, folder)
    for name, write in SHAPES.items():
        (folder / f"{name}.xml").write_text(write())
    return folder


def topologies(name, *more):
    """Rows for parametrize: the path of each file that has that shape, followed by `more`."""
    folders = {"synthetic": synthetic_folder(), "real": REAL}
    paths = {origin: folder / f"{name}.xml" for origin, folder in folders.items()}
    suffix = "".join(f"-{value}" for value in more if isinstance(value, int))
    return [pytest.param(path, *more, id=f"{origin}-{name}{suffix}") for origin, path in paths.items() if path.exists()]


def each_topology(*names):
    return [row for name in names for row in topologies(name)]
