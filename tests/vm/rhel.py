# SPDX-License-Identifier: GPL-2.0-or-later
"""A compiler and libraries of the versions that RHEL 9 has. They are not RHEL's own builds.

conda-forge gives most. inih, libbpf, libmicrohttpd, libpfm and libsystemd are this machine's."""

import os
import shutil
from pathlib import Path

from vm import image
from vm.image import run

FROM_CONDA = "gcc_linux-64=11 sysroot_linux-64=2.34 glib=2.68 libhwloc=2.4 json-c=0.15 ncurses"
MESON = "meson==0.63.3"
TARGET = "x86_64-conda-linux-gnu"
LIBRARIES_HERE = Path("/usr/lib/x86_64-linux-gnu")
HEADERS_HERE = ("bpf", "perfmon", "systemd", "ini.h", "microhttpd.h")
PROGRAMS_HERE = "sh bash clang ninja pkgconf dirname env grep ls od rm sed tail"


def make_others(folder):
    for name in ("bin", "include", "lib/pkgconfig"):
        (folder / name).mkdir(parents=True)
    for name in HEADERS_HERE:
        (folder / "include" / name).symlink_to(Path("/usr/include") / name)
    for name in ("libbpf.so", "libinih.so", "libmicrohttpd.so", "libpfm.so", "libsystemd.so"):
        (folder / "lib" / name).symlink_to(LIBRARIES_HERE / name)
        needs = [word for word in run("ldd", LIBRARIES_HERE / name).split() if word.startswith("/lib/")]
        for path in map(Path, [*LIBRARIES_HERE.glob(f"{name}.[0-9]*"), *needs]):
            if path.name != "libc.so.6":
                shutil.copy(path, folder / "lib")
    for name, library in {
        "inih": "inih",
        "libbpf": "bpf",
        "libmicrohttpd": "microhttpd",
        "libsystemd": "systemd",
    }.items():
        (folder / f"lib/pkgconfig/{name}.pc").write_text(
            "includedir=${pcfiledir}/../../include\n"
            f"Name: {name}\nDescription: {name}\nVersion: {run('pkgconf', '--modversion', name)}"
            f"Cflags: -I${{includedir}}\nLibs: -L${{pcfiledir}}/.. -l{library}\n"
        )
    for name in PROGRAMS_HERE.split():
        (folder / "bin" / name).symlink_to(shutil.which(name))


def make_system(draft):
    # conda and pip write their own place into files, which must be the one that the folder will have.
    final = draft.with_suffix("")
    conda = ("-p", draft / "conda", "--relocate-prefix", final / "conda", "--override-channels", "-c", "conda-forge")
    run("micromamba", "create", "-y", *conda, *FROM_CONDA.split())
    run("/usr/bin/python3", "-m", "venv", draft / "venv")
    run(draft / "venv/bin/pip", "install", MESON)
    make_others(draft / "others")
    run("sed", "-i", f"1s|{draft}|{final}|", draft / "venv/bin/meson")
    (draft / "others/bin/meson").symlink_to(final / "venv/bin/meson")


def system():
    return image.cached("rhel", f"{FROM_CONDA} {MESON} {HEADERS_HERE} {PROGRAMS_HERE}", make_system)


def glibc():
    return system() / "conda" / TARGET / "sysroot/lib64"


def libraries():
    return [glibc(), system() / "others/lib", system() / "conda/lib"]


def loader(folders):
    """What runs a program with glibc 2.34, and with no library of this machine's but those in `folders`."""
    return [glibc() / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", os.pathsep.join(map(str, folders))]


def build_environment():
    """Its PATH has no apt."""
    conda, others = system() / "conda", system() / "others"
    return {
        "PATH": str(others / "bin"),
        "CC": str(conda / "bin" / f"{TARGET}-gcc"),
        "AR": str(conda / "bin" / f"{TARGET}-ar"),
        "CFLAGS": f"-Werror -isystem {others}/include -isystem {conda}/include",
        "LDFLAGS": " ".join(f"-L{top}/lib -Wl,-rpath,{top}/lib" for top in (others, conda)),
        "PKG_CONFIG": str(others / "bin/pkgconf"),
        "PKG_CONFIG_LIBDIR": f"{others}/lib/pkgconfig:{conda}/lib/pkgconfig",
    }
