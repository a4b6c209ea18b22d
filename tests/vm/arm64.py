# SPDX-License-Identifier: GPL-2.0-or-later
"""An arm64 guest, for QEMU emulates a PMU only there: a cross build, and an initrd with little else."""

import re
import shutil
import subprocess

from support import ROOT
from vm.image import HERE, bootstrap, cached, run

PACKAGES = (
    "linux-image-cloud-arm64 busybox-static linux-perf libc6-dev libbpf-dev libelf-dev libglib2.0-dev libhwloc-dev "
    "libinih-dev libjson-c-dev libcmocka-dev libmicrohttpd-dev libncurses-dev libpfm4-dev libsystemd-dev"
)
TRIPLET = "aarch64-linux-gnu"
LIBRARY_FOLDERS = [f"lib/{TRIPLET}", f"usr/lib/{TRIPLET}"]
CROSS_FILE = """
[binaries]
c = ['{triplet}-gcc', '--sysroot={root}']
ar = '{triplet}-ar'
pkgconfig = 'pkg-config'
[properties]
sys_root = '{root}'
pkg_config_libdir = ['{root}/usr/lib/{triplet}/pkgconfig', '{root}/usr/share/pkgconfig']
[built-in options]
c_link_args = ['-L{root}/usr/lib/{triplet}', '-Wl,-rpath-link={root}/usr/lib/{triplet}:{root}/lib/{triplet}']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""
# With this, an instruction takes 4 ns of the guest's time, and so 4 cycles. A second CPU takes turns with the
# first, and inflates its cycles.
ICOUNT = "shift=2"


def make_sysroot(folder):
    root = folder / "root"
    bootstrap(root, PACKAGES, "--variant=extract", "--architectures=arm64")
    # Absolute links would lead the linker to this machine's own files.
    for link in root.glob(f"usr/lib/{TRIPLET}/*.so"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(f"../../..{target}")


def sysroot():
    return cached("arm64", PACKAGES, make_sysroot) / "root"


def cross_build(root, folder):
    (folder / "cross.ini").write_text(CROSS_FILE.format(triplet=TRIPLET, root=root))
    run(
        "meson",
        "setup",
        "--cross-file",
        folder / "cross.ini",
        "-Dwerror=true",
        "-Dtests=enabled",
        folder / "build",
        ROOT,
    )
    programs = ("plbd", "plbctl", "tests/predict", "bench/barrier")
    run("ninja", "-C", folder / "build", *programs)
    return [folder / "build" / name for name in programs]


def copy_libraries(program, root, target):
    for name in re.findall(r"Shared library: \[(.*)]", run("readelf", "-d", program, env={"PATH": "/usr/bin"})):
        if not (target / name).exists():
            source = next(path for folder in LIBRARY_FOLDERS if (path := root / folder / name).exists())
            copy_libraries(shutil.copy(source, target / name), root, target)


def make_initrd(root, programs, rows, folder):
    tree = folder / "tree"
    for name in ("bin", "lib", "proc", "sys", "dev", "run", "tmp"):
        (tree / name).mkdir(parents=True)
    for program in (*programs, root / "usr/bin/perf", root / "bin/busybox"):
        copy_libraries(shutil.copy(program, tree / "bin"), root, tree / "lib")
    (tree / "rows").write_bytes(rows.astype("f4").tobytes())
    shutil.copy(HERE / "arm64-init", tree / "init")
    run("sh", "-ec", "find . | cpio --quiet -o -H newc >../initrd", cwd=tree)
    return folder / "initrd"


def prepare(folder, rows):
    """Gives the initrd. `rows` are for the built-in model."""
    root = sysroot()
    return make_initrd(root, cross_build(root, folder), rows, folder)


def run_guest(initrd, cpus):
    """Gives the sections of what arm64-init printed, by name."""
    root = sysroot()
    (kernel,) = root.glob("boot/vmlinuz-*")
    machine = f"-M virt -cpu cortex-a57 -smp {cpus} -m 1024 -icount {ICOUNT} -nodefaults -display none -nic none"
    command = [
        "qemu-system-aarch64",
        *machine.split(),
        "-no-reboot",
        "-serial",
        "stdio",
        "-kernel",
        kernel,
        "-initrd",
        initrd,
    ]
    options = "console=ttyAMA0 quiet panic=-1 cryptomgr.notests"
    console = run(*command, "-append", options, stdin=subprocess.DEVNULL, timeout=600)
    _, *parts = re.split(r"(?m)^@@ (\w+)\n", console)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert "end" in sections, console
    return sections
