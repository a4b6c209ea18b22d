# SPDX-License-Identifier: GPL-2.0-or-later
"""plb-model: trains and evaluates the model that forecasts migrations, on traces from plbctl record."""

import argparse
import json
import sys
from pathlib import Path

from plb_model import InputError, model
from plb_model.evaluation import evaluate
from plb_model.traces import read_examples
from plb_model.training import train

SHIPPED_MODEL = Path(__file__).with_name("shipped.json")


def run_train(options: argparse.Namespace) -> None:
    trained = train([read_examples(path) for path in options.traces], options.seed)
    model.save(trained, options.output)
    card = trained.card
    print(f"Trained on {card['rows']} rows of {card['traces']} traces, with {len(trained.features)} features.")
    print("Of those rows, {any} came before a migration, {forced} a forced one.".format(**card["positives"]))


def run_evaluate(options: argparse.Namespace) -> None:
    scores = evaluate(model.load(options.model), [read_examples(path) for path in options.traces])
    if options.json:
        print(json.dumps(scores, indent=2))
        return
    print(f"{'':28}" + "".join(f"{target:>14}" for target in scores))
    for figure in scores["any"]:
        values = [scores[target][figure] for target in scores]
        texts = ["not measured" if value is None else f"{round(value, 3):g}" for value in values]
        print(f"{figure.replace('_', ' '):28}" + "".join(f"{text:>14}" for text in texts))


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise ValueError
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="plb-model", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    training = commands.add_parser("train", help="fit a model to traces")
    training.add_argument("--output", type=Path, required=True, metavar="MODEL", help="the model file to write")
    training.add_argument("--seed", type=seed, default=0, metavar="N", help="the same seed gives the same model")
    training.set_defaults(run=run_train)
    evaluating = commands.add_parser("evaluate", help="score a model on traces that it was not trained on")
    evaluating.add_argument("--model", type=Path, default=SHIPPED_MODEL, help="default: the one built into plbd")
    evaluating.add_argument("--json", action="store_true", help="print JSON")
    evaluating.set_defaults(run=run_evaluate)
    for command in (training, evaluating):
        command.add_argument("traces", type=Path, nargs="+", metavar="TRACE")
    return parser


def main() -> int:
    options = make_parser().parse_args()
    try:
        options.run(options)
    except InputError as error:
        print(f"plb-model: {error}", file=sys.stderr)
        return 1
    return 0
