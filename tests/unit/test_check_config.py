# SPDX-License-Identifier: GPL-2.0-or-later
import os
import re
import shutil
import subprocess

import pytest

from support import PLBCTL, ROOT, SAMPLES, plbctl, plbctl_json

CLEAN = (SAMPLES / "settings-v1.conf").read_text()
SHIPPED = ROOT / "systemd" / "plbd.conf"


@pytest.fixture
def write(tmp_path):
    def write(content, name="plbd.conf"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def effective(path, **options):
    return plbctl_json("check-config", path, **options)


def test_version_1_opens():
    settings = effective(SAMPLES / "settings-v1.conf")
    assert settings["balancer"]["interval"] == "100ms"
    assert settings["thresholds"]["risk"] == 0.5
    assert settings["thresholds"]["ipc_drop"] == 0.2
    assert settings["topology"] == {"level": "l3", "cpus": "0-39", "domains": "0-7 8-15", "cross_numa": True}
    assert settings["rule databases"] == {"unit": "postgresql*.service", "mode": "observe", "lease": "5s"}


def test_a_retired_key_is_passed_over_with_a_warning(write):
    path = write(f"{CLEAN}[sources]\nRewrite_Masks = no\n")
    assert effective(path) == effective(SAMPLES / "settings-v1.conf")
    assert (
        f"{path}:{CLEAN.count(chr(10)) + 2}: rewrite_masks no longer has any effect"
        in plbctl("check-config", path).stderr
    )


def test_the_shipped_file_shows_every_setting_with_its_default(write):
    defaults = effective(os.devnull)
    assert effective(SHIPPED) == defaults
    uncommented = re.sub(r"^#(\w+ = )", r"\1", SHIPPED.read_text(), flags=re.MULTILINE)
    assert effective(write(uncommented)) == defaults
    keys = re.findall(r"^#(\w+) = ", SHIPPED.read_text(), re.MULTILINE)
    assert keys == [key for section in defaults.values() for key in section]


def test_its_output_is_a_settings_file(write):
    printed = plbctl("check-config", write(CLEAN)).stdout
    assert effective(write(printed, "again.conf")) == effective(write(CLEAN))


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param(CLEAN.replace("\n", "\r"), id="cr"),
        pytest.param("\ufeff" + CLEAN, id="bom"),
        pytest.param(CLEAN.encode("utf-16"), id="utf-16"),
        pytest.param(("# gr\xfcn\n" + CLEAN).encode("latin-1"), id="latin-1 comment"),
        pytest.param(CLEAN.replace(" = ", "\t=\t").replace("\n", "\n\t"), id="tabs and indents"),
        pytest.param(CLEAN.replace(" = ", "\u00a0=\u00a0"), id="no-break spaces"),
        pytest.param(re.sub(r"(?m)^(\[\w+|\w+ =| observe)", lambda found: found[0].upper(), CLEAN), id="capitals"),
        pytest.param(re.sub(r"(?m)= (.*)", r'= "\1"', CLEAN), id="quotes"),
        pytest.param(re.sub(r"(?m)= (.*)", "= \u201c\\1\u201d", CLEAN), id="curly quotes"),
        pytest.param(CLEAN.replace("\n", "  # why\n").replace("# why", "; why", 3), id="trailing comments"),
        pytest.param(CLEAN.replace("[topology]", "[ topology ]").replace("ipc_drop", "ipc-drop"), id="spelling"),
        pytest.param(CLEAN.replace("100ms", "0.1 s").replace("0.5", "50 %").rstrip(), id="units"),
        pytest.param("#" + "-" * 3000 + "\n" + CLEAN, id="long line"),
        pytest.param(CLEAN.replace("0-39", "0-39" + ",1" * 2000), id="long value"),
        pytest.param(CLEAN.replace("]\n", "] # " + "-" * 3000 + "\n"), id="long comment on a heading"),
        pytest.param(CLEAN.replace(" = ", " " * 300 + "= "), id="aligned far out"),
    ],
)
def test_files_as_people_save_them(write, saved):
    assert effective(write(saved)) == effective(write(CLEAN, "clean.conf"))


def test_the_first_of_several_wrong_lines_is_reported(write):
    path = write("[thresholds]\nrisk 0.5\nlease = 5s\nrisk = 50\n")
    assert ':2: "risk 0.5" is neither' in plbctl("check-config", path, expect=2).stderr


@pytest.mark.parametrize(
    ("section", "line", "cause"),
    [
        ("topology", "cpus = 1,2abc,3", '"2abc" is not a CPU number'),
        ("topology", "cpus = 7-3", "runs backwards"),
        ("topology", "cpus = 0--1", "not a CPU number"),
        ("topology", "cpus = 0-18446744073709551615", "out of range"),
        ("topology", "cpus = 0x0", "names no CPU"),
        ("topology", "domains = 0-3 3-7", "in two domains"),
        ("balancer", "interval = 0", "out of range: give 10ms to 1s"),
        ("balancer", "interval = 50", "needs a unit"),
        ("balancer", "mode = fast", "give one of balance, observe, off"),
        ("balancer", 'mode = "observe', "not closed"),
        ("balancer", "max_moves = 1.000", "not a whole number"),
        ("balancer", "risk = 0.5", "belongs in section [thresholds]"),
        ("balancer", "observe", "neither key = value nor [section]"),
        ("balancer", "[thresholds] risk = 1", "give it its own line"),
        ("thresholds", "risk = 0,5", "write decimals with a point"),
        ("thresholds", "risk = 50", "give 0 to 1, or a percentage"),
        ("thresholds", "risk = nan", "not a number"),
        ("thresholds", "rsik = 0.5", "did you mean thresholds.risk?"),
        ("treshold", "risk = 0.5", "did you mean [thresholds]?"),
        ("sources", "model = model.json", "not an absolute path"),
        ("rule a", "proces = x", "did you mean process?"),
        ("rule a", "interval = 1s", "a rule cannot set interval"),
        ("rule a", "mode = off", "selects nothing"),
        ("rule", "process = x", "needs a name"),
    ],
)
def test_an_error_names_file_line_and_cause(write, section, line, cause):
    path = write(f"# settings\n[{section}]\n{line}\n")
    message = plbctl("check-config", path, expect=2).stderr
    assert f"{path}:3: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\x7fELF\0\0", "not text"), (b"#" * (2 << 20), "too large"), (b"version = 2\n", "reads version 1")],
    ids=["binary", "huge", "newer"],
)
def test_files_that_are_not_ours(write, content, cause):
    assert cause in plbctl("check-config", write(content), expect=2).stderr


def test_a_missing_file_or_model(tmp_path):
    assert "No such file" in plbctl("check-config", tmp_path / "none.conf", expect=2).stderr
    refused = plbctl("check-config", os.devnull, "--set", f"sources.model={tmp_path}/none.json", expect=2)
    assert "cannot use the model" in refused.stderr


def test_an_empty_value_is_the_default(write):
    assert effective(write("[topology]\ncpus = 3\ncpus =\n"))["topology"]["cpus"] == "all"


def test_layers(write, tmp_path):
    assert plbctl_json("check-config", "--root", tmp_path) == effective(os.devnull)
    write("[thresholds]\nmin_age = 1s\n", "usr/lib/plbd/plbd.conf")
    write("[thresholds]\nrisk = 0.1\nlease = 7s\nmax_lag = 1s\n", "etc/plbd/plbd.conf")
    write("[thresholds]\nrisk = 0.2\n", "etc/plbd/plbd.conf.d/10-early.conf")
    write("[thresholds]\nrisk = 0.3\n", "usr/lib/plbd/plbd.conf.d/20-late.conf")
    write("[thresholds]\nlease = 8s\n", "run/plbd/plbd.conf.d/30-masked.conf")
    write("", "etc/plbd/plbd.conf.d/30-masked.conf")
    write("nonsense", "etc/plbd/plbd.conf.d/40-old.conf.bak")
    found = plbctl_json("check-config", "--root", tmp_path, "--set", "thresholds.max_lag=2s")["thresholds"]
    assert (found["min_age"], found["risk"], found["lease"], found["max_lag"]) == ("300ms", 0.3, "7s", "2s")


def test_a_german_locale_changes_no_figure(write, tmp_path):
    if not shutil.which("localedef") or not os.path.exists("/usr/share/i18n/locales/de_DE"):
        pytest.skip("the sources of the locales are not installed")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"], check=True)
    german = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}
    assert subprocess.check_output(["locale", "decimal_point"], env=german) == b",\n"
    assert effective(write(CLEAN), env=german) == effective(write(CLEAN))
    assert "risk = 0.5\n" in plbctl("check-config", write(CLEAN), env=german).stdout


def test_the_manual_explains_every_reason():
    reasons = re.findall(r'X\(\w+, "(\w+)"', (ROOT / "daemon/policy/reason.h").read_text())
    table = (ROOT / "docs/decisions.md").read_text().split("## Reasons")[1]
    rows = [line.split("|")[1] for line in table.splitlines() if "| `" in line]
    assert re.findall(r"`(\w+)`", "".join(rows)) == reasons


@pytest.mark.parametrize(("typed", "meant"), [("5 ms", "5ms"), ("0.25ms", "250us"), ("12.5 %", "12.5%"), ("", "50%")])
def test_max_latency_is_a_time_or_a_percentage(write, typed, meant):
    path = write(f"[balancer]\ngoal = Efficiency\n[thresholds]\nmax_latency = {typed}\n")
    assert effective(path)["thresholds"]["max_latency"] == meant
    assert "no effect" not in plbctl("check-config", path).stderr


@pytest.mark.parametrize("typed", ["5", "0ms", "-1%", "900%", "2 times"])
def test_a_max_latency_that_is_neither_is_refused(write, typed):
    path = write(f"[thresholds]\nmax_latency = {typed}\n")
    done = subprocess.run([PLBCTL, "check-config", path], capture_output=True, text=True)
    assert (done.returncode != 0, "give a time such as 5ms" in done.stderr) == (True, True)


def test_max_latency_without_its_goal_draws_a_warning(write):
    path = write("[rule pooler]\nunit = pgbouncer\nmax_latency = 2ms\n")
    assert "max_latency has no effect without" in plbctl("check-config", path).stderr
