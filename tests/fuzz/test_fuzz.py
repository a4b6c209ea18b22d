# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs each parser's libFuzzer target, under ASan and UBSan, for --fuzz-seconds."""

import os
import re
import subprocess

import pytest

from support import BUILD, ROOT, SAMPLES

FUZZ_BUILD = BUILD.with_name(BUILD.name + "-fuzz")
VALUES = ["50ms", "1.5 s", "15%", "0.5", "yes", "observe", "2000", "0-3 4-7", "all", "/etc/model.json"]


def sample(name, lines=None):
    return "".join((SAMPLES / name).read_text().splitlines(keepends=True)[:lines])


SEEDS = {
    "cpuset": ["0-3,8", "0xff,ffffffff", "0x00000002,,0x0"],
    "value": VALUES,
    "settings": [
        sample("settings-v1.conf"),
        re.sub(r"(?m)^#( .*\n|\n|)", "", (ROOT / "systemd/plbd.conf").read_text()),
    ],
    "journal": [sample("journal-v1"), re.sub(r"(?m) \w+$", "", sample("journal-v1"))],
    "model": [sample(f"{name}.json") for name in ("model-v1", "model-v2", "balancer-model-v1", "learned-v1")],
    "trace": [sample("trace-v1.csv", 5), sample("trace-v1.csv", 40), sample("trace-v1-verdicts.csv")],
    "program": [
        # An ELF header, then one section header, then the names that it points to.
        "\x7fELF\2".ljust(40, "\0")
        + "@".ljust(48, "\0")
        + "h".ljust(8, "\0")
        + " ".ljust(8, "\0")
        + ".gopclntab".ljust(32, "\0"),
        "7f00-7f10 r-xp 0 8:1 5 /usr/lib/jvm/lib/server/libjvm.so\n",
        "python3\0-X\0dev\0job.py\0",
        "3:cpuset:/a\n0::/a.slice/b.service/c.scope\n",
    ],
    "request": ['{"command": "status"}\n', '{"command": ["\\u00e9", 1.5e3, null]}', " " * 4097],
}


@pytest.mark.parametrize("target", SEEDS)
def test_the_parser_bears_fuzzing(target, request, record_figure):
    program = FUZZ_BUILD / "tests" / f"fuzz_{target}"
    if not program.exists():
        pytest.skip(f"{program} is not built: run scripts/test")
    # The corpus, and any input that fails, stay for the next run.
    corpus = FUZZ_BUILD / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[target]):
        (corpus / f"seed{index}").write_text(seed)
    options = [
        f"-max_total_time={request.config.getoption('fuzz_seconds')}",
        "-timeout=10",
        f"-artifact_prefix={corpus}-",
    ]
    environment = os.environ | {"G_SLICE": "always-malloc", "G_DEBUG": "fatal-warnings"}
    done = subprocess.run(
        [program, *options, corpus], env=environment, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr[-6000:]
    record_figure("inputs", re.search(r"Done (\d+) runs", done.stderr)[1])
