# SPDX-License-Identifier: GPL-2.0-or-later
"""Builds on other distributions: in roots made by mmdebstrap, and against the versions that RHEL 9 has.

These run on this machine's kernel, and manage only their own children."""

import json
import os
import shutil
import subprocess

import pytest

from support import DEFAULTS, ROOT, SAMPLES, eventually
from vm import image, rhel
from vm.emulator import mirror
from vm.image import run
from vm.needs import need

MAIN_JOB = "run --config /dev/null --json --set thresholds.risk=0 -- sh -c 'timeout 5 sha1sum /dev/zero; :'"
# It compiles the BPF programs too.
BUILD_WITH_THE_NEWEST_CLANG = """
newest=$(apt-cache pkgnames clang- | grep -E '^clang-[0-9]+$' | sort -V | tail -n 1)
apt-get install -y -qq --no-install-recommends $newest
ln -sf $newest /usr/bin/clang
CC=clang meson setup --werror build-clang
ninja -C build-clang -k 0 --quiet
"""


class Root:
    def __init__(self, folder, suite):
        self.folder = folder
        # A mirror's copy of unstable expires within a week. Its signature is checked all the same.
        sources = [f"deb [check-valid-until=no] {mirror()} {suite} main"]
        image.bootstrap(folder, "apt", "--variant=apt", "--dpkgopt=force-unsafe-io", suite=suite, sources=sources)
        run(ROOT / "packaging/source", folder / "plbd")

    def run(self, script):
        """The mounts are in a namespace of their own, and end with the script."""
        enter = 'for d in dev proc sys; do mount --rbind /$d "$0/$d"; done; exec chroot "$0" bash -ec "cd /plbd; $1"'
        environment = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"}
        return run("unshare", "--mount", "sh", "-ec", enter, self.folder, script, env=environment)


@pytest.fixture
def make_root(tmp_path):
    need("mmdebstrap")
    yield lambda suite: Root(tmp_path / "root", suite)
    run("rm", "-rf", "--one-file-system", tmp_path / "root")


def assert_held_a_thread(output):
    summary = json.loads(output[output.index("{") :])
    assert summary["leases"]["taken"] > 0, output


@pytest.mark.parametrize("suite", ["bookworm", "trixie", "sid"])
def test_a_bare_system_runs_the_archive_and_builds_the_source(make_root, archive, suite, record_figure):
    root = make_root(suite)
    run("tar", "-xf", archive, "--strip-components=1", f"--one-top-level={root.folder}/archive")
    root.run("/archive/install")
    assert_held_a_thread(root.run(f"/usr/local/bin/plbctl {MAIN_JOB}"))
    root.run("/usr/local/lib/plbd/install --purge")
    assert root.run("find /usr/local /etc -ipath '*plb*'") == ""

    root.run("CFLAGS=-Werror scripts/setup; meson test -C build")
    assert_held_a_thread(root.run(f"build/plbctl {MAIN_JOB}"))
    if suite == "trixie":
        # scripts/test is meant to work there, and gcc warns of other things under the sanitizers.
        root.run(
            "meson setup --werror -Db_sanitize=address,undefined build-sanitized; ninja -C build-sanitized --quiet"
        )
    root.run(BUILD_WITH_THE_NEWEST_CLANG)
    assert_held_a_thread(root.run(f"build-clang/plbctl {MAIN_JOB}"))
    versions = root.run("gcc -dumpfullversion; clang -dumpversion; pkgconf --modversion glib-2.0 libbpf").split()
    record_figure("gcc, clang, GLib and libbpf", *versions)


def test_setup_knows_ubuntus_names_and_finds_its_bpftool(tmp_path):
    """Ubuntu is imitated on this machine's packages, in a mount namespace."""
    need("unshare", "meson")
    (tmp_path / "wrapper").write_text("#!/bin/sh\nexit 2\n")
    (tmp_path / "wrapper").chmod(0o755)
    tools = tmp_path / "lib/linux-tools/6.8.0-1-generic"
    tools.mkdir(parents=True)
    shutil.copy("/usr/sbin/bpftool", tools)
    (tmp_path / "lib/os-release").write_text("ID=ubuntu\nID_LIKE=debian\n")
    run(ROOT / "packaging/source", tmp_path / "plbd")
    script = f"""
        mount --bind ../wrapper /usr/sbin/bpftool
        mount -t overlay -o lowerdir={tmp_path}/lib:/usr/lib overlay /usr/lib
        mount --bind . /mnt
        setpriv --reuid nobody /mnt/scripts/setup && exit 1
        meson setup build && ninja -C build kpatch/scorer.skel.h
    """
    output = run("unshare", "--mount", "bash", "-ec", script, cwd=tmp_path / "plbd")
    assert f"install these first: linux-tools-generic linux-tools-{os.uname().release}\n" in output
    assert "/usr/lib/linux-tools/6.8.0-1-generic/bpftool" in output


def test_setup_builds_without_apt_against_the_versions_of_rhel_9(tmp_path):
    need("micromamba")
    run(ROOT / "packaging/source", tmp_path)
    output = run(tmp_path / "scripts/setup", env=rhel.build_environment())
    assert "glib2-devel >= 2.68" in output
    log = (tmp_path / "build/meson-logs/meson-log.txt").read_text()
    for found in ("The Meson build system\nVersion: 0.63.", "glib-2.0 found: YES 2.68.", "hwloc found: YES 2.4."):
        assert found in log
    plbctl = [*rhel.loader(rhel.libraries()), tmp_path / "build/plbctl"]
    assert run(*plbctl, "replay", *DEFAULTS, SAMPLES / "trace-v1.csv")
    assert_held_a_thread(run("sh", "-c", f"{tmp_path}/build/plbctl {MAIN_JOB}"))


def test_the_archive_runs_on_glibc_2_34(archive, tmp_path):
    need("micromamba")
    run("tar", "-xf", archive, "--strip-components=1", "-C", tmp_path)
    loader = [*rhel.loader([rhel.glibc()])]
    loaded = run(*loader, "--list", tmp_path / "bin/plbd")
    assert all(str(tmp_path) in line or str(rhel.system()) in line for line in loaded.splitlines() if "=>" in line)
    with subprocess.Popen(["timeout", "5", "sha1sum", "/dev/zero"]) as hog:
        options = (*DEFAULTS, "--runtime-dir", tmp_path / "run", "--set", "thresholds.risk=0", "--pid", str(hog.pid))
        with subprocess.Popen([*loader, tmp_path / "bin/plbd", *options]) as daemon:

            def has_held():
                command = [*loader, tmp_path / "bin/plbctl", "status", "--json", "--runtime-dir", tmp_path / "run"]
                done = subprocess.run(command, capture_output=True)
                return done.returncode == 0 and json.loads(done.stdout)["leases"]["taken"]

            eventually(has_held, "it has held the thread", pause=0.2)
    assert daemon.returncode == 0
