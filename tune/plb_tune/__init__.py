# SPDX-License-Identifier: GPL-2.0-or-later
"""Finds the values of scheduler, NIC and frequency knobs that suit one workload."""

import sys

VERSION = "0.3.0"


class TuneError(Exception):
    """Its message names the cause and the fix."""

    exit_status = 1


class UsageError(TuneError):
    exit_status = 2


def say(message: str) -> None:
    """Progress goes to standard error, so that standard output holds only the result."""
    print(message, file=sys.stderr, flush=True)
