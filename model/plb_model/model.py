# SPDX-License-Identifier: GPL-2.0-or-later
"""The model file, which model/model.c reads too. docs/formats.md describes it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plb_model import InputError
from plb_model.traces import TARGETS, Floats

FORMAT = "plbd-model"
VERSION = 1
# The daemon computes in single precision.
SIGNIFICANT_DIGITS = 8


@dataclass(frozen=True)
class Layer:
    weights: Floats
    bias: Floats


@dataclass(frozen=True)
class Model:
    features: list[str]
    mean: Floats
    scale: Floats
    networks: dict[str, list[Layer]]
    card: dict[str, Any]

    def predict(self, target: str, rows: Floats) -> Floats:
        values = (rows - self.mean) / self.scale
        for depth, layer in enumerate(self.networks[target]):
            values = (np.maximum(values, 0) if depth else values) @ layer.weights + layer.bias
        return np.asarray(1 / (1 + np.exp(-np.clip(values[:, 0], -80, 80))))


def rounded(array: Floats) -> list[Any]:
    return [rounded(item) if array.ndim > 1 else float(f"{item:.{SIGNIFICANT_DIGITS}g}") for item in array]


def save(model: Model, path: Path) -> None:
    """Replaces the file at one stroke, so that a daemon never reads half of it."""
    networks = {
        target: [{"weights": rounded(layer.weights), "bias": rounded(layer.bias)} for layer in layers]
        for target, layers in model.networks.items()
    }
    members = {
        "format": FORMAT,
        "version": VERSION,
        "card": model.card,
        "features": model.features,
        "mean": rounded(model.mean),
        "scale": rounded(model.scale),
        "networks": networks,
    }
    text = "{\n" + ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in members.items()) + "\n}\n"
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def load(path: Path) -> Model:
    try:
        members = json.loads(path.read_text())
        if members["format"] != FORMAT or members["version"] != VERSION:
            raise InputError(f"{path} is not a {FORMAT} of version {VERSION}: make one with plb-model train")
        networks = {
            target: [
                Layer(np.array(layer["weights"], dtype=float), np.array(layer["bias"], dtype=float))
                for layer in members["networks"][target]
            ]
            for target in TARGETS
        }
        mean, scale = (np.array(members[key], dtype=float) for key in ("mean", "scale"))
        model = Model(members["features"], mean, scale, networks, members.get("card", {}))
        # Shapes that do not fit show here rather than in the middle of an evaluation.
        for target in TARGETS:
            model.predict(target, np.zeros((1, len(model.features))))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(f"{path} is damaged, or is not a model ({error}): make one with plb-model train") from error
    return model
