# SPDX-License-Identifier: GPL-2.0-or-later
"""A system for a Kubernetes node: Debian's containerd, and the kubelet from conda-forge."""

from vm import image

KERNEL = "6.12"
KUBELET = "kubernetes-node=1.34.3"
# With AppArmor's parser installed, containerd confines containers as it does on most nodes.
PACKAGES = (
    "systemd systemd-sysv dbus kmod tiny-initramfs xz-utils procps iproute2 "
    "apparmor containerd runc containernetworking-plugins"
)
CUSTOMISE = image.CUSTOMISE + "systemctl disable containerd.service apparmor.service\n"


def make_system(folder):
    root, conda = folder / "root", folder / "conda"
    image.run("micromamba", "create", "--yes", "--no-deps", "--prefix", conda, "--channel", "conda-forge", KUBELET)
    image.bootstrap(
        root,
        f"{PACKAGES} passwd {image.KERNELS[KERNEL]}",
        "--variant=apt",
        f"--customize-hook=copy-in {image.HERE / 'agent'} {conda / 'bin' / 'kubelet'} /usr/local/sbin",
        f"--customize-hook=copy-in {image.HERE / 'agent.service'} /etc/systemd/system",
        f"--customize-hook=chroot \"$1\" sh -ec '{CUSTOMISE}'",
    )
    image.pack_root(root, [KERNEL], "3G")
    image.run("rm", "-rf", "--one-file-system", conda)


def kubernetes_image():
    """A folder like that of image.system_image()."""
    agent = [path.read_text() for path in sorted(image.HERE.glob("agent*"))]
    recipe = [PACKAGES, KUBELET, image.KERNELS[KERNEL], CUSTOMISE, *agent]
    return image.cached("kubernetes", "\n".join(recipe), make_system)
