# SPDX-License-Identifier: GPL-2.0-or-later
"""Units, programs and pages, by the names that they are installed under."""

import json
from pathlib import Path


def observe(subject):
    for destination in json.loads((subject.build / "meson-info/intro-installed.json").read_text()).values():
        yield f"plbd installs {Path(destination).name}"
    for listing in ("plbd-tools.install", "plbd-tools.manpages"):
        for pattern, *_ in filter(None, map(str.split, (subject.source / "debian" / listing).read_text().splitlines())):
            yield from (f"plbd-tools installs {path.name}" for path in subject.source.glob(pattern))
