# SPDX-License-Identifier: GPL-2.0-or-later
"""A build of plbd with its settings, as an arm: around a command, or beside processes that are running."""

import json
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from bench.machine import BUILD, SHIPPED_SETTINGS
from bench.results import Trial

TRIAL_KEYS = (
    *("time_usec", "name", "size", "plan", "home", "signal", "gain", "interval"),
    *("delay", "tail", "cpu", "serves", "kept", "finding"),
)


def condense(trials: Sequence[Trial]) -> list[Trial]:
    """Groups that are tried jointly have one result, which is kept once, with the number of `groups`."""
    condensed = []
    for _, same in groupby(trials, lambda trial: (trial["finding"], trial["gain"], trial["interval"])):
        first, *others = same
        condensed.append({key: first.get(key) for key in TRIAL_KEYS} | {"groups": 1 + len(others)})
    return condensed


@dataclass(frozen=True)
class Daemon:
    pid: int
    directory: Path

    def ask(self, command: str, **members: object) -> dict[str, Any]:
        """Starting plbctl would take longer than the pause between two windows."""
        with socket.socket(socket.AF_UNIX) as stream, stream.makefile() as reply:
            try:
                stream.connect(str(self.directory / "control.sock"))
            except OSError as error:
                raise SystemExit(f"plbd does not answer: {error}\n{(self.directory / 'log').read_text()}") from None
            stream.sendall(json.dumps({"command": command, **members}).encode() + b"\n")
            return dict(json.load(reply))

    def trials(self) -> list[Trial]:
        """A build from before there were trials refuses the question."""
        return condense(self.ask("recent").get("trials", []))


@dataclass(frozen=True)
class Balancer:
    build: Path = BUILD
    settings: tuple[str, ...] = ()

    @property
    def options(self) -> list[str]:
        return [*SHIPPED_SETTINGS, *(word for setting in self.settings for word in ("--set", setting))]

    def check(self) -> None:
        """An arm that can hold nothing would only measure stock once more."""
        command = [str(self.build / "plbctl"), "run", *self.options, "--json", "--output", "/dev/stdout", "true"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        except OSError as error:
            raise SystemExit(f"{self.build} is no build of plbd: {error}") from None
        if done.returncode != 0:
            raise SystemExit(done.stderr.strip())
        lack = json.loads(done.stdout)["sources"]["lacks"].get("activity")
        if lack and not any(setting.startswith("sources.bpf") for setting in self.settings):
            raise SystemExit(f"plbd cannot work here, so there is nothing to measure: {lack}")

    @cached_property
    def history_option(self) -> list[str]:
        """A build from before there were trials lacks it."""
        knows = subprocess.run([self.build / "plbctl", "run", "--history", "--help"], capture_output=True, check=False)
        return ["--history"] * (knows.returncode == 0)

    def around(self, command: list[str], summary: Path) -> list[str]:
        options = [*self.options, *self.history_option, "--json", "--output", str(summary)]
        return [str(self.build / "plbctl"), "run", *options, "--", *command]

    @contextmanager
    def beside(self, pids: Sequence[int], directory: Path, *options: str) -> Iterator[Daemon]:
        """`directory` keeps what the daemon learns. It has given every mask back when this ends."""
        scope = [word for pid in pids for word in ("--pid", str(pid))]
        command = [str(self.build / "plbd"), *self.options, *scope, "--runtime-dir", str(directory), *options]
        with (directory / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
            try:
                yield Daemon(process.pid, directory)
            finally:
                process.terminate()
        if process.returncode != 0:
            raise SystemExit(f"plbd ended with status {process.returncode}:\n{(directory / 'log').read_text()}")
