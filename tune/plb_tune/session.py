# SPDX-License-Identifier: GPL-2.0-or-later
"""One call of sched, energy or resume, from taking the lock to putting everything back."""

import itertools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from plb_tune import TuneError, UsageError, report, say
from plb_tune.confirmation import Verdict
from plb_tune.experiment import Experiment
from plb_tune.frequency import with_requests
from plb_tune.journal import BusyError, Journal, recover
from plb_tune.knob import Space
from plb_tune.measurement import Measurement
from plb_tune.request import Request
from plb_tune.run_file import NAME, RunFile, describe_knobs
from plb_tune.selection import select
from plb_tune.trial import FAILED, Trial
from plb_tune.tuning import tune
from plb_tune.watch import ShiftDetector


@dataclass(frozen=True)
class Manner:
    """The options that do not bear on the search, and so may differ when it is resumed."""

    runtime_dir: Path
    as_json: bool
    with_plot: bool
    verbose: bool
    apply: bool


def check_command(request: Request) -> None:
    program = request.command[0]
    if not os.path.isdir(request.directory):
        raise TuneError(f"{request.directory}, where the command runs, is gone: make it again")
    if not shutil.which(os.path.join(request.directory, program) if "/" in program else program):
        raise UsageError(f"{program} is not a program that can be run: check its name and its permissions")


@contextmanager
def prepared(request: Request, manner: Manner) -> Iterator[Measurement]:
    """However the block ends, the machine is as before, unless the journal was told to keep its values."""
    check_command(request)
    if not request.may_change_machine:
        if manner.apply:
            raise UsageError("--apply needs a knob that outlasts the command: use the drop-in files for these")
        with suppress(BusyError):
            recover(manner.runtime_dir, even_if_kept=False)
        yield Measurement(request, select(request), None, manner.verbose)
        return
    with closing(Journal(manner.runtime_dir)) as journal:
        for control, value in journal.restore().items():
            say(f"Put {control} back to {value}.")
        try:
            knobs = [with_requests(knob, journal) for knob in select(request)]
            yield Measurement(request, knobs, journal, manner.verbose)
        finally:
            if not journal.kept:
                journal.restore()


def new_folder(output: Path | None) -> Path:
    if output is None:
        return Path(tempfile.mkdtemp(prefix="plb-tune-run-"))
    if (output / NAME).exists():
        raise UsageError(f"{output} holds a run: go on with plb-tune resume {output}, or give another --output")
    output.mkdir(parents=True, exist_ok=True)
    if any(output.iterdir()):
        raise UsageError(f"{output} is not empty: give a new folder to --output")
    return output.absolute()


def conduct(
    measurement: Measurement, run_file: RunFile, recorded: list[Trial], manner: Manner
) -> tuple[Experiment, Verdict]:
    def on_new_trial(experiment: Experiment, trial: Trial) -> None:
        run_file.add(trial, experiment.space)
        report.show_progress(experiment, trial)

    space = Space(measurement.knobs)
    experiment = Experiment(measurement.request, space, measurement, on_new_trial, recorded)
    say(
        f"Tuning {', '.join(knob.name for knob in space.knobs)}: {space.size} settings. The run is in {run_file.folder}"
    )
    try:
        outcome = tune(experiment)
    except KeyboardInterrupt:
        raise TuneError(f"interrupted: go on with plb-tune resume {run_file.folder}") from None
    measurement.retreat()
    result = report.write_result(experiment, outcome, run_file.folder, manner.with_plot)
    print(json.dumps(result) if manner.as_json else report.as_text(result), flush=True)
    return experiment, outcome.verdict


def conduct_anew(measurement: Measurement, folder: Path, manner: Manner) -> tuple[Experiment, Verdict]:
    with closing(RunFile(folder, is_new=True)) as run_file:
        run_file.begin(measurement.request, measurement.knobs)
        return conduct(measurement, run_file, [], manner)


def conclude(measurement: Measurement, verdict: Verdict, manner: Manner) -> None:
    if verdict.best is None:
        raise TuneError(f"{verdict.reason}: raise --p99-limit, or give other values or more --trials")
    if manner.apply and verdict.advises_a_change and measurement.journal:
        measurement.apply(verdict.best)
        measurement.journal.keep()
        say("The setting is in force, until plb-tune restore or a reboot.")


def start(request: Request, output: Path | None, manner: Manner) -> None:
    with prepared(request, manner) as measurement:
        _, verdict = conduct_anew(measurement, new_folder(output), manner)
        conclude(measurement, verdict, manner)


def resume(folder: Path, manner: Manner) -> None:
    with closing(RunFile(folder.absolute(), is_new=False)) as run_file:
        stored = run_file.read()
        with prepared(stored.request, manner) as measurement:
            if describe_knobs(measurement.knobs) != stored.knobs:
                raise TuneError(f"the knobs or their defaults have changed since the run in {folder}: start a new run")
            _, verdict = conduct(measurement, run_file, stored.trials, manner)
            conclude(measurement, verdict, manner)


def hold(measurement: Measurement, experiment: Experiment, verdict: Verdict, pause: float, least_shift: float) -> str:
    """Keeps the result in force until there is a reason to tune again, and gives that."""
    setting = verdict.best if verdict.best and verdict.advises_a_change else experiment.space.default
    detector = ShiftDetector(experiment.readings[setting] if experiment.is_usable(setting) else [], least_shift)
    say(f"Holding {experiment.space.describe(setting)}, with a check every {pause:g} s.")
    while True:
        measurement.apply(setting)
        time.sleep(pause)
        if (reading := measurement(setting)).outcome == FAILED:
            say(f"A check failed: {reading.note}")
        if reason := detector.reason_to_tune(reading):
            return reason


def watch(request: Request, output: Path | None, manner: Manner, pause: float, least_shift: float) -> None:
    with prepared(request, manner) as measurement, suppress(KeyboardInterrupt):
        measurement.needed_figures.add("load")
        folder = new_folder(output)
        for number in itertools.count(1):
            experiment, verdict = conduct_anew(measurement, new_folder(folder / f"round-{number}"), manner)
            say(f"Tuning again: {hold(measurement, experiment, verdict, pause, least_shift)}.")
