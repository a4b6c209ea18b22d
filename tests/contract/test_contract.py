# SPDX-License-Identifier: GPL-2.0-or-later
"""Nothing that a release offered is dropped or renamed. Additions pass."""

import contextlib
import re

import pytest

from contract.parts import OBSERVERS, RELEASES, WITHDRAWN, promised
from contract.subject import Subject, UnobservableError
from support import BUILD, ROOT


@pytest.mark.parametrize("part", OBSERVERS)
def test_what_was_released_is_still_there(part, tmp_path):
    missing = promised(part)
    assert missing, f"no release has {part} recorded: see record.py"
    try:
        with contextlib.closing(OBSERVERS[part](Subject(ROOT, BUILD, tmp_path))) as facts:
            while missing and (fact := next(facts, None)):
                missing.discard(fact)
    except UnobservableError as lack:
        pytest.skip(str(lack))
    if missing:
        pytest.fail("\n  ".join(["released, but now dropped, renamed or changed:", *sorted(missing)]), pytrace=False)


def test_every_recorded_part_is_observed():
    assert {path.stem for path in RELEASES.glob("*/*.txt")} == set(OBSERVERS)


def test_the_changelog_names_all_that_was_withdrawn():
    assert set(re.findall(r"\w+", (ROOT / "debian" / "changelog").read_text())) >= WITHDRAWN
