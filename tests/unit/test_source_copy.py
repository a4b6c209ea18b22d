# SPDX-License-Identifier: GPL-2.0-or-later
"""The packages are built from a copy of the tree."""

import subprocess

from support import ROOT


def copy_source(tree, target):
    subprocess.run([tree / "packaging" / "source", target], check=True)
    return {path.relative_to(target) for path in target.rglob("*")}


def test_a_tree_with_no_repository_gives_the_same_files(tmp_path):
    download = tmp_path / "download"
    expected = copy_source(ROOT, download)
    (download / "build").mkdir()
    (download / "build" / "plbd").touch()
    assert copy_source(download, tmp_path / "copy") == expected
    assert (tmp_path / "copy" / "meson.build").exists()
    assert not (download / ".git").exists()
