# SPDX-License-Identifier: GPL-2.0-or-later
"""The network on the load balancer's decisions: its labels, its training, and its fixed-point form in BPF."""

import json
import struct

import numpy as np
import pandas as pd
import pytest

from inference import DECISION, score_in_bpf
from live.rig import bpf_lack
from plb_model import balancer, decisions, model
from support import BUILD, SAMPLES
from unit.test_plb_model import plb_model

SAMPLE = SAMPLES / "decisions-v1.csv"


@pytest.fixture
def shipped():
    if lack := bpf_lack():
        pytest.skip(lack)
    return model.load(model.SHIPPED_BALANCER_MODEL, model.BALANCER_FORMAT)


def test_bpf_agrees_with_the_daemon_the_log_and_the_floating_point_model(shipped, record_figure):
    log = pd.read_csv(SAMPLE)
    records = np.zeros(len(log), DECISION)
    for name in set(DECISION.names) - {"verdict"}:
        records[name] = log[name]
    scored = score_in_bpf(records)[1]
    inputs = log[[f"feature_{name}" for name in shipped.features]].to_numpy()
    assert scored[:, 0].tolist() == scored[:, 1].tolist()
    assert scored[:, 2:] == pytest.approx(inputs)
    exact = shipped.logits(model.BALANCER_TARGET, inputs)
    assert scored[:, 0] == pytest.approx(exact, abs=0.02)
    # At the default risk, and at a threshold that splits the decisions in two.
    agreement = [
        np.mean((scored[:, 0] >= limit) == (exact >= limit)) for limit in (np.log(0.2 / 0.8), np.median(exact))
    ]
    record_figure("agreement of fixed with floating point", *agreement)
    assert min(agreement) >= 0.995


def test_the_logarithm_is_close_and_bounded_for_any_value(shipped):
    records = np.zeros(8, DECISION)
    records["since_ran_ns"] = [0, 1, 2, 3, 1000, 2**32 - 1, 2**32, 2**64 - 1]
    logs = score_in_bpf(records)[1][:, 2]
    assert logs == pytest.approx([0, 1, np.log2(3), 2, np.log2(1001), 32, 32, 32], abs=0.09)


def bpf_opcodes(path):
    """The first byte of each instruction in an ELF object."""
    image = path.read_bytes()
    table, entry_size, entries = struct.unpack_from("<40xQ10xHH", image)
    sections = [struct.unpack_from("<8xQ8xQQ", image, table + index * entry_size) for index in range(entries)]
    executable = 4
    return b"".join(image[start : start + size : 8] for flags, start, size in sections if flags & executable)


def test_the_compiled_network_branches_only_for_its_loop():
    """Whether a verifier gets through the combinations of many branches depends on the kernel's version."""
    jump_classes, jump_call_and_exit = (5, 6), (0x00, 0x80, 0x90)
    opcodes = bpf_opcodes(BUILD / "kpatch" / "scorer.bpf.o")
    assert len(opcodes) > 100
    assert sum(code & 7 in jump_classes and code & 0xF0 not in jump_call_and_exit for code in opcodes) <= 1


def write_log(path, events):
    table = pd.DataFrame(events, columns=["time_ns", "tid", "verdict"]).assign(version=1, source="tracepoint")
    table = table.assign(time_ns=table["time_ns"] * 10**6, feature_x=range(len(table)))
    table.assign(**dict.fromkeys(set(decisions.NUMERIC_COLUMNS) - set(table), 0)).to_csv(path, index=False)
    return path


def test_a_refusal_is_labelled_by_how_its_own_run_ends(tmp_path):
    first = [(0, 1, "cache_hot"), (150, 1, "no_gain"), (200, 1, "forced"), (210, 1, "running"), (220, 1, "allowed")]
    second = [(190, 2, "cache_hot"), (600, 2, "forced"), (2000, 2, "cache_hot")]
    questions = decisions.read_decisions(write_log(tmp_path / "a.csv", first + second)).questions
    assert questions["run_ends_forced"].features["x"].tolist() == [0, 1, 3, 5]
    assert questions["run_ends_forced"].labels.tolist() == [True, True, False, False]
    assert questions["near"].labels.tolist() == [False, True, False, False]
    assert questions["imitate"].labels.tolist() == [False, True, True, False, True, False, True, False]


def test_training_and_the_experiments_split_by_run(tmp_path):
    assert "at least 3 logs" in plb_model("experiments", SAMPLE, expect=1).stderr
    log = pd.read_csv(SAMPLE)
    paths = [tmp_path / f"run.{index}.csv" for index in range(3)]
    for index, path in enumerate(paths):
        log.iloc[index * len(log) // 3 : (index + 1) * len(log) // 3].to_csv(path, index=False)
    assert json.loads(plb_model("experiments", "--json", *paths).stdout)["imitate"]["balanced_accuracy"] > 0.9
    plb_model("train-balancer", "--output", tmp_path / "net.json", *paths)
    assert model.load(tmp_path / "net.json", model.BALANCER_FORMAT).card["runs"] == 3


def test_pid_and_time_seem_to_predict_only_where_rows_of_one_run_are_on_both_sides(tmp_path):
    """Each thread has one run of refusals, whose end nothing foretells."""
    rng = np.random.default_rng(0)
    runs = []
    for run in range(3):
        tids = rng.permutation(30_000)[:150].tolist()
        ends = [(100 * index + 20, tid, rng.choice(["forced", "allowed"])) for index, tid in enumerate(tids)]
        refusals = [(time - 1 - step, tid, "cache_hot") for time, tid, _ in ends for step in range(10)]
        path = write_log(tmp_path / f"a.{run}.csv", refusals + ends)
        pd.read_csv(path).assign(feature_x=rng.random(len(refusals + ends))).to_csv(path, index=False)
        runs.append(decisions.read_decisions(path))
    leaks = balancer.measure_leaks(runs, 0)
    assert leaks["by row"].pop("forest_with") > 0.9
    assert max(*leaks["by run"].values(), leaks["by row"]["forest_without"]) < 0.6


def test_version_1_opens():
    sample = model.load(SAMPLES / "balancer-model-v1.json", model.BALANCER_FORMAT)
    assert sample.features == list(decisions.read_decisions(SAMPLE).questions["near"].features)
