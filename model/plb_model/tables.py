# SPDX-License-Identifier: GPL-2.0-or-later
"""Reading the CSV files that plbctl record writes, with errors that name the place."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from plb_model import InputError
from plb_model.inputs import refuse_if_blocking

FEATURE_PREFIX = "feature_"
# We write the first. A spreadsheet saves with any of them, as its locale has it.
SEPARATORS = ",;\t"
# A column that was given decimals has 7.0 or 7,00 for 7. Three zeroes could be thousands.
WHOLE_NUMBER = r"^\s*(\d+)(?:[.,]00?)?\s*$"
ROUNDED_OR_GROUPED = r"\d[\d.,]*([eE]\+\d+|[.,]\d{3})"
AVOID_REWRITING = "use the recorded file, or import every column as text"

Item = TypeVar("Item")


@dataclass(frozen=True)
class Rows:
    """The rows of a file that are not empty, each with a field for every column."""

    columns: list[str]
    dialect: dict[str, Any]
    content: bytes
    line_numbers: list[int]

    def parse(self, columns: list[str], **options: Any) -> pd.DataFrame:
        source = io.BytesIO(self.content)
        table = pd.read_csv(source, names=self.columns, usecols=columns, low_memory=False, **self.dialect, **options)
        return table.set_axis(self.line_numbers)


def collect_rows(path: Path, kind: str, lines: Iterable[str]) -> Rows:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip(SEPARATORS + ' "\r\n'))
    _, header = next(filled, (0, ""))
    if not header:
        raise InputError(f"{path} is not a {kind}, as it is empty: make one with plbctl record")
    if "\0" in header:
        raise InputError(f"{path} is compressed, a workbook or UTF-16: unpack it, or save it as CSV in UTF-8")
    separator = next((character for character in header if character in SEPARATORS), SEPARATORS[0])
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": f"{separator} " in header}
    names = next(csv.reader([header], **dialect), [])
    columns = [name.strip().lower() or f"Unnamed: {index}" for index, name in enumerate(names)]
    if "version" not in columns:
        raise InputError(
            f"{path} is not a {kind}, as it has no column version in its first line: remove any lines above the "
            "header, or make one with plbctl record"
        )
    content, line_numbers = io.BytesIO(), []
    for number, line in filled:
        row = line.rstrip("\r\n")
        count = re.sub('"[^"]*"', "", row).count(separator) + 1
        lacks_last_feature = row.endswith(separator) and columns[-1].startswith(FEATURE_PREFIX)
        if row == line and (count < len(columns) or lacks_last_feature):
            show_progress(f"{path}:{number}: the last row is cut short, and is left out")
        elif count != len(columns):
            raise InputError(f"{path}:{number}: the row has {count} fields, and the header {len(columns)}")
        else:
            content.write(f"{row}\n".encode())
            line_numbers.append(number)
    return Rows(columns, dialect, content.getvalue(), line_numbers)


def unescape(text: str) -> str:
    """As in file names, a byte that is not UTF-8 becomes a surrogate."""
    raw = re.sub(rb"\\x([0-9a-fA-F]{2})", lambda escape: bytes([int(escape[1], 16)]), text.encode())
    return raw.decode(errors="surrogateescape")


def whole_numbers(path: Path, rows: Rows, column: pd.Series) -> pd.Series:
    if pd.api.types.is_integer_dtype(column):
        return column
    # Only the text shows that a number such as 1.23457E+11 has lost digits.
    texts = rows.parse([column.name], dtype=str, na_filter=False)[column.name]
    digits = texts.str.extract(WHOLE_NUMBER, expand=False)
    for line, text in texts[digits.isna()].items():
        if re.fullmatch(ROUNDED_OR_GROUPED, text):
            cause = f'is "{text}", as a spreadsheet rounds or groups a long number: {AVOID_REWRITING}'
        else:
            cause = f"is not a number in plain digits, but {text[:40]!r}"
        raise InputError(f"{path}:{line}: {column.name} {cause}")
    return pd.to_numeric(digits)


def feature_values(path: Path, column: pd.Series) -> pd.Series:
    # No feature is in the thousands, so a comma is a decimal one.
    plain = column if pd.api.types.is_numeric_dtype(column) else column.astype(str).str.replace(",", ".")
    values = pd.to_numeric(plain, errors="coerce").astype(float)
    if len(bad := values.index[~np.isfinite(values)]):
        raise InputError(f"{path}:{bad[0]}: {column.name} is not a number")
    return values


def read_csv(
    path: Path, kind: str, version: int, numeric: list[str], texts: list[str], optional: list[str] | None
) -> pd.DataFrame:
    """Only those columns and the features, or all if `optional` is None. A last row that is cut short is left out."""

    def is_wanted(column: str) -> bool:
        return (
            optional is None or column in {"version", *numeric, *texts, *optional} or column.startswith(FEATURE_PREFIX)
        )

    try:
        refuse_if_blocking(path)
        with get_handle(path, "r", encoding="utf-8-sig", errors="replace", compression="infer") as opened:
            rows = collect_rows(path, kind, opened.handle)
        wanted = list(filter(is_wanted, rows.columns))
        table = rows.parse(wanted, dtype=dict.fromkeys(texts, str), converters={"name": unescape})
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, csv.Error) as error:
        raise InputError(f"{path} is not a {kind} ({str(error).strip()}): make one with plbctl record") from error
    versions = whole_numbers(path, rows, table["version"])
    if len(other := versions[versions != version]):
        raise InputError(f"{path} has version {other.iloc[0]}, and this plb-model reads version {version}")
    if missing := [column for column in (*numeric, *texts) if column not in table]:
        raise InputError(f"{path} is not a {kind}, as it has no column {missing[0]}: make one with plbctl record")
    features = [name for name in table if name.startswith(FEATURE_PREFIX)]
    checked = {name: whole_numbers(path, rows, table[name]).astype(float) for name in numeric if name not in features}
    checked |= {name: feature_values(path, table[name]) for name in features}
    return table.assign(version=version, **checked).reset_index(drop=True)


def features_of(table: pd.DataFrame) -> pd.DataFrame:
    columns = table[[name for name in table if name.startswith(FEATURE_PREFIX)]]
    return columns.rename(columns=lambda name: name.removeprefix(FEATURE_PREFIX))


def show_progress(text: str) -> None:
    print(f"plb-model: {text}", file=sys.stderr, flush=True)


def read_each(paths: list[Path], read: Callable[[Path], Item]) -> Iterator[Item]:
    """One at a time, and those of one workload together."""
    for number, path in enumerate(sorted(paths, key=lambda path: (path.name.split(".")[0], path)), 1):
        show_progress(f"reading {number} of {len(paths)}: {path}")
        yield read(path)
