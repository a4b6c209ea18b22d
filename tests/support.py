# SPDX-License-Identifier: GPL-2.0-or-later
"""What the tests share: the built programs, and waiting for a condition."""

import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PLBD_BUILD", ROOT / "build")).resolve()
SAMPLES = ROOT / "tests" / "samples"
PLBD = BUILD / "plbd"
PLBCTL = BUILD / "plbctl"
# The machine's own /etc/plbd must not change a result.
DEFAULTS = ("--config", os.devnull)


def plbctl(*arguments, expect=0, **options):
    options.setdefault("timeout", 60)
    done = subprocess.run([PLBCTL, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == expect, f"exit status {done.returncode}: {done.stderr}"
    return done


def plbctl_json(command, *arguments, **options):
    return json.loads(plbctl(command, "--json", *arguments, **options).stdout)


def overrides(settings):
    return [word for setting in settings for word in ("--set", setting)]


def eventually(condition, what, seconds=15, pause=0.01):
    """The first true value of `condition`. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(pause)
    return value
