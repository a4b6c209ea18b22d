# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU guest with two L3 domains in one node, real systemd and no network."""

import os
import signal
import socket
import subprocess
import warnings
from pathlib import Path

from vm import emulator

ALL_CPUS = frozenset(range(8))
L3_DOMAINS = (frozenset(range(4)), frozenset(range(4, 8)))
BOOT_SECONDS = 400
# A boot takes under a minute on a quiet machine. One that is merely slow loses little by a second try.
FIRST_BOOT_SECONDS = 100
# Without the first, the guest reads the time from an emulated HPET, under a lock that all its CPUs share.
QUICKER = "tsc=reliable mitigations=off cryptomgr.notests"
# A guest that is stuck should end with a backtrace, and soon.
DIAGNOSIS = "loglevel=5 systemd.show_status=no oops=panic softlockup_panic=1 watchdog_thresh=30 panic=-1"
END_OF_OUTPUT = b"\x1e"


def parse_cpus(text):
    """Without the CPUs that are possible but absent, which /proc lists in a mask that has never been set."""
    ranges = [part.split("-") for part in text.split(",") if part]
    return ALL_CPUS & frozenset(cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1))


class Guest:
    """`kernel` is one of the image's, or the path of one that needs no initrd. `payload` is a disk that appears at
    /lab. Nothing that the guest writes outlives it."""

    def __init__(self, image, kernel, payload, folder, kernel_options="", cpus=8, megabytes=1536, devices=()):
        self.kernel = kernel
        is_built = isinstance(kernel, Path)
        self.console = folder / "console.log"
        options = f"root=/dev/vda rw console=ttyS0 {DIAGNOSIS} {QUICKER} {kernel_options}"
        # One host thread for all CPUs would show the guest a machine on which nothing runs at the same time.
        processor = f"-accel tcg,thread=multi -cpu max,la57=off -smp {cpus},sockets=2,cores={cpus // 2}"
        machine = f"{processor} -nodefaults -display none -nic none"
        arguments = [
            *("setpriv", "--pdeathsig", "KILL", *emulator.command(), *machine.split(), "-no-reboot"),
            *("-m", str(megabytes), "-serial", f"file:{self.console}", "-append", options),
            *("-kernel", kernel if is_built else image / f"vmlinuz-{kernel}"),
            *(() if is_built else ("-initrd", image / f"initrd-{kernel}")),
            *("-drive", f"file={image / 'disk'},format=raw,if=none,id=system,snapshot=on"),
            *("-drive", f"file={payload},format=raw,if=none,id=payload,readonly=on"),
            *("-device", "virtio-blk,drive=system", "-device", "virtio-blk,drive=payload"),
            *("-device", "virtio-serial", "-device", "virtserialport,chardev=agent", *devices),
        ]
        try:
            self.boot(arguments, BOOT_SECONDS if is_built else FIRST_BOOT_SECONDS)
        except AssertionError as failure:
            # No program of ours has run yet. A kernel that we built may itself be at fault, so it gets no second try,
            # unless the emulator has crashed.
            if is_built and self.process.returncode in (0, -signal.SIGKILL):
                raise
            warnings.warn(f"booting again, after {failure}", stacklevel=2)
            self.boot(arguments, BOOT_SECONDS)

    def boot(self, arguments, seconds):
        self.stream, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [*arguments, "-chardev", f"socket,id=agent,fd={theirs.fileno()}"],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "TMPDIR": str(self.console.parent)},
            )
        self.receive(seconds, "the boot")

    @property
    def is_running(self):
        return self.process.poll() is None

    def give_up(self, what):
        raise AssertionError(f"no answer to {what}\n{self.console.read_text(errors='replace')[-6000:]}")

    def receive(self, seconds, what):
        self.stream.settimeout(seconds)
        answer = b""
        while not (END_OF_OUTPUT in answer and answer.endswith(b"\n")):
            try:
                chunk = self.stream.recv(65536)
            except (TimeoutError, ConnectionError):
                chunk = b""
            if not chunk:
                # A late answer would be taken for that of the next command.
                self.close()
                self.give_up(what)
            answer += chunk
        output, status = answer.rsplit(END_OF_OUTPUT, 1)
        return int(status), output.decode(errors="replace")

    def attempt(self, script, seconds=180):
        """Runs it as root, in bash with -e and pipefail. Gives its exit status, and both its streams as one."""
        if not self.is_running:
            self.give_up(script)
        escaped = "".join(f"\\x{byte:02x}" if byte in b"\\\n" else chr(byte) for byte in script.encode("ascii"))
        self.stream.sendall(escaped.encode() + b"\n")
        return self.receive(seconds, script)

    def run(self, script, seconds=180):
        status, output = self.attempt(script, seconds)
        assert status == 0, f"{script}\ngave exit status {status}:\n{output}"
        return output

    def masks(self, *tids):
        paths = " ".join(f"/proc/{tid}/status" for tid in tids)
        return [parse_cpus(line.split()[1]) for line in self.run(f"grep -h Cpus_allowed_list {paths}").splitlines()]

    def mask(self, tid):
        return self.masks(tid)[0]

    def close(self):
        self.process.kill()
        self.process.wait()
        self.stream.close()
