# SPDX-License-Identifier: GPL-2.0-or-later
"""The model file, which model/model.c reads too. docs/formats.md describes it."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from plb_model import InputError
from plb_model.inputs import refuse_if_blocking
from plb_model.traces import TARGETS, Floats

FORMAT = "plbd-model"
VERSION = 2
BALANCER_FORMAT = "plbd-balancer-model"
BALANCER_TARGET = "near"
LATEST_VERSIONS = {FORMAT: VERSION, BALANCER_FORMAT: 1}
FORMAT_TARGETS = {FORMAT: TARGETS, BALANCER_FORMAT: (BALANCER_TARGET,)}
SHIPPED_MODEL = Path(__file__).with_name("shipped.json")
SHIPPED_BALANCER_MODEL = Path(__file__).with_name("shipped-balancer.json")
TREE_DEPTH = 3
TREE_FORKS = 2**TREE_DEPTH - 1
# The daemon computes in single precision, which this many digits give exactly.
SIGNIFICANT_DIGITS = 9


@dataclass(frozen=True)
class Layer:
    weights: Floats
    bias: Floats


@dataclass(frozen=True)
class Tree:
    """Fork N goes on to 2N + 1 if its input is at most its threshold, and else to 2N + 2."""

    inputs: npt.NDArray[np.int64]
    thresholds: Floats
    leaves: Floats

    def logits(self, rows: npt.NDArray[np.float32]) -> Floats:
        fork = np.zeros(len(rows), dtype=np.int64)
        for _ in range(TREE_DEPTH):
            fork = 2 * fork + 2 - (rows[np.arange(len(rows)), self.inputs[fork]] <= self.thresholds[fork].astype("f4"))
        return np.asarray(self.leaves[fork - TREE_FORKS])


def logistic(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -80, 80))))


@dataclass(frozen=True)
class Model:
    """Each target has a network, which takes scaled inputs, or a forest, which takes them as they are."""

    features: list[str]
    mean: Floats
    scale: Floats
    networks: dict[str, list[Layer]]
    card: dict[str, Any]
    forests: dict[str, list[Tree]] = field(default_factory=dict)

    def logits(self, target: str, rows: Floats) -> Floats:
        if target in self.forests:
            single = rows.astype("f4")
            return sum((tree.logits(single) for tree in self.forests[target]), np.zeros(len(rows)))
        values = (rows - self.mean) / self.scale
        for depth, layer in enumerate(self.networks[target]):
            values = (np.maximum(values, 0) if depth else values) @ layer.weights + layer.bias
        return values[:, 0]

    def predict(self, target: str, rows: Floats) -> Floats:
        return logistic(self.logits(target, rows))


def rounded(array: Floats) -> list[Any]:
    return [rounded(item) if array.ndim > 1 else float(f"{item:.{SIGNIFICANT_DIGITS}g}") for item in array]


def check_writable(path: Path) -> None:
    """For before work that is long."""
    if path.is_dir() or not os.access(path if path.exists() and not path.is_file() else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: give a file in a directory that you may write to")


def write_atomically(path: Path, text: str) -> None:
    """Replaces the file at one stroke, so that nobody reads half of it."""
    # A link or a device, such as /dev/null, is written through and not replaced.
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    draft = path if in_place else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        if not in_place:
            draft.replace(path)
    except OSError as error:
        if not in_place:
            draft.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def save(model: Model, path: Path, file_format: str = FORMAT) -> None:
    members = {
        "format": file_format,
        "version": LATEST_VERSIONS[file_format],
        "card": model.card,
        "features": model.features,
        "mean": rounded(model.mean),
        "scale": rounded(model.scale),
        "networks": {
            target: [{"weights": rounded(layer.weights), "bias": rounded(layer.bias)} for layer in layers]
            for target, layers in model.networks.items()
        },
        "forests": {
            target: [
                {"inputs": tree.inputs.tolist(), "thresholds": rounded(tree.thresholds), "leaves": rounded(tree.leaves)}
                for tree in trees
            ]
            for target, trees in model.forests.items()
        },
    }
    write_atomically(
        path, "{\n" + ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in members.items()) + "\n}\n"
    )


def numbers(values: object, *shape: int) -> Floats:
    array = np.array(values, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array.reshape(shape) if shape else array


def parse_tree(tree: dict[str, object], width: int) -> Tree:
    inputs = numbers(tree["inputs"], TREE_FORKS).astype(np.int64)
    if not ((inputs >= 0) & (inputs < width)).all():
        raise ValueError("a tree has an input that the model lacks")
    return Tree(inputs, numbers(tree["thresholds"], TREE_FORKS), numbers(tree["leaves"], TREE_FORKS + 1))


def parse(members: dict[str, Any], targets: tuple[str, ...]) -> Model:
    width = len(members["features"])
    forests = {
        target: [parse_tree(tree, width) for tree in trees] for target, trees in members.get("forests", {}).items()
    }
    networks = {
        target: [Layer(numbers(layer["weights"]), numbers(layer["bias"])) for layer in members["networks"][target]]
        for target in targets
        if target not in forests
    }
    mean, scale = (numbers(members[key], width) for key in ("mean", "scale"))
    model = Model(members["features"], mean, scale, networks, dict(members.get("card", {})), forests)
    # Shapes that do not fit show here rather than in the middle of an evaluation.
    for target in targets:
        model.predict(target, np.zeros((1, width)))
    return model


def load(path: Path, file_format: str = FORMAT) -> Model:
    latest = LATEST_VERSIONS[file_format]
    try:
        refuse_if_blocking(path)
        members = json.loads(path.read_text())
        if members["format"] != file_format or members["version"] not in range(1, latest + 1):
            raise InputError(f"{path} is not a {file_format} of version 1 to {latest}: make one with plb-model")
        return parse(members, FORMAT_TARGETS[file_format])
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a model ({error}): make one with plb-model train") from error
