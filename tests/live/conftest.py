# SPDX-License-Identifier: GPL-2.0-or-later
"""Fixtures for tests that run real processes. plbd manages only processes that a test has started."""

import os
import subprocess

import pytest

from live.rig import WITHOUT_BPF, Daemon, Load, bpf_lack
from support import PLBCTL


@pytest.fixture(autouse=True)
def two_cpus():
    """Confines the test and its children to two CPUs, so that three busy threads are a crowd on any machine."""
    original = os.sched_getaffinity(0)
    if len(original) < 2:
        pytest.skip("balancing needs two CPUs")
    os.sched_setaffinity(0, sorted(original)[:2])
    yield set(sorted(original)[:2])
    os.sched_setaffinity(0, range(8192) if len(original) == os.cpu_count() else original)


@pytest.fixture
def needs_bpf():
    if lack := bpf_lack():
        pytest.skip(lack)


@pytest.fixture
def needs_root():
    if os.geteuid() != 0:
        pytest.skip("this needs root")


@pytest.fixture(params=["bpf", "proc"])
def source(request):
    """The settings that select each source of scheduler activity in turn."""
    if request.param == "bpf":
        request.getfixturevalue("needs_bpf")
    return () if request.param == "bpf" else WITHOUT_BPF


@pytest.fixture
def start_load():
    loads = []

    def start(*commands, **options):
        loads.append(Load(**options))
        for command in commands:
            loads[-1].ask(command)
        return loads[-1]

    yield start
    for load in loads:
        load.close()


@pytest.fixture
def start_daemon(tmp_path, two_cpus):
    daemons = []

    def start(load, *settings, directory=None, **options):
        domains = "topology.domains=" + " ".join(map(str, sorted(two_cpus)))
        directory = directory or tmp_path / f"run{len(daemons)}"
        daemons.append(Daemon(load, directory, [domains, *settings], **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.close()


@pytest.fixture
def start_compare():
    processes = []

    def start(*arguments):
        processes.append(subprocess.Popen([PLBCTL, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
        process.communicate()
