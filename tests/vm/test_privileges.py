# SPDX-License-Identifier: GPL-2.0-or-later
"""What the service may do, and what an ordinary user may do to it."""

import json
import re

import pytest

from live.rig import STEADY
from vm.guest import ALL_CPUS
from vm.system import Puppet, Unit, as_user, await_true

SOCKET = "UNIX-CONNECT:/run/plbd/control.sock"


@pytest.mark.smoke
def test_systemd_rates_the_unit_3_or_better(guest, record_figure):
    assert guest.run("systemd-analyze verify --man=no plbd.service") == ""
    exposure = re.search(r"exposure level for plbd.service: ([\d.]+)", guest.run("systemd-analyze security plbd"))
    record_figure("exposure", exposure[1])
    assert float(exposure[1]) <= 3


def test_each_of_the_units_capabilities_is_needed(guest, service):
    service.configure(*STEADY, "sources.verdicts=no")
    guest.run("install -o alice -m 700 /lab/puppet /home/alice")
    (hog,) = Puppet(guest, "hog", "User=alice", program="/home/alice/puppet").ask("hogs 1")
    needs = {
        "cap_sys_nice": lambda: service.thread(hog).get("reason") == "refused",
        "cap_sys_ptrace": lambda: service.thread(hog).get("reason") == "unexamined",
        "cap_sys_admin": lambda: "CAP_SYS_ADMIN" in service.status()["sources"]["lacks"]["ipc"],
    }
    assert set(service.show("CapabilityBoundingSet").split()) == set(needs)
    for missing, shows_lack in needs.items():
        # The narrower two would do for BPF, but Debian does not let them open perf events.
        kept = {*needs, *(["cap_bpf", "cap_perfmon"] if missing == "cap_sys_admin" else [])} - {missing}
        daemon = Unit(
            guest,
            "daemon",
            "plbd --system",
            f"CapabilityBoundingSet={' '.join(kept)}",
            "Type=notify",
            "KillSignal=TERM",
        )
        assert service.status()["sources"]["activity"] == "bpf"
        await_true(shows_lack, f"the lack of {missing} shows")
        daemon.stop()


def test_a_user_reads_the_status_and_learns_nothing_that_proc_hides(guest, service):
    service.start(*STEADY)
    puppet = Puppet(guest, "secret", "User=alice")
    (hog,) = puppet.ask("hogs 1")
    puppet.ask(f"name {hog} secret")
    service.await_held(hog)
    assert json.loads(guest.run(f"{as_user('bob')} plbctl status --json"))["reasons"]
    guest.run("mount -o remount,hidepid=invisible /proc")
    try:
        text = guest.run(f"{as_user('bob')} plbctl status --json")
        assert service.thread(hog)["name"] == "secret"
    finally:
        guest.run("mount -o remount,hidepid=off /proc")
    status = json.loads(text)
    assert status["leases"]["active"] >= 1
    assert ("threads" in status, status["reasons"], status["leases"]["actions"]) == (False, {}, {})
    assert not re.search("secret|alice|puppet", text)
    assert guest.run(f"{as_user('bob')} find /run/plbd -type f -readable") == ""


def test_users_can_change_nothing_and_stall_nothing(guest, service):
    service.start(*STEADY)
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    service.await_held(hog)
    service.configure("balancer.mode=off")
    for command in ("reload", "suspend", "resume"):
        assert "only root may" in guest.run(
            f"""echo '{{"command": "{command}"}}' | {as_user("bob")} socat -t 9 - {SOCKET}"""
        )
    for command in ("plbctl restore", "plbd --system", "flock /run/plbd/lock true", "touch /run/plbd/plbd.conf"):
        assert guest.attempt(f"{as_user('bob')} {command}")[0] != 0
    assert len(guest.mask(hog)) == 1

    # perl comes with perf. Each flood keeps the socket's queue full of connections that say nothing.
    flood = (
        "use Socket; for (;;) { socket(my $s, AF_UNIX, SOCK_STREAM | 2048, 0) or next; "
        'push @open, $s if connect($s, pack_sockaddr_un("/run/plbd/control.sock")); shift @open if @open > 200 }'
    )
    guest.run(f"echo '{flood}' >/dev/shm/flood")
    floods = [Unit(guest, user, "perl /dev/shm/flood", f"User={user}") for user in ("alice", "bob")]
    await_true(lambda: guest.attempt(f"{as_user('bob')} plbctl status")[0] != 0, "the flood crowds out its own user")
    service.await_ticks(5)
    guest.run("systemctl reload plbd")
    service.await_masks([hog], ALL_CPUS)
    for unit in floods:
        unit.stop()
    await_true(lambda: guest.attempt(f"{as_user('bob')} plbctl status")[0] == 0, "users are served again")
