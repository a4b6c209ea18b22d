# SPDX-License-Identifier: GPL-2.0-or-later
"""Our units change nothing for other services, keep within their memory, and leave nothing behind."""

import pytest

from live.rig import STEADY
from vm.guest import ALL_CPUS
from vm.system import Puppet, await_true

METRICS_FOLDER = "/var/lib/prometheus/node-exporter"
OURS = "plbd.service plbd-metrics.service plbd-metrics.timer plb-tune-energy.service plb-tune-energy.timer"
# What the other services have to live with. Builtins read the files, as starting a program is slow.
SURROUNDINGS = """
for file in /sys/fs/cgroup/{,system.slice/}cgroup.subtree_control /proc/1/mountinfo; do echo "$file: $(<$file)"; done
systemctl list-units --plain --no-legend --state=active --type=service,socket,mount,swap,slice,target |
    while read -r name _; do [[ $name == plb* ]] || echo $name; done
"""
# Some distributions ship this unit, disabled.
TMP_MOUNT = r"[Mount]\nWhat=tmpfs\nWhere=/tmp\nType=tmpfs\n"
# The guest has no Python, and the other service is over too soon to be seen. All their other directives stay.
STAY = r"[Unit]\nConditionPathExists=\n[Service]\nType=exec\nEnvironmentFile=\nExecStart=\nExecStart=sleep 600\n"


@pytest.fixture
def all_units(guest):
    """Lays out the units of both packages, so that each service stays running once it is started."""
    guest.run(
        f"cd /run/systemd/system; cp /lab/plb-tune-energy.* .; printf '{TMP_MOUNT}' >tmp.mount\n"
        "for name in plbd-metrics plb-tune-energy; do mkdir $name.service.d\n"
        f"printf '{STAY}ExecStopPost=\\n' >$name.service.d/stay.conf; done; systemctl daemon-reload"
    )
    yield
    guest.run(
        f"systemctl disable --now {OURS}; systemctl stop tmp.mount\n"
        "cd /run/systemd/system; rm -r plb* tmp.mount; systemctl daemon-reload"
    )


@pytest.mark.smoke
def test_enabling_the_units_turns_on_no_controller_mount_or_other_unit(guest, service, all_units):
    service.configure("balancer.mode=off")
    # Else a unit of ours could turn it on unseen.
    await_true(lambda: "cpu" not in guest.run("cat /sys/fs/cgroup/cgroup.subtree_control").split(), "cpu is off")
    before = guest.run(SURROUNDINGS)
    guest.run(f"systemctl enable --now {OURS}")
    assert guest.run(f"systemctl is-active {OURS}").split() == ["active"] * len(OURS.split())
    assert guest.run(SURROUNDINGS) == before


def test_services_share_the_cpus_as_they_did(guest, service, record_figure):
    """The one thread has a fifth of the time if threads share it, and half if services do."""
    many, one = (Puppet(guest, name, "CPUAffinity=1") for name in ("many", "one"))
    many.ask("hogs 4")
    one.ask("hogs 1")

    def share_of_one():
        usage = "; ".join(f"read -r _ usec <{unit.cgroup}/cpu.stat; echo $usec" for unit in (many, one))
        many_then, one_then, many_now, one_now = map(int, guest.run(f"{usage}; sleep 4; {usage}").split())
        return (one_now - one_then) / (one_now - one_then + many_now - many_then)

    before = share_of_one()
    service.start("balancer.mode=off")
    after = share_of_one()
    record_figure("emulated share of one thread beside four, before and after", f"{before:.2f}", f"{after:.2f}")
    assert (before, after) == pytest.approx((0.2, 0.2), abs=0.1)


def test_a_kill_for_memory_restores_the_masks(guest, service):
    service.start(*STEADY)
    (hog,) = Puppet(guest, "hog").ask("hogs 1")
    service.await_held(hog)
    # With settings that keep the next daemon from starting, only ExecStopPost can have restored.
    service.configure("thresholds.risk=50")
    pid = service.show("MainPID")
    # tail fills the unit's memory, as it waits for the end of a line. The daemon is the first to be killed for that.
    guest.attempt(
        f"echo 1000 >/proc/{pid}/oom_score_adj\n"
        "(echo 0 >/sys/fs/cgroup/system.slice/plbd.service/cgroup.procs; exec tail /dev/zero)"
    )
    assert f"Memory cgroup out of memory: Killed process {pid} (plbd)" in guest.run("dmesg")
    await_true(lambda: service.show("ActiveState") == "failed", "systemd gives up on the wrong settings")
    assert guest.mask(hog) == ALL_CPUS


def test_the_metrics_timer_says_what_to_install_and_then_works(guest):
    guest.run(f"rm -rf {METRICS_FOLDER}; systemctl enable --now plbd-metrics.timer")
    try:
        log = 'journalctl -o cat -u plbd-metrics --after-cursor "$(</dev/shm/cursor)"'
        await_true(lambda: "apt install prometheus-node-exporter" in guest.run(log), "the log says what to install")
        guest.run(f"mkdir -p {METRICS_FOLDER}")
        await_true(
            lambda: "plbd_up 0" in guest.attempt(f"cat {METRICS_FOLDER}/plbd.prom")[1], "the timer has run again"
        )
    finally:
        guest.run("systemctl disable --now plbd-metrics.timer")


def test_no_failed_unit_link_or_figure_outlives_a_purge(guest, service):
    service.configure("thresholds.risk=50")
    guest.run(f"rm -rf {METRICS_FOLDER}; systemctl enable plbd plbd-metrics.timer")
    guest.attempt("systemctl start plbd plbd-metrics")
    assert guest.run("systemctl show --value -p ActiveState plbd plbd-metrics").split() == ["failed"] * 2
    guest.run(f"mkdir -p {METRICS_FOLDER}; plbctl metrics --output {METRICS_FOLDER}/plbd.prom; dpkg --purge plbd")
    assert guest.run("systemctl list-units --all --no-legend 'plb*'") == ""
    assert guest.run(f"find /etc/systemd {METRICS_FOLDER} -name 'plb*'") == ""
