# SPDX-License-Identifier: GPL-2.0-or-later
"""One self-contained HTML page on a model: its scores, and plots of precision, calibration and features."""

import html
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plb_model.evaluation import FIGURES, WITHIN_FIGURES, Scores, Tally
from plb_model.model import Model, write_atomically

SHOWN_FEATURES = 14
STYLE = (
    "body{font:15px system-ui,sans-serif;max-width:72em;margin:2em auto;padding:0 1em}svg{max-width:100%;height:auto}"
    "table{border-collapse:collapse}td,th{padding:.15em .8em;text-align:right;border-bottom:1px solid #ddd}"
    "td:first-child,th:first-child,.card td{text-align:left}"
)


def figure_text(value: object) -> str:
    return "not measured" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def table(heading: Iterable[str], rows: Iterable[Iterable[object]], css_class: str = "") -> str:
    lines = ["".join(f"<th>{html.escape(text.replace('_', ' '))}</th>" for text in heading)]
    lines += ["".join(f"<td>{html.escape(figure_text(value))}</td>" for value in row) for row in rows]
    return f'<table class="{css_class}">' + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def plot_precision(axes: Axes, tally: Tally) -> None:
    for label, histogram in (("model", tally.model), ("migrated recently", tally.baseline)):
        false_alarms, hits = histogram[:, histogram.sum(axis=0) > 0][:, ::-1].cumsum(axis=1)
        precision = hits / (hits + false_alarms)
        axes.step(np.r_[0, hits / hits[-1]], np.r_[precision[0], precision], label=label)
    axes.set(title="Precision and recall", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend()


def plot_calibration(axes: Axes, tally: Tally) -> None:
    risks, migrated = tally.calibration()
    top = max(risks.max(), migrated.max())
    axes.plot([0, top], [0, top], ":", color="grey")
    axes.plot(risks, migrated, "o-")
    axes.set(title="Calibration", xlabel="forecast risk", ylabel="share that migrated")


def plot_features(axes: Axes, ranking: dict[str, float]) -> None:
    names = list(ranking)[:SHOWN_FEATURES][::-1]
    axes.barh(names, [ranking[name] for name in names])
    axes.set(title="Features", xlabel="change in logit when shuffled")


def plots(tally: Tally, ranking: dict[str, float]) -> str:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "plbd", "text.parse_math": False}):
        figure = Figure(figsize=(12, 3.8), layout="constrained")
        plot_precision(figure.add_subplot(131), tally)
        plot_calibration(figure.add_subplot(132), tally)
        plot_features(figure.add_subplot(133), ranking)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return "<svg" + text.getvalue().split("<svg", 1)[1]


def section(model: Model, target: str, tally: Tally, workloads: dict[str, Scores]) -> str:
    columns = ("rows", "positives", *FIGURES)
    rows = {"all": tally.scores()} | workloads
    parts = [f"<h2>{target.capitalize()} migration in the next 100 ms</h2>"]
    parts.append("<p>Within a workload: the mean of the traces with ten positives. The baseline is the rule.</p>")
    within = ([name, *scores["within_workload"].values()] for name, scores in rows.items())
    parts.append(table(["workload", *WITHIN_FIGURES], within))
    parts.append("<p>From here on, all rows are pooled, which also rewards telling workloads apart.</p>")
    if rows["all"]["average_precision"] is not None:
        parts.append(plots(tally, model.card.get("ranking", {}).get(target, {})))
    parts.append(f"<p>Balanced accuracy is at a risk of {tally.threshold:.3g}, as fixed in training.</p>")
    parts.append(table(["workload", *columns], ([name, *map(scores.get, columns)] for name, scores in rows.items())))
    if comparison := model.card.get("comparison", {}).get(target):
        parts += [
            "<p>The kinds compared in training; the best is used:</p>",
            table(["kind", "average precision"], comparison.items()),
        ]
    return "\n".join(parts)


def write_report(path: Path, model: Model, basis: str, tallies: dict[str, Tally], scores: dict[str, Scores]) -> None:
    """`basis` says which rows were scored."""
    card = [
        (key, value) for key, value in model.card.items() if key not in ("ranking", "comparison", "optional_features")
    ]
    parts = [
        f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>plbd model</title><style>{STYLE}</style>',
        f"<h1>plbd model</h1><p>{html.escape(basis)}</p>",
        *(
            section(model, target, tally, scores.get(target, {}).get("workloads", {}))
            for target, tally in tallies.items()
        ),
        "<h2>What it was trained on</h2>",
        table(["", ""], card, "card"),
    ]
    write_atomically(path, "\n".join(parts) + "\n</html>\n")
