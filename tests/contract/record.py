# SPDX-License-Identifier: GPL-2.0-or-later
"""Records a release's interface. Run it as root, on a machine where BPF and perf events work:

    PYTHONPATH=tests python3 -B -m contract.record CHECKOUT [PART...]

CHECKOUT is the released commit, built in CHECKOUT/build with -Dtests=enabled. Name parts to record only those.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from contract.parts import OBSERVERS, RELEASES
from contract.subject import Subject

HEADER = "# SPDX-License-Identifier: GPL-2.0-or-later\n# Recorded from commit {} by contract.record. Do not edit.\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("parts", nargs="*", default=list(OBSERVERS))
    options = parser.parse_args()
    source = options.checkout.resolve()
    sys.path[:0] = [str(source / "model"), str(source / "tune")]
    commit = subprocess.check_output(["git", "-C", source, "rev-parse", "--short", "HEAD"], text=True).strip()
    version = subprocess.check_output([source / "build/plbd", "--version"], text=True).split()[-1]
    if any(not path.read_text().startswith(HEADER.format(commit)) for path in RELEASES.glob(f"{version}/*.txt")):
        parser.error(f"{version} was recorded from another commit: give the new release a version of its own")
    (RELEASES / version).mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            facts = set(OBSERVERS[part](Subject(source, source / "build", Path(scratch), is_being_recorded=True)))
        lines = "".join(f"{fact}\n" for fact in sorted(facts))
        (RELEASES / version / f"{part}.txt").write_text(HEADER.format(commit) + lines)
        print(f"{part}: {len(facts)} facts")


if __name__ == "__main__":
    main()
