# SPDX-License-Identifier: GPL-2.0-or-later
"""Servers of our own, on loopback or a unix socket, and a shell script that runs them around a client."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.machine import BUILD, scratch_directory

APPS = Path(__file__).resolve().parent / "apps"
NGINX_SETTINGS = """
daemon off; worker_processes auto; pid {home}/pid; error_log stderr;
events {{}}
http {{
    access_log off; keepalive_requests 1000000000; keepalive_timeout 1h;
    client_body_temp_path {home}; proxy_temp_path {home}; fastcgi_temp_path {home};
    uwsgi_temp_path {home}; scgi_temp_path {home};
    {upstream}
    server {{ listen 127.0.0.1:{port}; location / {{ {answer} }} }}
}}
"""
PGBOUNCER_SETTINGS = """
[databases]
postgres = host=127.0.0.1 port={behind} user=bench
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 8
"""
HAPROXY_SETTINGS = """
global
    maxconn 256
listen chain
    mode http
    timeout connect 5s
    timeout client 1h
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
    # As load.c names it.
    protocol: str = "http"


@cache
def free_port(name: str) -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(command: str, port: int, protocol: str = "http") -> Server:
    return Server(command, port, f"bash -c ': </dev/tcp/127.0.0.1/{port}' 2>/dev/null", protocol)


def unprivileged(command: object) -> str:
    """PostgreSQL and pgbouncer refuse to run as root."""
    return f"setpriv --reuid nobody --regid nogroup --clear-groups {command}" if os.geteuid() == 0 else str(command)


def postgres_program(name: str) -> str:
    return unprivileged(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")))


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
    return Server(command, port, f"pg_isready -q -h 127.0.0.1 -p {port} -U bench", "postgresql")


@cache
def pgbouncer() -> Server:
    """In front of PostgreSQL."""
    path, port = scratch_directory() / "pgbouncer.ini", free_port("pgbouncer")
    path.write_text(PGBOUNCER_SETTINGS.format(port=port, behind=postgres().port))
    return listening(unprivileged(f"/usr/sbin/pgbouncer --quiet {path}"), port, "postgresql")


def pgbench(server: Server, options: str, host: str = "127.0.0.1") -> str:
    """Its read-only transactions."""
    return f"pgbench -h {host} -p {server.port} -U bench -n -S {options} postgres"


def redis() -> Server:
    port = free_port("redis")
    return listening(f"redis-server --bind 127.0.0.1 --port {port} --save '' >/dev/null", port, "redis")


@cache
def nginx(behind: Server | None = None) -> Server:
    """It answers by itself, unless there is a server behind it."""
    home, port = scratch_directory(), free_port(f"nginx before {behind}")
    upstream = f"upstream behind {{ server 127.0.0.1:{behind.port}; keepalive 64; }}" if behind else ""
    proxy = 'proxy_pass http://behind; proxy_http_version 1.1; proxy_set_header Connection "";'
    answer = proxy if behind else 'return 200 "hello.\\n";'
    (home / "nginx.conf").write_text(NGINX_SETTINGS.format(home=home, port=port, upstream=upstream, answer=answer))
    return listening(f"/usr/sbin/nginx -e stderr -p {home} -c nginx.conf", port)


@cache
def haproxy() -> Server:
    """In front of nginx."""
    path, port = scratch_directory() / "haproxy.cfg", free_port("haproxy")
    path.write_text(HAPROXY_SETTINGS.format(port=port, behind=nginx().port))
    return listening(f"/usr/sbin/haproxy -db -f {path}", port)


def flask() -> Server:
    """In front of PostgreSQL. Its workers keep their connections, as new ones would use up the ports."""
    port = free_port("Flask")
    options = f"--bind 127.0.0.1:{port} --workers 2 --threads 2 --keep-alive 3600 --log-level error --chdir {APPS}"
    return listening(
        f"env PGPORT={postgres().port} {sys.executable} -B -m gunicorn {options} accounts:application", port
    )


def node() -> Server:
    """In front of redis."""
    port = free_port("Node")
    return listening(f"env NODE_PATH=/usr/share/nodejs node {APPS / 'service.js'} {port} {redis().port}", port)


@cache
def go() -> Server:
    """A static arm would lower GOMAXPROCS for up to a second, and so change the arms that come after it."""
    program, port = BUILD / "bench" / "go_service", free_port("Go")
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program], cwd=APPS / "go", check=True)
    return listening(f"env GOMAXPROCS={len(os.sched_getaffinity(0))} {program} {port}", port)


@cache
def jvm() -> Server:
    port = free_port("JVM")
    subprocess.run(["javac", "-d", BUILD / "bench", APPS / "Service.java"], check=True)
    return listening(f"java -cp {BUILD / 'bench'} Service {port}", port)


def script(servers: Sequence[Server], client: str) -> str:
    """It fails if a server has ended by the time that the client is done."""
    lines = ["started=", "trap 'kill $started; wait' EXIT"]
    for server in servers:
        lines += [f'{server.command} & started="$started $!"']
        lines += [f"until {server.probe}; do kill -0 $!; sleep 0.02; done"]
    return "\n".join([*lines, f"sh -ec {shlex.quote(client)}", "kill -0 $started"])
