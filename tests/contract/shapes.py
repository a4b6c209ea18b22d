# SPDX-License-Identifier: GPL-2.0-or-later
"""Turns a JSON document into facts: one for each key, and one for its type."""

import re

TYPES = {bool: "a boolean", int: "a number", float: "a number", str: "a string", list: "an array", dict: "an object"}
# Objects whose members depend on the machine, the moment or a model's file.
OPEN_OBJECTS = re.compile(r"\.(reasons|actions|barred|lacks|card|missing|restored)$")
# Whether these are null, or what type they have, depends on the same.
UNTYPED = re.compile(
    r"\.(ipc|instructions|cycles|fix|settings\[\]\.value|(threads|actions|history)\[\]\.(unit|home))$"
    r"|^\.(unit|home)$"
)


def shape(label, value, untyped=None, path=""):
    """`untyped` matches more paths whose types are not stable."""
    if path and not path.endswith("[]"):
        yield f"{label}: {path}"
    is_untyped = UNTYPED.search(path) or (untyped and re.search(untyped, path))
    if path and value is not None and not is_untyped:
        yield f"{label}: {path} is {TYPES[type(value)]}"
    if isinstance(value, list):
        for element in value:
            yield from shape(label, element, untyped, f"{path}[]")
    elif isinstance(value, dict) and not OPEN_OBJECTS.search(path):
        for key, member in value.items():
            yield from shape(label, member, untyped, f"{path}.{key}")
