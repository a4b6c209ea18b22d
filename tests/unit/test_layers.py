# SPDX-License-Identifier: GPL-2.0-or-later
"""No two source files need each other, directly or by way of others."""

import graphlib
import json
import re
import subprocess

import pytest

from support import BUILD, PLBCTL, PLBD


def symbols(paths, which):
    listed = subprocess.check_output(["nm", "--extern-only", "--print-file-name", which, *paths], cwd=BUILD, text=True)
    return [(line.split(":")[0], line.split()[-1]) for line in listed.splitlines()]


def test_the_calls_between_files_form_no_circle():
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    objects = [entry["output"] for entry in entries if ".a.p/" in entry["output"]]
    owners = {symbol: path for path, symbol in symbols(objects, "--defined-only")}
    needs = {path: set() for path in objects}
    for path, symbol in symbols(objects, "--undefined-only"):
        needs[path] |= {owners[symbol]} if symbol in owners else set()
    assert owners["policy_decide"] in needs[owners["engine_tick"]]
    graphlib.TopologicalSorter(needs).prepare()


@pytest.mark.parametrize("program", [PLBD, PLBCTL], ids=lambda path: path.name)
def test_nothing_is_used_that_only_debian_has(program):
    """inih's variables are Debian's patch, and RHEL 9 has glibc 2.34."""
    imported = subprocess.check_output(["nm", "--dynamic", program], text=True)
    assert re.findall(r" (ini_\w+)", imported) == ["ini_parse_stream"]
    # From 2.38, glibc's own headers give strtol and its kin other names.
    assert max(int(minor) for minor in re.findall(r" (?!__isoc23_)\w+@GLIBC_2\.(\d+)", imported)) <= 34
