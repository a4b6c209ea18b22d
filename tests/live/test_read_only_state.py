# SPDX-License-Identifier: GPL-2.0-or-later
"""A state directory that has turned read-only does not keep the daemon paused, or on a loaded model."""

import json
import shutil

import pytest

from live.rig import STEADY, WITHOUT_BPF, await_held, with_mounts
from live.test_operator import ask, ask_json
from support import SAMPLES

STORED = {"model.json": "model-v1.json", "balancer-model.json": "balancer-model-v1.json"}


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def start_read_only(start_daemon, state):
    prefix = with_mounts('mount --bind -o ro "$0" "$0"', state)
    return lambda load: start_daemon(load, *STEADY, *WITHOUT_BPF, prefix=prefix, arguments=("--state-dir", state))


def test_with_nothing_stored_there_is_nothing_to_warn_of(start_read_only, start_load):
    load = start_load("hogs 1")
    daemon = start_read_only(load)
    assert "only until it restarts" in ask(daemon, "pause", expect=1).stderr
    assert daemon.status()["paused"]
    resumed = ask(daemon, "resume")
    assert (resumed.stdout, resumed.stderr) == ("Resumed.\n", "")
    await_held(*load.tids)
    assert ask(daemon, "model", "reset").stderr == ""


def test_a_stored_pause_is_ended_and_said_to_return(start_read_only, start_load, state):
    (state / "paused").touch()
    load = start_load("hogs 1")
    daemon = start_read_only(load)
    resumed = ask(daemon, "resume")
    assert resumed.stdout == "Resumed.\n"
    assert f"paused again when it restarts: cannot remove {state}/paused: Read-only" in resumed.stderr
    await_held(*load.tids)
    assert ask_json(daemon, "pause")["paused"]


def test_stored_models_are_dropped_and_said_to_return(start_read_only, start_load, state):
    for name, sample in STORED.items():
        shutil.copy(SAMPLES / sample, state / name)
    daemon = start_read_only(start_load())
    assert daemon.status()["sources"]["model"] == str(state / "model.json")
    reset = ask(daemon, "model", "reset", "--json")
    models = json.loads(reset.stdout)
    assert (models["path"], models["balancer"]["path"], daemon.status()["sources"]["model"]) == (None, None, "built-in")
    assert "will return when plbd reloads or restarts" in models["warning"]
    assert all(f"cannot remove {state / name}" in reset.stderr for name in STORED)
