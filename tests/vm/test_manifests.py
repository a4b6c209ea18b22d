# SPDX-License-Identifier: GPL-2.0-or-later
"""What kubectl makes of the manifests, with each component. No node with SELinux or CRI-O has run them."""

import re
import shutil

import pytest

from support import ROOT
from vm import image
from vm.needs import need

KUBECTL = "kubernetes-client=1.34"
SELINUX_TYPES = {"selinux": "spc_t", "bottlerocket": "control_t"}


@pytest.fixture
def render(tmp_path):
    need("micromamba")
    yaml = pytest.importorskip("yaml", reason="python3-yaml is not installed: run scripts/lab")

    def install(folder):
        image.run(
            "micromamba", "create", "--yes", "--no-deps", "--prefix", folder / "conda", "-c", "conda-forge", KUBECTL
        )

    def pod_with(component, folder):
        """It takes out the comment signs, as the manual says."""
        shutil.copytree(ROOT / "packaging" / "kubernetes", tmp_path, dirs_exist_ok=True)
        path = tmp_path / folder / "kustomization.yaml"
        path.write_text(re.sub(rf"(?m)^#(components:|  - .*{component})$", r"\1", path.read_text()))
        text = image.run(image.cached("kubectl", KUBECTL, install) / "conda/bin/kubectl", "kustomize", path.parent)
        return next(each for each in yaml.safe_load_all(text) if each["kind"] == "DaemonSet")["spec"]["template"][
            "spec"
        ]

    return pod_with


@pytest.mark.parametrize("folder", [".", "clear"])
@pytest.mark.parametrize("component", SELINUX_TYPES)
def test_a_pod_gets_its_selinux_type(render, component, folder):
    assert render(component, folder)["securityContext"] == {
        "seLinuxOptions": {"type": SELINUX_TYPES[component]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def test_only_the_daemon_loses_its_seccomp_profile(render):
    containers = render("older-crio", ".")["containers"]
    profiles = {each["name"]: each["securityContext"].get("seccompProfile") for each in containers}
    assert profiles == {"plbd": {"type": "Unconfined"}, "metrics": None}
