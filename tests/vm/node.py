# SPDX-License-Identifier: GPL-2.0-or-later
"""A kubelet with no API server, in a guest with no way out; and its static pods."""

import copy
import json
import shlex
import uuid

from support import ROOT, eventually
from vm.guest import parse_cpus

NAME = "node"
MANIFESTS = "/etc/kubernetes/manifests"
LOAD_IMAGE = "localhost/load:1"
CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = {is_systemd}
"""
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": MANIFESTS,
    "cpuManagerPolicy": "static",
    "reservedSystemCPUs": "0",
    "address": "127.0.0.1",
    "readOnlyPort": 10255,
    "enableServer": False,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "resolvConf": "",
}
START = f"""
mkdir -p {MANIFESTS}
modprobe -a overlay veth
ip link add own type veth peer name unused
ip address add 192.168.77.1/32 dev own
ip link set own up
systemctl start containerd
for archive in /lab/*.tar; do ctr -n k8s.io images import $archive; done
"""
START_KUBELET = f"""
systemd-run --quiet --collect --unit kubelet kubelet --config /etc/kubernetes/kubelet.json \\
    --hostname-override {NAME} --node-ip 192.168.77.1 --housekeeping-interval 5m
"""


def read_manifest(name):
    # Only this part of the lab needs it.
    import yaml

    return yaml.safe_load((ROOT / "packaging" / "kubernetes" / f"{name}.yaml").read_text())


def daemon_pod(settings):
    """The DaemonSet's own pod. A static pod can name no ConfigMap, so the settings are an annotation. The kubelet
    projects that as it does a ConfigMap, by swapping a link, and keeps the pod running as it has a UID of its own."""
    pod = pod_of(read_manifest("daemonset"))
    pod["metadata"]["annotations"]["settings"] = settings
    (volume,) = (volume for volume in pod["spec"]["volumes"] if "configMap" in volume)
    config_map = read_manifest("configmap")
    assert volume.pop("configMap") == {"name": config_map["metadata"]["name"]}
    (path,) = config_map["data"]
    volume["downwardAPI"] = {"items": [{"path": path, "fieldRef": {"fieldPath": "metadata.annotations['settings']"}}]}
    return pod


def pod_of(daemon_set):
    pod = {"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(daemon_set["spec"]["template"])}
    pod["metadata"] |= {key: daemon_set["metadata"][key] for key in ("name", "namespace")} | {"uid": str(uuid.uuid4())}
    return pod


def load_pod(namespace, name, resources=None, **scripts):
    """A container for each shell script, run by a user other than root."""
    containers = [
        {"name": container, "image": LOAD_IMAGE, "command": ["sh", "-c", script], "resources": resources or {}}
        for container, script in scripts.items()
    ]
    spec = {"containers": containers, "securityContext": {"runAsUser": 1000}, "terminationGracePeriodSeconds": 1}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name}, "spec": spec}


class Node:
    def __init__(self, guest, driver):
        self.guest, self.driver, self.pods = guest, driver, []
        is_systemd = json.dumps(driver == "systemd")
        self.write("/etc/containerd/config.toml", CONTAINERD.format(image=LOAD_IMAGE, is_systemd=is_systemd))
        self.write("/etc/cni/net.d/pods.conflist", json.dumps(NETWORK))
        self.write("/etc/kubernetes/kubelet.json", json.dumps(KUBELET | {"cgroupDriver": driver}))
        guest.run(START, seconds=600)
        self.start_kubelet()

    def start_kubelet(self):
        self.guest.run(START_KUBELET)

    def write(self, path, text):
        """At one stroke, as the kubelet may be watching."""
        self.guest.run(f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} >/etc/draft; mv /etc/draft {path}")

    def get(self, host, port, path):
        """The status and the body; or 0 if nothing listens there."""
        request = f"printf 'GET {path} HTTP/1.0\\r\\n\\r\\n' >&5"
        failed, reply = self.guest.attempt(f"exec 5<>/dev/tcp/{host}/{port}; {request}; cat <&5")
        return (0, "") if failed or not reply else (int(reply.split()[1]), reply.partition("\r\n\r\n")[2])

    def start(self, manifest):
        """Returns at once."""
        self.pods.append(Pod(self, manifest))
        return self.pods[-1]

    def log(self):
        script = (
            "journalctl -q -o cat -n 60 -u kubelet | grep -v 'filesystem info'; tail -n 15 /var/log/containers/plbd-*"
        )
        return self.guest.attempt(script)[1]


class Pod:
    def __init__(self, node, manifest):
        self.node, self.guest, self.manifest = node, node.guest, manifest
        self.name = f"{manifest['metadata']['name']}-{NAME}"
        self.path = f"{MANIFESTS}/{self.name}.json"
        self.ids, self.cgroups, self.address = {}, [], None
        self.apply()

    def apply(self):
        self.node.write(self.path, json.dumps(self.manifest))

    def status(self):
        code, body = self.node.get("127.0.0.1", KUBELET["readOnlyPort"], "/pods")
        pods = json.loads(body)["items"] or [] if code == 200 else []
        return next((pod["status"] for pod in pods if pod["metadata"]["name"] == self.name), {})

    def containers(self):
        status = self.status()
        listed = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return {container["name"]: container for container in listed}

    def await_ready(self):
        def ready():
            containers = self.containers()
            return containers and all(container["ready"] for container in containers.values()) and containers

        containers = eventually(ready, f"{self.name} is ready", seconds=400, pause=1)
        self.ids = {name: container["containerID"].split("//")[1] for name, container in containers.items()}
        self.address = self.status()["podIP"]
        self.cgroups = self.guest.run("find /sys/fs/cgroup -type d -path '*kubepods*'").split()
        return self

    def cgroup(self, container):
        return next(path for path in self.cgroups if self.ids[container] in path)

    def pids(self, container):
        return [int(pid) for pid in self.guest.run(f"cat {self.cgroup(container)}/cgroup.procs").split()]

    def cpuset(self, container):
        return parse_cpus(self.guest.run(f"cat {self.cgroup(container)}/cpuset.cpus.effective"))

    def log(self, container):
        return self.guest.run(f"cat /var/log/containers/*-{self.ids[container]}.log")

    def delete(self):
        """Returns when its containers have ended."""
        self.node.pods.remove(self)
        self.guest.run(f"rm {self.path}")
        script = " && ".join([":", *(f"[[ ! -e {self.cgroup(container)} ]]" for container in self.ids)])
        eventually(lambda: self.guest.attempt(script)[0] == 0, f"{self.name} has gone", seconds=400, pause=1)
