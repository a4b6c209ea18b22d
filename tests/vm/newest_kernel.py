# SPDX-License-Identifier: GPL-2.0-or-later
"""The lab's system under the newest kernel that Debian ships, whichever that is today."""

import lzma
import re
import shutil

from vm import image, unstable

NAME = unstable.SUITE
META_PACKAGE = "linux-image-cloud-amd64"
# The disk's driver is the only module that the guests need.
INIT = """#!/usr/bin/busybox sh
set -e
/usr/bin/busybox --install -s /usr/bin
mount -t devtmpfs none /dev
insmod /virtio_blk.ko
until [ -b /dev/vda ]; do sleep 0.1; done
mount -t ext4 /dev/vda /root
exec switch_root /root /sbin/init
"""


def release():
    return re.search(r"linux-image-(\S+)", unstable.field(META_PACKAGE, "Depends"))[1]


def make_initrd(root, tree, target):
    for name in ("usr/bin", "dev", "root"):
        (tree / name).mkdir(parents=True)
    shutil.copy(root / "usr/bin/busybox", tree / "usr/bin")
    (module,) = root.rglob("virtio_blk.ko.xz")
    (tree / "virtio_blk.ko").write_bytes(lzma.decompress(module.read_bytes()))
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    image.run("cpio", "--create", "--format=newc", "--file", target, input=names, cwd=tree)


def make(folder):
    root, tree = folder / "root", folder / "initrd"
    unstable.extract(root, f"linux-binary-{release()}", f"linux-modules-{release()}", "busybox-static")
    shutil.copy(root / "usr/lib/modules" / release() / "vmlinuz", folder / f"vmlinuz-{NAME}")
    make_initrd(root, tree, folder / f"initrd-{NAME}")
    (folder / "disk").symlink_to(image.system_image().resolve() / "disk")
    shutil.rmtree(root)
    shutil.rmtree(tree)


def system_image():
    """A folder like image.system_image(), and with its disk, for the kernel NAME."""
    recipe = [unstable.field(META_PACKAGE, "Version"), INIT, str(image.system_image().resolve())]
    return image.cached("newest", "\n".join(recipe), make)
