# SPDX-License-Identifier: GPL-2.0-or-later
"""Commands and flags, as --help lists them."""

import re


def words_in(text):
    """A refusal lists what would be accepted. Trying each of its words leaves its wording free to change."""
    return sorted(set(re.findall(r"[a-z][a-z0-9_-]*", text)))


def flags(command, help_text):
    for entry in re.findall(r"(?m)^  (-\S+(?: \S+)*)", help_text):
        for flag, value in re.findall(r"(?:^|, )(--?[a-z][a-z0-9-]*)(?:[= ]([A-Z{]\S*|(?<==)\S+))?", entry):
            yield f"{command} {flag}{' VALUE' if value else ''}"
            if choices := re.fullmatch(r"\{(.*)\}", value):
                yield from (f"{command} {flag} {choice}" for choice in choices[1].split(","))


def sort_columns(subject):
    without_terminal = subject.attempt("plbctl", "top").stderr
    for word in words_in(subject.attempt("plbctl", "top", "--sort", "?").stderr):
        if subject.attempt("plbctl", "top", "--sort", word).stderr == without_terminal:
            yield f"plbctl top --sort {word}"


def observe(subject):
    yield from flags("plbd", subject.run("plbd", "--help").stdout)
    for word in ("--version", "--help", "-h", "help"):
        if subject.attempt("plbctl", word).returncode == 0:
            yield f"plbctl {word}"
    for command in re.findall(r"(?m)^  ([a-z][a-z-]*) ", subject.run("plbctl", "--help").stdout):
        yield f"plbctl {command}"
        yield from flags(f"plbctl {command}", subject.run("plbctl", command, "--help").stdout)
    yield from sort_columns(subject)
