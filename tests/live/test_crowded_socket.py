# SPDX-License-Identifier: GPL-2.0-or-later
"""Users who hold connections open, and never finish a request, keep nobody else from the status."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import PLBCTL

FIRST_UID = 61000
ASKER_UID = 60999
# Each connection that the daemon ends is made again at once. It says "ready" when the daemon has ended one, and so has
# seen them all. It ends with its input.
HOLDER = """
import os, select, socket, sys

path, count, *uids = sys.argv[1:]
owners = {}

def connect(uid):
    os.seteuid(uid)
    stream = socket.socket(socket.AF_UNIX)
    stream.connect(path)
    os.seteuid(0)
    owners[stream] = uid

for uid in uids:
    for _ in range(int(count)):
        connect(int(uid))
is_ready = False
while sys.stdin not in (ended := select.select([sys.stdin, *owners], [], [])[0]):
    if not is_ready:
        print("ready", flush=True)
        is_ready = True
    for stream in ended:
        stream.close()
        connect(owners.pop(stream))
"""


@pytest.fixture
def open_folder(needs_root):
    """Other users cannot enter pytest's own."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.mark.parametrize(("users", "connections"), [(2, 5), (2, 100), (3, 5), (8, 5), (30, 1)])
def test_another_user_and_root_still_get_the_status(open_folder, start_load, start_daemon, users, connections):
    program = shutil.copy(PLBCTL, open_folder)
    daemon = start_daemon(start_load(), "sources.bpf=no", directory=open_folder / "run")
    uids = map(str, range(FIRST_UID, FIRST_UID + users))
    holder = [sys.executable, "-IS", "-c", HOLDER, daemon.directory / "control.sock", str(connections), *uids]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as crowd:
        assert crowd.stdout.readline() == b"ready\n"
        for _ in range(5):
            status = [program, "status", "--json", "--runtime-dir", daemon.directory]
            answer = subprocess.check_output(status, user=ASKER_UID, group=ASKER_UID)
            assert json.loads(answer)["pid"] == daemon.status()["pid"]
        assert crowd.poll() is None
    daemon.stop()
