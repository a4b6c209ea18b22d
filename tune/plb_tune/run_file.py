# SPDX-License-Identifier: GPL-2.0-or-later
"""A run on disk: a line of JSON that says what was asked, then a line for each trial."""

import fcntl
import json
import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from plb_tune import TuneError, UsageError
from plb_tune.journal import require_own, require_regular
from plb_tune.knob import Knob, Space
from plb_tune.request import Request
from plb_tune.trial import FAILED, OK, OVER_LIMIT, Reading, Trial

NAME = "run.jsonl"
FORMAT = "plb-tune run"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class StoredRun:
    request: Request
    knobs: list[dict[str, Any]]
    trials: list[Trial]


def describe_knobs(knobs: Sequence[Knob]) -> list[dict[str, Any]]:
    return [{"name": knob.name, "values": list(knob.values), "default": knob.default} for knob in knobs]


def parse_request(stored: dict[str, Any]) -> Request:
    request = Request(**stored)
    blank = asdict(Request([]))
    for name, value in asdict(request).items():
        is_figure = name.endswith(("_us", "_seconds"))
        if not isinstance(value, (int, float, type(blank[name])) if is_figure else type(blank[name])):
            raise ValueError(f"{name} has the wrong type")
    if not request.command or not all(isinstance(word, str) for word in request.command + request.knobs):
        raise ValueError("the command or the knobs are not words")
    return request


def parse_trial(stored: dict[str, Any], run: StoredRun) -> Trial:
    figures = {name: float(value) for name, value in stored["figures"].items()}
    latency = [] if run.request.p99_limit_us is None else ["p99_us"]
    needed = {OK: [run.request.metric, *latency], OVER_LIMIT: ["p99_us"], FAILED: []}[stored["outcome"]]
    if not all(math.isfinite(figures[name]) for name in needed):
        raise ValueError("a figure is not a number")
    setting = tuple(knob["values"].index(stored["setting"][knob["name"]]) for knob in run.knobs)
    return Trial(stored["phase"], setting, Reading(stored["outcome"], figures, stored["note"]))


def parse_run(path: Path, lines: list[bytes]) -> StoredRun:
    number = 1
    try:
        header = json.loads(lines[0])
        if header["format"] != FORMAT:
            raise ValueError("it is another kind of file")
        if header["version"] != FORMAT_VERSION:
            raise TuneError(f"{path} has version {header['version']}: resume it with the plb-tune that wrote it")
        run = StoredRun(parse_request(header["request"]), header["knobs"], [])
        for line in lines[1:]:
            number += 1
            run.trials.append(parse_trial(json.loads(line), run))
        return run
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        fix = "start a new run" if number == 1 else "remove that line, or start a new run"
        raise TuneError(f"{path}:{number}: damaged ({type(error).__name__}: {error}): {fix}") from error


class RunFile:
    """Locked while it is open, so that a run is not resumed twice."""

    def __init__(self, folder: Path, is_new: bool) -> None:
        self.folder = folder
        self.path = folder / NAME
        try:
            if not is_new:
                require_regular(self.path, self.path.stat())
            flags = os.O_RDWR | os.O_APPEND | (os.O_CREAT | os.O_EXCL if is_new else 0)
            self.file = os.fdopen(os.open(self.path, flags, 0o644), "r+b")
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(f"{folder} holds no {NAME}: give the folder that the run named as it began") from None
        require_own(self.path, os.fstat(self.file.fileno()))
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TuneError(f"the run in {folder} is still going: wait for it, or stop it") from None

    def close(self) -> None:
        self.file.close()

    def append(self, record: dict[str, Any]) -> None:
        self.file.write(json.dumps(record).encode() + b"\n")
        self.file.flush()

    def begin(self, request: Request, knobs: Sequence[Knob]) -> None:
        self.append(
            {"format": FORMAT, "version": FORMAT_VERSION, "request": asdict(request), "knobs": describe_knobs(knobs)}
        )

    def add(self, trial: Trial, space: Space) -> None:
        self.append({"phase": trial.phase, "setting": space.values(trial.setting), **asdict(trial.reading)})

    def read(self) -> StoredRun:
        """A last line that a kill has cut short is dropped, and its trial is run again."""
        *lines, unfinished = self.file.read().split(b"\n")
        run = parse_run(self.path, lines)
        self.file.truncate(self.file.tell() - len(unfinished))
        return run
