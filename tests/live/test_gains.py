# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl gains, and what history and status say of results."""

import json
import os
import re
import signal
import time

import pytest

from live.test_page import Page
from support import SAMPLES, eventually, plbctl, plbctl_json

FIGURES = ("progress", "cpu_per_request", "p50", "p99", "migrations")


def gains(daemon, *arguments):
    return plbctl_json("gains", "--runtime-dir", daemon.directory, *arguments)


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


def test_what_was_held_is_reported_and_outlasts_a_restart(needs_bpf, start_load, start_daemon, state):
    load = start_load("rally")
    daemon = start_daemon(load, arguments=("--state-dir", state))
    where = ("--runtime-dir", daemon.directory)
    eventually(lambda: [each for each in gains(daemon)["services"] if each["trials"]["seconds"]], "a pair ends", 40)
    results = eventually(lambda: plbctl_json("history", *where)["results"], "a trial has a result", 40)
    assert results[0]["service"] == "puppet"
    assert "trial" not in {action["reason"] for action in plbctl_json("history", *where)["actions"]}
    assert re.search(r"trial +puppet, plan \w+, (kept|not kept yet|rejected): ", plbctl("history", *where).stdout)
    (service,) = gains(daemon)["services"]
    assert service.keys() >= {"name", "held_seconds", *FIGURES}
    assert (service["p50"], service["timed"]) == (None, False)
    daemon.stop()

    load.close()
    later = start_daemon(start_load("sleepers 1"), arguments=("--state-dir", state))
    (kept,) = gains(later, "--since", "7d")["services"]
    assert kept["trials"]["seconds"] >= service["trials"]["seconds"]
    assert kept["held_seconds"] >= service["held_seconds"]
    assert gains(later, "--since", "1ms")["services"] == []


@pytest.fixture
def daemon_with_sample(start_load, start_daemon, state):
    """The stored sample, as if it had ended a minute ago, and under a name that is markup."""
    stored = json.loads((SAMPLES / "gains-v1.json").read_text())
    (service,) = stored["services"]
    service["name"] = "<b>db"
    shift = time.time() - 60 - service["periods"][-1][1]
    for period in stored["own_periods"] + service["periods"]:
        period[0:2] = period[0] + shift, period[1] + shift
    (state / "gains.json").write_text(json.dumps(stored))
    return start_daemon(start_load("sleepers 1"), arguments=("--state-dir", state))


def test_the_text_the_status_and_the_page_show_the_stored_gains(daemon_with_sample, tmp_path):
    where = ("--runtime-dir", daemon_with_sample.directory)
    text = plbctl("gains", *where, "--html", tmp_path / "page.html").stdout
    assert re.search(r"p50 in the server +x0.52 \(0.4. to 0.5.\) +better +253 us free, 131 us held", text)
    assert "30 s of CPU time saved in the last day" in plbctl("status", *where).stdout
    page = Page(tmp_path / "page.html")
    assert {"30 s of CPU time saved", "<b>db", "Share of the time held"} <= set(page.texts)
    assert [tag for tag, _ in page.tags].count("svg") == 1 + len(FIGURES)
    assert not [tag for tag, _ in page.tags if tag in ("b", "script", "link")]
    assert not [box for box in page.boxes if not float(box["height"]) >= 0]


def test_a_damaged_file_draws_a_warning(start_load, start_daemon, state):
    (state / "gains.json").write_text('{"format": "plbd-gains", "version": 1, "own_periods": [[2, 1]]}')
    daemon = start_daemon(start_load("sleepers 1"), arguments=("--state-dir", state))
    assert "gains.json: a period should be" in daemon.log
    assert "No service was held or tried" in plbctl("gains", "--runtime-dir", daemon.directory).stdout


def test_a_time_without_a_unit_is_refused():
    assert "needs a unit of time" in plbctl("gains", "--since", "7", expect=2).stderr


def test_soon_after_the_last_lease_nothing_is_said_to_be_held(start_load, start_daemon):
    load = start_load("hogs 1")
    daemon = start_daemon(load, "thresholds.risk=0")
    eventually(lambda: daemon.status()["cpu_time"]["held"] > 0.5, "it is held")
    os.kill(load.pid, signal.SIGSTOP)
    eventually(lambda: daemon.status()["cpu_time"]["held"] == 0, "nothing is held", seconds=30, pause=0.5)
    assert "\nplbd_held_ratio 0\n" in plbctl("metrics", "--runtime-dir", daemon.directory).stdout
