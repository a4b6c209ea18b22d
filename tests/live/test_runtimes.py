# SPDX-License-Identifier: GPL-2.0-or-later
"""With the shipped settings, real runtimes are held like any other program, and are told of every CPU.

Each program in askers/ computes until /proc shows that it is held, prints the count of CPUs that it then gets, and
goes on computing."""

import json
import os
import select
import shutil
from pathlib import Path

import pytest

from live.rig import mask
from vm import image

ASKERS = Path(__file__).with_name("askers")


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return program


def from_conda(name, package):
    """The folder that it is installed in. Debian 12 does not have it."""
    command = (need("micromamba"), "create", "--yes", "--channel", "conda-forge", package, "--prefix")
    return image.cached(name, package, lambda folder: image.run(*command, folder / "prefix")) / "prefix"


def python(folder):
    """Its pools follow the mask from 3.13."""
    return [from_conda("python", "python=3.13") / "bin" / "python3.13", ASKERS / "pool.py"]


def node(folder):
    return [need("node"), ASKERS / "parallelism.js"]


def rust(folder):
    image.run(need("rustc"), "-O", "-o", folder / "asker", ASKERS / "parallelism.rs")
    return [folder / "asker"]


def go(folder):
    if "go1.25" not in image.run(need("go"), "list", "-f", "{{context.ReleaseTags}}", "runtime"):
        pytest.skip("Go does not read its mask again before 1.25")
    image.run("go", "build", "-o", folder / "asker", ASKERS / "procs.go")
    return [folder / "asker"]


def jvm(folder):
    image.run(need("javac"), "-d", folder, ASKERS / "Processors.java")
    return ["java", "-cp", folder, "Processors"]


def openmp(folder):
    library = next(Path("/usr/lib").glob("llvm-*/lib/libomp.so.5"), None)
    if not library:
        pytest.skip("LLVM's libomp is not installed")
    image.run("clang", "-O1", "-fopenmp=libomp", "-c", "-o", folder / "team.o", ASKERS / "team.c")
    image.run("cc", "-o", folder / "asker", folder / "team.o", library, f"-Wl,-rpath,{library.parent}")
    return [folder / "asker"]


def dotnet(folder):
    """The compiler is called directly, as `dotnet build` would look for packages on the network."""
    root = from_conda("dotnet", "dotnet-sdk") / "lib" / "dotnet"
    host = ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", root / "dotnet"]
    (compiler,) = root.glob("sdk/*/Roslyn/bincore/csc.dll")
    (runtime,) = root.glob("shared/Microsoft.NETCore.App/*")
    references = [f"-r:{path}" for path in root.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")]
    image.run(*host, compiler, f"-out:{folder / 'asker.dll'}", *references, ASKERS / "Threads.cs")
    options = {"framework": {"name": runtime.parent.name, "version": runtime.name}}
    (folder / "asker.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
    return [*host, folder / "asker.dll"]


@pytest.mark.parametrize("build", [python, node, rust, go, jvm, openmp, dotnet])
def test_a_runtime_that_asks_while_it_is_held_gets_every_cpu_and_keeps_no_mask(
    needs_bpf, start_load, start_daemon, two_cpus, tmp_path, build
):
    *prefix, program = build(tmp_path)
    asker = start_load(prefix=prefix, program=program)
    crowd = start_load("hogs 2")
    daemon = start_daemon(asker, arguments=("--pid", str(crowd.pid)))
    assert select.select([asker.process.stdout], [], [], 60)[0], "it was never held"
    assert int(asker.process.stdout.readline()) == len(two_cpus)
    sources = daemon.status()["sources"]
    assert (sources["mask_waits"] > 0, sources["mask_wait_timeouts"]) == (True, 0)
    daemon.stop()
    assert all(mask(int(tid)) == two_cpus for tid in os.listdir(f"/proc/{asker.pid}/task"))
