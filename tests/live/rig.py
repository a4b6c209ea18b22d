# SPDX-License-Identifier: GPL-2.0-or-later
"""A load that does as it is told, and a daemon to watch it."""

import contextlib
import functools
import glob
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import BUILD, DEFAULTS, PLBD, eventually, overrides, plbctl, plbctl_json

PUPPET = BUILD / "tests" / "puppet"
MASK_READS = BUILD / "tests" / "mask_reads"
# A daemon has the shipped settings, but for those that its test gives. With a CPU to itself a thread is at no risk, so
# a test that needs it held gives this.
AT_ANY_RISK = ("thresholds.risk=0",)
# For a test of one lease, which must not be rotated or ended for the sake of whatever else runs on the machine.
STEADY = (*AT_ANY_RISK, "thresholds.max_lag=1min")
# For a test in a guest whose leases must last. Emulated CPUs stall, and the guard ends leases for such waits.
AT_ANY_WAIT = ("thresholds.max_slowdown=100%",)
# For a test of threads that are held while they keep making others.
WHILE_FORKING = ("thresholds.fork_quiet=0",)
# Without BPF, nothing is held unless that is asked for.
WITHOUT_BPF = ("sources.bpf=no", "balancer.hold_runtimes=yes")
# A Python expression. sched_getaffinity would give the whole mask.
IS_HELD = 'open("/proc/self/status").read().split("Cpus_allowed_list:")[1].split()[0].isdigit()'


@functools.cache
def bpf_lack():
    summary = json.loads(plbctl("run", *DEFAULTS, "--json", "--output", "/dev/stdout", "--", "true").stdout)
    return summary["sources"]["lacks"].get("activity")


def with_mounts(script, argument):
    """A prefix that runs the script, with the argument as $0, in a mount namespace of the command's own."""
    prefix = ("unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', argument)
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("this needs to make a mount namespace")
    return prefix


def mask(tid):
    return os.sched_getaffinity(tid)


def masks_in_group(leader):
    """Of every living thread in the process group."""
    masks = []
    # Path.glob() fails if any process on the machine exits meanwhile.
    for path in map(Path, glob.glob("/proc/[0-9]*/task/*")):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            if os.getpgid(int(path.name)) == leader and "\nState:\tZ" not in (path / "status").read_text():
                masks.append(mask(int(path.name)))
    return masks


def is_narrowed(tid):
    return len(mask(tid)) == 1


def await_held(*tids):
    eventually(lambda: all(map(is_narrowed, tids)), f"{tids} are held")


def run_seconds(tid):
    return int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[0]) / 1e9


class Load:
    """tests/live/puppet.c, which lists the commands."""

    def __init__(self, program=PUPPET, prefix=(), **options):
        self.process = subprocess.Popen(
            [*prefix, program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0, **options
        )
        self.pid = self.process.pid
        self.tids = []

    def ask(self, command):
        """The tids that the command made."""
        self.process.stdin.write(os.fsencode(command) + b"\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, f"the load died on {command!r}"
        tids = [int(word) for word in answer.split()]
        self.tids += tids
        return tids

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        if not self.process.stdout.closed:
            self.process.communicate()


class Daemon:
    def __init__(self, load, directory, settings, config=os.devnull, prefix=(), arguments=(), **options):
        self.directory = directory
        self.log_path = directory.with_suffix(".log")
        scope = ("--pid", str(load.pid)) if load else ()
        command = [*prefix, PLBD, *scope, "--runtime-dir", directory, "--config", config, *overrides(settings)]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen([*command, *arguments], stderr=log, **options)
        eventually(lambda: "started" in self.log or self.process.poll() is not None, "plbd starts")
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return self.log_path.read_text()

    def status(self):
        return plbctl_json("status", "--runtime-dir", self.directory)

    def hindrances(self):
        return [cause for cause, hindrance in self.status()["hindrances"].items() if hindrance["active"]]

    def await_trials(self):
        def listed():
            return plbctl_json("trials", "--runtime-dir", self.directory)["groups"]

        return eventually(listed, "a trial has a result", seconds=40)

    def thread(self, tid):
        return next((thread for thread in self.status()["threads"] if thread["tid"] == tid), {})

    def await_reason(self, tid, *reasons):
        eventually(lambda: self.thread(tid).get("reason") in reasons, f"{tid} has one of the reasons {reasons}")

    def await_ticks(self, count):
        goal = self.status()["ticks"] + count
        eventually(lambda: self.status()["ticks"] >= goal, f"{count} ticks have passed")

    def stop(self):
        self.process.terminate()
        assert self.process.wait(15) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restore(self):
        return plbctl_json("restore", "--runtime-dir", self.directory)["restored"]

    def end(self, how):
        """Ends it in one of ENDINGS."""
        if how == "stop":
            self.stop()
        else:
            self.kill()
            self.restore()

    def close(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.stop()


ENDINGS = ["stop", "kill"]
