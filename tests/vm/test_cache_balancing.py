# SPDX-License-Identifier: GPL-2.0-or-later
"""plbd and the kernel's own cache-aware balancing (CONFIG_SCHED_CACHE), each alone and both together.

The guests are emulated: these are counts of what the kernel did, and say nothing about caches or speed."""

import json
import re
from collections import Counter

import pytest

from vm.guest import ALL_CPUS, L3_DOMAINS
from vm.system import CACHE_BALANCING, Puppet

pytestmark = pytest.mark.newest_kernel
SETTLING_SECONDS = 10
WINDOW_SECONDS = 10
ACROSS_L3 = "((orig_cpu < 4 && dest_cpu >= 4) || (orig_cpu >= 4 && dest_cpu < 4))"
# Whether the kernel balances by cache, and plbd's mode.
ARMS = {"neither": (0, "off"), "kernel": (1, "off"), "plbd": (0, "balance"), "both": (1, "balance")}


@pytest.fixture(autouse=True)
def _switch(guest, no_cache_balancing):
    if guest.attempt(f"test -e {CACHE_BALANCING}")[0] != 0:
        pytest.skip("this kernel lacks CONFIG_SCHED_CACHE")


def scatter(guest, processes):
    """Every arm starts alike: with half of each process's threads in each L3, and free to move."""
    for index, tids in enumerate(processes):
        cpus = (2 * index, 2 * index + 4)
        guest.run("; ".join(f"taskset -pc {cpu} {tid}" for cpu, tid in zip(cpus, tids, strict=True)))
    guest.run("; ".join(f"taskset -pc 0-7 {tid}" for tids in processes for tid in tids))


def measure(guest, processes):
    """Migrations, those between the L3s, and looks at a process, with those that found all its threads in one L3."""
    tids = [tid for threads in processes for tid in threads]
    moved = f"({' || '.join(f'pid == {tid}' for tid in tids)})"
    events = " ".join(f"-e sched:sched_migrate_task --filter '{test}'" for test in (moved, f"{moved} && {ACROSS_L3}"))
    # Only builtins, as starting a program would crowd a CPU. Nothing writes to the pipe, so reading it is a sleep.
    look = "".join(f'read -r line </proc/{tid}/task/{tid}/stat; echo "$line"; ' for tid in tids)
    script = (
        f"exec 3<> <(:); read -t {SETTLING_SECONDS} -u 3; "
        f"for _ in {{1..{2 * WINDOW_SECONDS}}}; do read -t 0.5 -u 3; {look}done"
    )
    output = guest.run(f"LC_ALL=C perf stat -x, --delay {1000 * SETTLING_SECONDS} -a {events} -- bash -c '{script}'")
    migrations, across = map(int, re.findall(r"^(\d+),", output, re.MULTILINE))
    cpus = {tid: [int(line.split()[38]) for line in output.splitlines() if line.startswith(f"{tid} (")] for tid in tids}
    looks = [set(look) for threads in processes for look in zip(*(cpus[tid] for tid in threads), strict=True)]
    together = sum(any(look <= domain for domain in L3_DOMAINS) for look in looks)
    return Counter(migrations=migrations, across=across, looks=len(looks), together=together)


def compare_arms(guest, service):
    service.start("balancer.mode=off")
    totals = {arm: Counter() for arm in ARMS}
    for arm in [*ARMS, *reversed(ARMS)]:
        by_cache, mode = ARMS[arm]
        guest.run(f"echo {by_cache} >{CACHE_BALANCING}")
        units = [Puppet(guest, name) for name in ("a", "b")]
        processes = [unit.ask("pair") for unit in units]
        scatter(guest, processes)
        # What a trial finds under emulation is chance.
        service.reload(f"balancer.mode={mode}", "balancer.trials=no")
        totals[arm].update(measure(guest, processes))
        service.reload("balancer.mode=off")
        service.await_masks([tid for tids in processes for tid in tids], ALL_CPUS)
        for unit in units:
            unit.stop()
    return totals


def test_the_two_do_not_fight_over_pairs_that_talk(guest, service, record_figure):
    totals = compare_arms(guest, service)
    for arm, total in totals.items():
        figures = (total[name] for name in ("migrations", "across", "together", "looks"))
        record_figure(f"emulated, {arm}: migrations, those across L3s, looks in one L3, all looks", *figures)
    both = totals["both"]
    assert both["together"] >= 0.9 * both["looks"] > 0
    # If each undid the other's moves, there would be many more than under either alone.
    assert both["migrations"] <= 2 * max(totals["kernel"]["migrations"], totals["plbd"]["migrations"])


def test_doctor_names_it(guest):
    checks = json.loads(guest.attempt("plbctl doctor --json")[1])["checks"]
    assert [check["state"] for check in checks if check["name"] == "sched_cache"] == ["note"]
