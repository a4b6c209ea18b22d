# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs the manual's commands, on servers of our own and in less time. Of the rest, it checks the options."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bench import servers
from support import BUILD, PLBCTL, ROOT, eventually

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install, act on the whole machine, or are the build and the tests themselves.
NOT_RUN_HERE = re.compile(
    r"\b(apt|systemctl|journalctl|sudoedit|ninja|make|tar|cd|cp|rm|kubectl|skopeo)\b |scripts/|packaging/"
    r"|/etc/|--system|plb-model retrain|web\.\*|model\.json|load\.sh"
)
SHORTER = {
    r"--live \w+": "--live 3s --runs 1",
    r"compare (?!--live)": "compare --runs 1 ",
    r"-T 10\b": "-T 1",
    r"-d 10s": "-d 1s",
    r"-n 200000": "-n 5000",
    r"plb-tune sched": "plb-tune sched --trials 12",
}
PROMETHEUS_SETTINGS = """
global: {{scrape_interval: 100ms, scrape_timeout: 100ms}}
scrape_configs:
- job_name: itself
  static_configs: [targets: ["127.0.0.1:{port}"]]
  metric_relabel_configs:
  - {{source_labels: [__name__], regex: "prometheus_(http_.*)", target_label: __name__}}
"""


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands_in(block):
    """A command goes on after a backslash, and while a quotation is open."""
    command = ""
    for line in block.splitlines(keepends=True):
        command += line
        with contextlib.suppress(ValueError):
            if shlex.split(command, comments=True) and not line.endswith("\\\n"):
                yield re.sub(r"\s+# .*", "", command).strip()
                command = ""
    assert not command.strip()


BLOCKS = {
    f"{page.stem} {number}": list(commands_in(block))
    for page in PAGES
    for number, block in enumerate(blocks(page, "sh"), 1)
}
RUNNABLE = {
    name: runnable
    for name, commands in BLOCKS.items()
    if (runnable := [command for command in commands if not NOT_RUN_HERE.search(command)])
}


class Site:
    """Stands in for the reader's machine. Each server is started when a command first names it."""

    def __init__(self, folder):
        self.folder, self.processes = folder, {}

    def start(self, name, server):
        if not shutil.which(shlex.split(server.command)[0]):
            pytest.skip(f"{name} is not installed")
        self.processes[name] = process = subprocess.Popen(f"exec {server.command}", shell=True, process_group=0)
        eventually(lambda: subprocess.call(server.probe, shell=True) == 0, f"{name} answers", pause=0.1)
        return process.pid

    def pid(self, name):
        makers = {"redis": servers.redis, "nginx": servers.nginx, "postgresql": servers.postgres, "client": self.client}
        return self.processes[name].pid if name in self.processes else self.start(name, makers[name]())

    def client(self):
        self.pid("redis")
        return servers.Server(
            f"redis-benchmark -p {servers.redis().port} -c 1 -t get -n 100000000 -q >/dev/null", 0, ":"
        )

    def prometheus(self):
        port = servers.free_port("Prometheus")
        (self.folder / "prometheus.yml").write_text(PROMETHEUS_SETTINGS.format(port=port))
        options = f"--config.file {self.folder}/prometheus.yml --storage.tsdb.path {self.folder}/data --log.level error"
        probe = (
            f"promtool query instant http://127.0.0.1:{port} http_request_duration_seconds_bucket 2>&1 | grep -q '=>'"
        )
        self.start(
            "prometheus", servers.Server(f"prometheus {options} --web.listen-address 127.0.0.1:{port}", port, probe)
        )
        return port

    def adapt(self, command):
        """No unit, port or process of this machine's own may be reached."""
        places = {
            r"sudo ": "",
            r"build/plbctl": "plbctl",
            r"--unit (\w+)": lambda match: f"--pid {self.pid(match[1])}",
            r"\$\(pidof redis-server\)": lambda _: self.pid("client") and str(self.pid("redis")),
            r"-- redis-benchmark": lambda _: f"-- redis-benchmark -p {servers.redis().port}",
            r"-h localhost": lambda _: f"-h 127.0.0.1 -p {servers.postgres().port}",
            r"//localhost/": lambda _: f"//127.0.0.1:{servers.nginx().port}/",
            r"localhost:9090": lambda _: f"127.0.0.1:{self.prometheus()}",
        }
        for pattern, replacement in (SHORTER | places).items():
            command = re.sub(pattern, replacement, command)
        assert not re.search("localhost|pidof", command)
        return command

    def close(self):
        for process in reversed(self.processes.values()):
            process.send_signal(signal.SIGINT)
            process.wait(30)


@pytest.fixture
def site(tmp_path, monkeypatch):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name, folder in (("plb_tune", "tune"), ("plb_model", "model")):
        tool = tools / name.replace("_", "-")
        tool.write_text(f'#!/bin/sh\nPYTHONPATH={ROOT / folder} exec {sys.executable} -B -m {name} "$@"\n')
        tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{BUILD}:{tools}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(Site(tmp_path)) as site:
        yield site


@pytest.mark.parametrize("name", RUNNABLE)
def test_the_commands_work(name, site, start_daemon, needs_bpf):
    if any(re.search(r"plbctl (status|gains|top|explain|trials|history)", command) for command in RUNNABLE[name]):
        site.pid("redis")
        start_daemon(site.processes["redis"], directory=Path(os.environ["PLBD_RUNTIME_DIR"]))
    for command in RUNNABLE[name]:
        # Without a directory, that would also look for what other people's runs have left.
        script = site.adapt(command).replace("plbctl restore", "plbctl restore --runtime-dir .")
        done = subprocess.run(script, shell=True, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{script}\n{done.stderr}"
        if "plbctl compare" in command:
            assert "Recommendation:" in done.stdout
            assert done.stdout.count(" is better)") == command.count("--metric ")


def test_every_option_that_the_manual_gives_exists(site):
    calls = {
        (program, word, option)
        for commands in BLOCKS.values()
        for command in commands
        for program, word, rest in re.findall(
            r"(plbctl|plb-model|plb-tune) ([a-z-]+)((?:(?! -- |&&).)*)", command, re.DOTALL
        )
        for option in re.findall(r" (--[a-z][a-z0-9-]*)", rest) or [""]
    }
    helps = {call[:2]: "" for call in calls}
    for call in helps:
        helps[call] = subprocess.check_output([*call, "--help"], text=True)
    assert ("plb-model", "retrain", "--duration") in calls
    assert [call for call in calls if call[2] not in helps[call[:2]]] == []


def test_the_manuals_settings_are_valid():
    examples = [block for page in PAGES for block in blocks(page, "ini")]
    assert examples
    for example in examples:
        done = subprocess.run([PLBCTL, "check-config", "/dev/stdin"], input=example, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


def test_no_command_hides_in_a_block_without_a_language():
    for page in PAGES:
        fenced = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
        assert not [text for language, text in fenced if not language and re.match(r"sudo |plbctl |plb-", text)], page
