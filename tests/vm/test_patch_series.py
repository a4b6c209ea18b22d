# SPDX-License-Identifier: GPL-2.0-or-later
"""Each series applies to Debian's source, passes checkpatch, and compiles. No guest is needed."""

import re

import pytest

from vm import patched_kernel
from vm.image import run


@pytest.fixture(scope="module", params=patched_kernel.FOLDERS)
def series(request):
    patched_kernel.need_source(request.param)
    return request.param


@pytest.fixture(scope="module")
def source(series, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    yield patched_kernel.unpack(folder, series)
    run("rm", "-rf", folder)


def test_checkpatch_has_no_complaint(series, source):
    # An out-of-tree series has no entry in MAINTAINERS, and the selftest does mean that there is no such syscall.
    run("scripts/checkpatch.pl", "--ignore=FILE_PATH_CHANGES,ENOSYS", *patched_kernel.patches(series), cwd=source)


def test_the_files_that_it_touches_compile_with_and_without_the_option(series, source, tmp_path):
    touched = {
        name
        for patch in patched_kernel.patches(series)
        for name in re.findall(r"(?m)^\+\+\+ b/(kernel/\S+)\.c$", patch.read_text())
    }
    # These two are included by build_policy.c.
    objects = sorted(f"{name}.o" for name in touched - {"kernel/sched/syscalls", "kernel/sched/preference"})
    patched_kernel.configure(source)
    run(
        "scripts/config",
        "--enable",
        "WERROR",
        "--enable",
        "DEBUG_INFO_NONE",
        "--disable",
        "DEBUG_INFO_DWARF4",
        cwd=source,
    )
    for switch, is_there in (("--enable", True), ("--disable", False)):
        run("scripts/config", switch, "SCHED_PROACTIVE", cwd=source)
        patched_kernel.make(source, "olddefconfig")
        patched_kernel.make(source, *objects)
        assert ("sys_sched_setmigration" in run("nm", source / "kernel/sched/build_policy.o")) == is_there
    patched_kernel.build_selftest(source, tmp_path / "selftest")
