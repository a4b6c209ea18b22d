# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of the interface. Each has an observer, which yields facts about a build: lines that later builds must
yield too. A release's facts are kept in releases/VERSION/PART.txt."""

import re
from pathlib import Path

from contract import (
    command_lines,
    compiled_names,
    installed_files,
    python_tools,
    reports,
    service,
    settings,
    stored_files,
)

RELEASES = Path(__file__).parent / "releases"
OBSERVERS = {
    "command-lines": command_lines.observe,
    "settings": settings.observe,
    "compiled-names": compiled_names.observe,
    "installed-files": installed_files.observe,
    "reports": reports.observe,
    "reports-with-bpf": reports.observe_with_bpf,
    "reports-with-perf-events": reports.observe_with_perf_events,
    "service": service.observe,
    "live-comparison": service.observe_live_comparison,
    "stored-files": stored_files.observe,
    "journal": stored_files.observe_journal,
    "python-command-lines": python_tools.observe_command_lines,
    "python-functions": python_tools.observe_functions,
    "plb-model": python_tools.observe_plb_model,
    "plb-tune": python_tools.observe_plb_tune,
}
# Names that were dropped for the users' gain. The changelog gives the upgrade step for each.
WITHDRAWN = {
    "code_loads",
    "last_load_usec",
    "mask_rewrites",
    "mask_rewrites_missed",
    "masks_rewritten",
    "rewrite_masks",
}


def promised(part):
    """By any release."""
    lines = (line for path in RELEASES.glob(f"*/{part}.txt") for line in path.read_text().splitlines())
    return {line for line in lines if not line.startswith("#") and WITHDRAWN.isdisjoint(re.findall(r"\w+", line))}
