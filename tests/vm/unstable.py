# SPDX-License-Identifier: GPL-2.0-or-later
"""Single packages of Debian unstable. Their index is kept beside the images, so this machine's apt never sees it."""

import functools
import re

from vm.emulator import mirror
from vm.image import CACHE, run

SUITE = "sid"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@functools.cache
def apt_options():
    state = CACHE / "apt"
    for name in ("lists/partial", "archives/partial", "none"):
        (state / name).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [signed-by={KEYRING} target=Packages] {mirror()} {SUITE} main\n")
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "Etc::PreferencesParts": "none",
        "State::Lists": "lists",
        "State::status": "status",
        "Cache": ".",
    }
    options = [f"-oDir::{key}={state / name}" for key, name in places.items()]
    run("apt-get", *options, "update")
    return options


def has(package):
    return package in run("apt-cache", *apt_options(), "pkgnames", package).split()


def field(package, name):
    """Of its latest version."""
    record = run("apt-cache", *apt_options(), "--no-all-versions", "show", package)
    return re.search(rf"^{name}: (.*)", record, re.MULTILINE)[1]


def extract(root, *packages):
    """Without what they depend on, and without running their scripts."""
    root.mkdir()
    run("apt-get", *apt_options(), "-oAPT::Sandbox::User=root", "download", *packages, cwd=root)
    for archive in root.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, root)
        archive.unlink()
