# SPDX-License-Identifier: GPL-2.0-or-later
"""Where a benchmark runs: the built programs, a working directory, and two CPUs."""

import atexit
import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(os.environ.get("PLBD_BUILD", Path(__file__).parents[1] / "build")).resolve()
PLBCTL = BUILD / "plbctl"
# The shipped settings, whatever this machine has in /etc.
SHIPPED_SETTINGS = ["--config", str(Path(__file__).resolve().parents[1] / "systemd" / "plbd.conf")]


def scratch_directory() -> Path:
    """One that a server's own user can reach, which the build directory may not be."""
    path = Path(tempfile.mkdtemp(prefix="plbd-bench-"))
    path.chmod(0o755)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def enter() -> tuple[int, int]:
    """Moves to the directory that keeps inputs and sizes, and onto two CPUs of different cores."""
    os.chdir(BUILD / "bench")
    os.environ["LC_ALL"] = "C"
    # Either signal stops the servers too. A shell's background job ignores SIGINT, and so would they.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    by_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        by_core.setdefault(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text(), cpu)
    if len(by_core) < 2:
        raise SystemExit("this needs two cores: with one, there is nothing to balance")
    first, second, *_ = by_core.values()
    os.sched_setaffinity(0, {first, second})
    return first, second


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    version = ".".join(platform.release().split(".")[:2])
    polling = Path("/sys/module/haltpoll/parameters/guest_halt_poll_ns")
    is_off = polling.exists() and int(polling.read_text()) == 0
    name = model[1] if model else platform.machine()
    return f"2 of {os.cpu_count()} CPUs, {name}, Linux {version}{', halt polling off' * is_off}"


def identify_build() -> tuple[str, str]:
    """The commit, and a digest of the daemon."""
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    commit = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return commit or "unknown", hashlib.sha256((BUILD / "plbd").read_bytes()).hexdigest()[:12]
