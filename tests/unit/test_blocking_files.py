# SPDX-License-Identifier: GPL-2.0-or-later
"""A file that could keep its reader waiting for ever is refused. Pipes that the caller feeds are read."""

import os
import subprocess
from pathlib import Path

import pytest

from plb_model import InputError, decisions, model, traces
from support import DEFAULTS, PLBD, SAMPLES, plbctl

TRACE = SAMPLES / "trace-v1.csv"
REFUSAL = "is a named pipe (FIFO) or a device"
READERS = {
    "settings": (["check-config", "{}"], SAMPLES / "settings-v1.conf", 2),
    "model": (["replay", *DEFAULTS, "--set", "sources.model={}", TRACE], SAMPLES / "model-v2.json", 2),
    "trace": (["replay", *DEFAULTS, "{}"], TRACE, 1),
}


def with_path(arguments, path):
    return [str(word).replace("{}", str(path)) for word in arguments]


@pytest.fixture(params=["no writer", "silent writer", "terminal"])
def blocking(request, tmp_path):
    path = tmp_path / "input"
    descriptors = []
    if request.param == "terminal":
        descriptors = os.openpty()
        path.symlink_to(os.ttyname(descriptors[1]))
    else:
        os.mkfifo(path)
    if request.param == "silent writer":
        descriptors = [os.open(path, os.O_RDWR)]
    yield path
    for descriptor in descriptors:
        os.close(descriptor)


@pytest.mark.parametrize("reader", READERS)
def test_plbctl_refuses(blocking, reader):
    arguments, _, status = READERS[reader]
    assert f"{blocking} {REFUSAL}" in plbctl(*with_path(arguments, blocking), expect=status).stderr


def test_plbd_refuses_a_drop_in(blocking, tmp_path):
    (tmp_path / "plbd.conf").touch()
    (tmp_path / "plbd.conf.d").mkdir()
    blocking.rename(tmp_path / "plbd.conf.d/10.conf")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        command = [PLBD, "--pid", str(child.pid), "--config", tmp_path / "plbd.conf"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert f"10.conf {REFUSAL}" in done.stderr


@pytest.mark.parametrize("read", [model.load, traces.read_examples, decisions.read_decisions])
def test_plb_model_refuses(blocking, read):
    with pytest.raises(InputError, match="named pipe"):
        read(blocking)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("as_stdin", [True, False])
def test_plbctl_reads_a_nameless_pipe(reader, as_stdin):
    arguments, sample, _ = READERS[reader]
    with subprocess.Popen(["cat", sample], stdout=subprocess.PIPE) as feeder:
        pipe = feeder.stdout.fileno()
        path, options = ("/dev/stdin", {"stdin": pipe}) if as_stdin else (f"/dev/fd/{pipe}", {"pass_fds": [pipe]})
        piped = plbctl(*with_path(arguments, path), **options).stdout
    assert piped.replace(path, str(sample)) == plbctl(*with_path(arguments, sample)).stdout


def test_plb_model_reads_a_nameless_pipe():
    with subprocess.Popen(["cat", TRACE], stdout=subprocess.PIPE) as feeder:
        assert traces.read_table(Path(f"/dev/fd/{feeder.stdout.fileno()}")).equals(traces.read_table(TRACE))
