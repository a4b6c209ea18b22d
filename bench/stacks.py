# SPDX-License-Identifier: GPL-2.0-or-later
"""Stacks of servers, and one running instance of a stack with its clients: where its threads are, and what they use."""

import itertools
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil

from bench import servers
from bench.client import Client, Load, Requests, connected
from bench.servers import Server

START_SECONDS = 30
CAPACITY_SECONDS = 2
BATCH_JOB = "sha256sum /dev/zero"
GONE = (ProcessLookupError, FileNotFoundError, psutil.NoSuchProcess)


@dataclass(frozen=True)
class Stack:
    name: str
    # The last one takes the client's requests.
    tiers: Callable[[int], list[Server]]
    # Independent copies, each with a client of its own. `tiers` is given the number of the copy.
    copies: int = 1
    batch_jobs: int = 0
    # As pgbench's, for a server that has a process for each connection.
    has_threaded_client: bool = False
    # Under full load, for the caches and for a compiler.
    warm_up_seconds: float = 1


REDIS = Stack("redis over TCP", lambda _: [servers.redis()])
POSTGRES = Stack("PostgreSQL over TCP", lambda copy: [servers.postgres(copy)], has_threaded_client=True)
TWO_POSTGRES = Stack("two PostgreSQL servers", POSTGRES.tiers, copies=2, has_threaded_client=True)
WEB_CHAIN = Stack("haproxy and nginx", lambda _: [servers.nginx(), servers.haproxy()])
WEB_CHAIN_BESIDE_BATCH = Stack("haproxy and nginx beside batch jobs", WEB_CHAIN.tiers, batch_jobs=3)
NODE = Stack("Node and redis", lambda _: [servers.redis(), servers.node()], warm_up_seconds=3)
PGBOUNCER = Stack("pgbouncer and PostgreSQL", lambda _: [servers.postgres(), servers.pgbouncer()])
FLASK = Stack(
    "nginx, Flask and PostgreSQL", lambda _: [servers.postgres(), servers.flask(), servers.nginx(servers.flask())]
)
JVM = Stack("JVM service", lambda _: [servers.jvm()], warm_up_seconds=4)
GO = Stack("Go HTTP service", lambda _: [servers.go()])


def family(roots: Iterable[int]) -> list[int]:
    """The processes and their descendants."""
    return [pid for root in roots for pid in (root, *(child.pid for child in psutil.Process(root).children(True)))]


def threads(pids: Iterable[int]) -> Iterator[int]:
    for pid in pids:
        with suppress(*GONE):
            yield from map(int, os.listdir(f"/proc/{pid}/task"))


def set_masks(roots: Sequence[int], cpus: set[int]) -> None:
    """Until nothing changes, as a thread that is born meanwhile has the old mask."""
    has_changed = True
    while has_changed:
        has_changed = False
        for tid in threads(family(roots)):
            with suppress(*GONE):
                if os.sched_getaffinity(tid) != cpus:
                    os.sched_setaffinity(tid, cpus)
                    has_changed = True


@dataclass(frozen=True)
class Service:
    """A running stack. Its lists of servers and of clients have an entry for each copy."""

    servers: list[list["subprocess.Popen[bytes]"]]
    clients: list[Client]
    batch_jobs: list["subprocess.Popen[bytes]"]
    has_client_in_scope: bool

    def serving_roots(self) -> list[int]:
        clients = [client.process.pid for client in self.clients if self.has_client_in_scope]
        return [server.pid for copy in self.servers for server in copy] + clients

    def scope(self) -> list[int]:
        return self.serving_roots() + [job.pid for job in self.batch_jobs]

    def offer(self, load: Load, seed: int = 0) -> None:
        for client in self.clients:
            client.offer(load, seed)

    def take_requests(self) -> Requests:
        processes: list[subprocess.Popen[Any]] = [client.process for client in self.clients]
        for process in itertools.chain(*self.servers, processes, self.batch_jobs):
            if process.poll() is not None:
                raise SystemExit(f"{process.args!r} ended with status {process.returncode}, so there is no result")
        return np.concatenate([client.take_requests() for client in self.clients])

    def capacity(self, callers: int) -> float:
        """Requests a second, for each copy."""
        self.offer(Load(callers))
        self.take_requests()
        time.sleep(CAPACITY_SECONDS)
        return len(self.take_requests()) / CAPACITY_SECONDS / len(self.clients)


@contextmanager
def started(command: str, probe: str = ":") -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(f"exec {command}", shell=True, stdin=subprocess.DEVNULL, process_group=0) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while subprocess.call(probe, shell=True) != 0:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{command} did not start")
                time.sleep(0.02)
            yield process
        finally:
            # At SIGTERM, PostgreSQL waits for its clients.
            process.send_signal(signal.SIGINT)


@contextmanager
def ahead_of_the_load() -> Iterator[None]:
    """Among a hundred busy threads, changing the arm would take seconds. Children start with the usual policy."""
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@contextmanager
def running(stack: Stack, connections: int, has_client_in_scope: bool) -> Iterator[Service]:
    """It has been warmed up, and is still under full load."""
    with ahead_of_the_load(), ExitStack() as exits:
        copies = [stack.tiers(copy) for copy in range(stack.copies)]
        processes = [[exits.enter_context(started(tier.command, tier.probe)) for tier in tiers] for tiers in copies]
        client_threads = connections if stack.has_threaded_client else 1
        clients = [exits.enter_context(connected(tiers[-1], connections, client_threads)) for tiers in copies]
        batch_jobs = [exits.enter_context(started(BATCH_JOB)) for _ in range(stack.batch_jobs)]
        service = Service(processes, clients, batch_jobs, has_client_in_scope)
        service.offer(Load(connections))
        time.sleep(stack.warm_up_seconds)
        yield service
