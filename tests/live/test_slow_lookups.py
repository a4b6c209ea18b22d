# SPDX-License-Identifier: GPL-2.0-or-later
"""No slow directory of users stalls the daemon."""

import os

from live.rig import STEADY, is_narrowed, with_mounts


def test_a_user_name_that_never_comes_stalls_nothing_and_is_not_guessed(start_load, start_daemon, tmp_path):
    os.mkfifo(tmp_path / "passwd")
    load = start_load("hogs 1")
    prefix = with_mounts('mount --bind "$0" /etc/passwd', tmp_path / "passwd")
    daemon = start_daemon(load, *STEADY, "rule a.user=postgres", "rule a.mode=off", prefix=prefix)
    daemon.await_reason(*load.tids, "unexamined")
    daemon.await_ticks(10)
    assert not is_narrowed(*load.tids)
    daemon.stop()
