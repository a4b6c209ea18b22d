# SPDX-License-Identifier: GPL-2.0-or-later
"""The Debian packages, and the other ways to install, each from outside the checkout."""

import json
import os
import subprocess

import pytest

from live.rig import STEADY
from support import ROOT, SAMPLES
from vm.guest import ALL_CPUS
from vm.image import run
from vm.system import Puppet, Unit

TRACE = SAMPLES / "trace-v1.csv"
SYSTEM_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


@pytest.fixture
def clone(tmp_path):
    run(ROOT / "packaging/source", tmp_path / "clone")
    return tmp_path / "clone"


def assert_evaluates(*program, **environment):
    output = subprocess.check_output([*program, "evaluate", "--json", TRACE], cwd="/", env=SYSTEM_PATH | environment)
    assert json.loads(output).keys() == {"forced", "any"}


@pytest.mark.smoke
def test_the_daemon_needs_no_python_and_the_tools_work_apart(packages, tmp_path):
    (daemon,), (tools,) = packages.glob("plbd_*.deb"), packages.glob("plbd-tools_*.deb")
    assert "python" not in run("dpkg-deb", "--field", daemon, "Depends", "Pre-Depends", "Recommends")
    assert "python3-sklearn" in run("dpkg-deb", "--field", tools, "Depends")
    run("dpkg-deb", "--extract", tools, tmp_path)
    assert_evaluates(tmp_path / "usr/bin/plb-model", PYTHONPATH=str(tmp_path / "usr/lib/python3/dist-packages"))


def test_pip_install(clone, tmp_path):
    run("/usr/bin/python3", "-m", "venv", "--system-site-packages", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--no-index", "--no-build-isolation", clone, cwd="/")
    run("rm", "-r", clone)
    assert_evaluates(tmp_path / "venv/bin/plb-model")
    assert "process.policy" in run(tmp_path / "venv/bin/plb-tune", "knobs", cwd="/")


def test_meson_install_from_a_fresh_clone(clone, tmp_path):
    run("meson", "setup", "-Dtests=disabled", clone / "build", clone, cwd="/")
    run("meson", "install", "-C", clone / "build", "--destdir", tmp_path / "root", cwd="/")
    run("rm", "-r", clone)
    summary = run(tmp_path / "root/usr/local/bin/plbctl", "run", "--config", os.devnull, "true", cwd="/")
    assert "exit status 0" in summary
    assert (tmp_path / "root/usr/local/lib/systemd/system/plbd.service").exists()


def test_an_upgrade_restarts_only_a_running_service_and_keeps_the_settings(guest, service):
    guest.run("echo '# mine' >>/etc/plbd/plbd.conf; dpkg -i /lab/later.deb")
    assert service.show("ActiveState") == "inactive"
    service.start(*STEADY, "balancer.mode=off", "rule a.unit=load-*", "rule a.mode=balance")
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    service.await_held(hog)
    pid = service.show("MainPID")
    guest.run("dpkg -i /lab/later.deb")
    assert (service.show("ActiveState"), service.show("MainPID") != pid) == ("active", True)
    assert guest.run("tail -n 1 /etc/plbd/plbd.conf") == "# mine"
    service.await_held(hog)
    guest.run("dpkg --purge plbd")
    assert guest.mask(hog) == ALL_CPUS
    assert guest.attempt("pgrep -x plbd")[0] == 1
    assert guest.run("ls -A /run /etc/systemd/system/multi-user.target.wants | grep plbd || :") == ""


def test_removal_first_restores_what_a_killed_daemon_left(guest, service):
    service.configure(*STEADY)
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    daemon = Unit(guest, "daemon", "plbd --system")
    service.await_held(hog)
    daemon.stop()
    assert len(guest.mask(hog)) == 1
    guest.run("dpkg --remove plbd")
    assert guest.mask(hog) == ALL_CPUS
