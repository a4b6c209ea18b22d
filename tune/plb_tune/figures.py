# SPDX-License-Identifier: GPL-2.0-or-later
"""Finds the words NAME=NUMBER in a line, with the number written as any locale writes it."""

import re
from collections.abc import Iterator

# A comma also parts one figure from the next, as in a=1,b=2, so it belongs to a number only before a digit.
WORD = re.compile(
    r"(?<![^\s,;])([A-Za-z_][\w.-]*)=([-+]?(?>[1-9]\d{0,2}(?: \d{3})+(?:[.,]\d+)?(?![^\s,;])"
    r"|(?:[\d.]|,(?=\d)|(?<=\d)['\u2019\u00a0\u202f\u2009](?=\d{3}))+(?:[eE][-+]?\d+)?))(?![^\s,;])"
)
GROUP_MARK = re.compile("['\u2019\u00a0\u202f\u2009]")
TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
GROUPED_BY_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?")
DECIMAL_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")


def find_words(line: str) -> Iterator[tuple[str, str]]:
    """The name and the text of each."""
    for name, text in WORD.findall(line) if "=" in line else ():
        if any(map(str.isdigit, text)):
            yield name, text


def read_number(text: str) -> float | None:
    """None unless it has exactly one reading, which 1,250 and 1,2,3 have not."""
    if TWO_READINGS.fullmatch(text):
        return None
    text = GROUP_MARK.sub("", text)
    if GROUPED_BY_COMMAS.fullmatch(text):
        text = text.replace(",", "")
    elif DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    try:
        return float(text)
    except ValueError:
        return None
