# SPDX-License-Identifier: GPL-2.0-or-later
"""The image and the DaemonSet's pod, under a real kubelet and containerd, with each cgroup driver."""

import json
import re
import shutil
import subprocess

import pytest

from live.rig import AT_ANY_RISK, STEADY
from support import ROOT, eventually
from vm import image
from vm.guest import Guest
from vm.kubernetes_image import KERNEL, kubernetes_image
from vm.needs import need
from vm.node import LOAD_IMAGE, Node, daemon_pod, load_pod, pod_of, read_manifest
from vm.system import Unit, settings_text

CPUS = frozenset(range(4))
SPIN = "while :; do :; done"
LOAD_PROGRAMS = ("sh", "sleep", "redis-server", "redis-benchmark")
# Whatever does not depend on the cgroup driver is run under one.
ONE_DRIVER = pytest.mark.parametrize("node", ["systemd"], indirect=True)


def make_load_image(folder, archive):
    """Its default command only sleeps, so it serves for the pods' sandboxes too."""
    programs = [shutil.which(name) for name in LOAD_PROGRAMS]
    libraries = set(re.findall(r"\s(/\S+) \(0x", image.run("ldd", *programs)))
    image.run("tar", "--create", "--dereference", "--file", folder / "layer.tar", *programs, *libraries)
    reference = ("--image", f"{folder / 'layout'}:{LOAD_IMAGE}")
    image.run("umoci", "init", "--layout", folder / "layout")
    image.run("umoci", "new", *reference)
    image.run("umoci", "raw", "add-layer", *reference, folder / "layer.tar")
    image.run(
        "umoci", "config", *reference, "--config.env=PATH=/usr/bin:/bin", "--config.cmd=sleep", "--config.cmd=infinity"
    )
    image.run("tar", "--create", "--file", archive, "-C", folder / "layout", ".")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    need("qemu-system-x86_64", "mmdebstrap", "mke2fs", "umoci", "promtool", *LOAD_PROGRAMS)
    pytest.importorskip("yaml", reason="python3-yaml is not installed: run scripts/lab")
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed, and the kubelet comes from conda-forge")
    folder = tmp_path_factory.mktemp("images")
    (folder / "lab").mkdir()
    shutil.copy(ROOT / image.run(ROOT / "packaging" / "image").splitlines()[-1], folder / "lab")
    make_load_image(folder, folder / "lab" / "load.tar")
    image.make_disk(folder / "lab", folder / "disk", "64M")
    return folder / "disk"


@pytest.fixture(scope="module", params=["systemd", "cgroupfs"])
def node(request, images, tmp_path_factory):
    guest = Guest(kubernetes_image(), KERNEL, images, tmp_path_factory.mktemp("node"), cpus=len(CPUS), megabytes=2048)
    try:
        yield Node(guest, request.param)
    finally:
        guest.close()


class Plbd:
    """The DaemonSet's pod. It lasts from one case to the next, unless a case ends it."""

    def __init__(self, node, *settings):
        self.guest, self.pod = node.guest, node.start(daemon_pod(settings_text(settings))).await_ready()
        (self.pid,) = self.pod.pids("plbd")

    def ask(self, command):
        """The image's own plbctl. The runtime's exec would take seconds under emulation."""
        return self.guest.run(f"nsenter --target {self.pid} --mount --cgroup plbctl {command}")

    def status(self):
        return json.loads(self.ask("status --json"))

    def thread(self, tid):
        return next((thread for thread in self.status()["threads"] if thread["tid"] == tid), {})

    def await_reason(self, tid, reason):
        await_true(lambda: self.thread(tid).get("reason") == reason, f"{tid} has the reason {reason}")

    def await_names(self, tid, *expected):
        """The daemon can see a thread before the kubelet has made its link, and may rest before it looks again."""
        await_true(lambda: names(self.thread(tid)) == expected, f"{tid} is named {expected}", seconds=15)

    def await_held(self, tid):
        """Gives its home."""
        return await_true(lambda: len(mask := self.guest.mask(tid)) == 1 and mask, f"{tid} is held")

    def stall_holding(self, tid):
        """On a busy host the guard lets go now and then, and a case would then pass with no mask to give back."""
        (self.pid,) = self.pod.pids("plbd")

        def is_caught():
            self.guest.run(f"kill -CONT {self.pid}")
            self.await_held(tid)
            self.guest.run(f"kill -STOP {self.pid}")
            return len(self.guest.mask(tid)) == 1

        await_true(is_caught, f"the daemon is stopped while it holds {tid}")

    def configure(self, text):
        """Returns when the daemon has read it."""
        if self.pod.manifest["metadata"]["annotations"]["settings"] != text:
            reloads = self.count_reloads()
            self.pod.manifest["metadata"]["annotations"]["settings"] = text
            self.pod.apply()
            await_true(lambda: self.count_reloads() > reloads, "the settings are read again")

    def count_reloads(self):
        return len(re.findall("reloaded the settings|the old settings stay", self.pod.log("plbd")))

    def get(self, path):
        (port,) = (port for each in self.pod.manifest["spec"]["containers"] for port in each.get("ports", []))
        return self.pod.node.get(self.pod.address, port["containerPort"], path)


def await_true(condition, what, seconds=150):
    return eventually(condition, what, seconds, pause=0.5)


@pytest.fixture(autouse=True)
def show_logs(node):
    yield
    # pytest shows this only for a failure.
    print(node.log())


@pytest.fixture(scope="module")
def lasting(node):
    """What the cases share, as starting a pod takes many seconds."""
    return {}


@pytest.fixture
def plbd(node, lasting):
    if "plbd" not in lasting or lasting["plbd"].pod not in node.pods:
        lasting["plbd"] = Plbd(node, *STEADY)
    return lasting["plbd"]


@pytest.fixture
def start_load(node):
    pods = []

    def start(*arguments, **scripts):
        pods.append(node.start(load_pod(*arguments, **scripts)))
        return pods[-1].await_ready()

    yield start
    for pod in pods:
        if pod in node.pods:
            pod.delete()


@pytest.fixture
def hog(node, lasting):
    """It is stopped between cases, as it takes one of the host's cores."""
    if "hog" not in lasting:
        (lasting["hog"],) = node.start(load_pod("batch", "cruncher", main=SPIN)).await_ready().pids("main")
    node.guest.run(f"kill -CONT {lasting['hog']}")
    yield lasting["hog"]
    node.guest.run(f"kill -STOP {lasting['hog']}")


@pytest.fixture
def outsider(node):
    """A busy process of the node's own, which may run on every CPU."""
    unit = Unit(node.guest, "outsider", f"sh -c '{SPIN}'", "User=alice")
    yield unit.tids()[0]
    unit.stop()


def names(thread):
    return thread.get("namespace"), thread.get("pod"), thread.get("container")


def test_a_pod_is_named_scraped_and_ruled_by_settings_that_reload(node, plbd, hog):
    plbd.configure(settings_text(STEADY))
    plbd.await_held(hog)
    status = plbd.status()
    assert (status["sources"]["activity"], status["sources"]["verdicts"]) == ("bpf", "fexit")
    assert "/var/lib/kubelet" not in node.guest.run(f"cut -d ' ' -f 5 /proc/{plbd.pid}/mountinfo")
    plbd.await_names(hog, "batch", "cruncher-node", "main")
    assert (".slice/" in node.guest.run(f"cat /proc/{hog}/cgroup")) == (node.driver == "systemd")
    assert re.search(rf"(?m)^ *{hog} .* batch +cruncher-node +main\b", plbd.ask("top --sort pod"))
    execute = f"ctr -n k8s.io tasks exec --exec-id explain {plbd.pod.ids['plbd']} plbctl explain batch/cruncher-node"
    assert re.match(rf"Thread: +{hog} .*\nPod: +batch/cruncher-node/main\n", node.guest.run(execute))

    series = 'plbd_container_held_threads{namespace="batch",pod="cruncher-node",container="main"} 1\n'
    await_true(lambda: series in plbd.get("/metrics")[1], "the metrics have the container")
    subprocess.run(["promtool", "check", "metrics"], input=plbd.get("/metrics")[1] + "\n", text=True, check=True)

    rule = ("rule a.namespace=bat*", "rule a.pod=cruncher-*", "rule a.container=main", "rule a.mode=off")
    plbd.configure(settings_text([*STEADY, *rule]))
    plbd.await_reason(hog, "off")
    assert node.guest.mask(hog) == CPUS
    plbd.configure("[thresholds]\nrisk = 50\n")
    await_true(lambda: "plbd_reload_failed 1" in plbd.get("/metrics")[1], "the metrics tell of the wrong settings")
    assert plbd.thread(hog)["reason"] == "off"
    assert "/etc/plbd/plbd.conf:2" in plbd.ask("status")

    (shipped,) = read_manifest("configmap")["data"].values()
    plbd.configure(shipped)
    status = plbd.status()
    assert (status["mode"], status["warnings"], status["reload_failed"], status["pid"]) == (
        ("observe", [], False, plbd.pid)
    )


def test_an_application_and_its_sidecar_are_tried_as_one_group(plbd, start_load, record_figure):
    only_the_shop = ("balancer.mode=off", "rule a.namespace=shop", "rule a.mode=balance")
    plbd.configure(settings_text([*AT_ANY_RISK, *only_the_shop]))
    shop = start_load(
        "shop",
        "cart",
        app="exec redis-server --bind 127.0.0.1 --save ''",
        sidecar="sleep 2; exec redis-benchmark -c 1 -t get -n 1000000000 >/dev/null",
    )

    def tried():
        pids = {*shop.pids("app"), *shop.pids("sidecar")}
        groups = json.loads(plbd.ask("trials --json"))["groups"]
        return next((group for group in groups if pids <= set(group["threads"])), None)

    group = await_true(tried, "the two have had a trial together", seconds=240)
    assert sorted(map(names, group["containers"])) == [("shop", "cart-node", "app"), ("shop", "cart-node", "sidecar")]
    assert "in shop/cart-node/sidecar" in plbd.ask("trials")
    record_figure("emulated trial", group["signal"], group["finding"])


def test_a_pods_quota_is_seen_from_the_daemons_cgroup_namespace(node, plbd, start_load):
    plbd.configure(settings_text(STEADY))
    (pid,) = start_load("batch", "capped", {"limits": {"cpu": "100m", "memory": "64Mi"}}, main=SPIN).pids("main")
    assert len(set(node.guest.run(f"readlink /proc/{{1,{plbd.pid}}}/ns/cgroup").split())) == 2
    plbd.await_reason(pid, "throttled")
    plbd.await_names(pid, "batch", "capped-node", "main")
    assert node.guest.mask(pid) == CPUS


@ONE_DRIVER
def test_exclusive_cpus_are_left_to_their_container(node, plbd, start_load, outsider):
    plbd.configure(settings_text([*STEADY, "topology.cpus=2-3"]))
    assert plbd.await_held(outsider) < {2, 3}
    owner = start_load("telco", "router", {"limits": {"cpu": "2", "memory": "64Mi"}}, main=SPIN)
    (insider,) = owner.pids("main")
    assert owner.cpuset("main") == {2, 3}
    plbd.await_reason(insider, "exclusive")
    plbd.await_names(insider, "telco", "router-node", "main")
    assert node.guest.masks(insider, outsider) == [{2, 3}, CPUS]
    await_true(lambda: 'plbd_hindered{cause="no_cpus"} 1' in plbd.get("/metrics")[1], "the metrics say why")

    plbd.configure(settings_text(STEADY))
    assert plbd.await_held(outsider) < {0, 1}
    assert (plbd.status()["exclusive_cpus"], node.guest.mask(insider)) == ("2-3", {2, 3})
    owner.delete()
    await_true(lambda: plbd.status()["exclusive_cpus"] == "", "the CPUs are shared again")
    await_true(lambda: plbd.pod.cpuset("plbd") == CPUS, "the kubelet has given them back to the others")


def test_no_mask_outlasts_a_kill_or_a_deletion(node, plbd, hog):
    guest, pod = node.guest, plbd.pod
    plbd.configure(settings_text(STEADY))
    plbd.stall_holding(hog)
    # With the kubelet stopped, no new daemon can be what gives the mask back.
    guest.run(f"systemctl kill --signal STOP kubelet; echo 1 >{pod.cgroup('plbd')}/cgroup.kill")
    try:
        await_true(lambda: guest.mask(hog) == CPUS, "the sidecar has given the mask back", seconds=30)
        await_true(lambda: plbd.get("/healthz")[0] == 503, "the probe fails")
    finally:
        guest.run("systemctl kill --signal CONT kubelet")
    plbd.await_held(hog)
    pod.await_ready()
    plbd.await_held(hog)
    pod.delete()
    assert guest.mask(hog) == CPUS
    assert "journal" not in guest.run("ls /run/plbd")


@ONE_DRIVER
def test_a_stalled_daemon_is_restarted_and_leaves_no_mask_when_it_is_deleted(node, plbd, outsider):
    guest, pod = node.guest, plbd.pod
    plbd.configure(settings_text(STEADY))
    plbd.stall_holding(outsider)
    await_true(lambda: pod.containers()["plbd"]["restartCount"] > 0, "the liveness probe has had it restarted")
    assert "plbd has died: restored" in pod.await_ready().log("restore")
    plbd.stall_holding(outsider)
    pod.delete()
    assert guest.mask(outsider) == CPUS


@ONE_DRIVER
def test_a_pod_that_is_killed_whole_restores_when_it_returns(node, plbd, hog):
    guest, pod = node.guest, plbd.pod
    plbd.configure(settings_text(STEADY))
    plbd.stall_holding(hog)
    guest.run(f"systemctl kill --signal STOP kubelet; echo 1 >{pod.cgroup('plbd')}/../cgroup.kill")
    left = guest.mask(hog)
    # So that the next daemon takes no new lease.
    guest.run("touch /run/plbd/paused; systemctl kill --signal CONT kubelet")
    await_true(lambda: guest.mask(hog) == CPUS, "the mask is back")
    assert len(left) == 1
    pod.await_ready().delete()
    guest.run("rm /run/plbd/paused")


@ONE_DRIVER
def test_a_node_is_cleared_of_the_masks_of_a_pod_that_was_killed_whole_and_deleted(node, plbd, hog):
    guest, pod = node.guest, plbd.pod
    plbd.configure(settings_text(STEADY))
    plbd.stall_holding(hog)
    # The kubelet must not start it again before it learns of the deletion.
    guest.run(f"systemctl stop kubelet; echo 1 >{pod.cgroup('plbd')}/../cgroup.kill")
    pod.delete()
    node.start_kubelet()
    assert len(guest.mask(hog)) == 1
    clearer = node.start(pod_of(read_manifest("clear/daemonset"))).await_ready()
    await_true(lambda: guest.mask(hog) == CPUS, "the mask is back")
    clearer.delete()
    assert "journal" not in guest.run("ls /run/plbd")


@ONE_DRIVER
def test_each_of_the_daemons_privileges_is_needed(node, outsider):
    """One pod has a daemon for each privilege, which lacks that one. Each is paused but for its turn."""
    for pod in [pod for pod in node.pods if pod.name == "plbd-node"]:
        pod.delete()
    manifest = daemon_pod(settings_text(STEADY))
    (daemon, _), spec = manifest["spec"]["containers"], manifest["spec"]
    context = daemon["securityContext"]
    granted = context["capabilities"]["add"]
    lesser = {
        name.lower().replace("_", "-"): {"capabilities": {"drop": ["ALL"], "add": sorted(set(granted) - {name})}}
        for name in granted
    } | {"apparmor": {"appArmorProfile": {"type": "RuntimeDefault"}}}
    shell = {key: daemon[key] for key in ("image", "volumeMounts")}
    spec["initContainers"] = []
    spec["containers"] = [
        shell
        | {"name": name, "securityContext": context | change}
        | {"command": ["plbd", "--system", "--runtime-dir", f"/run/plbd/{name}"]}
        for name, change in lesser.items()
    ]
    node.guest.run("cd /run; " + "".join(f"install -D /dev/null plbd/{name}/paused; " for name in lesser))
    pod = node.start(manifest).await_ready()

    def outcome(name):
        (pid,) = pod.pids(name)
        plbctl = f"PLBD_RUNTIME_DIR=/run/plbd/{name} nsenter --target {pid} --mount plbctl"
        await_true(lambda: node.guest.attempt(f"{plbctl} resume")[0] == 0, f"the daemon without {name} answers")

        def look():
            status = json.loads(node.guest.run(f"{plbctl} status --json"))
            causes = [cause for cause, hindrance in status["hindrances"].items() if hindrance["active"]]
            return status["ticks"] > 20 and " ".join(causes)

        found = await_true(look, f"the daemon without {name} says what hinders it")
        await_true(lambda: node.guest.attempt(f"{plbctl} pause")[0] == 0, f"the daemon without {name} has paused")
        return found

    assert {name: outcome(name) for name in lesser} == {
        "sys-nice": "refused",
        "bpf": "unwatched",
        "perfmon": "unwatched",
        "sys-ptrace": "unexamined",
        "apparmor": "unexamined",
    }
    pod.delete()
