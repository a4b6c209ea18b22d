# SPDX-License-Identifier: GPL-2.0-or-later
"""The man pages, the docs and the completion keep up with the programs."""

import os
import re
import subprocess

import pytest

from bench import manual
from plb_model import cli
from support import BUILD, PLBCTL, PLBD, ROOT, plbctl, plbctl_json

COMMANDS = re.findall(r"(?m)^  ([a-z-]+) ", plbctl("--help").stdout)


def page(name):
    return (ROOT / "man" / name).read_text().replace("\\-", "-")


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text))


def listed_options(help_text):
    return set(re.findall(r"(?m)^  (?:-., )?(--[a-z][a-z0-9-]*)", help_text)) - {"--help"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example_and_its_options_are_in_its_section(command):
    text = plbctl(command, "--help").stdout
    common, *sections = page("plbctl.1").split("\n.SS ")
    (section,) = (part for part in sections if part.split()[0] == command)
    assert re.search(rf"Example:\n.*plbctl {command}", text)
    assert listed_options(text) - {"--json"} <= options_in(section)
    assert "--json" in common


def test_the_daemons_options_are_in_its_page():
    options = listed_options(subprocess.check_output([PLBD, "--help"], text=True))
    assert {"--system", "--state-dir"} <= options <= options_in(page("plbd.8"))


def test_plb_models_commands_and_options_are_in_its_page():
    assert {name for name in cli.OPTIONS if name.startswith("--")} | {"--version"} <= options_in(page("plb-model.1"))
    assert set(cli.COMMANDS) <= set(re.findall(r"(?m)^\.SS (\S+)", page("plb-model.1")))


def test_every_setting_is_in_the_page_with_its_default():
    sections = {part.split("]")[0]: part for part in page("plbd.conf.5").split("\n.SS [")[1:]}
    defaults = dict(re.findall(r"(?m)^#(\w+) = (.*)", (ROOT / "systemd/plbd.conf").read_text()))
    for section, settings in plbctl_json("check-config", os.devnull).items():
        for key in settings:
            assert f'.BR {key} " = {defaults[key]}"' in sections[section]


def test_every_reason_and_metric_is_in_the_docs():
    reasons = re.findall(r'X\(\w+, "(\w+)"', (ROOT / "daemon/policy/reason.h").read_text())
    metrics = re.findall(r'(?m)^    \{"(\w+)",', (ROOT / "ctl/metrics.c").read_text())
    assert min(len(reasons), len(metrics)) > 20
    assert set(reasons) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/decisions.md").read_text()))
    assert set(metrics) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/monitoring.md").read_text()))


def test_every_link_leads_somewhere_and_every_page_is_in_the_index():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for source in (ROOT / "README.md", *pages):
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", source.read_text()):
            target = source.parent / name if name else source
            assert target.exists(), f"{source.name} links to {name}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, f"{source.name} links to {name}#{anchor}"
    index = (ROOT / "README.md").read_text().split("## Manual")[1]
    assert [path.name for path in pages if f"(docs/{path.name})" not in index] == []


def test_the_figures_are_those_of_the_benchmarks_results():
    for path, part in manual.generated_parts(manual.PUBLISHED).items():
        assert manual.GENERATED.findall(path.read_text()) == [part]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("re", "record reload replay restore resume"),
        ("history --s", "--since"),
        ("model l", "load"),
        ("run --set thresholds.max_w", "thresholds.max_wait="),
        ("run -- plbct", "plbctl"),
        ("run -- make --j", ""),
    ],
)
def test_completion(line, expected):
    typed = f"COMP_WORDS=({PLBCTL} {line}); COMP_CWORD={len(line.split())}"
    script = f'. {ROOT}/ctl/plbctl.bash; {typed}; _plbctl; echo "${{COMPREPLY[@]}}"'
    words = subprocess.check_output(["bash", "-c", script], text=True, env={"PATH": f"{BUILD}:/usr/bin:/bin"}).split()
    assert sorted(set(words)) == expected.split()
