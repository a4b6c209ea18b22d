# SPDX-License-Identifier: GPL-2.0-or-later
"""Install, enable, change a threshold, reload, and perf stat shows the difference.

The guests are emulated: these are counts of what the kernel did, and say nothing about caches or speed."""

import json
import re

import pytest

from live.rig import AT_ANY_WAIT
from vm.guest import ALL_CPUS, L3_DOMAINS, parse_cpus
from vm.system import INSTALL, Puppet, Unit, await_true

pytestmark = pytest.mark.each_kernel
WINDOW_SECONDS = 20
# In a guest, starting perf keeps a CPU busy for seconds. That crowds a home, and the guard then lets go for a while.
SETTLING_SECONDS = 12
ACROSS_L3 = '((orig_cpu < 4 && dest_cpu >= 4) || (orig_cpu >= 4 && dest_cpu < 4)) && comm == "hackbench"'


def perf_stat(guest, options, settle=0, tids=()):
    """The count, and the masks of `tids` at the end of the window. No program is started meanwhile."""
    show = "".join(f'; echo "$(</proc/{tid}/status)"' for tid in tids)
    wait = f"sleep {settle + WINDOW_SECONDS}{show}"
    output = guest.run(f"LC_ALL=C perf stat -x, --delay {1000 * settle} {options} -- bash -c '{wait}'")
    masks = [parse_cpus(text) for text in re.findall(r"^Cpus_allowed_list:\s*(.*)", output, re.MULTILINE)]
    return int(re.search(r"^(\d+),", output, re.MULTILINE)[1]), masks


def set_risk(guest, risk):
    guest.run(f"sed -i -E 's/^#?risk =.*/risk = {risk}/' /etc/plbd/plbd.conf")


def test_install_enable_change_reload_and_count(guest, service, record_figure):
    guest.run(f"dpkg --purge plbd; cd /lab; {INSTALL} ./plbd_*.deb")
    assert (service.show("UnitFileState"), service.show("ActiveState")) == ("disabled", "inactive")
    set_risk(guest, 1)
    try:
        guest.run("systemctl enable --now plbd")
        status = service.status()
        assert (status["mode"], status["sources"]["activity"]) == ("balance", "bpf")
        assert status["topology"]["level"] == "l3"
        assert [domain["cpus"] for domain in status["topology"]["domains"]] == ["0-3", "4-7"]
        hogs = Puppet(guest, "hogs").ask("hogs 12")
        count = f"-e cpu-migrations -t {','.join(map(str, hogs))}"
        without, _ = perf_stat(guest, count)
    finally:
        set_risk(guest, "")
    guest.run("systemctl reload plbd")
    service.await_held(*hogs)
    with_plbd, _ = perf_stat(guest, count, settle=SETTLING_SECONDS // 2)
    record_figure("emulated migrations of 12 CPU-bound threads", without, with_plbd)
    assert with_plbd <= 0.5 * without
    service.stop()
    assert set(guest.masks(*hogs)) == {ALL_CPUS}


def test_the_service_tries_a_pair_by_its_messages(guest, service):
    service.start()
    pair = Puppet(guest, "pair").ask("rally")

    def tried():
        return [
            group for group in json.loads(guest.run("plbctl trials --json"))["groups"] if pair[0] in group["threads"]
        ]

    await_true(tried, "the pair has been tried")
    assert tried()[0]["signal"] == "messages"
    service.stop()
    assert set(guest.masks(*pair)) == {ALL_CPUS}


def test_communicating_groups_end_up_in_one_l3_each(guest, service, no_cache_balancing, record_figure):
    service.start("balancer.mode=off")
    groups = [Unit(guest, name, "hackbench -p -T -g 1 -f 2 -l 1000000000") for name in ("a", "b")]
    count = f"-a -e sched:sched_migrate_task --filter '{ACROSS_L3}'"
    without, _ = perf_stat(guest, count)
    # The first thread of each only waits for the other four.
    workers = [tid for group in groups for tid in sorted(group.tids())[1:]]
    # What a trial finds under emulation is chance.
    service.reload("balancer.trials=no", *AT_ANY_WAIT)
    with_plbd, masks = perf_stat(guest, count, SETTLING_SECONDS, workers)
    record_figure("emulated migrations of two groups across L3s", without, with_plbd)
    assert without > 0
    assert with_plbd <= 0.2 * without
    assert {frozenset().union(*masks[:4]), frozenset().union(*masks[4:])} == set(L3_DOMAINS)


def test_sixteen_threads_of_one_process_are_not_squeezed(guest, service):
    service.start("thresholds.risk=0", "balancer.group_by=process")
    hogs = Puppet(guest, "hogs").ask("hogs 16")
    service.await_reason(hogs[0], "too_big")
    await_true(lambda: set(guest.masks(*hogs)) == {ALL_CPUS}, "all are free")
    service.reload("thresholds.risk=0")
    service.await_held(*hogs)
    await_true(lambda: frozenset().union(*guest.masks(*hogs)) == ALL_CPUS, "every CPU has a thread")
