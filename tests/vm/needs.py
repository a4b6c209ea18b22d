# SPDX-License-Identifier: GPL-2.0-or-later
"""Why a test of the lab cannot run here."""

import os
import platform
import shutil

import pytest


def lack(*programs):
    if os.geteuid() != 0:
        return "making a guest's image needs root"
    if platform.machine() != "x86_64":
        return "the lab's guests run this machine's programs, and are x86-64"
    return next((f"{name} is not installed: run scripts/lab" for name in programs if not shutil.which(name)), None)


def need(*programs):
    if reason := lack(*programs):
        pytest.skip(reason)
