# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's file of results, and its command line."""

import json
import re

import pytest

from bench import manual, results, rows, table
from bench.__main__ import choose_rows, parse_options
from bench.results import PLBD, STOCK, Figure, Kind
from support import SAMPLES

FIRST, SECOND = (SAMPLES / f"benchmark-runs-v{version}.jsonl" for version in (1, 2))


def test_version_1_opens_whole():
    lines = [json.loads(line) for line in FIRST.read_text().splitlines()]
    origin, read = results.read(FIRST)
    assert (origin.commit, [result.workload for result in read]) == ("61eac47", [line["workload"] for line in lines])
    for line, result in zip(lines, read, strict=True):
        arms = {arm: [pair.run for pair in pairs] for arm, pairs in result.pairs.items()}
        arms[STOCK] = [pair.stock for pair in result.pairs[PLBD]]
        assert arms.keys() == line["runs"].keys()
        for arm, runs in arms.items():
            for run, stored in zip(runs, line["runs"][arm], strict=True):
                assert {name: run.get(result.figure if name == "figure" else name) for name in stored} == stored
    figures = {result.workload: result.figure for result in read}
    assert [figures[name] for name in ("redis over TCP, 1 client", "redis at 20%", "parallel build")] == [
        Figure.THROUGHPUT,
        Figure.P99,
        Figure.SECONDS,
    ]


@pytest.mark.parametrize("sample", [FIRST, SECOND], ids=lambda path: path.name)
def test_every_version_is_printed_and_drawn(sample, tmp_path):
    _, read = manual.read_in_order(sample)
    assert all(result.workload in table.format_all(read) for result in read)
    manual.plot(read, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_what_is_written_is_read_again_and_a_second_measurement_adds_its_rounds(tmp_path):
    origin, read = results.read(SECOND)
    assert {result.kind for result in read} == set(Kind)
    tried = next(result for result in read if result.trials)
    for result in [*read, tried]:
        results.append(tmp_path / "runs", origin, result)
    again = results.read(tmp_path / "runs")[1]
    twice = again.pop(read.index(tried))
    assert again == [result for result in read if result is not tried]
    assert twice.pairs == {arm: pairs * 2 for arm, pairs in tried.pairs.items()}
    rounds = [trial["round"] for trial in tried.trials]
    assert [trial["round"] for trial in twice.trials] == rounds + [number + tried.rounds for number in rounds]


def test_a_file_that_an_editor_has_saved_gives_the_same(tmp_path):
    (tmp_path / "runs").write_text(SECOND.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    assert results.read(tmp_path / "runs") == results.read(SECOND)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r'"digest":"\w+"', '"digest":"other"', "one machine, build"),
        ('"version":2', '"version":3', "runs:2: .* version 3"),
        (r"}$", "", "runs:2: this is not a result"),
        ('"pairs"', '"other"', "runs:2: this is not a result"),
    ],
)
def test_what_cannot_stand_in_one_table_is_refused(tmp_path, pattern, replacement, message):
    first, second, *_ = SECOND.read_text().splitlines()
    (tmp_path / "runs").write_text(f"{first}\n{re.sub(pattern, replacement, second)}\n")
    with pytest.raises(ValueError, match=message):
        results.read(tmp_path / "runs")


def test_the_quick_set_has_every_kind_and_the_manual_has_the_published_one():
    quick = choose_rows(parse_options(["--quick"]))
    assert set(map(type, quick)) == {rows.ClosedLoop, rows.FixedRate, rows.Day, rows.Batch}
    published = {row.name for row in choose_rows(parse_options(["--publish"]))}
    assert {result.workload for result in results.read(manual.PUBLISHED)[1]} == published >= set(manual.HEADLINES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--only nothing", "the ten mixes"), ("--pairs 0", "at least 1"), ("--quick --only redis", "not allowed with")],
)
def test_a_wrong_call_says_why(arguments, message, capsys):
    with pytest.raises(SystemExit):
        parse_options(arguments.split())
    assert message in capsys.readouterr().err
