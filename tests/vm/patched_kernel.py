# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's linux-source-6.12 with our patches, and the kernel that the lab builds from it."""

import os
import shutil
from pathlib import Path

from support import ROOT
from vm.image import cached, run

TARBALL = Path("/usr/src/linux-source-6.12.tar.xz")
PATCHES = sorted((ROOT / "kpatch" / "patches").glob("*.patch"))
CONFIG = ROOT / "kpatch" / "lab.config"
SELFTEST = "tools/testing/selftests/sched/setmigration_test.c"
TOOLS = ("flex", "bison", "bc", "pahole", "patch", "make")
# Most of the tarball, and no part of this build.
NOT_NEEDED = [
    "drivers/gpu/*.[ch]",
    "drivers/net/ethernet/*.[ch]",
    "drivers/net/wireless/*.[ch]",
    "drivers/media/*.[ch]",
    "sound/*.[ch]",
    "arch/*/boot/dts",
    "Documentation/devicetree",
]


def unpack(folder):
    """Gives the patched source."""
    run("tar", "-xf", TARBALL, "-C", folder, *(f"--exclude=linux-source-6.12/{pattern}" for pattern in NOT_NEEDED))
    source = folder / "linux-source-6.12"
    for patch in PATCHES:
        run("patch", "-p1", "--fuzz=0", "--input", patch, cwd=source)
    return source


def make(source, *targets):
    return run("make", "-s", f"-j{len(os.sched_getaffinity(0))}", *targets, cwd=source)


def configure(source):
    make(source, "tinyconfig")
    run("scripts/kconfig/merge_config.sh", "-m", ".config", CONFIG, cwd=source)
    make(source, "olddefconfig")


def build_selftest(source, program):
    run("gcc", "-O2", "-Wall", "-Werror", "-o", program, source / SELFTEST)


def build(folder):
    source = unpack(folder)
    configure(source)
    make(source, "bzImage")
    shutil.copy(source / "arch/x86/boot/bzImage", folder)
    build_selftest(source, folder / "selftest")
    shutil.rmtree(source)


def built():
    """A folder with `bzImage` and `selftest`. The first call takes 12 to 25 minutes on two cores."""
    recipe = [str(TARBALL.stat().st_size), *(path.read_text() for path in (CONFIG, *PATCHES))]
    return cached("kernel", "\n".join(recipe), build)
