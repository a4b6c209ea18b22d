# SPDX-License-Identifier: GPL-2.0-or-later
"""CPUs and domains as other tools write them."""

import os

import pytest

from support import plbctl, plbctl_json


def read(key, text):
    return plbctl_json("check-config", os.devnull, "--set", f"topology.{key}={text}")["topology"][key]


def refusal(key, text):
    return plbctl("check-config", os.devnull, "--set", f"topology.{key}={text}", expect=2).stderr


@pytest.mark.parametrize(
    ("text", "cpus"),
    [
        # Lists of the kernel and of systemd
        ("0-3,8", "0-3,8"),
        ("30", "30"),
        ("0-3 8-11", "0-3,8-11"),
        ("0\t2, 4 - 5,", "0,2,4-5"),
        ("00-03,08", "0-3,8"),
        # Strides of taskset, and of the kernel's command line
        ("0-6:2", "0,2,4,6"),
        ("1-10:4 12", "1,5,9,12"),
        ("2-13:2/4", "2-3,6-7,10-11"),
        # tuned
        ("4-7,^5", "4,6-7"),
        ("!5-6 4-7", "4,7"),
        ("0,0xf0", "0,4-7"),
        ("ALL", "all"),
        ("all,^0", "1-8191"),
        # Masks of /proc, irqbalance, taskset and hwloc
        ("00000002,00000000,00000000", "65"),
        ("00000030", "4-5"),
        ("10000000", "28"),
        ("3,00000000", "32-33"),
        ("ff,ffffffff", "0-39"),
        ("0F", "0-3"),
        ("f000000000", "36-39"),
        ("0x00000002,,0x0", "65"),
    ],
)
def test_cpus_mean_what_they_do_to_the_tool_that_wrote_them(text, cpus):
    assert read("cpus", text) == cpus


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03", "may be CPU 3, or the mask of CPUs 0-1: write 3 or 0x03"),
        ("0030", "may be CPU 30, or the mask of CPUs 4-5"),
        ("00", "may be CPU 0, or the mask of no CPU"),
        ("1 00000030", "may be CPU 30, or the mask of CPUs 4-5"),
        ("00000002,0", "may be CPU 2, or the mask of CPUs 1"),
        ("300000", "put 0x before a mask"),
        ("00000000", "names no CPU"),
        ("ff,ff", '"ff" is not a CPU number'),
        ("0-6:0", '"0" is not a stride'),
        ("0-7:5/4", '"5/4" is not a stride'),
        ("3:2", "a stride needs a range"),
        ("^5", "only leaves CPUs out"),
        ("4-7,^", "need a CPU"),
        ("5,^5", "names no CPU"),
    ],
)
def test_cpus_with_two_readings_or_none_are_refused(text, cause):
    assert cause in refusal("cpus", text)


@pytest.mark.parametrize(
    ("text", "domains"),
    [
        ("0-3\t4-7", "0-3 4-7"),
        ("0-3;4-7", "0-3 4-7"),
        ("0-3 | 4-7", "0-3 4-7"),
        ("0-3 4-7;", "0-3 4-7"),
        ("0-1 4-5; 2-3 6-7", "0-1,4-5 2-3,6-7"),
        ("0-1, 4-5 2-3, 6-7", "0-1,4-5 2-3,6-7"),
        ("0-3,8-11", "0-3,8-11"),
        ("0,1", "0-1"),
        ("0-6:2 1-7:2,^3", "0,2,4,6 1,5,7"),
        ("0f f0", "0-3 4-7"),
        ("0xff, ffffffff", "0-39"),
    ],
)
def test_domains_and_their_separators(text, domains):
    assert read("domains", text) == domains


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0-3,4-7", "may be one domain or several: write 0-7 for one"),
        ("0-3, 8-11", "may be one domain or several: write 0-3,8-11 for one"),
        ("0-3:4-7", '"4-7" is not a stride'),
        ("0-3/4-7", "not a CPU number"),
        (";", "names no CPU"),
    ],
)
def test_domains_with_two_readings_or_none_are_refused(text, cause):
    assert cause in refusal("domains", text)
