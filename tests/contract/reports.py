# SPDX-License-Identifier: GPL-2.0-or-later
"""The JSON of the plbctl commands that need no running service."""

import json

from contract.shapes import shape
from contract.subject import UnobservableError
from support import DEFAULTS, overrides

# What every machine can offer, so that each gives the same keys.
PLAINEST_SOURCES = ("sources.bpf=no", "sources.counted_threads=0")
# A command that ends at once may or may not be seen by a tick, and what a tick measures is null until then.
NULL_BEFORE_A_TICK = r"\.(busy|eligible|cpu_time\.held|model_error|rule_error)$"
NULL_IF_UNMEASURED = r"^\.(?!seconds\.o|metric\.o)\w+\.(off|on|ratio|interval\[\]|readings\.\w+\[\])$"
ALWAYS_CHECKED = {"settings", "domains", "permissions", "bpf", "pmu", "perf", "service", "numad", "tuned", "sched_ext"}


def summary_of_a_run(subject, *settings):
    subject.run("plbctl", "run", "--json", "--output", "run.json", *DEFAULTS, *overrides(settings), "--", "true")
    return json.loads((subject.scratch / "run.json").read_text())


def comparison_shape(label, report):
    """Without what depends on the machine's sources."""
    report.pop("migrations_by_cause", None)
    return (fact for fact in shape(label, report, NULL_IF_UNMEASURED) if ".not_measured" not in fact)


def doctor(subject):
    rivals = {"proc/1/comm": "numad", "proc/2/comm": "tuned", "sys/kernel/sched_ext/state": "enabled"}
    for name, text in rivals.items():
        (subject.scratch / name).parent.mkdir(parents=True)
        (subject.scratch / name).write_text(f"{text}\n")
    report = subject.json("plbctl", "doctor", *DEFAULTS, "--root", subject.scratch)
    yield from shape("plbctl doctor --json", report)
    for name in ALWAYS_CHECKED & {check.get("name") for check in report.get("checks", [])}:
        yield f"plbctl doctor --json: the check {name}"


def record(subject):
    options = ("--json", "--output", "trace.csv", *DEFAULTS, *overrides(PLAINEST_SOURCES))
    errors = subject.run("plbctl", "record", *options, "--", "true").stderr
    # Warnings share the stream with the summary.
    summary, _ = json.JSONDecoder().raw_decode(errors, f"\n{errors}".index("\n{"))
    yield from shape("plbctl record --json", summary, NULL_BEFORE_A_TICK)
    for column in (subject.scratch / "trace.csv").read_text().partition("\n")[0].split(","):
        yield f"plbctl record: the column {column}"


def observe(subject):
    topology = subject.json("plbctl", "topology", *DEFAULTS, "--input", "l3:2 core:2 pu:2")
    yield from shape("plbctl topology --json", topology)
    eager = overrides(["thresholds.risk=0", "thresholds.min_age=0"])
    replay = subject.json("plbctl", "replay", "--verbose", *DEFAULTS, *eager, subject.samples / "trace-v1.csv")
    yield from shape("plbctl replay --json", replay)
    yield from shape("plbctl restore --json", subject.json("plbctl", "restore", "--runtime-dir", "nowhere"))
    yield from doctor(subject)
    summary = summary_of_a_run(subject, *PLAINEST_SOURCES)
    yield from shape("plbctl run --json", summary, NULL_BEFORE_A_TICK)
    # With the better sources switched off, every machine lacks the same.
    yield from (f"plbctl run --json: .sources.lacks.{key}" for key in summary.get("sources", {}).get("lacks", ()))
    yield from record(subject)
    comparison = subject.json("plbctl", "compare", "--runs", 1, *DEFAULTS, *overrides(PLAINEST_SOURCES), "--", "true")
    yield from comparison_shape("plbctl compare --json", comparison)


def observe_with_bpf(subject):
    settings = ("sources.verdicts=no", "sources.counted_threads=0")
    sources = summary_of_a_run(subject, *settings)["sources"]
    if lack := sources["lacks"].get("activity"):
        raise UnobservableError(lack)
    yield from shape("plbctl run --json", {"sources": sources})
    comparison = subject.json("plbctl", "compare", "--runs", 1, *DEFAULTS, *overrides(settings), "--", "true")
    yield from shape("plbctl compare --json", {key: comparison[key] for key in {"migrations_by_cause"} & {*comparison}})


def observe_with_perf_events(subject):
    sources = summary_of_a_run(subject, "sources.bpf=no")["sources"]
    if sources["migrations"] == "proc":
        raise UnobservableError("perf events cannot be opened here")
    yield from shape("plbctl run --json", {"sources": sources})
