# SPDX-License-Identifier: GPL-2.0-or-later
"""Why a test of the lab cannot run here."""

import os
import platform
import shutil

import pytest

from vm.image import KERNELS_BY_SUITE, SUITE


def lack(*programs):
    if os.geteuid() != 0:
        return "making a guest's image needs root"
    if platform.machine() != "x86_64":
        return "the lab's guests run this machine's programs, and are x86-64"
    if SUITE not in KERNELS_BY_SUITE:
        return "the lab makes its guests from this machine's release, which must be Debian 12 or 13"
    return next((f"{name} is not installed: run scripts/lab" for name in programs if not shutil.which(name)), None)


def need(*programs):
    if reason := lack(*programs):
        pytest.skip(reason)
