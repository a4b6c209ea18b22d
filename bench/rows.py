# SPDX-License-Identifier: GPL-2.0-or-later
"""The rows of the benchmark, how each kind is measured, and which are in the quick and the published set."""

from dataclasses import dataclass

from bench import day, stacks, switchback, whole_runs, workloads
from bench.balancer import Balancer
from bench.client import Load
from bench.intervals import Budget
from bench.placements import Placement, nowhere, servers_together, with_client
from bench.results import CONTROL, STATIC, Figure, Kind, Result
from bench.stacks import Stack
from bench.workloads import Cpus, Workload

# Enough that a request seldom waits for one. Capacity is the throughput with all of them in use.
POOL_CONNECTIONS = 32


@dataclass(frozen=True)
class Method:
    cpus: Cpus
    # This build is the arm `plbd`.
    balancers: dict[str, Balancer]
    budget: Budget
    # These two are for whole runs.
    run_seconds: float
    static_rounds: int | None = None


@dataclass(frozen=True)
class ClosedLoop:
    """So many callers send back to back, from a client that is in plbd's scope."""

    stack: Stack
    callers: int
    noun: str = "caller"

    @property
    def name(self) -> str:
        return f"{self.stack.name}, {self.callers} {self.noun}{'s' * (self.callers > 1)}"

    def compare(self, arms: dict[str, switchback.Arm], cpus: Cpus, budget: Budget) -> Result:
        with stacks.running(self.stack, self.callers, has_client_in_scope=True) as service:
            result = Result(self.name, Kind.CLOSED_LOOP, Figure.THROUGHPUT)
            return switchback.compare(service, Load(self.callers), cpus, arms, budget, result)

    def measure(self, method: Method) -> list[Result]:
        return [self.compare({**method.balancers, STATIC: with_client, CONTROL: nowhere}, method.cpus, method.budget)]


@dataclass(frozen=True)
class FixedRate:
    """Requests come at random, at this part of the stack's capacity, from a client that is outside plbd's scope."""

    stack: Stack
    percent: int

    @property
    def name(self) -> str:
        return f"{self.stack.name} at {self.percent}%"

    def measure(self, method: Method) -> list[Result]:
        arms: dict[str, switchback.Arm] = {**method.balancers, STATIC: servers_together, CONTROL: nowhere}
        with stacks.running(self.stack, POOL_CONNECTIONS, has_client_in_scope=False) as service:
            load = Load(rate=service.capacity(POOL_CONNECTIONS) * self.percent / 100)
            result = Result(self.name, Kind.FIXED_RATE, Figure.CPU)
            return [switchback.compare(service, load, method.cpus, arms, method.budget, result)]


@dataclass(frozen=True)
class Day:
    stack: Stack

    @property
    def name(self) -> str:
        return f"a day of {self.stack.name}"

    def measure(self, method: Method) -> list[Result]:
        statics = {STATIC: with_client, f"{STATIC} servers": servers_together}
        arms: dict[str, Balancer | Placement] = {**method.balancers, **statics, CONTROL: nowhere}
        with stacks.running(self.stack, POOL_CONNECTIONS, has_client_in_scope=True) as service:
            return day.compare(self.name, service, method.cpus, arms, method.budget)


@dataclass(frozen=True)
class Batch:
    name: str
    jobs: tuple[Workload, ...]
    has_static: bool = True

    def measure(self, method: Method) -> list[Result]:
        jobs = [job.make(method.run_seconds, method.cpus) for job in self.jobs]
        static_rounds = method.static_rounds if self.has_static else 0
        figure = self.jobs[0].figure
        return [whole_runs.compare(self.name, figure, jobs, method.balancers, method.budget, static_rounds)]


Row = ClosedLoop | FixedRate | Day | Batch


def batch(job: Workload) -> Batch:
    return Batch(job.name, (job,))


CALLERS = {
    (stacks.POSTGRES, "client"): (1, 4, 8, 50),
    (stacks.REDIS, "client"): (1, 4, 50),
    (stacks.WEB_CHAIN, "connection"): (1, 16),
    (stacks.TWO_POSTGRES, "client"): (4,),
    (stacks.NODE, "caller"): (1, 24),
    (stacks.JVM, "caller"): (1, 4),
    (stacks.GO, "connection"): (1, 4),
}
PRODUCTION = [stacks.NODE, stacks.PGBOUNCER, stacks.WEB_CHAIN, stacks.FLASK, stacks.JVM, stacks.GO]
ROWS: list[Row] = [
    *(ClosedLoop(stack, count, noun) for (stack, noun), counts in CALLERS.items() for count in counts),
    *(FixedRate(stack, percent) for stack in [*PRODUCTION, stacks.WEB_CHAIN_BESIDE_BATCH] for percent in (10, 30, 70)),
    Day(stacks.NODE),
    Day(stacks.JVM),
    # Three equal jobs cannot be dealt out to two CPUs, so a static arm would only take time.
    Batch("the ten mixes", tuple(workloads.PLB_MIXES), has_static=False),
    *map(batch, [*workloads.HACKBENCH_PIPES, *workloads.HACKBENCH_SOCKETS, workloads.MESSAGING]),
    *map(batch, [workloads.PLAIN_PIPELINES, workloads.PIPELINES, *workloads.TAKING_TURNS, *workloads.SIDE_BY_SIDE]),
    *map(batch, [*workloads.PLB_MIXES, workloads.WAKE_DELAY]),
]


def named(*names: str) -> list[Row]:
    by_name = {row.name: row for row in ROWS}
    return [by_name[name] for name in names]


QUICK = named(
    "PostgreSQL over TCP, 1 client",
    "redis over TCP, 50 clients",
    "two PostgreSQL servers, 4 clients",
    "JVM service, 1 caller",
    "Node and redis at 30%",
    "pgbouncer and PostgreSQL at 30%",
    "Go HTTP service at 30%",
    "a day of Node and redis",
    "the ten mixes",
    "hackbench -p -T -g 2",
    "perf bench sched messaging -p -g 6",
    "two zstd, unzstd and md5sum pipelines",
)
PUBLISHED = QUICK + named(
    "PostgreSQL over TCP, 4 clients",
    "PostgreSQL over TCP, 50 clients",
    "redis over TCP, 1 client",
    "redis over TCP, 4 clients",
    "haproxy and nginx, 1 connection",
    "haproxy and nginx, 16 connections",
    "Node and redis, 1 caller",
    "JVM service, 4 callers",
    "Go HTTP service, 1 connection",
    "Node and redis at 10%",
    "haproxy and nginx at 30%",
    "nginx, Flask and PostgreSQL at 30%",
    "JVM service at 30%",
    "haproxy and nginx beside batch jobs at 30%",
    "hackbench -g 4",
    "Python threads with queues",
    "parallel build",
    "contended lock",
)
