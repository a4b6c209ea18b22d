# SPDX-License-Identifier: GPL-2.0-or-later
"""Sections, keys, choices and the keys of a rule, as plbctl check-config accepts them."""

import json
import re

from contract.command_lines import words_in
from contract.shapes import shape
from support import DEFAULTS, overrides


def check(subject, *settings):
    return subject.attempt("plbctl", "check-config", "--json", *DEFAULTS, *overrides(settings))


def in_effect(subject, section, *settings):
    """Empty if the settings are refused."""
    done = check(subject, *(f"{section}.{setting}" for setting in settings))
    return json.loads(done.stdout)[section] if done.returncode == 0 else {}


def as_written(value):
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def choices(subject, section, key, default):
    for word in {default, *words_in(check(subject, f"{section}.{key}=?").stderr.partition("?")[2])}:
        if as_written(in_effect(subject, section, f"{key}={word}").get(key)) == word:
            yield f"[{section}] {key} = {word}"


def selectors(subject):
    for word in words_in(check(subject, "rule NAME.mode=off").stderr):
        if rule := in_effect(subject, "rule NAME", f"{word}=root", "mode=off"):
            yield f"[rule NAME] {word}"
            yield from shape("plbctl check-config --json", {"rule NAME": rule})


def observe(subject):
    sections = subject.json("plbctl", "check-config", *DEFAULTS)
    yield from shape("plbctl check-config --json", sections)
    yield from selectors(subject)
    for section, settings in sections.items():
        for key, value in settings.items():
            default = as_written(value)
            if in_effect(subject, section, f"{key}={default}"):
                yield f"[{section}] {key}"
            if in_effect(subject, "rule NAME", "thread=any", f"{key}={default}"):
                yield f"[rule NAME] {key}"
            if isinstance(value, str) and re.fullmatch(r"[a-z][a-z0-9-]*", default):
                yield from choices(subject, section, key, default)
