# SPDX-License-Identifier: GPL-2.0-or-later
"""Our counts of migrations, against the kernel's own and perf's."""

import re

import pytest

from vm.system import Puppet, Unit, await_true

pytestmark = pytest.mark.each_kernel
MIGRATION_COST = "/sys/kernel/debug/sched/migration_cost_ns"


def kernel_count(guest, pid, name):
    return sum(int(line.split()[-1]) for line in guest.run(f"grep -h '{name} ' /proc/{pid}/task/*/sched").splitlines())


@pytest.fixture
def many_forced_migrations(guest):
    """An emulated thread has long been off its CPU whenever the balancer looks, so it would seldom be cache-hot."""
    guest.run(f"sysctl kernel.sched_schedstats=1; echo 20000000 >{MIGRATION_COST}")
    yield
    guest.run(f"sysctl kernel.sched_schedstats=0; echo 500000 >{MIGRATION_COST}")


@pytest.mark.smoke
def test_fexit_gives_the_kernels_forced_count_and_the_total_is_perfs(
    guest, service, many_forced_migrations, no_cache_balancing, record_figure
):
    puppet = Puppet(guest, "hogs", "AllowedCPUs=2-4")
    puppet.ask("hogs 5")
    pid = min(puppet.tids())
    guest.run(f"kill -STOP {pid}")
    # Under emulation a score is so slow that plbd would leave the network out of the program, as no real machine does.
    settings = "--set balancer.mode=observe --set sources.scoring=kernel"
    Unit(guest, "daemon", f"plbd --pid {pid} {settings}", "KillSignal=TERM")
    await_true(lambda: guest.attempt("plbctl status")[0] == 0, "the daemon answers")

    def counts():
        return [kernel_count(guest, pid, name) for name in ("nr_forced_migrations", "se.nr_migrations")]

    before = counts()
    window = f"kill -CONT {pid}; sleep 8; kill -STOP {pid}; sleep 1"
    traced = "perf stat -x, -a -e sched:sched_migrate_task --filter 'comm == \"puppet\"'"
    output = guest.run(f"LC_ALL=C {traced} -- perf stat -x, -e cpu-migrations -p {pid} -- sh -c '{window}'")
    perf_counted, perf_traced = (int(line.split(",")[0]) for line in output.splitlines())
    forced, total = (now - then for now, then in zip(counts(), before, strict=True))
    status = service.status()
    ours = status["migrations"]
    record_figure("forced: ours, the kernel's", ours["by_cause"]["forced"], forced)
    record_figure("all: ours, the kernel's, perf's traced and counted", ours["total"], total, perf_traced, perf_counted)
    assert (status["sources"]["verdicts"], status["sources"]["scoring"]) == ("fexit", "kernel")
    assert ours["by_cause"]["forced"] == forced > 0
    assert status["verdicts"]["forced"] >= forced
    assert status["verdicts"]["cache_hot"] > 0
    assert ours["total"] == total == perf_traced
    # cpu-migrations counts at the next switch-in, so two moves between runs count once. Forced pulls make that common.
    assert 0.5 * total <= perf_counted <= total


def test_the_service_has_verdicts_and_says_when_they_are_off(guest, service):
    service.start()
    assert re.search(r"Verdicts: +fexit", guest.run("plbctl status"))
    service.reload("sources.verdicts=no")
    status = service.status()
    assert (status["sources"]["verdicts"], status["sources"]["lacks"]["verdicts"]) == (
        "none",
        "sources.verdicts is off",
    )
    assert "verdicts" not in status
