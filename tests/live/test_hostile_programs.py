# SPDX-License-Identifier: GPL-2.0-or-later
"""Nothing that another user can make, and no slow directory of users, swells the daemon or stalls it."""

import os
import re
import struct
from pathlib import Path

import pytest

from live.rig import PUPPET, STEADY, await_held, is_narrowed, with_mounts

SECTION = struct.Struct("<IIQQQQIIQQ")
STRING_TABLE = 3
INDEX_IS_ELSEWHERE = 0xFFFF


def forge(path, claim):
    """A copy of the load, with section headers that the kernel ignores. The claimed bytes are a hole in the file."""
    content = bytearray(PUPPET.read_bytes())
    content += bytes(-len(content) % 8)
    table, many = len(content), claim == "sections"
    names_size = 16 if many else 3 << 29
    content += SECTION.pack(0, 0, 0, 0, 0, 6_000_000 if many else 0, 1, 0, 0, 0)
    content += SECTION.pack(0, STRING_TABLE, 0, 0, table + 2 * SECTION.size, names_size, 0, 0, 1, 0)
    struct.pack_into("<Q", content, 40, table)
    struct.pack_into("<HH", content, 60, *((0, INDEX_IS_ELSEWHERE) if many else (2, 1)))
    path.write_bytes(content)
    os.truncate(path, len(content) + (3 << 29))
    path.chmod(0o755)
    return path


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def bytes_read(pid):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


@pytest.mark.parametrize("claim", ["names", "sections"])
def test_an_executable_that_claims_to_be_huge(start_load, start_daemon, source, tmp_path, claim, record_figure):
    load = start_load("hogs 1", program=forge(tmp_path / "forged", claim))
    daemon = start_daemon(load, source, *STEADY)
    await_held(*load.tids)
    record_figure("peak megabytes", peak_megabytes(daemon.process.pid))
    assert peak_megabytes(daemon.process.pid) < 50
    assert bytes_read(daemon.process.pid) < 50e6


def test_a_user_name_that_never_comes_stalls_nothing_and_is_not_guessed(start_load, start_daemon, tmp_path):
    os.mkfifo(tmp_path / "passwd")
    load = start_load("hogs 1")
    prefix = with_mounts('mount --bind "$0" /etc/passwd', tmp_path / "passwd")
    daemon = start_daemon(load, *STEADY, "rule a.user=postgres", "rule a.mode=off", prefix=prefix)
    daemon.await_reason(*load.tids, "unexamined")
    daemon.await_ticks(10)
    assert not is_narrowed(*load.tids)
    daemon.stop()
