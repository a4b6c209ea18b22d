# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests with the package installed. Whatever acts on a whole machine is tested in one of these, and nowhere else."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from support import BUILD, ROOT, SAMPLES
from vm import image, newest_kernel, preparation
from vm.guest import Guest
from vm.needs import lack, need
from vm.system import CACHE_BALANCING, DROP_IN, Service

STOCK_KERNEL, SMOKE_KERNEL = next(iter(image.KERNELS)), "6.12"
KERNELS_BY_MARK = {"each_kernel": [*image.KERNELS, newest_kernel.NAME], "newest_kernel": [newest_kernel.NAME]}
PACKAGE_TOOLS = ("dpkg-buildpackage", "lintian")
GUEST_TOOLS = ("qemu-system-x86_64", "mmdebstrap")
background = preparation.Preparation()
running = {}
RESET = f"""
[[ -x /usr/bin/plbd ]] || dpkg -i /lab/plbd_*.deb
rm -f /run/filler
# Status 5 is for a unit that was collected after the pattern had matched it.
systemctl stop 'load-*' || [[ $? == 5 ]]
systemctl stop plbd
systemctl reset-failed
rm -rf {DROP_IN} /run/plbd /var/lib/plbd/*
for online in $(compgen -G '/sys/devices/system/cpu/cpu[1-7]/online'); do
    [[ $(<$online) == 1 ]] || echo 1 >$online
done
rm -f /dev/shm/cursor; journalctl -q -n 1 --cursor-file /dev/shm/cursor
"""


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        marks = {mark.name for mark in metafunc.definition.iter_markers()}
        lab_kernels = next((kernels for mark, kernels in KERNELS_BY_MARK.items() if mark in marks), [STOCK_KERNEL])
        metafunc.parametrize("kernel", lab_kernels if metafunc.config.getoption("lab") else [SMOKE_KERNEL])


def pytest_collection_modifyitems(items):
    """Puts together the tests that can share a guest, and puts last those that want the machine to themselves."""

    def place(item):
        kernel = item.callspec.params.get("kernel", "") if hasattr(item, "callspec") else ""
        return {"live": 1, "vm": 2}.get(item.path.parent.name, 0), kernel

    items.sort(key=place)


def pytest_collection_finish(session):
    wanted = (
        set() if session.config.option.collectonly else {name for item in session.items for name in item.fixturenames}
    )
    if "packages" in wanted and not os.environ.get("PLBD_PACKAGES") and not lack(*PACKAGE_TOOLS):
        background.start(preparation.PACKAGES)
    if "boot" in wanted and not lack(*GUEST_TOOLS):
        background.start(preparation.IMAGE)


def pytest_runtest_protocol(item):
    if item.path.parent.name in ("live", "vm"):
        background.wait()


def close_running():
    while running:
        running.popitem()[1].close()


def pytest_runtest_setup(item):
    """The last case's load would otherwise keep a core busy through the cases that have no use for that guest."""
    if "boot" not in item.fixturenames:
        close_running()


def pytest_fixture_setup(fixturedef):
    """The fixtures that cases share are the slow ones, such as a kernel's build, which that load would starve."""
    if fixturedef.scope != "function":
        close_running()


def pytest_sessionfinish():
    # mmdebstrap has file systems mounted while it works.
    background.close()


def pytest_exception_interact(node, report):
    """This comes before the fixtures are torn down. Asking after every test would cost seconds each time."""
    guest = getattr(node, "funcargs", {}).get("guest")
    if report.when == "call" and guest and guest.is_running:
        # The guest may be what has failed.
        with contextlib.suppress(AssertionError):
            report.sections.append(("the service's log", Service(guest).log()[-4000:]))
            report.sections.append(("plbctl status", guest.attempt("plbctl status")[1][:4000]))


@pytest.fixture(scope="session")
def packages():
    """The folder of the Debian packages: $PLBD_PACKAGES, or those built now from this tree, which lintian passes."""
    if folder := os.environ.get("PLBD_PACKAGES"):
        return Path(folder)
    need(*PACKAGE_TOOLS)
    background.finish(preparation.PACKAGES)
    return ROOT / "build" / "packages"


@pytest.fixture(scope="session")
def archive():
    """The one for any distribution, built now from this tree."""
    need("meson")
    if image.SUITE != "bookworm":
        pytest.skip("the archive is built on Debian 12")
    return ROOT / image.run(ROOT / "packaging/archive").split()[-1]


def repack(package, version, target):
    """The same files under a later version, for an upgrade."""
    image.run("dpkg-deb", "--raw-extract", package, target.with_suffix(""))
    image.run("sed", "-i", f"s/^Version: .*/Version: {version}/", target.with_suffix("") / "DEBIAN" / "control")
    image.run("dpkg-deb", "-Zgzip", "--build", target.with_suffix(""), target)
    shutil.rmtree(target.with_suffix(""))


@pytest.fixture(scope="session")
def payload(packages, tmp_path_factory):
    need("mke2fs", "javac")
    folder = tmp_path_factory.mktemp("payload") / "lab"
    folder.mkdir(mode=0o755)
    (package,) = packages.glob("plbd_*.deb")
    shutil.copy(package, folder)
    repack(package, "99", folder / "later.deb")
    shutil.copy(BUILD / "tests" / "puppet", folder)
    shutil.copy(BUILD / "tests" / "vcpus", folder)
    shutil.copy(BUILD / "tests" / "mask_reads", folder)
    image.run("javac", "--release", "17", "-d", folder, ROOT / "tests" / "vm" / "Spin.java")
    shutil.copy(shutil.which("bpftool") or "/usr/sbin/bpftool", folder)
    shutil.copy(SAMPLES / "model-v1.json", folder)
    for unit in ROOT.glob("systemd/plb-tune-*"):
        shutil.copy(unit, folder)
    image.make_disk(folder, folder.with_name("disk"), "32M")
    return folder.with_name("disk")


@pytest.fixture(scope="session")
def boot(payload, tmp_path_factory):
    """Gives a guest as new. It is the last one again if that was booted alike; only one runs at a time."""
    need(*GUEST_TOOLS)
    background.finish(preparation.IMAGE)
    system = image.system_image()

    def get(kernel, kernel_options="", **options):
        key = (kernel, kernel_options, *options.items())
        guest = running.get(key)
        if not guest or not guest.is_running:
            close_running()
            files = newest_kernel.system_image() if kernel == newest_kernel.NAME else system
            guest = Guest(files, kernel, payload, tmp_path_factory.mktemp("guest"), kernel_options, **options)
            running[key] = guest
        guest.run(RESET)
        return guest

    yield get
    close_running()


@pytest.fixture
def guest(boot, kernel):
    return boot(kernel)


@pytest.fixture
def service(guest):
    return Service(guest)


@pytest.fixture
def no_cache_balancing(guest):
    """Where the kernel has it, it can keep a process so still that there are no migrations to count."""
    switch = f"[[ ! -e {CACHE_BALANCING} ]] || echo {{}} >{CACHE_BALANCING}"
    guest.run(switch.format(0))
    yield
    guest.run(switch.format(1))
