# SPDX-License-Identifier: GPL-2.0-or-later
"""plb-model and plb-tune: entry points, command lines, functions, JSON and stored files."""

import contextlib
import importlib
import inspect
import io
import json
import os
import pkgutil
import re
import shutil
import sys
import tomllib
from unittest import mock

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from contract.command_lines import flags
from contract.shapes import shape

COST = "echo seconds=$PLB_KNOB_N; echo joules=$PLB_KNOB_N; echo p99_us=1"
# plb-model retrain records a running service four times. This stands in for one that gives the sample each time.
STAND_IN_PLBCTL = """#!/bin/sh
case $1 in
status) echo '{{"scope": {{"kind": "pid", "pid": 1}}, "paused": false}}' ;;
model) echo '{{"path": null}}' ;;
record) while [ "$1" != --output ]; do shift; done; cp '{trace}' "$2" ;;
esac
"""


def entry_points(subject):
    return tomllib.loads((subject.source / "pyproject.toml").read_text())["project"]["scripts"]


def call(subject, tool, *arguments):
    """What the tool prints. It runs in this process, as its imports take seconds."""
    assert tool in entry_points(subject), f"the entry point {tool} is gone"
    main = pkgutil.resolve_name(entry_points(subject)[tool])
    with (
        mock.patch.object(sys, "argv", [tool, *map(str, arguments)]),
        mock.patch.dict(os.environ, subject.environment | {"COLUMNS": "200", "NO_COLOR": "1"}),
        mock.patch("signal.signal"),
        threadpool_limits(1),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        try:
            status = main()
        except SystemExit as ending:
            status = ending.code
    assert not status, f"`{tool} {' '.join(map(str, arguments))}` no longer works: {errors.getvalue()}"
    return output.getvalue()


def observe_command_lines(subject):
    for tool, target in entry_points(subject).items():
        yield f"{tool} is {target}"
        if importlib.util.find_spec(f"{target.partition('.')[0]}.__main__"):
            yield f"{tool} runs with python -m"
        overview = call(subject, tool, "--help")
        yield from flags(tool, overview)
        for command in re.findall(r"(?m)^    ([a-z][a-z-]*)\s", overview):
            yield f"{tool} {command}"
            yield from flags(f"{tool} {command}", call(subject, tool, command, "--help"))


def ways_to_call(function):
    """So that a new parameter breaks no fact if it has a default, and every fact if it has none."""
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    keywords = [each for each in parameters if each.kind == each.KEYWORD_ONLY]
    needed = [f"{each.name}=" for each in keywords if each.default is each.empty]
    extras = [f"{each.name}=" for each in keywords if each.default is not each.empty]
    extras += ["*"] * any(each.kind == each.VAR_POSITIONAL for each in parameters)
    extras += ["**"] * any(each.kind == each.VAR_KEYWORD for each in parameters)
    names = [each.name for each in positional]
    for count in range(sum(each.default is each.empty for each in positional), len(names) + 1):
        yield names[:count] + needed
    yield from ([*names, *needed, extra] for extra in extras)


def observe_functions(subject):
    for package in map(importlib.import_module, ("plb_model", "plb_tune")):
        assert package.__file__.startswith(str(subject.source)), f"{package.__file__} is of another tree"
        parts = (part.name for part in pkgutil.iter_modules(package.__path__) if not part.name.startswith("_"))
        for module in (package, *(importlib.import_module(f"{package.__name__}.{part}") for part in parts)):
            exported = getattr(module, "__all__", ())
            yield from (f"{module.__name__}.{name}" for name in exported if hasattr(module, name))
            for name, function in inspect.getmembers(module, lambda member: inspect.isfunction(inspect.unwrap(member))):
                # An import is no promise, but it keeps one: a function may move if its old module imports it.
                is_imported = function.__module__ != module.__name__
                if not name.startswith("_") and not (is_imported and subject.is_being_recorded):
                    yield from (f"{module.__name__}.{name}({', '.join(way)})" for way in ways_to_call(function))


def single_pass(estimator):
    """Only the form of the results matters, and a full fit takes seconds."""
    fit = estimator.fit
    return mock.patch.object(
        estimator, "fit", lambda self, *data, **more: fit(self.set_params(max_iter=1), *data, **more)
    )


def observe_plb_model(subject):
    def report(command, *arguments):
        return json.loads(call(subject, "plb-model", command, "--json", *arguments))

    trace = subject.samples / "trace-v1.csv"
    yield from shape("plb-model evaluate --json", report("evaluate", trace))
    for model in sorted(subject.samples.glob("model-v*.json")):
        rows = report("evaluate", "--model", model, trace).get("any", {}).get("rows")
        yield f"plb-model scores {model.name} on {rows} rows of {trace.name}"

    (subject.scratch / "plbctl").write_text(STAND_IN_PLBCTL.format(trace=trace))
    (subject.scratch / "plbctl").chmod(0o755)
    with (
        single_pass(MLPClassifier),
        single_pass(HistGradientBoostingClassifier),
        mock.patch.dict(os.environ, PATH=f"{subject.scratch}:{os.environ['PATH']}"),
    ):
        experiments = report("experiments", *[subject.samples / "decisions-v1.csv"] * 3)
        retraining = report("retrain", "--output", subject.scratch / "new.json")
    yield from shape("plb-model experiments --json", experiments)
    yield f"plb-model reads {experiments.get('imitate', {}).get('rows')} rows from decisions-v1.csv given three times"
    yield from shape("plb-model retrain --json", retraining)


def observe_plb_tune(subject):
    def report(command, *arguments):
        return subject.json("plb-tune", command, *arguments)

    knob = subject.scratch / "sys/kernel/debug/sched/nr_migrate"
    knob.parent.mkdir(parents=True)
    knob.write_text("8\n")
    listing = report("knobs", "--root", subject.scratch)
    # Which others there are depends on the machine.
    listing["knobs"] = {
        key: value for key, value in listing.get("knobs", {}).items() if re.search("migrate|policy", key)
    }
    yield from shape("plb-tune knobs --json", listing)

    directory = subject.scratch / "tuner"
    directory.mkdir(mode=0o700)
    journal = (subject.samples / "tuning-journal-v1.json").read_text()
    (directory / "journal.json").write_text(journal.replace("/example", str(subject.scratch)))
    yield from shape("plb-tune restore --json", report("restore"))
    for path in filter(os.path.exists, (knob, subject.scratch / "level")):
        yield f"tuning-journal-v1.json puts {path.name} back to {path.read_text().strip()}"

    shutil.copyfile(subject.samples / "tuning-run-v1.jsonl", subject.scratch / "run.jsonl")
    (subject.scratch / "run.jsonl").chmod(0o644)
    resumed = report("resume", "--no-plot", ".")
    yield from shape("plb-tune resume --json", resumed)
    yield f"tuning-run-v1.jsonl resumes, and finds {resumed.get('best')}"

    search = ("--no-plot", "--root", subject.scratch, "--knob", "n=2,1", "--trials", 8, "--", "sh", "-c", COST)
    yield from shape("plb-tune sched --json", report("sched", *search))
    yield from shape("plb-tune energy --json", report("energy", "--p99-limit", "1ms", *search))
