# SPDX-License-Identifier: GPL-2.0-or-later
"""What an operator does in a guest: the installed service, and loads in units of their own."""

import json
import shlex

from support import eventually
from vm.guest import ALL_CPUS, parse_cpus

CACHE_BALANCING = "/sys/kernel/debug/sched/llc_balancing/enabled"
DROP_IN = "/etc/plbd/plbd.conf.d/lab.conf"
INSTALL = "DEBIAN_FRONTEND=noninteractive apt install -y"


def await_true(condition, what, seconds=60):
    """Each look costs the guest a program's start, so it looks less often than the tests on this machine do."""
    return eventually(condition, what, seconds, pause=0.2)


def settings_text(settings):
    """From SECTION.KEY=VALUE, as --set takes them."""
    return "".join("[{}]\n{}\n".format(*setting.split(".", 1)) for setting in settings)


def as_user(name):
    return f"setpriv --reuid {name} --regid {name} --clear-groups"


class Service:
    def __init__(self, guest):
        self.guest = guest

    def configure(self, *settings):
        self.guest.run(f"printf %s {shlex.quote(settings_text(settings))} >{DROP_IN}")

    def start(self, *settings):
        self.configure(*settings)
        self.guest.run("systemctl start plbd")

    def reload(self, *settings):
        self.configure(*settings)
        self.guest.run("plbctl reload")

    def stop(self):
        self.guest.run("systemctl stop plbd")
        assert self.show("Result") == "success", self.log()

    def show(self, name):
        return self.guest.run(f"systemctl show --value -p {name} plbd")

    def crash(self, signal="KILL"):
        """Returns when systemd has started it again."""
        old_pid = self.show("MainPID")
        self.guest.run(f"kill -{signal} {old_pid}")

        def is_back():
            state = dict(line.split("=") for line in self.guest.run("systemctl show -p MainPID,SubState plbd").split())
            return state["SubState"] == "running" and state["MainPID"] != old_pid

        await_true(is_back, "plbd is running again", seconds=90)

    def status(self):
        return json.loads(self.guest.run("plbctl status --json"))

    def thread(self, tid):
        return next((thread for thread in self.status()["threads"] if thread["tid"] == tid), {})

    def await_ticks(self, count):
        goal = self.status()["ticks"] + count
        await_true(lambda: self.status()["ticks"] >= goal, f"{count} ticks have passed")

    def await_reason(self, tid, *reasons):
        await_true(lambda: self.thread(tid).get("reason") in reasons, f"{tid} has one of the reasons {reasons}")

    def await_held(self, *tids):
        """Of threads that are CPU-bound, and so get a core each."""
        await_true(lambda: all(len(mask) == 1 for mask in self.guest.masks(*tids)), f"{tids} are held")

    def await_masks(self, tids, cpus=ALL_CPUS):
        await_true(lambda: set(self.guest.masks(*tids)) == {frozenset(cpus)}, f"{tids} have CPUs {sorted(cpus)}")

    def log(self):
        """Since the test began."""
        return self.guest.run('journalctl --sync; journalctl -o cat -u plbd --after-cursor "$(</dev/shm/cursor)"')


class Unit:
    """A command in the transient service load-NAME."""

    def __init__(self, guest, name, command, *properties):
        self.guest = guest
        self.name = f"load-{name}.service"
        options = " ".join(f"-p {shlex.quote(text)}" for text in ("KillSignal=KILL", *properties))
        guest.run(f"systemd-run --quiet --collect --unit {self.name} {options} {command}")

    def set(self, assignment):
        self.guest.run(f"systemctl set-property --runtime {self.name} {assignment}")

    def tids(self):
        return [int(tid) for tid in self.guest.run(f"cat {self.cgroup}/cgroup.threads").split()]

    def status_fields(self, name):
        """The words of that line in each thread's status, by tid. Threads that exit meanwhile are left out."""
        script = f"cd /proc; grep -sH ^{name}: $(printf '%s/status ' $(<{self.cgroup}/cgroup.threads)) || :"
        return {int(line.split("/")[0]): line.split()[1:] for line in self.guest.run(script).splitlines()}

    def masks(self):
        return {tid: parse_cpus(cpus) for tid, (cpus,) in self.status_fields("Cpus_allowed_list").items()}

    def outer_tid(self, inner):
        """The guest's number for the thread that has this one in the unit's pid namespace."""
        (tid,) = (tid for tid, numbers in self.status_fields("NSpid").items() if numbers[1:] == [str(inner)])
        return tid

    @property
    def cgroup(self):
        return f"/sys/fs/cgroup/system.slice/{self.name}"

    def stop(self):
        self.guest.run(f"systemctl stop {self.name}")


class Puppet(Unit):
    """tests/live/puppet.c, which lists the commands. `program` may be a copy, or a command that ends in it."""

    def __init__(self, guest, name, *properties, program="/lab/puppet"):
        self.pipe = f"/dev/shm/load-{name}"
        guest.run(f"rm -f {self.pipe}.*; mkfifo -m 666 {self.pipe}.in {self.pipe}.out")
        command = f"sh -c 'exec {program} <>{self.pipe}.in 1<>{self.pipe}.out'"
        super().__init__(guest, name, command, *properties)

    def ask(self, command):
        answer = self.guest.run(f"echo {shlex.quote(command)} >{self.pipe}.in; read -r a <{self.pipe}.out; echo $a")
        return [int(word) for word in answer.split()]
