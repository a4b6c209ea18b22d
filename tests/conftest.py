# SPDX-License-Identifier: GPL-2.0-or-later
import signal

import pytest


@pytest.fixture(autouse=True)
def private_service_directory(tmp_path, monkeypatch):
    """No test may reach a service that is really running on this machine."""
    monkeypatch.setenv("PLBD_RUNTIME_DIR", str(tmp_path / "service"))


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not config.option.collectonly:
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
        )
        reporter.write_line(f"{passed} passed, {failed + errors} failed, {skipped} skipped")


def pytest_configure():
    # A shell's background job ignores these, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
