# SPDX-License-Identifier: GPL-2.0-or-later
"""The words that scenarios are written in, and what comes of running one.

A scenario has `topology`, `threads`, `settings`, `seconds`, `warm_up` (not judged), `seed`, `step`, `untraced`, `soft`,
`stall_from` and `stall_until`, `stray`, `wake_sampling`, `ipc_noise`, `turn`, `idle_wake`, `cache_miss`,
`cold_start`, `remote_wake`, `noise`, `probe_cost`, `networked`, `pmu`, `model` and `unlogged`.

A thread has `cpu` (where it starts), `allowed`, `pinned`, `weight`, `process`, `program` (by default its group),
`cgroup`, `traits`, `rule`, `start`, `end`, `burst`, `group`, `wakes` (wake-ups a second, by group), `spin`, `barrier`,
`event_loop`, `silent`, `interrupt`, `multiplexed`, `bystander`, `refuses`, `forks`, `quota` (in CPUs) and `cache_need`.
It also has `duty`, `job`, `jobs`, `rate`, `ipc`, `pressure`, `hold_cost` and `risk`, which each of its `phases` may
change `at` some time. world.h says what they mean.
"""

import json
import subprocess
from types import SimpleNamespace

from support import BUILD

NICE_5_WEIGHT = 335
# The stock kernel.
OFF = ["balancer.mode=off"]
# For a test of what the search or the guard does with a home that a trial would not keep.
NO_TRIALS = ["balancer.trials=no"]
TWO_CORES = "l3:1 l2:2 core:1 pu:1"


def machine(domains, cores, smt=1):
    return f"pack:1 l3:{domains} core:{cores} pu:{smt}"


def hog(**facts):
    return facts


def bursty(duty=0.4, burst=0.02, **facts):
    return {"duty": duty, "burst": burst, **facts}


def talkers(name, count, duty=0.5, rate=1000, also=None, **facts):
    return [{"group": name, "duty": duty, "wakes": {name: rate, **(also or {})}, **facts}] * count


def ring(name, count, job=10e-6, jobs=1, **facts):
    """Threads that block until the one before hands them one of the jobs."""
    return [{"group": name, "job": job, "jobs": (jobs + count - 1 - i) // count, **facts} for i in range(count)]


def pipeline(name, count, job, rate, rates=None, **facts):
    """Requests reach the first thread from outside, at random and whether or not it keeps up, and pass through all.

    `rates` gives the rate from each of some times on."""
    first = {"rate": rate, "phases": [{"at": at, "rate": later} for at, later in (rates or {}).items()]}
    return [{"group": name, "job": job, **(first if i == 0 else {}), **facts} for i in range(count)]


def event_loops(name, count, callers, job=20e-6):
    """A client and its tiers, each one thread. `callers` gives their number from each of some times on.

    Requests wait in the sockets, where no sample shows them. On one CPU, many callers look just like one."""

    def thread(is_client):
        phases = [{"at": at, "jobs": number * is_client} for at, number in callers.items()]
        return {"group": name, "job": job, "event_loop": True, "phases": phases}

    return [thread(i == 0) for i in range(count)]


def barrier(name, count, job=200e-6, spin=100e-6):
    return ring(name, count, job, jobs=count, barrier=True, spin=spin, silent=True)


def cpus_of(home):
    spans = [[int(end) for end in span.split("-")] for span in home.split(",")]
    return {cpu for span in spans for cpu in range(span[0], span[-1] + 1)}


def on_one_cpu(threads):
    return [{**thread, "pinned": "0"} for thread in threads]


class Run(SimpleNamespace):
    @property
    def holds(self):
        return [action for action in self.actions if action.home]

    @property
    def moves(self):
        """Leases begun, changed or ended after the warm-up. A free window changes none, unless another home follows."""
        homes, count = {}, 0
        for action in self.actions:
            if action.home or action.reason != "trial":
                count += action.time >= self.warm_up and action.home != homes.get(action.thread)
                homes[action.thread] = action.home
        return count

    @property
    def migrations(self):
        return sum(thread.migrations for thread in self.threads)

    @property
    def cpu_shares(self):
        return [thread.share for thread in self.threads]

    @property
    def work(self):
        """What all the threads got done in a second, without their spinning."""
        return sum(thread.work for thread in self.threads)

    @property
    def held(self):
        """The share of the time for which the average thread was held."""
        return sum(thread.held for thread in self.threads) / len(self.threads)

    @property
    def requests(self):
        """`per_second`, `p50` and `p99` of the last group. Each job must take four steps or more."""
        return self.threads[-1].requests

    def times(self, reason, thread=None):
        return [action.time for action in self.actions if action.reason == reason and thread in (None, action.thread)]

    def domains(self, first, count):
        """Those that these threads end up held in. They must all have one home."""
        threads = self.threads[first : first + count]
        assert len({thread.home for thread in threads}) == 1, [(thread.home, thread.reason) for thread in threads]
        return set(threads[0].domains)


def simulate(topology, **scenario):
    """The topology is an hwloc synthetic description or a file. `settings` override the shipped ones."""
    scenario["topology"] = str(topology)
    done = subprocess.run(
        [BUILD / "tests" / "simulate"], input=json.dumps(scenario), capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    run = Run(**vars(json.loads(done.stdout, object_hook=lambda members: SimpleNamespace(**members))))
    assert run.broken_actions == 0
    return run
