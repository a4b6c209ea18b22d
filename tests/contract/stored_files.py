# SPDX-License-Identifier: GPL-2.0-or-later
"""The samples of stored formats, and what plbctl makes of them. The daemon and the Python tools open the rest."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from contract.subject import need_two_cpus
from support import DEFAULTS, overrides


def settings(subject):
    sample = subject.samples / "settings-v1.conf"
    in_effect = subject.json("plbctl", "check-config", sample)
    for section, body in re.findall(r"(?m)^\[(.*)\]([^[]*)", sample.read_text()):
        for key in re.findall(r"(?m)^(\w+) =", body):
            yield f"{sample.name} gives [{section}] {key} = {in_effect.get(section, {}).get(key)}"


def traces(subject):
    for trace in sorted(subject.samples.glob("trace-v*.csv")):
        replay = subject.json("plbctl", "replay", *DEFAULTS, trace)
        for key in ("ticks", "rows", "recorded_migrations"):
            yield f"{trace.name} replays with {key} = {replay.get(key)}"
    for model in sorted(subject.samples.glob("model-v*.json")):
        setting = overrides([f"sources.model={model}"])
        subject.run("plbctl", "replay", *DEFAULTS, *setting, subject.samples / "trace-v1.csv")
        yield f"{model.name} is taken as sources.model"


def observe(subject):
    for sample in filter(Path.is_file, subject.samples.iterdir()):
        yield f"{sample.name} has the SHA-256 {hashlib.sha256(sample.read_bytes()).hexdigest()}"
    yield from settings(subject)
    yield from traces(subject)


def journal_about(sample, pid, cpu):
    """The sample's header and first hold, but of this boot and this process: any other journal is ignored."""
    header, hold, *_ = (line.split()[:-1] for line in sample.read_text().splitlines())
    header[2:4] = Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.stat("/proc/self/ns/pid").st_ino
    start_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    hold[1:7] = pid, start_ticks, pid, start_ticks, 0, pid
    hold[10] = cpu
    lines = (" ".join(map(str, fields)) for fields in (header, hold))
    return "".join(f"{line} {hashlib.md5(line.encode()).hexdigest()[:8]}\n" for line in lines)


def observe_journal(subject):
    need_two_cpus()
    cpus = os.sched_getaffinity(0)
    directory = subject.scratch / "killed"
    directory.mkdir(mode=0o700)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as child:
        os.sched_setaffinity(child.pid, {min(cpus)})
        (directory / "journal").write_text(journal_about(subject.samples / "journal-v1", child.pid, min(cpus)))
        subject.run("plbctl", "restore", "--runtime-dir", directory)
        if os.sched_getaffinity(child.pid) >= cpus:
            yield "plbctl restore gives back the mask in a journal like journal-v1"
