# SPDX-License-Identifier: GPL-2.0-or-later
import signal

import pytest


@pytest.fixture(autouse=True)
def private_service_directory(tmp_path, monkeypatch):
    """No test may reach a service that is really running on this machine."""
    monkeypatch.setenv("PLBD_RUNTIME_DIR", str(tmp_path / "service"))


@pytest.fixture
def record_figure(request):
    """Has the run's summary show what a test counted."""

    def record(name, *counts):
        request.node.user_properties.append((name, ", ".join(map(str, counts))))

    return record


def pytest_addoption(parser):
    parser.addoption("--lab", action="store_true", help="run all of tests/vm, not only the smoke set")
    parser.addoption("--soak", type=int, default=0, metavar="N", help="run the soak, with this many kills and stops")
    parser.addoption("--fuzz-seconds", type=int, default=4, help="how long each parser is fuzzed")


def pytest_collection_modifyitems(config, items):
    def is_asked_for(item):
        if item.path.parent.name == "vm":
            return config.getoption("lab") or item.get_closest_marker("smoke")
        return not item.get_closest_marker("soak") or config.getoption("soak")

    config.hook.pytest_deselected(items=[item for item in items if not is_asked_for(item)])
    items[:] = filter(is_asked_for, items)


def pytest_terminal_summary(terminalreporter):
    for report in (report for outcome in ("passed", "failed") for report in terminalreporter.stats.get(outcome, [])):
        for name, counts in report.user_properties:
            terminalreporter.write_line(f"{report.head_line}: {name}: {counts}")


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not config.option.collectonly:
        passed, failed, skipped = (
            sum(len(reporter.stats.get(outcome, [])) for outcome in outcomes)
            for outcomes in (["passed"], ["failed", "error"], ["skipped", "xfailed"])
        )
        reporter.write_line(f"{passed} passed, {failed} failed, {skipped} skipped")


def pytest_configure():
    # A shell's background job ignores these, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
