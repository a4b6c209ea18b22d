# SPDX-License-Identifier: GPL-2.0-or-later
"""Scores the recipe of the shipped model on workloads that it was never trained on, a family of them at a time."""

import argparse
from pathlib import Path

from plb_model import cli
from plb_model.evaluation import FIGURES, Tally, add_trace, decision_threshold, model_rows
from plb_model.traces import TARGETS, Examples, read_examples
from plb_model.training import train_and_validate

# Workloads that share a program are left out together. The first word that a name has decides its family.
FAMILIES = [
    ("glpsol", "perl-loops", "parallel"),
    ("gzip",),
    ("hackbench", "lock"),
    ("zstd", "bursty", "bursts"),
    ("redis", "nginx", "PostgreSQL"),
]


def family_of(trace: Examples) -> int:
    return next(index for index, words in enumerate(FAMILIES) if any(word in trace.name for word in words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    traces = {path: read_examples(path) for path in sorted(parser.parse_args().directory.glob("*.csv"))}
    totals = {target: Tally(0) for target in TARGETS}
    for family, words in enumerate(FAMILIES):
        others = [trace for path, trace in traces.items() if family_of(trace) != family and ".train" in path.name]
        trained = train_and_validate(others, 0).model
        own = {target: Tally(decision_threshold(trained, target)) for target in TARGETS}
        for target in TARGETS:
            totals[target].threshold = own[target].threshold
            for trace in filter(lambda trace: family_of(trace) == family, traces.values()):
                add_trace((totals[target], own[target]), trained, trace, target, model_rows(trained, trace))
        print(f"\nWithout {', '.join(words)}:")
        cli.print_columns({target: tally.scores() for target, tally in own.items()}, ("positives", *FIGURES))
    print("\nAll families together:")
    cli.print_columns({target: tally.scores() for target, tally in totals.items()}, ("rows", "positives", *FIGURES))


if __name__ == "__main__":
    main()
