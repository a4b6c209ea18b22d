# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl replay, on the version-1 sample and on damaged copies of it."""

import json
import resource

import pandas as pd
import pytest

from live.rig import AT_ANY_RISK
from support import DEFAULTS, SAMPLES, overrides, plbctl, plbctl_json

SAMPLE = SAMPLES / "trace-v1.csv"


def replay(path, *settings):
    return plbctl_json("replay", *DEFAULTS, *overrides([*AT_ANY_RISK, *settings]), "--verbose", path)


@pytest.fixture
def rows():
    return [line.split(",") for line in SAMPLE.read_text().splitlines()]


@pytest.fixture
def save(tmp_path):
    def write(rows, ending="\n"):
        path = tmp_path / "trace.csv"
        path.write_text("".join(",".join(row) + ending for row in rows))
        return path

    return write


def test_the_version_1_sample_keeps_opening(rows):
    summary = replay(SAMPLE)
    assert summary["open_loop"] is True
    assert summary["rows"] == len(rows) - 1
    assert summary["ticks"] == len({row[1] for row in rows[1:]})
    assert [domain["cpus"] for domain in summary["topology"]["domains"]] == ["0", "1"]
    assert len(summary["log"]) == sum(summary["actions"].values()) == sum(summary["leases"].values())


def test_a_trace_with_the_times_of_code_loads_keeps_opening(rows, save):
    assert replay(save([[*rows[0], "last_load_usec"], *([*row, "1"] for row in rows[1:])])) == replay(SAMPLE)


@pytest.mark.parametrize("mode", ["balance", "observe"])
def test_every_action_is_taken_to_succeed(mode):
    summary = replay(SAMPLE, f"balancer.mode={mode}")
    assert summary["leases"]["taken"] >= 3
    assert "refused" not in summary["actions"]


def test_threads_whose_cpus_are_all_offline_are_left_alone(rows, save):
    for row in rows[1:]:
        row[rows[0].index("allowed")] = "7"
    assert replay(save(rows))["log"] == []


def test_settings_and_thread_rules_apply(tmp_path):
    assert replay(SAMPLE, "balancer.mode=off")["actions"] == {}
    config = tmp_path / "plbd.conf"
    config.write_text("[rule hogs]\nthread = stress-ng*\nmode = off\n[rule web]\nunit = nginx.service\nmode = off\n")
    done = plbctl("replay", "--json", "--config", config, *overrides(AT_ANY_RISK), SAMPLE)
    assert json.loads(done.stdout)["actions"] == {}
    assert "rule web matches on unit" in done.stderr


def test_the_text_says_open_loop_and_lists_actions_only_when_verbose():
    brief, full = (plbctl("replay", *DEFAULTS, *overrides(AT_ANY_RISK), *more, SAMPLE).stdout for more in ([], ["-v"]))
    assert "open-loop" in brief
    assert "hold on" not in brief
    assert "hold on" in full


def test_columns_are_found_by_name(rows, save):
    assert replay(save([["new", *reversed(row)] for row in rows], ending="\r\n")) == replay(SAMPLE)


def test_ticks_without_threads_end_the_leases(rows, save):
    summary = replay(save([row for row in rows if row[1] != "20"]))
    assert summary["leases"]["taken"] >= replay(SAMPLE)["leases"]["taken"] + 3


def test_a_recording_has_the_times_of_balances_and_replay_forecasts_from_them(tmp_path, needs_bpf):
    trace = tmp_path / "hogs.csv"
    plbctl("record", *DEFAULTS, "--output", trace, "--", "stress-ng", "-q", "--cpu", "3", "-t", "2")
    table = pd.read_csv(trace)
    times = table["balances"].dropna().str.split().explode().str.split(":", expand=True).astype(float)
    assert times[1].between(0, 10_000).all()
    assert times[1].nunique() > 1
    assert table["load_share"].max() > 0.3
    # Its risk is far above the default only where the timing is seen.
    layers = [{"weights": [[20]], "bias": [-10]}]
    members = {"format": "plbd-model", "version": 1, "features": ["has_timing"], "mean": [0], "scale": [1]}
    (path := tmp_path / "model.json").write_text(json.dumps(members | {"networks": {"forced": layers, "any": layers}}))
    settings = ("thresholds.risk=0.2", "sources.forecast=model", f"sources.model={path}")
    assert [replay(source, *settings)["leases"]["taken"] > 0 for source in (trace, SAMPLE)] == [True, False]


def test_a_fresh_recording_replays(tmp_path):
    trace = tmp_path / "fresh.csv"
    plbctl("record", *DEFAULTS, "--output", trace, "--", "sh", "-c", "timeout 0.7 sh -c 'while :; do :; done'; true")
    assert replay(trace)["rows"] == len(trace.read_text().splitlines()) - 1


def test_a_last_row_cut_short_is_left_out(rows, tmp_path):
    path = tmp_path / "cut.csv"
    path.write_bytes(SAMPLE.read_bytes()[:-40])
    done = plbctl("replay", *DEFAULTS, "--json", path)
    assert f"{path}:{len(rows)}: the last row is cut short" in done.stderr
    assert json.loads(done.stdout)["rows"] == len(rows) - 2


@pytest.mark.parametrize(
    ("line", "column", "text", "cause"),
    [
        (2, "version", "2", "has version 2"),
        (9, "run_ns", "-1", 'run_ns is "-1"'),
        (9, "cpu", "8192", 'cpu is "8192"'),
        (9, "ipc", "nan", 'ipc is "nan"'),
        (9, "allowed", "3-1", "allowed: "),
        (9, "name", "a,b", "fields"),
        (30, "tick", "0", "goes back"),
        (2, "places", "", "machine is unknown"),
        (2, "places", "0:0:0:0:0:0:0", "part 7 of an item of places"),
        (2, "cpus", "0:1", "has 2 parts"),
        (2, "wakes", "1:2:3:4", "more than 3 parts"),
    ],
)
def test_a_bad_field_names_the_file_the_line_and_the_cause(rows, save, line, column, text, cause):
    rows[line - 1][rows[0].index(column)] = text
    path = save(rows)
    message = plbctl("replay", *DEFAULTS, path, expect=1).stderr
    assert f"{path}:{line}: " in message
    assert cause in message


def test_bad_tables_are_refused(rows, save):
    def refusal(table):
        return plbctl("replay", *DEFAULTS, save(table), expect=1).stderr

    assert "is empty" in refusal([])
    assert "has no rows" in refusal(rows[:1])
    assert "not a trace" in refusal([["a", "b"], ["1", "2"]])
    assert "NUL byte" in refusal([["\0"]])
    assert "no column tick" in refusal([row[:1] + row[2:] for row in rows])
    assert "two rows in one tick" in refusal([*rows[:2], rows[1]])
    assert ":2: the line is longer than the limit of 4194304" in refusal([rows[0], ["1" * (4 * 2**20 + 1)]])


def with_gigabyte():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


@pytest.fixture
def huge_machine(rows, save):
    """A trace of 8,192 CPUs, each a domain of its own, with a thread for each mask of each tick."""

    def write(ticks, span_usec=50_000):
        first = dict(zip(rows[0], rows[1], strict=True)) | {"traits": 0, "wakes": "", "cpus": "", "places": ""}
        table = [
            first | {"tick": tick, "time_usec": (tick + 1) * span_usec, "tid": tid, "allowed": mask}
            for tick, masks in enumerate(ticks)
            for tid, mask in enumerate(masks, 1)
        ]
        table[0]["places"] = " ".join(f"{cpu}:{cpu}:0:0:0:{cpu}:1" for cpu in range(8192))
        return save([rows[0], *(map(str, row.values()) for row in table)])

    return write


def wide_masks(count):
    return [f"{first}-8191" for first in range(count)]


@pytest.mark.parametrize("masks", [wide_masks(21), [f"{cpu}-{cpu + 1}" for cpu in range(2000)]], ids=["wide", "narrow"])
def test_the_largest_machine_replays_within_a_gigabyte(huge_machine, masks):
    summary = plbctl_json("replay", *DEFAULTS, huge_machine([masks] * 2), preexec_fn=with_gigabyte)
    assert (summary["rows"], len(summary["topology"]["domains"])) == (2 * len(masks), 8192)


@pytest.mark.parametrize(
    ("ticks", "span_usec", "cause"),
    [
        ([wide_masks(200)], 50_000, "200 different masks on 8192 CPUs need more than the limit of 512 MiB"),
        ([[mask] for mask in wide_masks(200)], 50_000, "22 different masks"),
        ([[mask] for mask in wide_masks(200)], 20_000_000, "far more work"),
        ([wide_masks(20)] * 100, 50_000, "far more work"),
    ],
    ids=["at once", "in turn", "far apart", "for long"],
)
def test_masks_that_would_cost_too_much_are_refused(huge_machine, ticks, span_usec, cause):
    path = huge_machine(ticks, span_usec)
    assert cause in plbctl("replay", *DEFAULTS, path, expect=1, preexec_fn=with_gigabyte).stderr


def test_wrong_calls(tmp_path):
    assert "give the trace" in plbctl("replay", expect=2).stderr
    assert "No such file" in plbctl("replay", *DEFAULTS, tmp_path / "none", expect=1).stderr
    assert "Is a directory" in plbctl("replay", *DEFAULTS, tmp_path, expect=1).stderr
