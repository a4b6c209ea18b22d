# SPDX-License-Identifier: GPL-2.0-or-later
"""The build whose interface is observed: this one in the test, and a release's when that is recorded."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECONDS = 120


class UnobservableError(Exception):
    """This machine lacks something that a part needs. The message says what."""


def need_two_cpus():
    if len(os.sched_getaffinity(0)) < 2:
        raise UnobservableError("narrowing a thread needs two CPUs")


@dataclass(frozen=True)
class Subject:
    source: Path
    build: Path
    scratch: Path
    is_being_recorded: bool = False

    @property
    def samples(self):
        return self.source / "tests" / "samples"

    @property
    def environment(self):
        return os.environ | {
            "LC_ALL": "C",
            "OMP_NUM_THREADS": "1",
            "PLBD_RUNTIME_DIR": str(self.scratch / "service"),
            "PLB_TUNE_RUNTIME_DIR": str(self.scratch / "tuner"),
            "PYTHONPATH": f"{self.source}/model:{self.source}/tune",
            "TMPDIR": str(self.scratch),
        }

    def attempt(self, program, *arguments):
        is_python = program.startswith("plb-")
        start = [sys.executable, "-B", "-m", program.replace("-", "_")] if is_python else [self.build / program]
        return subprocess.run(
            [*start, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=self.scratch,
            env=self.environment,
            timeout=PATIENCE_SECONDS,
        )

    def run(self, *words):
        done = self.attempt(*words)
        assert done.returncode == 0, f"`{' '.join(map(str, words))}` no longer works: {done.stderr}"
        return done

    def json(self, program, command, *arguments):
        return json.loads(self.run(program, command, "--json", *arguments).stdout)
