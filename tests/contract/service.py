# SPDX-License-Identifier: GPL-2.0-or-later
"""What a running plbd answers: through plbctl, as metrics, and on its sockets."""

import contextlib
import json
import re
import socket
import subprocess
import time

from contract.reports import NULL_BEFORE_A_TICK, PLAINEST_SOURCES, comparison_shape
from contract.shapes import shape
from contract.subject import PATIENCE_SECONDS, need_two_cpus
from live.rig import STEADY, Load
from support import DEFAULTS, eventually, overrides

# Some figures exist only after a thread has been held and a forecast scored, so the daemon is asked again and again.
# The test stops asking as soon as it has seen everything, so its limit only ends one that has failed.
RECORDING_SECONDS = 15
TESTING_SECONDS = 45
REQUESTS = ("status", "reload", "suspend", "resume", "pause", "unpause", "history", "model", "reset-model")


@contextlib.contextmanager
def running_daemon(subject, pid):
    settings = overrides([*STEADY, *PLAINEST_SOURCES, "balancer.hold_runtimes=yes", "balancer.mode=observe"])
    command = [subject.build / "plbd", "--pid", str(pid), *DEFAULTS, *settings]
    with subprocess.Popen(command, env=subject.environment) as daemon:
        try:
            eventually(
                lambda: daemon.poll() is not None or subject.attempt("plbctl", "status").returncode == 0,
                "plbctl status is answered",
                PATIENCE_SECONDS,
            )
            yield
        finally:
            daemon.terminate()


@contextlib.contextmanager
def busy_thread(subject):
    with contextlib.closing(Load(subject.build / "tests" / "puppet")) as load:
        yield load.pid, load.ask("hogs 1")[0]


def ask(subject, command, socket_name="control.sock", **members):
    # A socket's path may have only 107 bytes.
    with socket.socket(socket.AF_UNIX) as stream, contextlib.chdir(subject.environment["PLBD_RUNTIME_DIR"]):
        stream.settimeout(PATIENCE_SECONDS)
        assert stream.connect_ex(socket_name) == 0, f"nothing listens on {socket_name}"
        stream.sendall(json.dumps({"command": command, **members}).encode() + b"\n")
        with stream.makefile() as reply:
            return json.loads(reply.readline())


def requests(subject, tid):
    refusal = ask(subject, "no-such-command")
    yield from shape("a refusal on the socket", refusal)
    for name in ("control.sock", "owner.sock"):
        for command in (*REQUESTS, "explain"):
            if "error" not in ask(subject, command, name, tid=tid):
                yield f"{name} takes {command}"
        # No model is on offer, so this is refused too, but not as an unknown command is.
        if str(ask(subject, "load-model", name)) != str(refusal).replace("no-such-command", "load-model"):
            yield f"{name} takes load-model"
    for command in ("suspend", "resume"):
        yield from shape(f"{command} on the socket", ask(subject, command), NULL_BEFORE_A_TICK)


def history_filters(subject):
    if ask(subject, "history").get("actions"):
        for key, excludes_all in {"tid": 1, "unit": "no-such.service", "within_usec": 1}.items():
            if ask(subject, "history", **{key: excludes_all}).get("actions") == []:
                yield f"history on the socket takes {key}"


def models(subject):
    for name in ("model-v1.json", "model-v2.json", "balancer-model-v1.json"):
        loaded = subject.json("plbctl", "model", "load", subject.samples / name)
        if (loaded.get("balancer", {}) if name.startswith("balancer") else loaded).get("path"):
            yield f"plbctl model load takes {name}"
    yield from shape("plbctl model load --json", loaded)
    for verb in ("show", "reset"):
        yield from shape(f"plbctl model {verb} --json", subject.json("plbctl", "model", verb))


def metrics(subject):
    text = subject.run("plbctl", "metrics").stdout
    for name, kind in re.findall(r"(?m)^# TYPE (\w+) (\w+)", text):
        yield f"metric {name} is a {kind}"
    for name, labels in re.findall(r"(?m)^(\w+)\{(.*)\}", text):
        for label, value in re.findall(r'(\w+)="((?:\\.|[^"\\])*)"', labels):
            yield f"metric {name} has the label {label}"
            if label not in ("reason", "unit"):
                yield f"metric {name} has {label}={value}"
    yield from shape("plbctl metrics --json", subject.json("plbctl", "metrics"))


def observe(subject):
    need_two_cpus()
    with busy_thread(subject) as (pid, tid), running_daemon(subject, pid):
        yield from requests(subject, tid)
        yield from models(subject)
        for command in ("pause", "resume", "reload"):
            yield from shape(f"plbctl {command} --json", subject.json("plbctl", command))
        deadline = time.monotonic() + (RECORDING_SECONDS if subject.is_being_recorded else TESTING_SECONDS)
        while time.monotonic() < deadline:
            for command, *operands in (["status"], ["history"], ["explain", tid]):
                yield from shape(f"plbctl {command} --json", subject.json("plbctl", command, *operands))
            yield from metrics(subject)
            yield from history_filters(subject)
            time.sleep(0.1)


def observe_live_comparison(subject):
    with busy_thread(subject) as (pid, _), running_daemon(subject, pid):
        options = ("--live", "200ms", "--runs", 1, "--metric-command", "echo ops=1", "--metric-goal", "higher")
        yield from comparison_shape("plbctl compare --live --json", subject.json("plbctl", "compare", *options))
