# SPDX-License-Identifier: GPL-2.0-or-later
"""Static placements of a running service, as taskset would make them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.stacks import Service, set_masks
from bench.workloads import Cpus

# The CPU of each process, and of its descendants. Any other is left to the kernel.
Placement = Callable[[Service, Cpus], dict[int, int]]


def nowhere(service: Service, cpus: Cpus) -> dict[int, int]:
    return {}


def servers_together(service: Service, cpus: Cpus) -> dict[int, int]:
    """Each copy's on one CPU, and batch jobs on the other."""
    places = {server.pid: cpu for copy, cpu in zip(service.servers, cpus, strict=False) for server in copy}
    return places | {job.pid: cpus[1] for job in service.batch_jobs}


def with_client(service: Service, cpus: Cpus) -> dict[int, int]:
    clients = {client.process.pid: cpu for client, cpu in zip(service.clients, cpus, strict=False)}
    return servers_together(service, cpus) | clients


@contextmanager
def placed(service: Service, placement: Placement, cpus: Cpus) -> Iterator[None]:
    places = placement(service, cpus)
    for cpu in cpus:
        set_masks([pid for pid in places if places[pid] == cpu], {cpu})
    yield
    set_masks(list(places), set(cpus))
