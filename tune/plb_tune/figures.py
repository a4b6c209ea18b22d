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
# A time's or a size's. Many programs pick it by the size of the figure.
UNIT = re.compile(r" ([nuµμm]?s(?:ecs?)?|[kKMGT]i?(?:B|bits?|Bytes)?(?:/s|/sec)?)(?![^\s,;])")
# As in ctl/compare/failures.c.
FAILURES = re.compile(
    r"(?<![a-z])(err|errors|failed|failures|non-2xx)([ _-][a-z0-9 _-]{0,24})?[:=][ \t]*0*(\.0*)?[1-9]"
    r"|socket errors:|error distribution:|\[[45]\d\d\]\s+\d+ responses|error from server",
    re.IGNORECASE,
)
THROUGHPUT = re.compile(r"(?:^|[^a-z])(?:ops|iops|tps|qps|rps|throughput|bandwidth|bw|bitrate)$|per_(?:s|sec|second)$")


def find_words(line: str) -> Iterator[tuple[str, str, str]]:
    """The name, the text and any unit of each."""
    for word in WORD.finditer(line) if "=" in line else ():
        if any(map(str.isdigit, word[2])):
            unit = UNIT.match(line, word.end())
            yield word[1], word[2], unit[1] if unit else ""


def reports_failures(line: str) -> bool:
    """Whether a load tool says here that requests failed."""
    return FAILURES.search(line) is not None


def may_be_throughput(name: str) -> bool:
    return THROUGHPUT.search(name.lower()) is not None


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
