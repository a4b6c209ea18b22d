# SPDX-License-Identifier: GPL-2.0-or-later
"""Partners that talk over the network. Each test has network namespaces of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

from live.rig import AT_ANY_RISK

RALLY = Path(__file__).with_name("rally.py")
CLIENT_SIDE = "nsenter -n -t $0 sh -ec 'ip address add 10.9.0.2/24 dev inner; ip link set inner up'"
VETH = "ip link add outer up type veth peer name inner netns $0; ip address add 10.9.0.1/24 dev outer"
BRIDGE = (
    "ip link add switch up type bridge; ip link add outer up master switch type veth peer name inner netns $0; "
    "ip link add port up master switch type veth peer name near; ip address add 10.9.0.1/24 dev near; "
    "ip link set near up"
)
GATEWAY = (
    "ip link add switch up type bridge; ip link add outer up master switch type veth peer name inner netns $0; "
    "ip address add 10.9.0.1/24 dev switch"
)
WAYS = {
    "TCP": ("tcp", "127.0.0.1"),
    "TCP on IPv6": ("tcp", "::1"),
    "UDP": ("udp", "127.0.0.1"),
    "UDP on IPv6": ("udp", "::1"),
    "veth": ("tcp", "10.9.0.1", f"{VETH}; {CLIENT_SIDE}"),
    "a veth to its bridge": ("tcp", "10.9.0.1", f"{GATEWAY}; {CLIENT_SIDE}"),
    "two veths and a bridge": ("udp", "10.9.0.1", f"{BRIDGE}; {CLIENT_SIDE}"),
}


@pytest.fixture
def start_rally(needs_bpf, start_load):
    def start(*arguments, setup="true", beside="true"):
        inside = ("unshare", "--net", "sh", "-ec")
        tried = subprocess.run([*inside, f"ip link set lo up; {setup}"], capture_output=True, text=True)
        if tried.returncode != 0:
            pytest.skip(f"this kernel cannot make that network: {tried.stderr.strip()}")
        script = f'ip link set lo up; {setup}; {beside} & exec "$@"'
        *words, last = (*inside, script, "sh", sys.executable, RALLY, *arguments)
        load = start_load(prefix=words, program=last)
        load.ask("")
        return load

    return start


@pytest.mark.parametrize("way", WAYS)
def test_partners_are_found_and_their_messages_are_progress(start_rally, start_daemon, way):
    load = start_rally(*WAYS[way], setup="ip link add probe type veth; ip link delete probe")
    trial = start_daemon(load).await_trials()[0]
    assert sorted(trial["threads"]) == sorted(load.tids)
    is_timed = WAYS[way][0] == "tcp"
    assert (trial["signal"], trial["serves"]) == ("requests" if is_timed else "messages", is_timed)
    assert [arm["delay"] is not None for arm in trial["arms"].values()] == [is_timed] * 2


def test_packets_that_arrive_by_interrupt_make_no_edge_but_answers_are_progress(start_rally, start_daemon):
    """A delayed packet is delivered by a timer, as one from a NIC is by an interrupt, often while a hog is running."""
    hogs = "sha256sum /dev/zero & sha256sum /dev/zero"
    delay = "tc qdisc add dev lo root tbf rate 1mbit burst 60 limit 1000"
    load = start_rally("udp", "127.0.0.1", setup=delay, beside=hogs)
    daemon = start_daemon(load, *AT_ANY_RISK, "thresholds.min_busy=0")
    for trial in daemon.await_trials():
        # A packet that finds the link free is delivered at once, so the two may still be seen to talk.
        assert set(trial["threads"]) <= set(load.tids)
        assert trial["signal"] == "messages"
    threads = daemon.status()["threads"]
    groups = [thread["group"] for thread in threads]
    assert [groups.count(thread["group"]) for thread in threads if thread["name"] == "sha256sum"] == [1, 1]
