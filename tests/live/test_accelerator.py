# SPDX-License-Identifier: GPL-2.0-or-later
"""The daemon with the real plb-accel, and what status and doctor say of it."""

import signal

import pytest

from accel import rig
from live.test_model_swap import constant_model
from live.test_operator import ask, ask_json
from support import DEFAULTS, eventually


@pytest.fixture
def listener(tmp_path):
    if reason := rig.lack():
        pytest.skip(reason)
    listener = rig.Listener(tmp_path / "socket")
    yield listener
    listener.close()


@pytest.fixture
def start(start_load, start_daemon, tmp_path):
    def start(*settings, **options):
        load = start_load("hogs 1")
        common = (
            "balancer.mode=observe",
            "sources.forecast=model",
            f"sources.accelerator_socket={tmp_path / 'socket'}",
        )
        return load, start_daemon(load, *common, *settings, **options)

    return start


def await_accelerator(daemon, condition, what):
    def look():
        accelerator = daemon.status()["accelerator"]
        return accelerator if accelerator and condition(accelerator) else None

    return eventually(look, what, seconds=120, pause=0.05)


def diagnose(daemon):
    checks = ask_json(daemon, "doctor", *DEFAULTS, "--watch", "0s")["checks"]
    return next((check for check in checks if check["name"] == "accelerator"), None)


def test_it_is_off_unless_asked_for_and_follows_a_reload(listener, start, tmp_path):
    settings = tmp_path / "plbd.conf"
    settings.touch()
    _, daemon = start(config=settings)
    daemon.await_ticks(3)
    assert (daemon.status()["accelerator"], diagnose(daemon), listener.helpers) == (None, None, [])
    settings.write_text("[sources]\naccelerator = auto\n")
    ask(daemon, "reload")
    # One thread is below any crossover.
    accelerator = await_accelerator(daemon, lambda now: now["costs"], "it is measured")
    assert (accelerator["using"], accelerator["batches"]) == ("cpu", 0)
    for text in (ask(daemon, "status").stdout, diagnose(daemon)["finding"]):
        assert "the CPU scores batches of" in text
        assert f" us on {accelerator['device']}, and " in text
    settings.write_text("")
    ask(daemon, "reload")
    eventually(lambda: daemon.status()["accelerator"] is None, "it is off")
    assert {helper.wait(60) for helper in listener.helpers} == {0}


def test_a_new_model_is_measured_anew_and_a_stopped_helper_stops_no_tick(listener, start, tmp_path):
    load, daemon = start("sources.accelerator=always", "sources.accelerator_wait=1s")
    first = await_accelerator(daemon, lambda now: now["batches"] > 0, "it scores")
    assert diagnose(daemon)["state"] == "ok"
    ask(daemon, "model", "load", constant_model(tmp_path / "half.json", 0))
    second = await_accelerator(daemon, lambda now: now["costs"] not in ([], first["costs"]), "it is measured again")
    await_accelerator(daemon, lambda now: now["batches"] > second["batches"], "it scores with the new model")
    assert daemon.thread(load.tids[0])["risk"] == pytest.approx(0.5)
    assert listener.helpers[0].wait(60) == 0

    listener.helpers[-1].send_signal(signal.SIGSTOP)
    eventually(lambda: "did not answer within 1000 ms" in daemon.log, "the wait is over")
    daemon.await_ticks(3)
    assert daemon.thread(load.tids[0])["risk"] == pytest.approx(0.5)
    sent = daemon.status()["accelerator"]["batches"]
    await_accelerator(daemon, lambda now: now["batches"] > sent, "another helper scores")


def test_doctor_says_when_the_helper_is_absent(start):
    _, daemon = start("sources.accelerator=auto")
    await_accelerator(daemon, lambda now: now["failed"], "it has failed")
    check = diagnose(daemon)
    assert (check["state"], "cannot reach plb-accel" in check["finding"]) == ("note", True)
    assert "plb-accel.socket" in check["fix"]
