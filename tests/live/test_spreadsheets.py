# SPDX-License-Identifier: GPL-2.0-or-later
"""Traces on their way into a spreadsheet, and back out of one, through both readers."""

import csv
import gzip
import io
import re
import sys

import pytest

from live.rig import AT_ANY_RISK
from plb_model import InputError, decisions, traces
from support import DEFAULTS, SAMPLES, overrides, plbctl, plbctl_json

TRACE = SAMPLES / "trace-v1.csv"
CELLS = {
    "=CMD()": r"\x3dCMD()",
    "+1": r"\x2b1",
    "-1": r"\x2d1",
    "@x": r"\x40x",
    " =1": r"\x20=1",
    "\t=1": r"\x09=1",
    "\uff1d1": r"\xef\xbc\x9d1",
    'a;=1,"': r"a\x3b=1\x2c\x22",
    r"\x41": r"\x5cx41",
    "NA": "NA",
    "café-1 ": "café-1 ",
}
# Takes each name in turn, and is busy until the trace has one more.
RENAMING = """
import sys
from pathlib import Path

def recorded():
    return {line.split(b",")[8] for line in Path(sys.argv[1]).read_bytes().split(b"\\n")[1:-1]}

while not recorded():
    pass
for name in sys.argv[2:]:
    before = recorded()
    Path("/proc/self/comm").write_text(name)
    while recorded() == before:
        pass
"""


def replay(path, *arguments):
    return plbctl_json("replay", *DEFAULTS, *overrides(AT_ANY_RISK), "--verbose", *arguments, path)


def with_cells(text, column, cell):
    header, *rows = (line.split(",") for line in text.splitlines())
    for row in rows:
        row[header.index(column)] = cell
    return "".join(",".join(row) + "\n" for row in (header, *rows))


def saved(text, decimal=".", **dialect):
    output = io.StringIO()
    for row in csv.reader(text.splitlines()):
        cells = (cell.replace(".", decimal) if re.fullmatch(r"\d+\.\d+(e-\d+)?", cell) else cell for cell in row)
        csv.writer(output, **dialect).writerow(cells)
    return output.getvalue()


FORMS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "quoted": lambda text: saved(text, quoting=csv.QUOTE_ALL),
    "tabs": lambda text: saved(text, delimiter="\t"),
    "semicolons and decimal commas": lambda text: saved(text, ",", delimiter=";"),
    "quoted decimal commas": lambda text: saved(text, ","),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "empty rows and columns": lambda text: ",,\n" + text.replace("\n", ",,\n") + " \n,,,\n",
    "capitals": lambda text: text.replace("version,", "Version ,", 1).replace(",allowed,4", ",Allowed ,4"),
    "whole numbers with decimals": lambda text: with_cells(text, "version", "1.00"),
}


@pytest.fixture
def save(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "saved.csv").write_bytes(text.encode(encoding))
        return tmp_path / "saved.csv"

    return write


def test_recorded_names_stay_text_and_are_read_back(tmp_path):
    path = tmp_path / "names.csv"
    plbctl(
        "record",
        *DEFAULTS,
        "--set=sources.verdicts=no",
        "--output",
        path,
        "--",
        sys.executable,
        "-c",
        RENAMING,
        path,
        *CELLS,
    )
    cells = [line.split(",")[8] for line in path.read_text().splitlines()[1:]]
    assert CELLS.items() <= set(zip(traces.read_table(path)["name"], cells, strict=True))


@pytest.mark.parametrize("name", ["=CMD()", "+1", "@x", "\uff1d1"])
def test_a_rule_matches_the_true_name(save, tmp_path, name):
    (tmp_path / "plbd.conf").write_text(f"[rule odd]\nthread = {name}\nmode = off\n")
    path = save(with_cells(TRACE.read_text(), "name", CELLS[name]))
    assert replay(path)["actions"] != {}
    assert replay(path, "--config", tmp_path / "plbd.conf")["actions"] == {}


def test_names_that_were_recorded_without_escapes_are_kept(save):
    path = save(with_cells(TRACE.read_text(), "name", " =a;b\\c"))
    assert replay(path) == replay(TRACE)
    assert set(traces.read_table(path)["name"]) == {" =a;b\\c"}


@pytest.mark.parametrize("form", FORMS)
def test_a_trace_that_was_saved_again_gives_the_same(save, form):
    path = save(FORMS[form](TRACE.read_text()))
    assert replay(path) == replay(TRACE)
    assert traces.read_table(path, ["name"]).equals(traces.read_table(TRACE, ["name"]))


@pytest.mark.parametrize("form", FORMS)
def test_decisions_that_were_saved_again_give_the_same(save, form):
    sample = SAMPLES / "decisions-v1.csv"
    again, clean = (
        decisions.read_decisions(path).questions["near"] for path in (save(FORMS[form](sample.read_text())), sample)
    )
    assert again.features.equals(clean.features)
    assert again.labels.tolist() == clean.labels.tolist()


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (with_cells(TRACE.read_text(), "time_usec", "3.53637E+09"), "utf-8", ":2: time_usec .* a spreadsheet rounds"),
        (with_cells(TRACE.read_text(), "tid", '"12,875"'), "utf-8", ":2: tid .* or groups"),
        (with_cells(TRACE.read_text(), "tid", "12,875"), "utf-8", ":2: the row has 59 fields"),
        ("Monday's run\n" + TRACE.read_text(), "utf-8", "lines.* above"),
        (TRACE.read_text(), "utf-16", "UTF-16"),
    ],
    ids=["rounded", "grouped", "split", "title", "UTF-16"],
)
def test_both_readers_name_the_damage(save, text, encoding, cause):
    path = save(text, encoding)
    assert re.search(cause, plbctl("replay", *DEFAULTS, path, expect=1).stderr)
    with pytest.raises(InputError, match=cause):
        traces.read_table(path)


@pytest.mark.parametrize(("column", "cell"), [("allowed", "3-Feb"), ("allowed", "2/3/2026"), ("wakes", "9.69931")])
def test_replay_names_a_cell_that_became_a_date_or_a_time(save, column, cell):
    path = save(with_cells(TRACE.read_text(), column, cell))
    assert "if a spreadsheet has" in plbctl("replay", *DEFAULTS, path, expect=1).stderr


def test_a_lost_verdict_is_not_taken_for_a_refusal(save):
    with pytest.raises(InputError, match="has the verdict ''"):
        decisions.read_decisions(save(with_cells((SAMPLES / "decisions-v1.csv").read_text(), "verdict", "")))


def test_plb_model_reads_a_compressed_trace_whole(tmp_path):
    (tmp_path / "trace.csv.gz").write_bytes(gzip.compress(TRACE.read_bytes()))
    assert traces.read_table(tmp_path / "trace.csv.gz").equals(traces.read_table(TRACE))
