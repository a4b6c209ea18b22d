# SPDX-License-Identifier: GPL-2.0-or-later
"""The lab's own handling of a boot that fails. A script stands in for QEMU."""

import pytest

from vm import emulator
from vm.guest import Guest

pytestmark = pytest.mark.smoke
EMULATOR = r"""
echo "stuck early" >console.log
echo >>boots
(($(wc -l <boots) > $0)) || exit
[[ $* =~ fd=([0-9]+) ]]
printf '\0360\n' >&"${BASH_REMATCH[1]}"
exec sleep 60
"""


@pytest.fixture
def boot_after(tmp_path, monkeypatch):
    def boot(failures):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(emulator, "command", lambda: ["bash", "-c", EMULATOR, str(failures)])
        with pytest.warns(UserWarning, match="stuck early"):
            return Guest(tmp_path, "6.1", tmp_path, tmp_path)

    return boot


def test_a_failed_boot_is_reported_and_tried_again(boot_after):
    guest = boot_after(failures=1)
    assert guest.is_running
    guest.close()


def test_it_is_tried_again_only_once(boot_after):
    with pytest.raises(AssertionError, match="no answer to the boot"):
        boot_after(failures=2)
