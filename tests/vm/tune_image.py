# SPDX-License-Identifier: GPL-2.0-or-later
"""A system for the tools' guests, with what the usual one lacks: Python, OpenCL, memcached and the e1000e driver."""

from vm import image

# The cloud kernel has no e1000e.
KERNEL = "6.1"
PACKAGES = (
    "systemd systemd-sysv dbus kmod tiny-initramfs xz-utils procps iproute2 ethtool memcached rt-tests "
    f"python3-sklearn python3-pandas python3-matplotlib pocl-opencl-icd ocl-icd-libopencl1 {image.LIBRARIES}"
)
CUSTOMISE = image.CUSTOMISE + "systemctl disable memcached.service\n"


def make_system(folder):
    root = folder / "root"
    image.bootstrap(
        root,
        f"{PACKAGES} {image.KERNELS[KERNEL]}",
        "--variant=apt",
        "--dpkgopt=path-exclude=/lib/modules/*/kernel/drivers/gpu/*",
        "--dpkgopt=path-exclude=/usr/include/*",
        f"--customize-hook=copy-in {image.HERE / 'agent'} /usr/local/sbin",
        f"--customize-hook=copy-in {image.HERE / 'agent.service'} /etc/systemd/system",
        f"--customize-hook=chroot \"$1\" sh -ec '{CUSTOMISE}'",
    )
    image.pack_root(root, [KERNEL], "3G")


def tune_image():
    """A folder like that of image.system_image()."""
    agent = [path.read_text() for path in sorted(image.HERE.glob("agent*"))]
    return image.cached("tune", "\n".join([PACKAGES, image.KERNELS[KERNEL], CUSTOMISE, *agent]), make_system)
