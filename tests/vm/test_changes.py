# SPDX-License-Identifier: GPL-2.0-or-later
"""The machine changes under a lease: CPUs go and come, and cpusets shrink and grow."""

import pytest

from live.rig import STEADY
from vm.guest import ALL_CPUS, L3_DOMAINS
from vm.system import Puppet, await_true

# From 6.2 the kernel remembers the mask that was asked for.
pytestmark = pytest.mark.each_kernel


def set_online(guest, online, cpus):
    guest.run("; ".join(f"echo {int(online)} >/sys/devices/system/cpu/cpu{cpu}/online" for cpu in cpus))


def await_domains(service, *domains):
    def found():
        return tuple(domain["cpus"] for domain in service.status()["topology"]["domains"])

    await_true(lambda: found() == domains, f"the domains are {domains}")


def test_a_cpu_comes_online_after_the_start_and_a_leased_domain_goes_offline(guest, service):
    set_online(guest, False, [7])
    service.start(*STEADY)
    await_domains(service, "0-3", "4-6")
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    service.await_held(hog)
    set_online(guest, True, [7])
    await_domains(service, "0-3", "4-7")

    def is_held_in_second_domain():
        mask = guest.mask(hog)
        if len(mask) == 1 and min(mask) < 4:
            guest.run(f"taskset -pc 5 {hog}; sleep 0.5; taskset -p 0xff {hog}")
        return len(mask) == 1 and min(mask) >= 4

    await_true(is_held_in_second_domain, "it is held in the domain that will go")
    set_online(guest, False, range(4, 8))
    await_domains(service, "0", "1", "2", "3")
    await_true(lambda: guest.mask(hog) < {0, 1, 2, 3}, "it is held on a CPU that is left")
    set_online(guest, True, range(4, 8))
    service.stop()
    assert guest.mask(hog) == ALL_CPUS


def test_a_thread_that_is_released_while_a_cpu_is_offline_gets_it_when_it_returns(guest, service):
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    set_online(guest, False, [7])
    service.start(*STEADY)
    service.await_held(hog)
    service.reload("balancer.mode=off")
    await_true(lambda: len(guest.mask(hog)) >= 7, "it is released")
    set_online(guest, True, [7])
    service.await_masks([hog], ALL_CPUS)


@pytest.mark.smoke
def test_a_released_thread_follows_its_cpuset_as_it_grows(guest, service):
    service.start(*STEADY)
    puppet = Puppet(guest, "hog", "AllowedCPUs=0-3")
    (hog,) = puppet.ask("hogs 1")
    service.await_held(hog)
    service.stop()
    assert guest.mask(hog) == {0, 1, 2, 3}
    puppet.set("AllowedCPUs=0-7")
    assert guest.mask(hog) == ALL_CPUS


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_cpuset_shrinks_under_a_lease_and_grows_again(guest, service, ending):
    # The lease must span several CPUs, which only a group's does, and must stand whatever a trial would find.
    service.start(*STEADY, "balancer.trials=no")
    puppet = Puppet(guest, "pair", "AllowedCPUs=0-7")
    pair = puppet.ask("pair")
    await_true(lambda: guest.masks(*pair) in ([cpus, cpus] for cpus in L3_DOMAINS), "the pair has an L3")
    if ending == "kill":
        service.configure("balancer.mode=off")
        guest.run(f"kill -STOP {service.show('MainPID')}")
    guest.run(f"echo 2-5 >{puppet.cgroup}/cpuset.cpus")
    if ending == "kill":
        service.crash()
    else:
        service.await_ticks(10)
        service.stop()
    assert set(guest.masks(*pair)) == {frozenset(range(2, 6))}
    guest.run(f"echo 0-7 >{puppet.cgroup}/cpuset.cpus")
    assert set(guest.masks(*pair)) == {ALL_CPUS}


def test_a_cpuset_that_keeps_changing_is_routine(guest, service):
    service.start(*STEADY)
    puppet = Puppet(guest, "hogs", "AllowedCPUs=0-7")
    hogs = puppet.ask("hogs 2")
    service.await_held(*hogs)
    guest.run(
        "for round in {1..4}; do for cpus in 0-3 4-7 2-5 6 0-7; do\n"
        f"echo $cpus >{puppet.cgroup}/cpuset.cpus; sleep 0.$((RANDOM % 4)); done; done"
    )
    assert service.status()["leases"]["taken"] > len(hogs)
    service.stop()
    assert set(guest.masks(*hogs)) == {ALL_CPUS}
    assert "cannot" not in service.log()
