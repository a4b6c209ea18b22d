# SPDX-License-Identifier: GPL-2.0-or-later
"""Servers of our own, on loopback or a unix socket, and the shell script that runs them around a client."""

import os
import shlex
import shutil
import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.machine import BUILD, scratch_directory

SOURCES = Path(__file__).resolve().parent
HTTP_REQUEST = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
NGINX_SETTINGS = """
daemon off; worker_processes auto; pid {home}/pid; error_log stderr;
events {{}}
http {{
    access_log off; keepalive_requests 100000000;
    client_body_temp_path {home}; proxy_temp_path {home}; fastcgi_temp_path {home};
    uwsgi_temp_path {home}; scgi_temp_path {home};
    server {{ listen 127.0.0.1:{port}; return 200 "hello"; }}
}}
"""
HAPROXY_SETTINGS = """
global
    maxconn 256
listen chain
    mode http
    timeout connect 5s
    timeout client 30s
    timeout server 30s
    bind 127.0.0.1:{port}
    server nginx 127.0.0.1:{behind}
"""


@dataclass(frozen=True)
class Server:
    command: str
    port: int
    # Succeeds once it answers.
    probe: str


@cache
def free_port(name: str) -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(command: str, port: int) -> Server:
    return Server(command, port, f"bash -c ': </dev/tcp/127.0.0.1/{port}' 2>/dev/null")


def postgres_program(name: str) -> str:
    """PostgreSQL refuses to run as root."""
    path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return f"setpriv --reuid nobody --regid nogroup --clear-groups {path}" if os.geteuid() == 0 else str(path)


@cache
def postgres_home(number: int) -> Path:
    """It has the cluster and the unix socket."""
    home = scratch_directory()
    if os.geteuid() == 0:
        shutil.chown(home, "nobody")
    control = f"{postgres_program('pg_ctl')} -s -D data -l log -w"
    options = shlex.quote(f"-h '' -k {home}")
    steps = [
        f"{postgres_program('initdb')} -D data -U bench -A trust --no-sync --no-locale",
        f"{control} -o {options} start",
        f"trap {shlex.quote(f'{control} stop')} EXIT",
        f"pgbench -h {home} -U bench -i -q postgres",
    ]
    subprocess.run(["sh", "-ec", "\n".join(steps)], cwd=home, capture_output=True, check=True)
    return home


def postgres(number: int = 0) -> Server:
    home, port = postgres_home(number), free_port(f"PostgreSQL {number}")
    command = f"env -C {home} {postgres_program('postgres')} -D data -h 127.0.0.1 -p {port} -k {home} 2>/dev/null"
    return Server(command, port, f"pg_isready -q -h 127.0.0.1 -p {port} -U bench")


def pgbench(server: Server, options: str, host: str = "127.0.0.1") -> str:
    """Its read-only transactions."""
    return f"pgbench -h {host} -p {server.port} -U bench -n -S {options} postgres"


def redis() -> Server:
    port = free_port("redis")
    return listening(f"redis-server --bind 127.0.0.1 --port {port} --save '' >/dev/null", port)


@cache
def nginx() -> Server:
    home, port = scratch_directory(), free_port("nginx")
    (home / "nginx.conf").write_text(NGINX_SETTINGS.format(home=home, port=port))
    return listening(f"/usr/sbin/nginx -e stderr -p {home} -c nginx.conf", port)


@cache
def haproxy() -> Server:
    """In front of nginx."""
    path, port = scratch_directory() / "haproxy.cfg", free_port("haproxy")
    path.write_text(HAPROXY_SETTINGS.format(port=port, behind=nginx().port))
    return listening(f"/usr/sbin/haproxy -db -f {path}", port)


@cache
def go_service() -> Server:
    program, port = BUILD / "bench" / "http_service", free_port("Go")
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program], cwd=SOURCES / "http_service", check=True)
    return listening(f"{program} {port}", port)


@cache
def java_jobs() -> str:
    """The arguments of java that name the program."""
    subprocess.run(["javac", "-d", BUILD / "bench", SOURCES / "Jobs.java"], check=True)
    return f"-cp {BUILD / 'bench'} Jobs"


def script(servers: Sequence[Server], client: str, server_cpu: int | None = None, client_cpu: int | None = None) -> str:
    """It fails if a server has ended by the time that the client is done."""
    on_server, on_client = ("" if cpu is None else f"taskset -c {cpu} " for cpu in (server_cpu, client_cpu))
    lines = ["started=", "trap 'kill $started; wait' EXIT"]
    for server in servers:
        lines += [f'{on_server}{server.command} & started="$started $!"']
        lines += [f"until {server.probe}; do kill -0 $!; sleep 0.02; done"]
    return "\n".join([*lines, f"{on_client}sh -ec {shlex.quote(client)}", "kill -0 $started"])
