# SPDX-License-Identifier: GPL-2.0-or-later
"""The verifier removes the code that it finds dead, and 6.1's is sometimes wrong about that."""

import json
import re
from collections import Counter

from vm.system import Unit

SOURCE_LINE = re.compile(r"(?m)^; (.*) \[file:\S*?([^/\s]+) line_num:([1-9]\d*)")


def count_lines(dump):
    """How often each line of source occurs, but for those that are meant to differ between kernels."""
    lines = SOURCE_LINE.findall(dump)
    return Counter(line for line in lines if line[1] != "kernel.h" and "bpf_core_field_exists" not in line[0])


def list_programs(guest):
    return {program["id"]: program.get("name") for program in json.loads(guest.run("/lab/bpftool --json prog"))}


def read_loaded_lines(guest):
    """By scope and program. The scope is a constant to the verifier, so each leaves other code alive."""
    scopes = {"system": "--system", "tree": "--pid 1", "cgroup": "--cgroup /system.slice"}
    loaded = {}
    for scope, option in scopes.items():
        others = list_programs(guest)
        command = f"plbd {option} --set balancer.mode=observe --set sources.scoring=kernel"
        Unit(guest, scope, command, "KillSignal=TERM", "Type=notify")
        for number, name in list_programs(guest).items() - others.items():
            loaded[scope, name] = count_lines(guest.run(f"/lab/bpftool prog dump xlated id {number} linum"))
        guest.run(f"systemctl stop load-{scope}")
    return loaded


def test_the_oldest_kernel_keeps_all_the_code_that_a_later_one_does(boot):
    later, oldest = (read_loaded_lines(boot(kernel)) for kernel in ("6.12", "6.1"))
    assert all(oldest[scope, "on_switch"] for scope in ("system", "tree", "cgroup"))
    dropped = {key: list(later[key] - oldest[key]) for key in later.keys() & oldest.keys()}
    assert not {key: lines for key, lines in dropped.items() if lines}
