# SPDX-License-Identifier: GPL-2.0-or-later
"""A server in a guest with two L3s, whose clients are outside the guest, behind a NIC that leads only to this machine's
loopback. It is emulated, so these show what is measured and where threads are put, and not what that gains."""

import json
import socket
import statistics
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest

from vm.guest import L3_DOMAINS, parse_cpus
from vm.system import Unit, await_true

NETWORK = """
modprobe virtio_net
cd /sys/class/net/eth0
ip address replace 10.0.2.15/24 dev eth0
ip link set eth0 up
for interrupt in $(ls device/../msi_irqs); do echo 5 >/proc/irq/$interrupt/smp_affinity_list; done
"""
# A process for each connection, which counts as far as a request says before it answers.
SCRIPT = "while read -r count; do for ((i = 0; i < count; i++)); do :; done; echo; done"
SERVER = "socat TCP-LISTEN:7000,fork,reuseaddr,nodelay EXEC:'bash /dev/shm/serve',nofork"
RECENT = """echo '{"command": "recent"}' | socat -t 10 - UNIX:/run/plbd/owner.sock"""


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


@pytest.fixture
def guest(boot, kernel, port):
    backend = f"user,id=outside,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:7000"
    guest = boot(kernel, devices=("-netdev", backend, "-device", "virtio-net,netdev=outside,romfile="))
    guest.run(f"echo '{SCRIPT}' >/dev/shm/serve; {NETWORK}")
    Unit(guest, "server", SERVER)
    await_true(lambda: guest.run("ss -Hlt sport 7000"), "the server listens")
    return guest


@contextmanager
def clients(port, count, work, pause):
    """Gives the list of the requests' times, which grows meanwhile."""
    times, ends = [], threading.Event()

    def call(stream):
        while not ends.wait(pause):
            began = time.monotonic()
            stream.sendall(b"%d\n" % work)
            assert stream.recv(1)
            times.append(time.monotonic() - began)

    with ExitStack() as exits:
        for _ in range(count):
            thread = threading.Thread(
                target=call, args=[exits.enter_context(socket.create_connection(("127.0.0.1", port), 60))]
            )
            thread.start()
            exits.callback(thread.join)
        exits.callback(ends.set)
        yield times


def await_homes(guest, plan):
    """Those that the plan has been tried on. One that loses rests for long, and under emulation that is chance."""

    def find():
        trials = json.loads(guest.run(f"plbctl model reset >/dev/null; sleep 8; {RECENT}"))["trials"]
        return [parse_cpus(trial["home"]) for trial in trials if trial["plan"] == plan and trial["home"]]

    return await_true(find, f"the plan {plan} has been tried", seconds=150)


def test_requests_from_a_nic_are_timed_and_their_server_is_tried_beside_its_interrupt(
    guest, service, port, record_figure
):
    service.start()
    with clients(port, 2, work=20, pause=0.005) as times:
        assert set(await_homes(guest, "interrupt")) <= {frozenset([5]), L3_DOMAINS[1]}
        times.clear()
        time.sleep(10)
        (server,) = await_true(lambda: service.status()["servers"], "the server is listed")
    client = statistics.median(times)
    record_figure(
        "emulated p50 in microseconds: in the server, the client's", round(1e6 * server["p50"]), round(1e6 * client)
    )
    # The emulated network is in the client's time alone.
    assert 0.4 * client < server["p50"] < 1.15 * client


def test_a_servers_processes_are_tried_on_a_few_cpus_of_one_cache(guest, service, port):
    # With packets steered to all CPUs, there is no interrupt to stay beside.
    guest.run("echo ff >/sys/class/net/eth0/queues/rx-0/rps_cpus")
    try:
        service.start()
        with clients(port, 12, work=20, pause=0.04):
            homes = await_homes(guest, "width")
    finally:
        guest.run("echo 0 >/sys/class/net/eth0/queues/rx-0/rps_cpus")
    assert 2 <= len(homes[0]) < 8
    assert len(homes[0]) > 4 or any(homes[0] <= cache for cache in L3_DOMAINS)
