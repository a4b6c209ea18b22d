# SPDX-License-Identifier: GPL-2.0-or-later
"""Each kind of package names the version in a file of its own."""

import re

import pytest

from support import ROOT, plbctl

PLACES = {
    "debian/changelog": r"\Aplbd \((.*?)\)",
    "model/plb_model/__init__.py": r'^VERSION = "(.*)"',
    "packaging/kubernetes/clear/daemonset.yaml": r"image: .*:(.*)",
    "packaging/kubernetes/daemonset.yaml": r"image: .*:(.*)",
    "packaging/plbd.spec": r"^Version: *(.*)",
    "pyproject.toml": r'^version = "(.*)"',
    "tune/plb_tune/__init__.py": r'^VERSION = "(.*)"',
}


@pytest.mark.parametrize("path", PLACES)
def test_it_is_that_of_the_programs(path):
    found = re.findall(PLACES[path], (ROOT / path).read_text(), re.MULTILINE)
    assert set(found) == {plbctl("--version").stdout.split()[1]}
