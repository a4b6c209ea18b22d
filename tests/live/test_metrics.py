# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl metrics, read by Prometheus's own programs on loopback."""

import contextlib
import json
import math
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request

import pytest

from live.rig import STEADY, await_held
from support import PLBCTL, ROOT, eventually, plbctl, plbctl_json

NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))

CALLER_AND_SERVER = """
import os, socket
listener = socket.create_server(("127.0.0.1", 0))
is_server = os.fork()
stream = listener.accept()[0] if is_server else socket.create_connection(listener.getsockname())
print(flush=True) if is_server else stream.send(b"x")
while stream.recv(1):
    stream.send(b"x")
"""


@pytest.fixture(autouse=True)
def needs_prometheus():
    for program in ("promtool", "prometheus", "prometheus-node-exporter"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@pytest.fixture
def serve():
    processes = []

    def start(*command, option="--web.listen-address"):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = "{}:{}".format(*probe.getsockname())
        processes.append(subprocess.Popen([*command, f"{option}={address}"], stderr=subprocess.DEVNULL))
        return address

    yield start
    for process in processes:
        process.kill()
        process.wait()


def query(address, name):
    with (
        contextlib.suppress(OSError),
        NO_PROXY.open(f"http://{address}/api/v1/query?query={urllib.parse.quote(name)}", timeout=5) as reply,
    ):
        return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]
    return []


def wait_until_kept(daemon):
    deadline = time.monotonic() + 20
    while not daemon.status()["trials"]["kept"] and time.monotonic() < deadline:
        time.sleep(0.2)
    return daemon.status()["trials"]["kept"]


def test_promtool_passes_them_and_prometheus_scrapes_them_through_node_exporter(
    start_load, start_daemon, serve, tmp_path
):
    load = start_load("hogs 2")
    daemon = start_daemon(load, *STEADY)
    await_held(*load.tids)
    daemon.await_ticks(2)
    where = ("--runtime-dir", daemon.directory)
    subprocess.run(["promtool", "check", "metrics"], input=plbctl("metrics", *where).stdout, text=True, check=True)
    assert {"name": "plbd_leases", "labels": {}, "value": 2} in plbctl_json("metrics", *where)["metrics"]

    plbctl("metrics", "--output", tmp_path / "plbd.prom", *where)
    only_textfile = (
        "--collector.disable-defaults",
        "--collector.textfile",
        f"--collector.textfile.directory={tmp_path}",
    )
    exporter = serve("prometheus-node-exporter", *only_textfile)
    job = {"job_name": "node", "scrape_interval": "200ms", "static_configs": [{"targets": [exporter]}]}
    (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    server = serve("prometheus", f"--config.file={tmp_path}/config.yml", f"--storage.tsdb.path={tmp_path}/data")
    eventually(lambda: query(server, "plbd_leases") == [2], "Prometheus has the leases", seconds=60, pause=0.2)
    assert query(server, "sum(plbd_unit_held_threads)") == [2]
    assert query(server, "node_textfile_scrape_error") == [0]

    daemon.stop()
    assert "plbd_up 0" in plbctl("metrics", *where, expect=1).stdout
    plbctl("metrics", "--output", tmp_path / "plbd.prom", *where)
    eventually(
        lambda: (query(server, "plbd_up"), query(server, "plbd_leases")) == ([0], []),
        "it is seen to be down",
        pause=0.2,
    )


def test_every_query_of_the_dashboard_has_an_answer(needs_bpf, start_load, start_daemon, serve, tmp_path):
    """A server with its one caller in scope gains so much that it is soon held, and has control pairs."""
    load = start_load("", prefix=[sys.executable, "-c", CALLER_AND_SERVER], program="")
    daemon = start_daemon(load)
    exporter = serve(PLBCTL, "metrics", "--runtime-dir", daemon.directory, option="--listen")
    job = {"job_name": "plbd", "scrape_interval": "500ms", "static_configs": [{"targets": [exporter]}]}
    (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    server = serve("prometheus", f"--config.file={tmp_path}/config.yml", f"--storage.tsdb.path={tmp_path}/data")
    eventually(lambda: query(server, "plbd_up") == [1], "Prometheus scrapes", seconds=60, pause=0.2)
    if not wait_until_kept(daemon):
        pytest.skip("no plan is kept on this machine, so there is no control window")
    dashboard = json.loads((ROOT / "docs" / "prometheus" / "dashboard.json").read_text())
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        text = target["expr"].replace("$window", "1h").replace("$instance", ".*").replace("$service", ".*")
        eventually(lambda text=text: any(map(math.isfinite, query(server, text))), f"{text} has an answer", 40, 0.5)
    metrics = plbctl("metrics", "--runtime-dir", daemon.directory).stdout
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    alerts = (ROOT / "docs" / "prometheus" / "alerts.yml").read_text()
    assert set(re.findall(r"plbd_(?:service|control)_\w+", alerts)) <= set(re.findall(r"(?m)^\w+", metrics))


def test_the_example_alerts_pass_their_tests():
    subprocess.run(["promtool", "test", "rules", "alerts-test.yml"], cwd=ROOT / "docs" / "prometheus", check=True)


def test_a_missing_folder_is_met_with_what_to_install(tmp_path):
    complaint = plbctl("metrics", "--output", tmp_path / "absent" / "plbd.prom", expect=1).stderr
    assert f"no directory {tmp_path / 'absent'}: install node_exporter" in complaint
