# SPDX-License-Identifier: GPL-2.0-or-later
import contextlib

import pytest

from accel import rig


@pytest.fixture
def needs_opencl():
    if reason := rig.lack():
        pytest.skip(reason)


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def listen(tmp_path, closing):
    return lambda *command, **environment: closing(rig.Listener(tmp_path / "socket", *command, **environment))


@pytest.fixture
def connect(tmp_path, closing):
    def start(model, rows=None, **options):
        return closing(rig.Client(tmp_path / "socket", model, rig.random_rows() if rows is None else rows, **options))

    return start
