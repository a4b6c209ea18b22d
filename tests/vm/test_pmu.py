# SPDX-License-Identifier: GPL-2.0-or-later
"""The hardware path, on QEMU's emulated PMU. Its IPC is a constant, so this proves the path and nothing about IPC."""

import json
import re

import numpy as np
import pytest

from inference import input_names, parse_predictions, predict_in_c
from vm import arm64
from vm.needs import need


@pytest.fixture(scope="module")
def rows():
    return np.random.default_rng(0).random((23, len(input_names())))


@pytest.fixture(scope="module")
def initrd(tmp_path_factory, rows):
    need("qemu-system-aarch64", f"{arm64.TRIPLET}-gcc", "mmdebstrap", "cpio")
    return arm64.prepare(tmp_path_factory.mktemp("arm64"), rows)


@pytest.fixture(scope="module")
def sections(initrd):
    return arm64.run_guest(initrd, cpus=1)


@pytest.fixture(scope="module")
def pair_sections(initrd):
    return arm64.run_guest(initrd, cpus=2)


def test_a_read_of_a_mask_waits_on_arm64(pair_sections):
    """The daemon has tried that on itself. This kernel cannot attach an fentry program."""
    assert json.loads(pair_sections["status"])["sources"]["mask_reads"] == "kprobe"


def test_user_mode_instructions_judge_a_trial(pair_sections, record_figure):
    (trial,) = json.loads(pair_sections["trials"])["groups"]
    rates = [arm["progress"] for arm in trial["arms"].values()]
    record_figure("emulated user-mode instructions a second: held, free", *map(round, rates))
    assert trial["signal"] == "instructions"
    # The guest's CPUs run 250 million instructions a second between them, some of those in the kernel.
    assert all(1e6 < rate < 250e6 for rate in rates)


def test_inference_with_neon_agrees_with_this_machines(sections, rows):
    assert parse_predictions(sections["predict"]).risks["neon"] == pytest.approx(
        predict_in_c(rows).risks["portable"], abs=1e-6
    )


def test_instructions_and_cycles_agree_with_perf_stat_and_ipc_reaches_the_policy(sections, record_figure):
    perf = {name: int(count) for count, name in re.findall(r"(?m)^(\d+),,(\w+),", sections["perf"])}
    counted = json.loads(sections["after"])["sources"]["counted"]
    for name in ("instructions", "cycles"):
        record_figure(f"emulated {name}: ours, perf's", round(counted[name]), perf[name])
        # Our counters open a tick or two after the thread turns busy.
        assert 0.95 * perf[name] <= counted[name] <= 1.001 * perf[name]

    statuses = [json.loads(text) for name, text in sections.items() if name.startswith("during")]
    assert (statuses[0]["sources"]["ipc"], statuses[0]["sources"]["activity"]) == ("perf", "bpf")
    # Without a reading the policy's reason is no_ipc, and after the least fall in one, no_room.
    seen = [thread for status in statuses for thread in status["threads"] if thread["reason"] == "ipc_steady"]
    assert seen
    assert seen[0]["ipc"] == pytest.approx(perf["instructions"] / perf["cycles"], rel=0.02)
