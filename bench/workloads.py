# SPDX-License-Identifier: GPL-2.0-or-later
"""The workloads that are run whole: shell commands for two CPUs, each with its best placement by taskset."""

import itertools
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import programs, servers
from bench.machine import BUILD
from bench.programs import Program, size_for
from bench.results import Figure

Cpus = tuple[int, int]


@dataclass(frozen=True)
class Commands:
    free: str
    static: str
    # These run meanwhile, and are not measured.
    beside: tuple[str, ...] = ()


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable[[float, Cpus], Commands]
    # What it is judged by. Any but its run time it prints itself, as NAME=VALUE.
    figure: Figure = Figure.SECONDS


def together(*commands: str) -> str:
    """Runs them at once, and fails if any does."""
    started = " ".join(f"{command} & p{index}=$!;" for index, command in enumerate(commands))
    return started + "".join(f" wait $p{index};" for index in range(len(commands)))


def pinned(cpu: int, command: str) -> str:
    return f"taskset -c {cpu} sh -ec {shlex.quote(command)}"


def side_by_side(members: list[Program], seconds: float, cpus: Cpus) -> Commands:
    """Each has the same amount of work, so no static placement is better than dealing them out in turn."""
    alone = seconds * min(2 / len(members), 1)
    commands = [program.command(size_for(program, alone)) for program in members]
    return Commands(together(*commands), together(*map(pinned, itertools.cycle(cpus), commands)))


def halves(whole: Program, parts: list[tuple[Program, float]], seconds: float, cpus: Cpus) -> Commands:
    """`parts` split the whole between the CPUs, each with its part of the size."""
    size = size_for(whole, seconds)
    commands = [program.command(round(size * part)) for program, part in parts]
    return Commands(whole.command(size), together(*map(pinned, cpus, commands)))


def hackbench(options: str, groups: int) -> Workload:
    whole = programs.hackbench(f"{options} -g {groups}".strip())
    half = programs.hackbench(f"{options} -g {max(groups // 2, 1)}")
    return Workload(whole.name, partial(halves, whole, [(half, 1.0)] * min(groups, 2)))


def indivisible(name: str, program: Program) -> Workload:
    """The only static placement of one job is on one CPU."""
    return Workload(name, partial(halves, program, [(program, 1.0)]))


def pgbench(clients: int) -> Workload:
    name = f"pgbench, {clients} client{'s' * (clients > 1)}"

    def command(transactions: int) -> str:
        server = servers.postgres()
        options = f"-c {clients} -t {transactions}"
        return servers.script([server], servers.pgbench(server, options, host=str(servers.postgres_home(0))))

    return indivisible(name, Program(name, command, 16000 // clients))


def beside_idle_class(seconds: float, cpus: Cpus) -> Commands:
    """The hogs are started outside plbd's scope."""
    program = programs.barrier("slow barrier", 3, 80_000, 0)
    commands = halves(program, [(program, 1.0)], seconds, cpus)
    return Commands(commands.free, commands.static, beside=("chrt -i 0 sha256sum /dev/zero",) * 2)


def probe_beside_hogs(seconds: float, cpus: Cpus) -> Commands:
    def script(prefixes: list[str]) -> str:
        hogs = "".join(f'{prefix}sha256sum /dev/zero & started="$started $!"\n' for prefix in prefixes[:3])
        return (
            f"started=\n{hogs}trap 'kill $started' EXIT\n{prefixes[3]}{BUILD}/bench/wake_delay {round(seconds * 900)}"
        )

    return Commands(script([""] * 4), script([f"taskset -c {cpu} " for cpu in cpus * 2]))


def mix(*members: Program) -> Workload:
    return Workload(" + ".join(program.name for program in members), partial(side_by_side, list(members)))


COMPRESSORS = mix(programs.GZIP, programs.BZIP2, programs.XZ)
PLB_MIXES = [
    mix(programs.GLPSOL, *pair)
    for pair in itertools.combinations(
        [programs.GZIP, programs.BZIP2, programs.GCC, programs.POVRAY, programs.STOCKFISH], 2
    )
]
HACKBENCH_PIPES = [hackbench("-p -T", 2), hackbench("-p -T", 4)]
HACKBENCH_SOCKETS = [hackbench("", 2), hackbench("", 4)]
# Alone, a pipeline has a little more than one CPU, so two take longer than one.
PIPELINES = Workload(
    "two zstd pipelines", lambda seconds, cpus: side_by_side([programs.PIPELINE] * 2, 0.8 * seconds, cpus)
)
PLAIN_PIPELINES = Workload(
    "two zstd, unzstd and md5sum pipelines",
    lambda seconds, cpus: side_by_side([programs.PLAIN_PIPELINE] * 2, 0.6 * seconds, cpus),
)
MESSAGING = Workload(
    programs.messaging(6).name, partial(halves, programs.messaging(6), [(programs.messaging(3), 1.0)] * 2)
)
BURSTY = Workload(
    "five bursty workers", partial(halves, programs.bursty(5), [(programs.bursty(3), 0.6), (programs.bursty(2), 0.4)])
)
HACKBENCH_ALONE = hackbench("-p -T", 1)
SINGLE_JOBS = [
    indivisible("one zstd pipeline", programs.PIPELINE),
    indivisible("parallel build", programs.BUILD),
    indivisible("contended lock", programs.LOCK),
]
TAKING_TURNS = [
    pgbench(1),
    *(indivisible(program.name, program) for program in (programs.HANDOFFS, programs.PING_PONG)),
    HACKBENCH_ALONE,
]
SIDE_BY_SIDE = [
    pgbench(8),
    indivisible("sysbench threads", programs.YIELDERS),
    indivisible("spinning barrier", programs.barrier("spinning barrier", 3, 200, 100)),
    BURSTY,
    *SINGLE_JOBS,
    Workload("slow barrier beside idle-class jobs", beside_idle_class),
]
WAKE_DELAY = Workload("1 ms sleeper beside batch jobs", probe_beside_hogs, Figure.P99)
