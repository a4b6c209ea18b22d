# SPDX-License-Identifier: GPL-2.0-or-later
"""What is put back into cpufreq, on a tree whose limits behave as the kernel's do."""

import itertools
import json
import time
from pathlib import Path

import pytest

from plb_tune import TuneError, journal, session
from plb_tune.controls import FileControl
from plb_tune.request import Request

LOWEST, HIGHEST = 800_000, 3_000_000
NO_REQUESTS = {"scaling_max_freq": 2**31 - 1, "scaling_min_freq": 0}
LAG_SECONDS = 0.05


class Policy:
    """A write sets a request. A read gives the limit in force, which follows a little later."""

    def __init__(self, folder, heat_cap=HIGHEST, **requests):
        self.heat_caps = itertools.repeat(heat_cap)
        self.requests = NO_REQUESTS | requests
        self.applied = dict(self.requests)
        self.written_at = 0
        folder.mkdir(parents=True)
        for name, value in {"cpuinfo_min_freq": LOWEST, "cpuinfo_max_freq": HIGHEST, **self.requests}.items():
            (folder / name).write_text(f"{value}\n")

    def read(self, name):
        if time.monotonic() >= self.written_at + LAG_SECONDS:
            self.applied = dict(self.requests)
        cap = min(self.applied["scaling_max_freq"], next(self.heat_caps))
        floor = min(max(self.applied["scaling_min_freq"], LOWEST), cap)
        limits = {"scaling_max_freq": cap, "scaling_min_freq": floor}
        return str((limits | {"cpuinfo_min_freq": LOWEST, "cpuinfo_max_freq": HIGHEST})[name])

    def write(self, name, value):
        self.requests[name] = int(value)
        self.written_at = time.monotonic()


class Machine:
    def __init__(self, root):
        self.root = root
        self.runtime = root / "runtime"
        self.policies = {}
        self.now = 0

    def sleep(self, seconds):
        self.now += seconds

    def add(self, **state):
        folder = self.root / f"sys/devices/system/cpu/cpufreq/policy{len(self.policies)}"
        self.policies[folder] = Policy(folder, **state)
        return self.policies[folder]

    def read(self, control):
        return self.policies[Path(control.path).parent].read(Path(control.path).name)

    def write(self, control, value):
        self.policies[Path(control.path).parent].write(Path(control.path).name, value)

    def tuning(self):
        request = Request(["true"], str(self.root), knobs=["cpufreq"], root=str(self.root))
        return session.prepared(request, session.Manner(self.runtime, False, False, False, False))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setattr(FileControl, "read", lambda control: machine.read(control))
    monkeypatch.setattr(FileControl, "write", lambda control, value: machine.write(control, value))
    monkeypatch.setattr(time, "monotonic", lambda: machine.now)
    monkeypatch.setattr(time, "sleep", machine.sleep)
    return machine


@pytest.mark.parametrize("ending", ["exit", "default trial", "restore", "next run"])
def test_each_policy_gets_its_own_requests_back(machine, ending):
    policies = [
        machine.add(),
        machine.add(heat_cap=2_000_000),
        machine.add(scaling_max_freq=2_000_000, scaling_min_freq=1_500_000),
        machine.add(scaling_max_freq=1_800_000, heat_cap=2_400_000),
    ]
    before = [dict(policy.requests) for policy in policies]
    with machine.tuning() as measurement:
        measurement.apply((1, 1))
        assert all(policy.requests["scaling_max_freq"] < 1_500_000 for policy in policies)
        if ending == "default trial":
            measurement.apply(tuple(knob.values.index(knob.default) for knob in measurement.knobs))
        if ending != "exit":
            measurement.journal.keep()
    if ending == "restore":
        journal.recover(machine.runtime, even_if_kept=True)
    if ending == "next run":
        with machine.tuning() as measurement:
            measurement.apply((1, 1))
    assert [policy.requests for policy in policies] == before


@pytest.mark.parametrize(("heat_cap", "warns"), [(HIGHEST, False), (2_000_000, True)])
def test_a_limit_that_may_be_hidden_is_warned_of(machine, capsys, heat_cap, warns):
    machine.add(scaling_max_freq=2_500_000, heat_cap=heat_cap)
    with machine.tuning():
        assert ("holds cpufreq.max_khz at 2000000" in capsys.readouterr().err) == warns


def test_nothing_is_written_while_a_cap_keeps_changing(machine):
    policy = machine.add(scaling_max_freq=2_500_000)
    policy.heat_caps = itertools.cycle([2_000_000, 2_200_000])
    with pytest.raises(TuneError, match="keeps changing"), machine.tuning():
        pass
    assert policy.requests == NO_REQUESTS | {"scaling_max_freq": 2_500_000}


def test_a_journal_that_holds_a_limit_as_it_was_read_is_restored(machine):
    policy = machine.add(scaling_max_freq=LOWEST)
    (folder,) = machine.policies
    entry = {"kind": "file", "control": {"path": str(folder / "scaling_max_freq")}, "original": "2500000"}
    machine.runtime.mkdir(mode=0o700)
    stored = {"format": "plb-tune journal", "version": 1, "kept": False, "entries": [entry]}
    (machine.runtime / "journal.json").write_text(json.dumps(stored))
    journal.recover(machine.runtime, even_if_kept=False)
    assert policy.requests["scaling_max_freq"] == 2_500_000
