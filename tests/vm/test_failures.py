# SPDX-License-Identifier: GPL-2.0-or-later
"""The service dies, stalls, is misconfigured or runs out of room, and every mask comes back."""

import pytest

from live.rig import STEADY, WHILE_FORKING
from vm.guest import ALL_CPUS
from vm.system import DROP_IN, Puppet, await_true


@pytest.fixture
def puppet(guest):
    return Puppet(guest, "hog")


@pytest.fixture
def held(puppet, service):
    service.start(*STEADY)
    (hog,) = puppet.ask("hogs 1")
    service.await_held(hog)
    return hog


@pytest.mark.smoke
def test_after_sigkill_the_unit_restores_children_too_and_keeps_an_owners_mask(guest, service, puppet, held):
    (owned,) = puppet.ask("hogs 1")
    service.await_held(owned)
    # With settings that keep the next daemon from starting, only ExecStopPost can have restored.
    service.configure("thresholds.risk=50")
    pid = service.show("MainPID")
    guest.run(f"kill -STOP {pid}; taskset -pc 5-6 {owned}")
    children = [puppet.ask(f"{held} {birth}")[0] for birth in ("thread", "fork", "orphan")]
    assert set(guest.masks(*children)) == {guest.mask(held)}
    guest.run(f"kill -KILL {pid}")
    await_true(lambda: service.show("ActiveState") == "failed", "systemd gives up on the wrong settings")
    assert guest.masks(held, *children, owned) == [ALL_CPUS] * 4 + [{5, 6}]


def test_the_watchdog_ends_a_stopped_daemon(guest, service, held):
    service.configure("balancer.mode=off")
    service.crash("STOP")
    assert "Watchdog timeout" in service.log()
    assert guest.mask(held) == ALL_CPUS


def test_after_three_crashes_it_only_observes_until_it_is_restarted(guest, service, held):
    for _ in range(2):
        service.crash()
        service.await_held(held)
    service.crash()
    await_true(lambda: service.thread(held).get("observed"), "it is held on paper")
    assert guest.mask(held) == ALL_CPUS
    assert "only observing, after 3 crashes" in service.log()
    guest.run("systemctl restart plbd")
    service.await_held(held)


@pytest.mark.smoke
def test_a_failed_reload_keeps_the_service_and_its_settings(guest, service, held):
    pid = service.show("MainPID")
    service.configure("balancer.mode=off", "topology.cpus=7-3")
    assert guest.attempt("systemctl reload plbd")[0] != 0
    assert f"{DROP_IN}:4: " in service.log()
    service.await_ticks(2)
    assert (service.show("MainPID"), service.status()["mode"], len(guest.mask(held))) == (pid, "balance", 1)


def test_a_full_run_stops_new_leases_and_no_release(guest, service, puppet):
    fill = "cat /dev/zero >/run/filler || :"
    service.start("balancer.mode=off")
    guest.run(fill)
    service.reload(*STEADY)
    (hog,) = puppet.ask("hogs 1")
    service.await_reason(hog, "refused")
    assert guest.mask(hog) == ALL_CPUS
    guest.run("rm /run/filler")
    service.await_held(hog)

    guest.run(fill)
    service.configure("balancer.mode=off")
    service.crash()
    assert guest.mask(hog) == ALL_CPUS
    guest.run("rm /run/filler")
    service.reload(*STEADY)
    service.await_held(hog)
    guest.run(fill)
    service.stop()
    assert guest.mask(hog) == ALL_CPUS


def test_nothing_is_restored_onto_a_thread_that_reuses_a_tid(guest, service, puppet, held):
    (home,) = guest.mask(held)
    service.configure("balancer.mode=off")
    guest.run(f"kill -STOP {service.show('MainPID')}")
    puppet.ask(f"{held} exit")
    # The newcomer has the tid, and the very mask, that the journal has.
    guest.run(
        f"while [[ -e /proc/{held} ]]; do sleep 0.1; done; echo {held - 1} >/proc/sys/kernel/ns_last_pid\n"
        f"taskset -c {home} sleep 300 &>/dev/null & [[ $! == {held} ]]; echo $! >{puppet.cgroup}/cgroup.procs"
    )
    service.crash()
    assert guest.mask(held) == {home}


def test_a_fork_storm_leaves_the_service_answering_and_no_child_narrowed(guest, service, puppet, held):
    pid = service.show("MainPID")
    service.reload(*STEADY, *WHILE_FORKING)
    service.await_held(held)
    puppet.ask(f"{held} storm")
    await_true(lambda: service.status()["leases"]["children_repaired"] >= 50, "children are being repaired")
    assert service.show("MainPID") == pid
    service.stop()
    masks = puppet.masks()
    assert len(masks) > 5
    assert set(masks.values()) == {ALL_CPUS}
