# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl metrics, read by Prometheus's own programs on loopback."""

import contextlib
import json
import shutil
import socket
import subprocess
import urllib.request

import pytest

from live.rig import STEADY, await_held
from support import ROOT, eventually, plbctl, plbctl_json

NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(autouse=True)
def needs_prometheus():
    for program in ("promtool", "prometheus", "prometheus-node-exporter"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@pytest.fixture
def serve():
    processes = []

    def start(*command):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = "{}:{}".format(*probe.getsockname())
        processes.append(subprocess.Popen([*command, f"--web.listen-address={address}"], stderr=subprocess.DEVNULL))
        return address

    yield start
    for process in processes:
        process.kill()
        process.wait()


def query(address, name):
    with contextlib.suppress(OSError), NO_PROXY.open(f"http://{address}/api/v1/query?query={name}", timeout=5) as reply:
        return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]
    return []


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


def test_the_example_alerts_pass_their_tests():
    subprocess.run(["promtool", "test", "rules", "alerts-test.yml"], cwd=ROOT / "docs" / "prometheus", check=True)


def test_a_missing_folder_is_met_with_what_to_install(tmp_path):
    complaint = plbctl("metrics", "--output", tmp_path / "absent" / "plbd.prom", expect=1).stderr
    assert f"no directory {tmp_path / 'absent'}: install node_exporter" in complaint
