# SPDX-License-Identifier: GPL-2.0-or-later
"""What the operator's tools do only under systemd: the journal, units, the state directory and the metrics timer."""

import json

import pytest

from live.rig import STEADY
from vm.guest import ALL_CPUS
from vm.system import Puppet, as_user, await_true


def test_actions_are_in_the_journal_the_history_and_the_metrics_by_unit(guest, service):
    service.start(*STEADY)
    puppet = Puppet(guest, "hog")
    (hog,) = puppet.ask("hogs 1")
    service.await_held(hog)
    guest.run("mkdir -p /var/lib/prometheus/node-exporter; systemctl start plbd-metrics.service")
    metrics = guest.run(f"{as_user('bob')} cat /var/lib/prometheus/node-exporter/plbd.prom")
    assert 'plbd_unit_held_threads{unit="load-hog.service"} 1' in metrics
    assert "load-hog" not in guest.run(f"{as_user('bob')} plbctl metrics")
    for command in (f"explain {hog}", "history", "pause", "model reset"):
        assert "only root may" in guest.attempt(f"{as_user('bob')} plbctl {command}")[1]

    puppet.stop()

    def actions():
        found = json.loads(guest.run("plbctl history --json --unit load-hog"))["actions"]
        return [action["action"] for action in found if action["tid"] == hog]

    await_true(lambda: actions()[-1] == "release", "the lease has ended")
    entries = guest.run(f"journalctl --sync; journalctl -o json PLBD_TID={hog} PLBD_UNIT=load-hog.service").splitlines()
    assert [json.loads(entry)["PLBD_ACTION"] for entry in entries] == actions()


def test_a_pause_and_a_loaded_model_outlast_a_restart_and_an_empty_run(guest, service):
    service.start(*STEADY)
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    service.await_held(hog)
    # The unit does not see this directory.
    guest.run("cp /lab/model-v1.json /root; plbctl model load /root/model-v1.json; plbctl pause")
    assert guest.mask(hog) == ALL_CPUS
    guest.run("systemctl stop plbd; rm -r /run/plbd; systemctl start plbd")
    status = service.status()
    assert (status["paused"], status["sources"]["model"]) == (True, "/var/lib/plbd/model.json")
    checks = {check["name"]: check for check in json.loads(guest.run("plbctl doctor --json"))["checks"]}
    assert (checks["service"]["finding"], checks["verdicts"]["state"]) == ("paused", "ok")
    guest.run("plbctl resume")
    service.await_held(hog)


def test_a_unit_is_found_by_its_short_name(guest, service):
    service.start(*STEADY)
    (hog,) = Puppet(guest, "cache-server").ask("hogs 1")
    service.await_held(hog)
    assert json.loads(guest.run("plbctl explain --json load-cache"))["threads"][0]["tid"] == hog
    assert hog in [
        action["tid"] for action in json.loads(guest.run("plbctl history --json --unit load-cache"))["actions"]
    ]
    assert "did you mean load-cache-server.service" in guest.attempt("plbctl compare --live 5s --unit cache")[1]


def test_with_no_service_compare_tries_units_and_processes_together_and_no_other(guest, service):
    service.configure(*STEADY)
    hogs = [Puppet(guest, name).ask("hogs 1")[0] for name in ("cache-server", "client", "other")]
    client = guest.run("systemctl show --value -p MainPID load-client")
    held = " ".join(f"/proc/{hog}/status" for hog in hogs)
    metric = f"sleep 2; echo held=$(grep -h Cpus_allowed_list {held} | grep -vc 0-7)"
    command = f"plbctl compare --json --runs 2 --live 24s --unit load-cache --pid {client} --metric-command '{metric}'"
    report = json.loads(guest.run(f"{command} --metric-goal higher 2>/dev/null"))
    assert report["metric"]["readings"] == {"off": [0, 0], "on": [2, 2]}
    assert "unit = load-cache-server.service" in report["recommendation"]["settings"]
    assert (set(guest.masks(*hogs)), guest.run("ls -d /run/plbd-run-* 2>/dev/null || :")) == ({ALL_CPUS}, "")


@pytest.mark.each_kernel
def test_doctor_names_a_unit_that_talks_and_its_command_measures_progress(guest, service):
    Puppet(guest, "talker").ask("rally")
    (workload,) = (
        entry
        for entry in json.loads(guest.run("plbctl doctor --json"))["workloads"]
        if "load-talker.service" in [member.get("unit") for member in entry["members"]]
    )
    assert workload["command"] == "plbctl compare --live 2min --unit load-talker.service"
    report = json.loads(guest.run(workload["command"].replace("2min", "12s --runs 1 --json") + " 2>/dev/null"))
    assert (report["progress"]["signal"], report["progress"]["off"] > 200) == ("messages", True)
