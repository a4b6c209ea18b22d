# SPDX-License-Identifier: GPL-2.0-or-later
"""plbctl compare --html."""

import os
import re
import sys
from html.parser import HTMLParser

from live.rig import STEADY
from live.test_compare import compare
from support import DEFAULTS, overrides, plbctl

# Busy on one CPU and then on the other, under a name that is markup.
WANDERER = """
import os, time
open("/proc/self/comm", "w").write("<b>&amp;")
for cpu in sorted(os.sched_getaffinity(0)):
    os.sched_setaffinity(0, [cpu])
    until = time.monotonic() + 0.3
    while time.monotonic() < until: pass
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text())
        self.boxes = [attributes for tag, attributes in self.tags if tag == "rect"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_stands_alone_and_shows_each_threads_cpu(tmp_path, needs_bpf):
    path = tmp_path / "page.html"
    report = compare("--runs", 2, "--html", path, "--", sys.executable, "-c", WANDERER)
    page = Page(path)
    assert page.texts.index(f"Recommendation: {report['recommendation']['action']}") < page.texts.index(
        f"Verdict: {report['verdict']}"
    )
    assert [
        text for text in page.texts if text.startswith(f"On {os.uname().nodename}, Linux {os.uname().release}, at ")
    ]
    assert [text for text in page.texts if text.startswith("plbctl compare --json") and str(path) in text]
    assert report["migrations_by_cause"]["affinity"]["off"] >= 1
    assert [tag for tag, _ in page.tags].count("svg") == 3
    assert not [
        tag for tag, attributes in page.tags if tag in ("b", "script", "link") or {"src", "href"} & set(attributes)
    ]
    assert [text for text in page.texts if text.startswith("<b>&amp;")] == ["<b>&amp; #1"]
    assert not [text for text in page.texts if re.match(r"(plbd|plbctl|perf) #?\d+$", text)]
    stays = [(float(box["x"]), float(box["width"]), box["fill"]) for box in page.boxes if box["height"] == "15.0"]
    for lane in ([stay for stay in stays if (stay[0] > 650) == is_on] for is_on in (False, True)):
        (_, first, first_colour), (_, second, second_colour) = lane[-2:]
        assert first_colour != second_colour
        assert min(first, second) > 30


def test_the_page_shows_leases_and_trials(tmp_path, needs_bpf, start_load):
    path = tmp_path / "page.html"
    hog, pair = start_load("hogs 1"), start_load("rally")
    live = ("--runs", 1, "--html", path, "--live", "6s")
    compare(*live, *overrides(STEADY), "--pid", hog.pid)
    page = Page(path)
    assert page.texts.count(f"puppet {hog.tids[0]}") == 1
    leases = [box for box in page.boxes if box["fill"] == "#0072b2" and box["height"] == "6.0"]
    assert leases
    assert all(float(box["x"]) > 650 for box in leases)
    hog.process.kill()
    trials = compare(*live, "--pid", pair.pid)["trials"]
    results = [
        text.split(":")[0] for text in Page(path).texts if text.startswith(("kept: ", "not kept yet: ", "rejected: "))
    ]
    assert (len(results), results.count("kept")) == (trials["run"], trials["kept"])
    assert results


def test_a_page_that_cannot_be_written_is_refused_before_any_run(tmp_path):
    done = plbctl("compare", *DEFAULTS, "--html", tmp_path / "no" / "page.html", "touch", tmp_path / "ran", expect=1)
    assert ("cannot write" in done.stderr, (tmp_path / "ran").exists()) == (True, False)
