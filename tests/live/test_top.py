# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl top, in tmux."""

import shutil
import subprocess

import pytest

from live.rig import STEADY, await_held
from live.test_operator import ODD_NAME
from support import PLBCTL, eventually


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *words):
        # Newer pytest loads readline, which exports a size that ncurses would keep to whatever the window does.
        tmux = ["env", "-u", "LINES", "-u", "COLUMNS", "tmux", "-u", "-f", "/dev/null", "-S", self.socket]
        return subprocess.check_output([*tmux, *words], text=True)

    def await_lines(self, condition, what):
        def look():
            lines = self.tmux("capture-pane", "-p").split("\n")[:-1]
            return lines if condition(lines) else None

        return eventually(look, what)


@pytest.fixture
def terminal(tmp_path_factory):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    terminal = Terminal(tmp_path_factory.mktemp("t") / "s")
    yield terminal
    terminal.tmux("kill-server")


def tids_on(lines):
    return [int(line.split()[0]) for line in lines[3:] if line[:7].strip().isdigit()]


def test_top_fits_sorts_follows_a_resize_and_outlives_the_daemon(terminal, start_load, start_daemon):
    load = start_load("hogs 30")
    hogs = sorted(load.tids)
    load.ask(f"name {hogs[0]} {ODD_NAME}")
    load.ask(f"name {hogs[1]} 日本語")
    daemon = start_daemon(load, *STEADY, "thresholds.min_busy=0")
    await_held(hogs[0])
    eventually(lambda: set(hogs) <= {thread["tid"] for thread in daemon.status()["threads"]}, "it has seen them all")
    command = (
        f"LC_ALL=C.UTF-8 {PLBCTL} top --interval 200ms --sort tid --runtime-dir {daemon.directory}; echo status $?; cat"
    )
    terminal.tmux("new-session", "-d", "-x", "80", "-y", "24", command)
    lines = terminal.await_lines(
        lambda lines: len(tids_on(lines)) == 19 and "q quit" in lines[23], "the screen is full"
    )
    assert lines[3].split() == ["TID", "NAME", "CPU", "RUN%", "IPC", "MIG/S", "RISK", "GROUP", "LEASE", "REASON"]
    assert lines[1].count("held") == 2
    assert tids_on(lines) == sorted(tids_on(lines))
    odd, wide = (next(line for line in lines if line.split()[:1] == [str(tid)]) for tid in hogs[:2])
    assert odd[8:23] == '<b>"\\x1b[2J\\xff'
    # Each of the three letters takes two cells.
    assert (odd[26].isdigit(), wide[8:11], wide[23].isdigit()) == (True, "日本語", True)

    terminal.tmux("send-keys", "t")
    terminal.await_lines(lambda lines: tids_on(lines) == hogs[::-1][:19], "the order is reversed")
    terminal.tmux("send-keys", "Down")
    terminal.await_lines(lambda lines: tids_on(lines) == hogs[::-1][1:20], "it has scrolled")
    terminal.tmux("resize-window", "-x", "20", "-y", "3")
    terminal.await_lines(lambda lines: lines[0].startswith("plbd:") and "q quit" in lines[-1], "it fits a tiny screen")
    terminal.tmux("resize-window", "-x", "120", "-y", "45")
    terminal.await_lines(
        lambda lines: set(hogs) <= set(tids_on(lines)) and "UNIT" in lines[3] and "q quit" in lines[44], "it has grown"
    )
    daemon.stop()
    terminal.await_lines(lambda lines: "no plbd is running" in lines[0], "it says that plbd has gone")
    terminal.tmux("send-keys", "q")
    terminal.await_lines(lambda lines: "status 0" in lines, "it has ended")
