# SPDX-License-Identifier: GPL-2.0-or-later
"""Which files may be read: those that cannot keep us waiting for a writer that never comes."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from plb_model import InputError


def is_nameless_pipe(status: os.stat_result) -> bool:
    """The kernel keeps all of these on one device of their own."""
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb"):
        return os.fstat(reading).st_dev == status.st_dev


def is_same_file(status: os.stat_result, other: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(status, os.stat(other))
    return False


def refuse_if_blocking(path: Path) -> None:
    """Whoever started us has arranged for a writer to standard input, and to a pipe such as <(...)."""
    status = path.stat()
    if not (stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode)):
        return
    if not (is_nameless_pipe(status) or is_same_file(status, "/dev/stdin") or is_same_file(status, os.devnull)):
        raise InputError(
            f"{path} is a named pipe (FIFO) or a device, and could block: give a regular file, or pipe it to /dev/stdin"
        )
