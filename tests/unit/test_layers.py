# SPDX-License-Identifier: GPL-2.0-or-later
"""No two source files need each other, directly or by way of others."""

import graphlib
import json
import subprocess
from pathlib import Path

from support import BUILD


def symbols(path, which):
    listed = subprocess.run(["nm", "--extern-only", "--just-symbols", which, path], capture_output=True, check=True)
    return listed.stdout.split()


def test_the_calls_between_files_form_no_circle():
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    objects = {
        entry["file"]: BUILD / entry["output"] for entry in entries if ".a.p" in Path(entry["output"]).parent.name
    }
    owners = {symbol: name for name, path in objects.items() for symbol in symbols(path, "--defined-only")}
    needs = {
        name: {owners[symbol] for symbol in symbols(path, "--undefined-only") if symbol in owners}
        for name, path in objects.items()
    }
    assert needs["../daemon/engine/engine.c"] >= {"../daemon/policy/policy.c", "../model/forecaster.c"}
    graphlib.TopologicalSorter(needs).prepare()
