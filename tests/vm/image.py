# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian systems for the guests, made by mmdebstrap and kept until what they are made from changes."""

import hashlib
import os
import platform
import shutil
import subprocess
from pathlib import Path

from support import BUILD

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("PLBD_LAB_CACHE", BUILD / "lab"))
# The guests run programs that were built on this machine, and so have its release.
SUITE = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
# The stock kernel is first. Only a generic kernel is built for 2,048 CPUs.
KERNELS_BY_SUITE = {
    "bookworm": {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-cloud-amd64"},
    "trixie": {"6.12": "linux-image-amd64"},
}
KERNELS = KERNELS_BY_SUITE.get(SUITE, KERNELS_BY_SUITE["bookworm"])
SYSTEM = (
    "systemd systemd-sysv dbus kmod tiny-initramfs xz-utils procps iproute2 linux-perf rt-tests socat "
    "default-jre-headless"
)
# The guest has no network, so it has beforehand what the package depends on.
LIBRARIES = "libbpf1 libelf1 libglib2.0-0 libhwloc15 libinih1 libjson-c5 libmicrohttpd12 libpfm4"
DRIVERS = [
    *(f"--dpkgopt=path-exclude=/lib/modules/*/kernel/drivers/{kind}/*" for kind in ("gpu", "net")),
    *(
        f"--dpkgopt=path-include=/lib/modules/*/kernel/drivers/net/{name}.ko*"
        for name in ("virtio_net", "net_failover")
    ),
]
CUSTOMISE = """
useradd --create-home alice
useradd --create-home bob
systemctl enable agent.service
systemctl mask getty.target systemd-logind.service apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service \\
    e2scrub_all.timer fstrim.timer dpkg-db-backup.timer
rm /etc/apt/sources.list /etc/apt/sources.list.d/* -f
for version in $(ls /lib/modules); do
    # That initrd cannot load a compressed module.
    find /lib/modules/$version -name "virtio*.ko.xz" -exec unxz {} +
    depmod $version
    mktirfs -o /boot/initrd-$version -m no -M no --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 $version
done
"""


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-4000:]}"
    return done.stdout


def apt_sources():
    """This machine's own, so that its mirror is used. With none, mmdebstrap has its defaults."""
    paths = [Path("/etc/apt/sources.list"), Path("/etc/apt/sources.list.d/debian.sources")]
    return [path for path in paths if path.exists() and SUITE in path.read_text()][-1:]


def bootstrap(root, packages, *options, sources=None, suite=SUITE):
    # The kernels' own hook would make an initrd for this machine's disk.
    environment = {**os.environ, "INITRD": "No"}
    run("mmdebstrap", f"--include={packages}", *options, suite, root, *(sources or apt_sources()), env=environment)


def cached(name, recipe, make):
    """The folder that `make` fills. One that was cut short is never taken for finished."""
    folder = CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if not folder.exists():
        for old in CACHE.glob(f"{name}-*"):
            run("rm", "-rf", "--one-file-system", old)
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(folder)
    return folder


def make_disk(folder, disk, size):
    run("mke2fs", "-q", "-F", "-t", "ext4", "-d", folder, disk, size)


def pack_root(root, kernels, size):
    """Replaces the root by the files that a guest boots from, in the folder above it."""
    for series in kernels:
        for kind in ("vmlinuz", "initrd"):
            (path,) = root.glob(f"boot/{kind}-{series}.*")
            shutil.copy(path, root.with_name(f"{kind}-{series}"))
    make_disk(root, root.with_name("disk"), size)
    run("rm", "-rf", "--one-file-system", root)


def make_system(folder, packages=SYSTEM, kernels=KERNELS, **release):
    root = folder / "root"
    bootstrap(
        root,
        " ".join([packages, "passwd", LIBRARIES, *kernels.values()]),
        "--variant=apt",
        *DRIVERS,
        f"--customize-hook=copy-in {HERE / 'agent'} /usr/local/sbin",
        f"--customize-hook=copy-in {HERE / 'agent.service'} /etc/systemd/system",
        f"--customize-hook=chroot \"$1\" sh -ec '{CUSTOMISE}'",
        **release,
    )
    pack_root(root, kernels, "2G")


def system_image():
    """A folder with `disk`, and `vmlinuz-SERIES` and `initrd-SERIES` for each of KERNELS."""
    recipe = [
        SYSTEM,
        LIBRARIES,
        *KERNELS.values(),
        *DRIVERS,
        CUSTOMISE,
        *(path.read_text() for path in sorted(HERE.glob("agent*"))),
    ]
    return cached("system", "\n".join(recipe), make_system)
