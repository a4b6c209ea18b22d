# SPDX-License-Identifier: GPL-2.0-or-later
"""Makes the packages and the guest's image in the background, while the tests that leave a core idle run."""

import subprocess
import sys
import tempfile

from support import ROOT

PACKAGES = (ROOT / "scripts" / "package",)
IMAGE = (sys.executable, "-B", "-c", "from vm import emulator, image; image.system_image(); emulator.command()")


class Preparation:
    def __init__(self):
        self.jobs = {}

    def start(self, command):
        """Does nothing the second time."""
        if command not in self.jobs:
            log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
            options = {"cwd": ROOT / "tests", "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.jobs[command] = subprocess.Popen(["nice", "-n", "5", *command], **options), log

    def finish(self, command):
        self.start(command)
        process, log = self.jobs[command]
        status = process.wait()
        log.seek(0)
        assert status == 0, f"{command} failed:\n{log.read()[-4000:]}"

    def wait(self):
        """A failure is left for finish() to report, to the tests that it concerns."""
        for process, _ in self.jobs.values():
            process.wait()

    def close(self):
        self.wait()
        while self.jobs:
            _, (_, log) = self.jobs.popitem()
            log.close()
