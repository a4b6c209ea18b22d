# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's client and its arms, on real servers. No test here says which arm is the faster."""

import math
import shutil
import socket
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from bench import client, day, rows, servers, stacks, switchback, table, workloads
from bench.balancer import Balancer
from bench.client import Load
from bench.intervals import Budget
from bench.placements import placed, servers_together, with_client
from bench.results import CONTROL, PLBD, STATIC, Figure
from live.rig import mask
from support import eventually

REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n.\n"
NEEDS = {
    stacks.REDIS: ["redis-server"],
    stacks.TWO_POSTGRES: ["pgbench"],
    stacks.WEB_CHAIN_BESIDE_BATCH: ["/usr/sbin/haproxy", "/usr/sbin/nginx"],
    stacks.NODE: ["redis-server", "node", "/usr/share/nodejs/redis"],
    stacks.PGBOUNCER: ["pgbench", "/usr/sbin/pgbouncer"],
    stacks.FLASK: ["pgbench", "/usr/sbin/nginx", "/usr/lib/python3/dist-packages/gunicorn"],
    stacks.JVM: ["javac"],
    stacks.GO: ["go"],
}


def available(stack):
    if missing := [name for name in NEEDS[stack] if not shutil.which(name) and not Path(name).exists()]:
        pytest.skip(f"{missing[0]} is not installed")
    return replace(stack, warm_up_seconds=0)


@pytest.fixture
def mock_server():
    """Takes one connection, and gives a function's pieces of a reply to each of its requests."""

    def start(answer):
        def serve():
            with listener, listener.accept()[0] as stream:
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while stream.recv(4096):
                    for piece in answer():
                        stream.sendall(piece)

        listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=serve, daemon=True).start()
        return servers.Server("a mock", listener.getsockname()[1], ":")

    return start


def test_requests_are_timed_from_when_they_were_due_and_none_vanishes_in_a_stall(mock_server):
    is_open = threading.Event()

    def answer():
        is_open.wait()
        yield REPLY[:10]
        time.sleep(0.01)
        yield REPLY[10:]

    with client.connected(mock_server(answer), 1, 1) as load:
        began = time.monotonic()
        load.offer(Load(rate=2000))
        time.sleep(0.5)
        load.offer(Load())
        eventually(lambda: load.count[0] > 500, "those that were never sent are logged")
        is_open.set()
        eventually(lambda: client.SMALL in load.entries["kind"][: int(load.count[0])], "the first is answered")
        requests = load.take_requests()
    span = requests["due"].max() - requests["due"].min()
    assert len(requests) == pytest.approx(2000 * span, rel=0.1)
    assert list(requests["kind"]).count(client.SMALL) == 1
    figures = client.summarise(requests, [(began, time.monotonic())])
    assert (figures[Figure.P50], figures[Figure.P99]) == pytest.approx((0.5e6 * span, 0.99e6 * span), rel=0.15)


def test_a_failed_request_is_not_counted_as_work(mock_server, capfd):
    with client.connected(mock_server(lambda: [REPLY.replace(b"200 OK", b"502 Bad Gateway")]), 1, 1) as load:
        load.offer(Load(1))
        assert (load.process.wait(15), len(load.take_requests())) == (1, 0)
    assert "a request has failed" in capfd.readouterr().err


@pytest.mark.parametrize("stack", NEEDS, ids=lambda stack: stack.name)
def test_every_stack_answers_and_a_static_arm_leaves_no_mask(stack, two_cpus):
    cpus = tuple(sorted(two_cpus))
    with stacks.running(available(stack), 4, has_client_in_scope=False) as service:
        eventually(lambda: min(each.count[0] for each in service.clients) > 100, "requests are answered", seconds=30)
        clients = [each.process.pid for each in service.clients]
        assert set(clients).isdisjoint(stacks.family(service.scope()))

        def masks(roots):
            return {frozenset(mask(pid)) for pid in roots}

        with placed(service, servers_together, cpus):
            for copy, cpu in zip(service.servers, cpus, strict=False):
                assert masks(server.pid for server in copy) == {frozenset([cpu])}
            assert masks(clients) == {frozenset(cpus)}
        with placed(service, with_client, cpus):
            assert masks(stacks.threads(clients[:1])) == {frozenset(cpus[:1])}
        assert masks([*service.scope(), *stacks.threads(clients)]) == {frozenset(cpus)}
        service.take_requests()


def test_a_server_that_dies_ends_the_benchmark():
    with stacks.running(available(stacks.REDIS), 1, has_client_in_scope=True) as service:
        service.servers[0][0].kill()
        service.servers[0][0].wait()
        with pytest.raises(SystemExit, match=r"redis-server.* so there is no result"):
            service.take_requests()


@pytest.fixture
def method(needs_bpf, two_cpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return rows.Method(tuple(sorted(two_cpus)), {PLBD: Balancer()}, Budget(math.inf, 1), run_seconds=1)


def test_a_switchback_has_a_pair_for_each_arm_with_the_start_up_and_the_trials(method):
    (result,) = rows.ClosedLoop(available(stacks.REDIS), 1).measure(method)
    assert {arm: len(pairs) for arm, pairs in result.pairs.items()} == {PLBD: 1, STATIC: 1, CONTROL: 1}
    # One caller always has one request under way, so most take no longer than twice their mean.
    for run in (run for (pair,) in result.pairs.values() for run in pair):
        assert 0 < run[Figure.THROUGHPUT] * run[Figure.P50] / 1e6 < 2
        assert 0 < run[Figure.THROUGHPUT] * run[Figure.CPU] / 1e6 < 2.1
    assert result.pairs[STATIC][0].run[Figure.MIGRATIONS] == 0
    assert {(trial["arm"], trial["round"], trial["signal"]) for trial in result.trials} == {(PLBD, 0, "requests")}
    assert 0 < result.pairs[PLBD][0].run[Figure.SETTLING] < 2 * max(switchback.SETTLE_SECONDS)
    assert "Start-up" in table.format_all([result])


def test_a_day_measures_every_phase_in_every_arm(method, monkeypatch):
    monkeypatch.setattr(day, "QUARTERS", 1)
    monkeypatch.setattr(day, "QUARTER_SECONDS", 2)
    monkeypatch.setattr(day, "SHORTENED", 1)
    results = rows.Day(available(stacks.NODE)).measure(method)
    assert [(result.phase, result.figure) for result in results] == day.SCORED
    assert all(len(result.values(arm, result.figure)[0]) == 1 for result in results for arm in results[0].pairs)
    assert "Worst phase" in table.format_all(results)


def test_another_build_is_an_arm_of_whole_runs(method, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    (other / "plbctl").write_text(f'#!/bin/sh\necho "$@" >>{other}/calls\nexec {Balancer().build}/plbctl "$@"\n')
    (other / "plbctl").chmod(0o755)
    job = workloads.Workload("sleep", lambda *_: workloads.Commands("sleep 0.2", "sleep 0.4"))
    (result,) = rows.batch(job).measure(replace(method, balancers=method.balancers | {"other": Balancer(other)}))
    assert result.pairs.keys() == {PLBD, "other", STATIC, CONTROL}
    assert result.pairs[STATIC][0].run[Figure.SECONDS] >= 0.4
    assert (other / "calls").read_text().count("sleep 0.2") == 1
    assert "stock → other" in table.format_all([result])


@pytest.mark.parametrize(
    ("balancer", "message"),
    [(Balancer(Path("/nowhere")), "is no build of plbd"), (Balancer(settings=("thresholds.rsk=0",)), "did you mean")],
)
def test_an_arm_that_cannot_run_is_refused_before_any_is_measured(balancer, message):
    with pytest.raises(SystemExit, match=message):
        balancer.check()
