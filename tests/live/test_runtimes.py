# SPDX-License-Identifier: GPL-2.0-or-later
"""Go and the JVM are held by default, and their count of CPUs never changes."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from live.rig import STEADY, is_narrowed
from support import eventually

GO_PROGRAM = """package main
import ("fmt"; "os"; "runtime")
func main() {
    first := runtime.GOMAXPROCS(0)
    fmt.Println(os.Getpid())
    go func() { for {} }()
    for runtime.GOMAXPROCS(0) == first {}
}
"""
# Its answer is not cached, as it would be for 20 ms in a container.
JAVA = ("java", "-XX:-UseContainerSupport")
JAVA_PROGRAM = Path(__file__).with_name("Spin.java")


def threads_of(load):
    """In the order of their births."""
    return [int(entry.name) for entry in os.scandir(f"/proc/{load.pid}/task")]


def await_any_held(daemon):
    eventually(lambda: any(thread.get("home") for thread in daemon.status()["threads"]), "a thread is held")


@pytest.fixture
def start_java(start_load):
    if not shutil.which("javac"):
        pytest.skip("no JDK is installed")

    def start(*options):
        load = start_load(prefix=(*JAVA, *options), program=JAVA_PROGRAM)
        assert load.process.stdout.readline()
        return load

    return start


@pytest.fixture
def go(start_load, tmp_path):
    if not shutil.which("go"):
        pytest.skip("go is not installed")
    (tmp_path / "spin.go").write_text(GO_PROGRAM)
    # The runtime follows its mask from 1.25, if the module names such a version. To name one that is not installed
    # would start a download.
    subprocess.run(["go", "mod", "init", "spin"], cwd=tmp_path, check=True)
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", "spin"], cwd=tmp_path, check=True)
    load = start_load(program=tmp_path / "spin")
    assert load.process.stdout.readline()
    return load


def test_go_is_held_but_for_the_thread_that_reads_the_mask(needs_bpf, go, start_daemon):
    if "go1.25" not in subprocess.check_output(["go", "list", "-f", "{{context.ReleaseTags}}", "runtime"], text=True):
        pytest.skip("no thread reads the mask before Go 1.25")
    monitor = threads_of(go)[1]
    daemon = start_daemon(go, *STEADY, "thresholds.min_busy=0", "thresholds.min_wakeups=1000000")
    daemon.await_reason(monitor, "runtime")
    # The monitor reads its mask once a second.
    for _ in range(4):
        await_any_held(daemon)
        assert not is_narrowed(monitor)
        time.sleep(1)
    assert go.process.poll() is None, "GOMAXPROCS has changed"


def test_without_bpf_go_is_held_only_where_a_rule_asks(go, start_daemon):
    daemon = start_daemon(go, *STEADY, "sources.bpf=no")
    eventually(lambda: "runtime" in daemon.status()["reasons"], "it is recognised")
    daemon.await_ticks(1)
    assert daemon.status()["leases"]["taken"] == 0
    daemon.stop()
    await_any_held(start_daemon(go, *STEADY, "sources.bpf=no", "rule a.process=spin", "rule a.hold_runtimes=yes"))


def test_a_jvm_that_asks_all_the_time_is_told_its_own_mask_or_else_left_alone(needs_bpf, start_java, start_daemon):
    java = start_java()
    daemon = start_daemon(java, *STEADY)

    def sources():
        return daemon.status()["sources"]

    eventually(lambda: sources()["masks_rewritten"] > 1000 or "mask_rewrites" in sources()["lacks"], "plbd has tried")
    time.sleep(2)
    assert (daemon.status()["leases"]["taken"] == 0) == ("mask_rewrites" in sources()["lacks"])
    assert java.process.poll() is None, "availableProcessors() has changed"


def test_rewriting_can_be_turned_off(start_java, start_daemon):
    daemon = start_daemon(start_java(), *STEADY, "sources.rewrite_masks=no")
    eventually(lambda: "runtime" in daemon.status()["reasons"], "it is recognised")
    daemon.await_ticks(1)
    status = daemon.status()
    assert (status["leases"]["taken"], status["sources"]["mask_rewrites"]) == (0, "none")
    assert "mask_rewrites" not in status["sources"]["lacks"]


def test_a_jvm_that_was_given_its_count_needs_no_rewriting(start_java, start_daemon):
    java = start_java("-XX:ActiveProcessorCount=2")
    daemon = start_daemon(java, *STEADY, "sources.rewrite_masks=no")
    await_any_held(daemon)
    daemon.await_ticks(5)
    assert java.process.poll() is None, "availableProcessors() has changed"


def test_hold_runtimes_still_shows_a_jvm_its_narrow_mask(start_java, start_daemon):
    java = start_java()
    start_daemon(java, *STEADY, "balancer.hold_runtimes=yes")
    assert java.process.wait(30) == 0
