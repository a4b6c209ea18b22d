# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl model, the daemon's score of its forecasts, and plb-model retrain."""

import json
import os
import shutil

import pytest

from live.rig import Load
from live.test_operator import ask, ask_json
from support import BUILD, SAMPLES, eventually
from unit.test_plb_model import plb_model

SPELLS = """
sha256sum /dev/zero &
hackbench -p -T -g 1 -f 4 -l 1000000000 &
while sleep 0.4; do kill -STOP $!; sleep 0.8; kill -CONT $!; done
"""


def constant_model(path, logit):
    layers = [{"weights": [[0]], "bias": [logit]}]
    members = {"format": "plbd-model", "version": 1, "features": ["run"], "mean": [0], "scale": [1]}
    path.write_text(json.dumps(members | {"networks": {"forced": layers, "any": layers}, "card": {"note": "\x1b[2J"}}))
    return path


@pytest.fixture
def chatter():
    """Training needs threads that migrate and threads that stay: spells of hackbench, and a lone hog between them."""
    if not shutil.which("hackbench"):
        pytest.skip("hackbench is not installed")
    # Niced, to leave the CPUs to training when it comes.
    load = Load(SPELLS, prefix=("nice", "-n", "19", "sh", "-c"))
    yield load
    load.close()


def test_a_model_is_swapped_in_place_kept_over_a_restart_and_reset(start_load, start_daemon, tmp_path):
    load = start_load("hogs 1")
    settings = ("balancer.mode=observe", "sources.forecast=model")
    daemon = start_daemon(load, *settings)

    def await_risk(risk):
        eventually(
            lambda: daemon.thread(load.tids[0]).get("risk") == pytest.approx(risk, abs=1e-4), f"the risk is {risk}"
        )

    assert ask_json(daemon, "model", "show")["card"]["saw_ipc"] is False
    assert "Note:        \\x1b[2J" in ask(daemon, "model", "load", constant_model(tmp_path / "half.json", 0)).stdout
    await_risk(0.5)
    sample = (SAMPLES / "model-v2.json").read_text()
    damaged = {
        "cut short": sample[:200],
        'no feature "pid"': sample.replace('"wait"', '"pid"'),
        "whole numbers": sample.replace("[0, 1, 1,", "[3, 1, 1,"),
    }
    for cause, text in damaged.items():
        (tmp_path / "bad.json").write_text(text)
        assert cause in ask(daemon, "model", "load", tmp_path / "bad.json", expect=1).stderr
    assert ask_json(daemon, "model", "load", SAMPLES / "balancer-model-v1.json")["balancer"]["path"]
    ask(daemon, "reload")
    daemon.await_ticks(2)
    await_risk(0.5)

    daemon.kill()
    daemon = start_daemon(
        load, *settings, f"sources.model={constant_model(tmp_path / 'set.json', 1)}", directory=daemon.directory
    )
    await_risk(0.5)
    assert ask_json(daemon, "model", "reset")["balancer"]["path"] is None
    await_risk(0.73106)
    assert not list(daemon.directory.glob("*.json"))


def test_a_stored_model_that_is_damaged_does_not_stop_the_start(start_load, start_daemon, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "model.json").write_text("{")
    daemon = start_daemon(start_load(), arguments=("--state-dir", tmp_path / "state"))
    assert "plbctl model reset" in daemon.log
    assert daemon.status()["sources"]["model"] == "built-in"


def count_outcomes(daemon):
    return ask_json(daemon, "model", "show")["learned"]["any"]["outcomes"]


def test_what_is_learned_outlasts_a_restart_and_a_reload_but_not_a_reset_or_another_model(
    start_load, start_daemon, tmp_path
):
    (state := tmp_path / "state").mkdir()
    load = start_load("hogs 3")

    def start():
        return start_daemon(load, "balancer.mode=observe", arguments=("--state-dir", state))

    daemon = start()
    eventually(lambda: count_outcomes(daemon) > 100, "it has learned")
    ask(daemon, "pause")
    learned = ask_json(daemon, "model", "show")["learned"]["any"]
    assert f"from {learned['outcomes']} outcomes; most from" in ask(daemon, "model", "show").stdout
    daemon.stop()
    daemon = start()
    ask(daemon, "reload")
    ask(daemon, "model", "load", SAMPLES / "balancer-model-v1.json")
    assert ask_json(daemon, "model", "show")["learned"]["any"] == learned
    assert ask_json(daemon, "model", "load", SAMPLES / "model-v2.json")["learned"]["any"]["outcomes"] == 0
    daemon.stop()
    daemon = start()
    assert (count_outcomes(daemon), (state / "learned.json").exists()) == (0, True)
    ask(daemon, "model", "reset")
    daemon.stop()
    assert (count_outcomes(start()), [path.name for path in state.iterdir()]) == (0, ["paused"])


def test_a_damaged_file_of_what_was_learned_does_not_stop_the_start(start_load, start_daemon, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "learned.json").write_text((SAMPLES / "learned-v1.json").read_text()[:100])
    daemon = start_daemon(start_load(), arguments=("--state-dir", tmp_path / "state"))
    assert "learning starts afresh" in daemon.log


def observe_with_a_sure_model(start_daemon, load, tmp_path):
    return start_daemon(load, "balancer.mode=observe", f"sources.model={constant_model(tmp_path / 'sure.json', 8)}")


def test_a_poor_model_is_set_aside(start_load, start_daemon, tmp_path, needs_bpf):
    # A thread with a CPU to itself seldom migrates on any machine, so a model that is sure of it is wrong.
    daemon = observe_with_a_sure_model(start_daemon, start_load("hogs 1"), tmp_path)
    eventually(lambda: daemon.status()["forecast"]["any"]["using"] == "rule", "the rule is used", seconds=60, pause=0.1)
    score = daemon.status()["forecast"]["any"]
    assert score["model_error"] > score["rule_error"]
    assert "worse than the simple rule" in daemon.log
    ask(daemon, "reload")
    daemon.await_ticks(2)
    assert "any migrations by the rule" in ask(daemon, "status").stdout


def test_retrain_loads_its_model_only_if_that_is_better(chatter, start_daemon, tmp_path, monkeypatch, needs_bpf):
    daemon = observe_with_a_sure_model(start_daemon, chatter, tmp_path)
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    options = ("--output", tmp_path / "new.json", "--runtime-dir", daemon.directory)
    outcome = json.loads(plb_model("retrain", "--json", "--duration", "1500ms", *options).stdout)
    assert outcome["new"]["any"]["rows"] == outcome["current"]["any"]["rows"] > 0
    # So short a recording may well give no better model, and then it must not be loaded.
    assert (ask_json(daemon, "model", "show")["card"].get("workloads") == ["local"]) == outcome["loaded"]
    assert "--duration soon" in plb_model("retrain", "--duration", "soon", *options, expect=1).stderr
    assert not daemon.status()["paused"]
