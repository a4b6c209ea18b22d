# SPDX-License-Identifier: GPL-2.0-or-later
"""Each kind of package as a service on Debian 13, and an upgrade from each release."""

import functools
import json
import shutil
import subprocess

import pytest

from live.rig import STEADY
from support import BUILD, ROOT, SAMPLES
from vm import image
from vm.emulator import mirror
from vm.guest import ALL_CPUS, Guest
from vm.image import run
from vm.needs import need
from vm.system import Puppet, Service, await_true

RELEASES = {"0.1.0": "b747d99", "0.2.0": "ba6a4d5"}
KERNEL = "6.12"
SYSTEM = "systemd systemd-sysv dbus kmod tiny-initramfs xz-utils procps rpm"
KERNELS = {KERNEL: "linux-image-cloud-amd64"}
UNPACK = "mkdir -p /tmp/archive; tar -xf /lab/*.tar.gz --strip-components=1 -C /tmp/archive"
# To install, to install again as an upgrade does, and to remove. Debian's rpm knows of no installed library.
COMMANDS = {
    "deb": ("dpkg -i /lab/plbd_*.deb", "dpkg -i /lab/plbd_*.deb", "dpkg --remove plbd"),
    "rpm": ("rpm -i --nodeps /lab/*.x86_64.rpm", "rpm --reinstall --nodeps /lab/*.x86_64.rpm", "rpm -e plbd"),
    "archive": (
        f"{UNPACK}; /tmp/archive/install",
        "/tmp/archive/install; rm -r /tmp/archive",
        "/usr/local/lib/plbd/install --remove",
    ),
}
FORGET = """
systemctl stop 'load-*' || :
systemctl disable --now plbd || :
dpkg --purge plbd
rm -rf /etc/plbd /var/lib/plbd /run/plbd
journalctl -q -n 1 --cursor-file /dev/shm/cursor
"""


def build_release(commit, folder):
    (folder / "plbd").mkdir()
    run("git", "-c", f"safe.directory={ROOT}", "archive", "-o", folder / "source.tar", commit, cwd=ROOT)
    run("tar", "-xf", folder / "source.tar", "-C", folder / "plbd")
    run("dpkg-buildpackage", "--build=any", "--no-sign", cwd=folder / "plbd", env={"PATH": "/usr/sbin:/usr/bin"})
    shutil.rmtree(folder / "plbd")


@pytest.fixture(scope="module")
def debian_13(packages, archive, tmp_path_factory):
    need("qemu-system-x86_64", "mmdebstrap", "rpmbuild", "rpmlint")
    for commit in RELEASES.values():
        if subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True).returncode:
            pytest.skip(f"this clone does not have commit {commit}")
    folder = tmp_path_factory.mktemp("packages") / "lab"
    folder.mkdir(mode=0o755)
    rpms = [ROOT / word for word in run(ROOT / "packaging/rpm").split() if word.endswith(".x86_64.rpm")]
    for path in (*packages.glob("plbd_*.deb"), *rpms, archive, BUILD / "tests/puppet", SAMPLES / "model-v2.json"):
        shutil.copy(path, folder)
    for version, commit in RELEASES.items():
        (released,) = image.cached(commit, commit, functools.partial(build_release, commit)).glob("plbd_*.deb")
        shutil.copy(released, folder / f"{version}.deb")
    image.make_disk(folder, folder.with_name("disk"), "48M")
    release = {"suite": "trixie", "sources": [f"deb {mirror()} trixie main"]}
    make = functools.partial(image.make_system, packages=SYSTEM, kernels=KERNELS, **release)
    system = image.cached("trixie", "\n".join([SYSTEM, image.LIBRARIES, image.CUSTOMISE]), make)
    guest = Guest(system, KERNEL, folder.with_name("disk"), folder.parent)
    yield guest
    guest.close()


@pytest.fixture
def guest(debian_13):
    debian_13.run(FORGET)
    return debian_13


def start_holding(guest):
    service = Service(guest)
    guest.run("echo '# mine' >>/etc/plbd/plbd.conf; systemctl enable plbd")
    service.start(*STEADY, "balancer.mode=off", "rule a.unit=load-*", "rule a.mode=balance")
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    service.await_held(hog)
    return service, hog


def assert_upgrades(guest, service, command):
    pid = service.show("MainPID")
    guest.run(command)
    assert (service.show("ActiveState"), service.show("UnitFileState")) == ("active", "enabled")
    assert service.show("MainPID") != pid
    assert guest.run("tail -n 1 /etc/plbd/plbd.conf") == "# mine"


@pytest.mark.parametrize("kind", COMMANDS)
def test_install_hold_upgrade_and_remove(guest, kind):
    install, upgrade, remove = COMMANDS[kind]
    guest.run(install)
    assert guest.attempt("systemctl is-enabled plbd; systemctl is-active plbd")[1] == "disabled"
    assert guest.run("find /usr -name 'plbctl.1*' -o -name 'plbd.8*' | wc -l") == "2"
    service, hog = start_holding(guest)
    assert service.status()["sources"]["activity"] == "bpf"
    libraries = guest.run(f"grep -o '/.*libglib.*' /proc/{service.show('MainPID')}/maps")
    assert libraries.startswith("/usr/local/lib/plbd/") == (kind == "archive")

    assert_upgrades(guest, service, upgrade)
    service.await_held(hog)
    guest.run(remove)
    assert guest.mask(hog) == ALL_CPUS
    assert guest.attempt("pgrep -x plbd")[0] == 1
    assert guest.run("find /usr -name 'plb*'") == ""
    assert guest.run("cat /etc/plbd/plbd.conf.rpmsave /etc/plbd/plbd.conf 2>&- | tail -n 1 || :") == "# mine"


def test_the_archive_does_not_install_over_a_package(guest):
    guest.run(f"{COMMANDS['deb'][0]}; {UNPACK}")
    status, output = guest.attempt("/tmp/archive/install")
    assert (status, "a package has installed /usr/bin/plbd" in output) == (1, True)
    assert guest.run("find /usr/local -name 'plb*'") == ""


@pytest.mark.parametrize("version", RELEASES)
def test_an_upgrade_keeps_the_settings_the_state_and_the_masks(guest, version):
    guest.run(f"dpkg -i /lab/{version}.deb")
    service, hog = start_holding(guest)
    (pinned,) = Puppet(guest, "pinned", "CPUAffinity=2-3").ask("hogs 1")
    guest.run("plbctl model load /lab/model-v2.json")
    model = guest.run("sha256sum /var/lib/plbd/model.json")
    assert service.status()["version"] == version

    assert_upgrades(
        guest,
        service,
        "DEBIAN_FRONTEND=noninteractive apt install -y -oDPkg::Options::=--force-confold /lab/plbd_*.deb",
    )
    status = service.status()
    assert status["version"] != version
    assert status["sources"]["model"] == "/var/lib/plbd/model.json"
    assert guest.run("sha256sum /var/lib/plbd/model.json") == model
    assert json.loads(guest.run("plbctl check-config --json"))["rule a"]["unit"] == "load-*"
    service.await_held(hog)
    # Had the new daemon taken a mask of the old one's for the thread's own, it would stay.
    service.stop()
    assert guest.masks(hog, pinned) == [ALL_CPUS, {2, 3}]


def test_what_was_learned_outlasts_an_upgrade(guest):
    guest.run("dpkg -i /lab/0.2.0.deb")
    service = Service(guest)
    guest.run("echo '# mine' >>/etc/plbd/plbd.conf; systemctl enable plbd")
    service.start("balancer.mode=observe")
    Puppet(guest, "hog").ask("hogs 1")

    def learned():
        return json.loads(guest.run("plbctl model show --json"))["learned"]

    await_true(lambda: learned()["any"]["outcomes"] > 0, "it has learned something")
    guest.run("plbctl pause")
    before = learned()["any"]["outcomes"]
    assert_upgrades(guest, service, "dpkg -i --force-confold /lab/plbd_*.deb")
    assert learned()["any"]["outcomes"] == pytest.approx(before, rel=0.01)


@pytest.mark.parametrize("version", RELEASES)
def test_a_pause_outlasts_an_upgrade(guest, version):
    guest.run(f"dpkg -i /lab/{version}.deb")
    service, hog = start_holding(guest)
    guest.run("plbctl pause")
    assert_upgrades(guest, service, "dpkg -i --force-confold /lab/plbd_*.deb")
    assert (service.status()["paused"], guest.mask(hog)) == (True, ALL_CPUS)
