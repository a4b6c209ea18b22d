# SPDX-License-Identifier: GPL-2.0-or-later
"""Real programs, each with one number that sets how much work it does, and the inputs that they need."""

import json
import math
import random
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.machine import BUILD as BUILD_FOLDER

CORPUS_BYTES = 2 << 20
SCENE = """
camera { location <0, 2, -6> look_at <0, 0.5, 0> }
light_source { <4, 6, -4> rgb 1 area_light x, z, 5, 5 }
plane { y, 0 pigment { checker rgb 0.2 rgb 0.9 } finish { reflection 0.3 } }
#for (I, -3, 3)
  sphere { <I * 1.1, 0.5, 0>, 0.5 pigment { rgbf <0.8, 0.9, 1, 0.7> } finish { reflection 0.2 } interior { ior 1.5 } }
#end
"""


def corpus() -> str:
    """Text to compress: the start of this machine's C headers."""
    path = Path("corpus")
    if not path.exists():
        with tarfile.open(path, "w") as archive:
            archive.add("/usr/include/linux", "linux")
        path.write_bytes(path.read_bytes()[:CORPUS_BYTES])
    return path.name


def written(name: str, text: Callable[[], str]) -> str:
    if not Path(name).exists():
        Path(name).write_text(text())
    return name


def flow_problem(nodes: int) -> str:
    """A min-cost-flow problem in DIMACS form. A ring of dear arcs keeps it feasible."""
    rng = random.Random(nodes)
    ends = nodes // 10
    arcs = [f"a {node} {node % nodes + 1} 0 {100 * ends} 1000" for node in range(1, nodes + 1)]
    for _ in range(8 * nodes):
        tail, head = rng.sample(range(1, nodes + 1), 2)
        arcs.append(f"a {tail} {head} 0 {rng.randint(5, 60)} {rng.randint(1, 100)}")
    supplies = [f"n {node} 100" for node in range(1, ends + 1)] + [f"n {nodes - node} -100" for node in range(ends)]
    return "\n".join([f"p min {nodes} {len(arcs)}", *supplies, *arcs, ""])


def c_source(functions: int) -> str:
    def text() -> str:
        rng = random.Random(1)
        return "".join(
            f"int f{index}(int *a, int n) {{ int s = {index}; for (int i = 0; i < n; i++) {{ switch (a[i] % 5) {{ "
            + "".join(f"case {case}: s = s * {rng.randint(3, 99)} ^ a[(i + s) % n]; break; " for case in range(5))
            + "} for (int j = 0; j < i; j++) a[j] += s >> 3; } return s; }\n"
            for index in range(functions)
        )

    return written(f"source{functions}.c", text)


def copies(count: int) -> str:
    return " ".join([corpus()] * count)


@dataclass(frozen=True)
class Program:
    name: str
    command: Callable[[int], str]
    first_size: int
    linear: bool = True


def hackbench(options: str) -> Program:
    return Program(f"hackbench {options}", lambda loops: f"hackbench {options} -l {loops}", 1000)


def messaging(groups: int) -> Program:
    name = f"perf bench sched messaging -p -g {groups}"
    return Program(name, lambda loops: f"{name} -l {loops}", 300)


def bursty(workers: int) -> Program:
    options = "--cpu-load 50 --cpu-load-slice 20 --cpu-method int64"
    return Program(f"bursty {workers}", lambda ops: f"stress-ng -q --cpu {workers} {options} --cpu-ops {ops}", 1000)


GZIP = Program("gzip", lambda count: f"gzip -9 -c {copies(count)}", 2)
BZIP2 = Program("bzip2", lambda count: f"bzip2 -c {copies(count)}", 3)
XZ = Program("xz", lambda count: f"xz -T1 -c {copies(count)}", 1)
GCC = Program("gcc", lambda functions: f"gcc -O2 -S -o /dev/null {c_source(functions)}", 100)
GLPSOL = Program(
    "glpsol", lambda nodes: f"glpsol --mincost {written(f'flow{nodes}.min', lambda: flow_problem(nodes))}", 2000, False
)
POVRAY = Program(
    "povray",
    lambda rows: f"povray -D -F -GA +WT1 +W640 +H{rows} +I{written('scene.pov', lambda: SCENE)} 2>/dev/null",
    200,
    False,
)
STOCKFISH = Program("stockfish", lambda nodes: f"/usr/games/stockfish bench 16 1 {nodes} default nodes 2>&1", 20000)
PIPELINE = Program(
    "zstd pipeline", lambda count: f"cat {copies(count)} | zstd -9 --zstd=wlog=20 --single-thread | zstd -d | cksum", 20
)
PLAIN_PIPELINE = Program(
    "plain zstd pipeline",
    lambda count: f"yes {corpus()} | head -n {count} | xargs cat | zstd --zstd=wlog=20 | zstd -d | md5sum",
    50,
)
BUILD = Program(
    "parallel build", lambda files: f"seq {files} | xargs -P4 -I{{}} gcc -O2 -c -o /dev/null {c_source(100)}", 4
)
LOCK = Program(
    "contended lock",
    lambda locks: f"sysbench mutex --threads=8 --mutex-num=1 --mutex-loops=500 --mutex-locks={locks} run",
    200000,
)
PING_PONG = Program("perf bench sched pipe", lambda loops: f"perf bench sched pipe -l {loops}", 20000)
HANDOFFS = Program(
    "Python threads with queues",
    lambda rounds: f"{sys.executable} {Path(__file__).with_name('handoffs.py')} {rounds}",
    3000,
)
YIELDERS = Program(
    "sysbench threads", lambda events: f"sysbench threads --threads=6 --time=0 --events={events} run", 1000
)


def barrier(name: str, threads: int, step_usec: int, spin_usec: int) -> Program:
    command = f"{BUILD_FOLDER}/bench/barrier {threads} {step_usec} {spin_usec}"
    return Program(name, lambda steps: f"{command} {steps}", 500_000 // step_usec)


def time_once(command: str) -> float:
    began = time.monotonic()
    subprocess.run(["sh", "-ec", command], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def size_for(program: Program, seconds: float) -> int:
    """The size at which the program alone takes about that long on the stock scheduler. Found once, then kept."""
    cache = Path("sizes.json")
    sizes: dict[str, int] = json.loads(cache.read_text()) if cache.exists() else {}
    key = f"{program.name} for {seconds:.1f} s"
    if key not in sizes:
        sizes[key] = calibrate(program, seconds)
        cache.write_text(json.dumps(sizes, indent=1))
    return sizes[key]


def calibrate(program: Program, seconds: float) -> int:
    size, took = program.first_size, time_once(program.command(program.first_size))
    if program.linear:
        # A second, longer run keeps start-up costs out of the slope.
        size = math.ceil(size * min(seconds, 2) / took)
        return max(1, round(size * seconds / time_once(program.command(size))))
    power = 2.0
    for _ in range(4):
        if abs(took / seconds - 1) < 0.08:
            break
        next_size = round(size * (seconds / took) ** (1 / power))
        next_took = time_once(program.command(next_size))
        if abs(math.log(next_size / size)) > 0.15:
            power = min(max(math.log(next_took / took) / math.log(next_size / size), 1), 3)
        size, took = next_size, next_took
    return size
