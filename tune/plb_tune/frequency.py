# SPDX-License-Identifier: GPL-2.0-or-later
"""Finds out what user space has asked of cpufreq, which is what must be put back.

scaling_max_freq shows the limit in force, whoever has set it, but a write sets only user space's request. Writing back
what was read would make a passing cap, as for heat, permanent. The request shows only when it is withdrawn: if the
limit then moves, it was the request.
"""

import time
from dataclasses import replace
from pathlib import Path

from plb_tune import TuneError, say, signals
from plb_tune.controls import Control, FileControl
from plb_tune.journal import Journal
from plb_tune.knob import Knob

NO_REQUEST = {"cpufreq.max_khz": str(2**31 - 1), "cpufreq.min_khz": "0"}
# The kernel applies a request from a work queue, some time after the write has returned.
PATIENCE_SECONDS = 0.5
PAUSE_SECONDS = 0.005
STEADY_ATTEMPTS = 6


def await_moves(limits: dict[Control, str]) -> set[Control]:
    """Those that leave these values in time."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    moved: set[Control] = set()
    while len(moved) < len(limits) and time.monotonic() < deadline:
        time.sleep(PAUSE_SECONDS)
        moved |= {control for control, limit in limits.items() if control.read() != limit}
    return moved


def steady_limits(knob: Knob) -> dict[Control, str]:
    """A limit that moves by itself would pass for a request."""
    for _ in range(STEADY_ATTEMPTS):
        limits = {control: control.read() for control in knob.originals}
        if not await_moves(limits):
            return limits
    raise TuneError(f"{knob.name} keeps changing: let the machine cool, or stop the program that sets it")


def hardware_limit(control: Control) -> str:
    path = Path(str(control))
    return FileControl(str(path.with_name(path.name.replace("scaling", "cpuinfo")))).read()


def with_requests(knob: Knob, journal: Journal) -> Knob:
    """The knob, with requests as its originals. Call it before any knob is changed, as a cap lowers the floor too."""
    if (no_request := NO_REQUEST.get(knob.name)) is None:
        return knob
    limits = steady_limits(knob)
    with signals.deferred():
        for control, limit in limits.items():
            journal.change(control, limit, no_request)
        requested = await_moves(limits)
        requests = {control: limit if control in requested else no_request for control, limit in limits.items()}
        journal.save(journal.originals | requests)
        journal.restore()
    if imposed := [
        limit for control, limit in limits.items() if control not in requested and limit != hardware_limit(control)
    ]:
        say(
            f"The kernel or the firmware holds {knob.name} at {imposed[0]} for now. That hides any looser limit of "
            "your own, which cannot be put back: if you had one, set it again afterwards."
        )
    return replace(knob, originals=requests)
