# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's kernel sources with our patches, and the kernels that the lab builds from them."""

import os
import shutil
from pathlib import Path

import pytest

from support import ROOT
from vm import unstable
from vm.image import cached, run
from vm.needs import need

STABLE, UNSTABLE = "6.12", "7.2"
FOLDERS = {STABLE: ROOT / "kpatch" / "patches", UNSTABLE: ROOT / "kpatch" / "patches" / UNSTABLE}
TARBALL = Path(f"/usr/src/linux-source-{STABLE}.tar.xz")
UNSTABLE_PACKAGE = f"linux-source-{UNSTABLE}"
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


def patches(series):
    return sorted(FOLDERS[series].glob("*.patch"))


def need_source(series):
    need(*TOOLS)
    if series == STABLE and not TARBALL.exists():
        pytest.skip(f"linux-source-{STABLE} is not installed: run scripts/lab")
    if series == UNSTABLE and not unstable.has(UNSTABLE_PACKAGE):
        pytest.skip(f"Debian unstable no longer has {UNSTABLE_PACKAGE}: port the series to its present kernel")


def fetch_tarball(folder, series):
    if series == STABLE:
        return TARBALL
    unstable.extract(folder / "package", UNSTABLE_PACKAGE)
    return folder / "package" / "usr" / "src" / f"{UNSTABLE_PACKAGE}.tar.xz"


def unpack(folder, series=STABLE):
    """Gives the patched source."""
    source = folder / f"linux-source-{series}"
    left_out = (f"--exclude={source.name}/{pattern}" for pattern in NOT_NEEDED)
    run("tar", "-xf", fetch_tarball(folder, series), "-C", folder, *left_out)
    run("rm", "-rf", folder / "package")
    for patch in patches(series):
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


def build(folder, series):
    source = unpack(folder, series)
    configure(source)
    make(source, "bzImage")
    shutil.copy(source / "arch/x86/boot/bzImage", folder)
    build_selftest(source, folder / "selftest")
    shutil.rmtree(source)


def built(series=STABLE):
    """A folder with `bzImage` and `selftest`. The first call compiles the kernel, which is slow."""
    is_stable = series == STABLE
    version = str(TARBALL.stat().st_size) if is_stable else unstable.field(UNSTABLE_PACKAGE, "Version")
    recipe = [version, *(path.read_text() for path in (CONFIG, *patches(series)))]
    return cached("kernel" if is_stable else "unstable_kernel", "\n".join(recipe), lambda folder: build(folder, series))
