# SPDX-License-Identifier: GPL-2.0-or-later
"""Puts a setting in force, runs the command, and reads its figures."""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from plb_tune import TuneError, launch, say
from plb_tune.child import Child
from plb_tune.controls import CoalescingControl, ControlError
from plb_tune.discovery import find_program
from plb_tune.figures import find_words, read_number, reports_failures
from plb_tune.journal import Journal
from plb_tune.knob import OWN, Knob, Setting
from plb_tune.rapl import EnergyMeter
from plb_tune.request import Request
from plb_tune.trial import FAILED, OK, OVER_LIMIT, Reading

P99_UNITS_US = {"p99_ns": 1e-3, "p99_us": 1.0, "p99_ms": 1e3, "p99_s": 1e6}
MAX_FIGURES = 64
FIRST_TIMEOUT_SECONDS = 600
LEAST_TIMEOUT_SECONDS = 10
TIMEOUT_FACTOR = 10


def note_figures(line: str, figures: dict[str, float], metric: str, needed: Collection[str] = ()) -> None:
    """The last value of a figure counts, but the worst of the latency: each report must keep the limit.

    An unclear metric, or one of the `needed` figures, ends the tuning. To fail only that trial would rule out the
    settings whose figures happen to have four digits."""
    for name, text, _ in find_words(line):
        if (number := read_number(text)) is None:
            if name == metric or name in needed:
                raise TuneError(
                    f"the command printed {name}={text[:40]}, which can be read in more than one way: print it with a "
                    "decimal point and no separator of thousands, as LC_ALL=C does"
                )
            continue
        if not math.isfinite(value := number * P99_UNITS_US.get(name, 1)):
            continue
        if name in P99_UNITS_US:
            figures["p99_us"] = max(value, figures.get("p99_us", value))
        if name != "p99_us" and (len(figures) < MAX_FIGURES or name in (*figures, metric, "load")):
            figures[name] = number


class Measurement:
    """`journal` is needed only where a knob outlasts the command."""

    def __init__(self, request: Request, knobs: Sequence[Knob], journal: Journal | None, verbose: bool) -> None:
        self.request = request
        self.knobs = knobs
        self.journal = journal
        self.verbose = verbose
        uses_latency = request.p99_limit_us is not None or request.metric == "p99_us"
        self.needed_figures = set(P99_UNITS_US if uses_latency else ())
        self.units: dict[str, str] = {}
        self.longest_seconds = 0.0
        self.meter: EnergyMeter | None = None
        self.why_no_meter = ""
        if request.metric == "joules":
            try:
                self.meter = EnergyMeter(Path(request.root))
            except TuneError as error:
                self.why_no_meter = f", and {error}"

    @property
    def timeout_seconds(self) -> float:
        learnt = self.longest_seconds and max(LEAST_TIMEOUT_SECONDS, TIMEOUT_FACTOR * self.longest_seconds)
        return self.request.timeout_seconds or learnt or FIRST_TIMEOUT_SECONDS

    def values(self, setting: Setting) -> list[tuple[Knob, str]]:
        return [(knob, knob.values[position]) for knob, position in zip(self.knobs, setting, strict=True)]

    def apply(self, setting: Setting) -> str:
        """Changes the machine. Gives a note of what a driver has rounded."""
        notes = []
        for knob, value in self.values(setting):
            for control, original in knob.originals.items():
                assert self.journal
                # The default is what each CPU had, which need not be the same for all.
                self.journal.change(control, original, original if value == knob.default else value)
                if isinstance(control, CoalescingControl) and (taken := control.read()) != value:
                    notes.append(f"the driver made {knob.name} {taken}")
        return "; ".join(notes)

    def retreat(self) -> None:
        if self.journal:
            self.journal.restore()

    def start(self, setting: Setting) -> Child:
        values = self.values(setting)
        variables = {knob.variable: value for knob, value in values if knob.group == OWN}
        attributes = {knob.key: value for knob, value in values if knob.group == "process" and value != knob.default}
        overrides = [f"--set=thresholds.{knob.key}={value}" for knob, value in values if knob.group == "plbd"]
        command = self.request.command
        if overrides:
            # The attributes are the command's, and the daemon beside it must not inherit them.
            if any(knob.group == "process" for knob in self.knobs):
                command = [sys.executable, "-I", "-S", launch.__file__, json.dumps(attributes), *command]
            command = [find_program("plbctl") or "plbctl", "run", "--output", os.devnull, *overrides, "--", *command]
            attributes = {}
        return Child(command, self.request.directory, variables, attributes)

    def check_units(self, line: str) -> None:
        for name, _, unit in find_words(line):
            if name in (self.request.metric, *self.needed_figures) and self.units.setdefault(name, unit) != unit:
                raise TuneError(
                    f'the command printed {name} in "{self.units[name]}" and now in "{unit}": have it keep one unit'
                )

    def run(self, setting: Setting) -> Reading:
        limit_us, metric = self.request.p99_limit_us, self.request.metric
        figures: dict[str, float] = {}
        last_line = failures = ""
        joules_before = self.meter.joules() if self.meter else 0
        try:
            child = self.start(setting)
        except (OSError, subprocess.SubprocessError) as error:
            return Reading(FAILED, note=f"the command cannot be started with this setting: {error}")
        try:
            for line in child.lines(self.timeout_seconds):
                if line.strip():
                    last_line = line
                    self.check_units(line)
                    # To tune their number is the one way in which failed requests are a figure.
                    if reports_failures(line) and not reports_failures(f"{metric}=1"):
                        failures = "".join(filter(str.isprintable, line.strip()[:200]))
                    note_figures(line, figures, metric, self.needed_figures)
                    if self.verbose:
                        say(line)
                elif self.meter:
                    self.meter.joules()
                if limit_us is not None and figures.get("p99_us", 0) > limit_us:
                    # Before the command is ended, which can take seconds.
                    self.retreat()
                    return Reading(OVER_LIMIT, {"p99_us": figures["p99_us"]})
            if self.meter and (joules := self.meter.joules() - joules_before) > 0:
                figures.setdefault("joules", joules)
        finally:
            status = child.end()
        if not child.has_exited:
            return Reading(FAILED, note=f"no end after {self.timeout_seconds:.3g} s (--timeout gives it longer)")
        if status != 0:
            cause = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
            last_words = "".join(filter(str.isprintable, last_line[-200:]))
            return Reading(FAILED, note=f"{cause}: {last_words}" if last_words else cause)
        if failures:
            return Reading(FAILED, note=f"requests failed: {failures}")
        figures.setdefault("seconds", child.seconds)
        if metric not in figures:
            return Reading(FAILED, note=f"the command printed no {metric}=NUMBER{self.why_no_meter}")
        if limit_us is not None and "p99_us" not in figures:
            return Reading(FAILED, note="the command printed no p99_us=NUMBER")
        self.longest_seconds = max(self.longest_seconds, child.seconds)
        return Reading(OK, figures)

    def __call__(self, setting: Setting) -> Reading:
        """Only a setting that did well stays in force afterwards."""
        try:
            rounding = self.apply(setting)
        except ControlError as error:
            reading = Reading(FAILED, note=str(error))
        else:
            time.sleep(self.request.settle_seconds)
            reading = self.run(setting)
            reading = Reading(reading.outcome, reading.figures, reading.note or rounding)
        if reading.outcome != OK:
            self.retreat()
        return reading
