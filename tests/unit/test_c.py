# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs each cmocka test of the C code, in the ordinary build and under ASan and UBSan."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import BUILD

BUILDS = {"plain": BUILD, "sanitized": BUILD.with_name(BUILD.name + "-sanitized")}
CASES = [
    (source.stem, name)
    for source in sorted(Path(__file__).parent.glob("test_*.c"))
    for name in re.findall(r"^static void (test_\w+)\(", source.read_text(), re.MULTILINE)
]


@functools.cache
def run(program):
    environment = os.environ | {"G_SLICE": "always-malloc", "G_DEBUG": "fatal-warnings"}
    environment["UBSAN_OPTIONS"] = "halt_on_error=1:print_stacktrace=1"
    done = subprocess.run([program], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=300)
    return done.returncode, done.stdout.decode(errors="replace")


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(("program", "name"), CASES)
def test_c(build, program, name):
    if not BUILDS[build].exists():
        pytest.skip(f"there is no {BUILDS[build].name}: scripts/test makes it")
    status, output = run(BUILDS[build] / "tests" / program)
    if skipped := re.search(rf"(.*)\n\[  SKIPPED \] {name}\n", output):
        pytest.skip(skipped[1])
    assert f"[       OK ] {name}\n" in output, output
    # A leak shows only when the program exits, and then belongs to no one test.
    assert status == 0 or "[  FAILED  ]" in output, output
