# SPDX-License-Identifier: GPL-2.0-or-later
"""plb-model: trains and evaluates the models that forecast migrations, on recordings from plbctl record."""

import argparse
import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from plb_model import VERSION, InputError, model
from plb_model.balancer import LEAKY_QUESTION, run_experiments, train_balancer
from plb_model.decisions import QUESTIONS, read_decisions
from plb_model.evaluation import FIGURES, WITHIN_FIGURES, Scores, tally_traces
from plb_model.learners import KINDS
from plb_model.model import SHIPPED_MODEL
from plb_model.report import figure_text, write_report
from plb_model.retraining import retrain
from plb_model.tables import read_each
from plb_model.traces import read_examples
from plb_model.training import train_and_validate

__all__ = ["SHIPPED_MODEL", "main", "make_parser", "run_evaluate", "run_train", "seed"]

EXAMPLES = """examples:
  sudo plb-model retrain --output mine.json --duration 2min
  plb-model train --output model.json monday.csv tuesday.csv
  plb-model evaluate --model model.json --report wednesday.html wednesday.csv"""


def print_columns(columns: dict[str, Scores], figures: tuple[str, ...]) -> None:
    print(f"{'':28}" + "".join(f"{name:>16}" for name in columns))
    for figure in figures:
        texts = (figure_text(scores.get(figure)) for scores in columns.values())
        print(f"{figure.replace('_', ' '):28}" + "".join(f"{text:>16}" for text in texts))


def print_scores(columns: dict[str, Scores], pooled: tuple[str, ...]) -> None:
    print("Within a workload, as the mean of the traces that have ten migrations ahead. The baseline is the rule.")
    within = {name: scores | scores["within_workload"] for name, scores in columns.items()}
    print_columns(within, (*WITHIN_FIGURES, "scored_traces"))
    print("\nAll rows pooled, which also rewards telling workloads apart.")
    print_columns(columns, pooled)


def print_workloads(target: str, workloads: dict[str, Scores]) -> None:
    headings = "".join(f"{text:>12}" for text in ("AUC", "precision", "rule's AUC", "precision"))
    print(f"\n{target + ', by workload':36}{'positives':>10}{headings}")
    for name, scores in workloads.items():
        values = scores["within_workload"].values()
        texts = "".join(f"{'' if value is None else figure_text(value):>12}" for value in values)
        print(f"{ascii(name)[1:-1]:36}{scores['positives']:>10}{texts}".rstrip())


def run_train(options: argparse.Namespace) -> None:
    model.check_writable(options.output)
    beside = options.output.with_suffix(".report.html" if options.output.suffix == ".html" else ".html")
    report = options.report or beside
    model.check_writable(report)
    if report.resolve() == options.output.resolve():
        raise InputError(f"the model and its report would both be {report}: give another --output or --report")
    training = train_and_validate(read_each(options.traces, read_examples), options.seed, tuple(options.kind or KINDS))
    card = training.model.card
    card.update({"note": options.note} if options.note else {})
    model.save(training.model, options.output)
    basis = f"Each row is scored by a predictor that was not fitted to its {card['validated_by']}."
    write_report(report, training.model, basis, training.tallies, {})
    print(f"Trained on {card['rows']} rows of {card['traces']} traces, with {len(training.model.features)} features.")
    print("Of those rows, {any} came before a migration, {forced} a forced one.".format(**card["positives"]))
    print(f"{basis} The report is {report}.\n")
    columns = {target: tally.scores() | {"kind": card["kinds"][target]} for target, tally in training.tallies.items()}
    print_scores(columns, ("kind", *FIGURES))


def run_evaluate(options: argparse.Namespace) -> None:
    loaded = model.load(options.model)
    tallies, scores = tally_traces(loaded, read_each(options.traces, read_examples))
    if options.report:
        write_report(options.report, loaded, f"Scored on {len(options.traces)} traces.", tallies, scores)
    if options.json:
        print(json.dumps(scores, indent=2))
        return
    print_scores(scores, ("rows", "positives", "threshold", *FIGURES))
    for target in scores if len(scores["any"]["workloads"]) > 1 else []:
        print_workloads(target, scores[target]["workloads"])


def run_retrain(options: argparse.Namespace) -> None:
    outcome = retrain(options.output, options.duration, options.runtime_dir, options.seed)
    if options.json:
        print(json.dumps(outcome, indent=2))
        return
    print_columns(
        {f"{which} {target}": scores for which in ("current", "new") for target, scores in outcome[which].items()},
        ("positives", *FIGURES),
    )
    print(f"\nThe new model, {options.output}, {'uses IPC' if outcome['saw_ipc'] else 'has seen no IPC'}.")
    print("It is better, and is now loaded." if outcome["loaded"] else "It is not better, so the current one stays.")


def run_train_balancer(options: argparse.Namespace) -> None:
    trained = train_balancer(read_each(options.logs, read_decisions), options.seed)
    trained.card.update({"note": options.note} if options.note else {})
    model.save(trained, options.output, model.BALANCER_FORMAT)
    print_columns({"held-out runs": trained.card}, ("rows", "positives", "balanced_accuracy", "average_precision"))


def run_experiments_command(options: argparse.Namespace) -> None:
    results = run_experiments(read_each(options.logs, read_decisions), options.seed)
    if options.json:
        print(json.dumps(results, indent=2))
        return
    print("".join(f"{name}: {text}\n" for name, text in QUESTIONS.items()))
    figures = (
        "rows",
        "positives",
        "balanced_accuracy",
        "trees_balanced_accuracy",
        "rule_balanced_accuracy",
        "average_precision",
    )
    print_columns({name: scores or {} for name, scores in results.items()}, figures)
    if leaks := (results[LEAKY_QUESTION] or {}).get("with_pid_and_time"):
        print(f"\n{LEAKY_QUESTION} with pid and time, as published. No model is trained this way.")
        print_columns(leaks, tuple(next(iter(leaks.values()))))


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise ValueError
    return int(text)


OPTIONS: dict[str, dict[str, Any]] = {
    "--output": {"type": Path, "required": True, "metavar": "MODEL", "help": "the model file to write"},
    "--model": {"type": Path, "default": SHIPPED_MODEL, "help": "default: the one built into plbd"},
    "--report": {"type": Path, "metavar": "FILE", "help": "the HTML report to write; train's default is beside MODEL"},
    "--kind": {"action": "append", "choices": KINDS, "help": "compare only these; default: all"},
    "--note": {"metavar": "TEXT", "help": "for the model's card, such as which machines were guests"},
    "--seed": {"type": seed, "default": 0, "metavar": "N", "help": "the same seed gives the same result"},
    "--duration": {"default": "1min", "metavar": "TIME", "help": "of each of the four recordings; default: 1min"},
    "--runtime-dir": {"metavar": "DIR", "help": "that of the running plbd; default: /run/plbd"},
    "--json": {"action": "store_true", "help": "print JSON"},
    "traces": {"type": Path, "nargs": "+", "metavar": "TRACE"},
    "logs": {"type": Path, "nargs": "+", "metavar": "DECISIONS"},
}
COMMANDS: dict[str, tuple[Callable[[argparse.Namespace], None], str, str]] = {
    "train": (run_train, "fit a model to traces", "--output --report --kind --note --seed traces"),
    "evaluate": (run_evaluate, "score a model on traces that it was not trained on", "--model --report --json traces"),
    "retrain": (
        run_retrain,
        "record what a running plbd sees, train, and load the result if it is better",
        "--output --duration --runtime-dir --seed --json",
    ),
    "train-balancer": (
        run_train_balancer,
        "fit the network that scores the load balancer's decisions",
        "--output --note --seed logs",
    ),
    "experiments": (
        run_experiments_command,
        "see how well the load balancer's decisions can be predicted",
        "--seed --json logs",
    ),
}


def make_parser() -> argparse.ArgumentParser:
    layout: dict[str, Any] = {"epilog": EXAMPLES, "formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = argparse.ArgumentParser(prog="plb-model", description=__doc__, **layout)
    parser.add_argument("--version", action="version", version=f"plb-model {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (run, summary, options) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, **layout)
        command.set_defaults(run=run)
        for option in options.split():
            command.add_argument(option, **OPTIONS[option])
    return parser


def main() -> int:
    options = make_parser().parse_args()
    # So that retrain resumes the service however it is ended.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        options.run(options)
    except (InputError, KeyboardInterrupt) as error:
        print(f"plb-model: {str(error) or 'interrupted'}", file=sys.stderr)
        return 1
    return 0
