# SPDX-License-Identifier: GPL-2.0-or-later
"""What plbd does with a helper that is quick, dear or wrong. The helper is a mock, so these need no OpenCL."""

import sys
from pathlib import Path

import pytest

from accel.rig import DEEPEST, MAX_ROWS, random_rows, write_model
from support import eventually


@pytest.fixture
def orders(tmp_path):
    (tmp_path / "orders").touch()
    return tmp_path / "orders"


@pytest.fixture
def listener(listen, orders):
    return listen([sys.executable, "-IS", Path(__file__).with_name("mock_helper.py"), orders])


@pytest.fixture
def small(tmp_path, listener):
    return write_model(tmp_path / "model.json", (), (), width=1, gain=0)


@pytest.fixture
def large(tmp_path, listener):
    """The CPU takes many times longer over it than the mock does."""
    return write_model(tmp_path / "model.json", DEEPEST, DEEPEST, gain=0)


def await_crossover(client):
    """On a crowded machine a measurement may find none, and is then repeated. The last tick sends a batch."""
    return eventually(lambda: client.measure(MAX_ROWS)["crossover"], "there is a crossover", seconds=120)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("nan", "not from 0 to 1"),
        ("1.5", "not from 0 to 1"),
        ("-0.1", "not from 0 to 1"),
        ("nothing written", "not from 0 to 1"),
        ("plausible", "0.501000 where the CPU gives 0.500000"),
        ("stale", "another request"),
        ("version", "version 2"),
        ("short", "version 2"),
        ("long", "version 2"),
        ("garbled error", "failed: \\x1b[2J"),
    ],
)
def test_nonsense_is_not_used(connect, small, orders, listener, fault, cause):
    client = connect(small)
    assert not client.measure()["failed"]
    orders.write_text(fault)
    tick = client.tick(1000)
    assert cause in tick["finding"]
    assert (tick["using"], tick["batches"], tick["failures"], tick["difference"]) == ("cpu", 0, 1, 0)
    assert listener.helpers[0].wait(60) == 0


def test_the_measurement_checks_every_row(connect, small, orders):
    orders.write_text("one row")
    assert "0.400000 where the CPU gives" in connect(small).measure()["finding"]


def test_the_helper_cannot_resize_the_memory_or_make_holes_in_it(connect, small, orders):
    client = connect(small)
    client.measure()
    orders.write_text("resize")
    assert client.tick(MAX_ROWS)["batches"] == 1
    assert orders.read_text() == "results [-1, -1, -1]"


def test_a_slow_helper_costs_one_wait(connect, small, orders):
    client = connect(small, wait_seconds=0.005)
    client.measure()
    orders.write_text("sleep 600")
    ticks = [client.tick(100) for _ in range(5)]
    assert "did not answer within 5 ms" in ticks[0]["finding"]
    assert [(tick["failures"], tick["difference"]) for tick in ticks] == [(1, 0)] * 5


def test_neither_a_tick_nor_the_exit_waits_for_a_measurement(connect, small, orders, listener):
    orders.write_text("sleep 600")
    client = connect(small)
    client.tick(100)
    eventually(lambda: listener.helpers, "the helper has started")
    tick = client.tick(100)
    assert (tick["finding"], tick["difference"]) == ("the crossover is being measured", 0)


def test_tries_become_rare(connect, tmp_path):
    client = connect(write_model(tmp_path / "model.json", (), ()))
    tried = []
    for client.now in range(10000):
        if client.tick(1)["failures"] > len(tried):
            tried.append(client.now)
    assert tried == [0, 2, 10, 42, 170, 682, 2730, 6330, 9930]


def test_only_batches_from_the_crossover_on_are_sent(connect, large):
    client = connect(large, random_rows(MAX_ROWS + 1), mode="auto")
    crossover = await_crossover(client)
    cheaper = {cost["rows"]: cost["accelerator_usec"] < cost["cpu_usec"] for cost in client.tick(0)["costs"]}
    assert list(cheaper) == [2**power for power in range(15)]
    assert all(cheaper[rows] for rows in cheaper if rows >= crossover) and not cheaper.get(crossover // 2)
    ticks = [client.tick(rows) for rows in (crossover - 1, crossover, MAX_ROWS + 1)]
    assert [(tick["using"], tick["batches"]) for tick in ticks] == [("cpu", 1), ("accelerator", 2), ("cpu", 2)]


def test_no_helper_is_kept_while_batches_are_under_the_crossover(connect, large, listener):
    client = connect(large, mode="auto")
    eventually(lambda: client.measure()["crossover"], "there is a crossover", seconds=120)
    assert listener.helpers[-1].wait(60) == 0
    count = len(listener.helpers)
    client.now += 3600
    assert not any(client.tick(0)["failed"] for _ in range(100))
    assert len(listener.helpers) == count
    await_crossover(client)
    assert client.tick(MAX_ROWS)["batches"] == 2


def test_the_helpers_cpu_time_counts_and_without_a_crossover_it_is_let_go(connect, large, orders, listener):
    orders.write_text("spin")
    client = connect(large, mode="auto")
    client.measure()
    tick = client.tick(MAX_ROWS)
    assert (tick["using"], tick["crossover"], tick["batches"], tick["failed"]) == ("cpu", None, 0, False)
    assert "there is no crossover: a batch of 16384 costs 100" in tick["finding"]
    assert listener.helpers[0].wait(60) == 0


def test_a_device_that_has_become_dearer_than_the_cpu_is_yielded(connect, large, orders, listener):
    """So it is when another program has a share of the GPU: every answer is in time, but later than the CPU's."""
    client = connect(large, mode="auto")
    await_crossover(client)
    client.tick(MAX_ROWS)
    orders.write_text(f"sleep {2 * client.tick(0)['costs'][-1]['cpu_usec'] / 1e6}")
    ticks = [client.tick(MAX_ROWS) for _ in range(5)]
    assert [tick["batches"] for tick in ticks] == [3, 4, 5, 5, 5]
    assert "mock may be busy" in ticks[-1]["finding"]
    assert listener.helpers[-1].wait(60) == 0
    orders.write_text("")
    await_crossover(client)
    assert client.tick(MAX_ROWS)["batches"] == 7
