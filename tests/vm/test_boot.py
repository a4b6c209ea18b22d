# SPDX-License-Identifier: GPL-2.0-or-later
"""The lab's own handling of a boot that fails. A script stands in for QEMU."""

import pytest

from vm import emulator
from vm.guest import Guest

pytestmark = pytest.mark.smoke
EMULATOR = r"""
echo "stuck early" >console.log
echo >>boots
(($(wc -l <boots) > $0)) || eval "$FAILURE"
[[ $* =~ fd=([0-9]+) ]]
printf '\0360\n' >&"${BASH_REMATCH[1]}"
exec sleep 60
"""


@pytest.fixture
def boot_after(tmp_path, monkeypatch):
    def boot(failures, failure="exit", kernel="6.1"):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("FAILURE", failure)
        monkeypatch.setattr(emulator, "command", lambda: ["bash", "-c", EMULATOR, str(failures)])
        return Guest(tmp_path, kernel, tmp_path, tmp_path)

    return boot


def test_a_failed_boot_is_reported_and_tried_again(boot_after):
    with pytest.warns(UserWarning, match="stuck early"):
        guest = boot_after(failures=1)
    assert guest.is_running
    guest.close()


def test_it_is_tried_again_only_once(boot_after):
    with pytest.warns(UserWarning, match="stuck early"), pytest.raises(AssertionError, match="no answer to the boot"):
        boot_after(failures=2)


def test_a_kernel_that_we_built_is_tried_again_only_if_the_emulator_has_crashed(boot_after, tmp_path):
    with pytest.raises(AssertionError, match="no answer to the boot"):
        boot_after(failures=1, failure="exit 0", kernel=tmp_path)
    with pytest.warns(UserWarning, match="stuck early"):
        boot_after(failures=2, failure="ulimit -c 0; kill -ABRT $$", kernel=tmp_path).close()
