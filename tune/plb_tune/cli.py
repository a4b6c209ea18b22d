# SPDX-License-Identifier: GPL-2.0-or-later
"""plb-tune: hands each action to the module that does it, and turns errors into messages."""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from plb_tune import TuneError, UsageError, journal, launch, say, session, signals
from plb_tune.discovery import GROUPS, Missing
from plb_tune.figures import may_be_throughput
from plb_tune.knob import Knob
from plb_tune.options import parse
from plb_tune.request import Request

DEFAULT_SHIFT = 0.25


def runtime_directory(options: argparse.Namespace) -> Path:
    return Path(options.runtime_dir or journal.default_directory())


def manner_of(options: argparse.Namespace) -> session.Manner:
    return session.Manner(runtime_directory(options), options.json, not options.no_plot, options.verbose, options.apply)


def request_of(options: argparse.Namespace) -> Request:
    return Request(
        command=options.command,
        directory=os.getcwd(),
        knobs=options.knob or ["process"],
        set_commands=dict(options.set_command),
        get_commands=dict(options.get_command),
        trials=int(options.trials),
        seed=int(options.seed),
        timeout_seconds=options.timeout,
        settle_seconds=options.settle,
        root=str(options.root.absolute()),
    )


def run_sched(options: argparse.Namespace) -> None:
    if not options.goal and may_be_throughput(options.metric):
        raise UsageError(f"{options.metric} sounds like a rate: give --goal higher, or --goal lower")
    request = replace(request_of(options), method=options.method, metric=options.metric, goal=options.goal or "lower")
    session.start(request, options.output, manner_of(options))


def run_energy(options: argparse.Namespace) -> None:
    if not options.knob:
        raise UsageError("name what may be changed, as in --knob nic --knob cpufreq.max_khz: see plb-tune knobs")
    if options.shift and not options.watch:
        raise UsageError("--shift is for a run that stays: add --watch TIME")
    request = replace(
        request_of(options), method="bayes", metric="joules", p99_limit_us=round(options.p99_limit * 1e6, 6)
    )
    if options.watch:
        session.watch(request, options.output, manner_of(options), options.watch, options.shift or DEFAULT_SHIFT)
    else:
        session.start(request, options.output, manner_of(options))


def run_resume(options: argparse.Namespace) -> None:
    session.resume(options.folder, manner_of(options))


def run_restore(options: argparse.Namespace) -> None:
    restored = journal.recover(runtime_directory(options), even_if_kept=not options.unless_applied)
    if options.json:
        print(json.dumps({"restored": {str(control): value for control, value in restored.items()}}))
    elif not restored:
        say("There is nothing to put back.")


def run_knobs(options: argparse.Namespace) -> None:
    findings = [finding for discover in GROUPS.values() for finding in discover(options.root.absolute())]
    knobs = [finding for finding in findings if isinstance(finding, Knob)]
    missing = {finding.name: finding.reason for finding in findings if isinstance(finding, Missing)}
    if options.json:
        listed = {
            knob.name: {
                "default": knob.to_json(knob.default),
                "values": list(map(knob.to_json, knob.values)),
                "machine_wide": bool(knob.originals),
            }
            for knob in knobs
        }
        print(json.dumps({"knobs": listed, "missing": missing}, indent=2))
        return
    for knob in knobs:
        values = " ".join(f"[{value}]" if value == knob.default else value for value in knob.values)
        print(f"{knob.name:32} {'machine' if knob.originals else 'command':8} {values}")
    for name, reason in missing.items():
        print(f"{name:32} {'missing':8} {reason}")


def run_launch(options: argparse.Namespace) -> None:
    attributes = {key: value for key in ("policy", "slice_us", "affinity") if (value := getattr(options, key))}
    if options.slice_us and not launch.own_slice_us():
        raise TuneError("this kernel gives a task no slice of its own: leave out --slice-us")
    try:
        launch.become(attributes, options.command)
    except OSError as error:
        raise TuneError(f"cannot start {options.command[0]}: {error.strerror}: check it and the options") from error


ACTIONS = {
    "sched": run_sched,
    "energy": run_energy,
    "resume": run_resume,
    "restore": run_restore,
    "knobs": run_knobs,
    "launch": run_launch,
}


def main() -> int:
    options = parse(sys.argv[1:])
    signals.interrupt_on_stop()
    try:
        ACTIONS[options.action](options)
    except TuneError as error:
        say(f"plb-tune: {error}")
        return error.exit_status
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say(f"plb-tune: {place}{error.strerror}: check that --output and --runtime-dir can be written")
        return 1
    except KeyboardInterrupt:
        say("plb-tune: interrupted")
        return 1
    return 0
