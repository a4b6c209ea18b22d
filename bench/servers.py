# SPDX-License-Identifier: GPL-2.0-or-later
"""Servers of our own, on loopback or a unix socket. Under a fixed rate of requests, a script prints p99_us=N."""

import os
import shlex
import shutil
import socket
import subprocess
from functools import cache
from pathlib import Path

from bench.machine import BUILD, scratch_directory

NAMES = ("redis", "nginx", "PostgreSQL")
REQUESTS_PER_SECOND = {"redis": 5000, "nginx": 3000, "PostgreSQL": 1500}
CONNECTIONS = 4
BATCH_JOBS = 3
NGINX_SETTINGS = """
daemon off; worker_processes 2; pid {home}/pid; error_log stderr;
events {{}}
http {{
    access_log off; keepalive_requests 1000000;
    client_body_temp_path {home}; proxy_temp_path {home}; fastcgi_temp_path {home};
    uwsgi_temp_path {home}; scgi_temp_path {home};
    server {{ listen 127.0.0.1:{port}; return 200 "hello"; }}
}}
"""


@cache
def free_port(name: str) -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def postgres_program(name: str) -> str:
    """PostgreSQL refuses to run as root."""
    path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return f"setpriv --reuid nobody --regid nogroup --clear-groups {path}" if os.geteuid() == 0 else str(path)


@cache
def postgres_cluster() -> Path:
    home = scratch_directory()
    if os.geteuid() == 0:
        shutil.chown(home, "nobody")
    control = f"{postgres_program('pg_ctl')} -s -D data -l log -w"
    steps = [
        f"{postgres_program('initdb')} -D data -U bench -A trust --no-sync --no-locale",
        f"{control} -o {shlex.quote(postgres_options(home))} start",
        f"trap {shlex.quote(f'{control} stop')} EXIT",
        f"pgbench {postgres_address()} -i -q postgres",
    ]
    subprocess.run(["sh", "-ec", "\n".join(steps)], cwd=home, capture_output=True, check=True)
    return home


def postgres_options(home: Path) -> str:
    return f"-h 127.0.0.1 -p {free_port('PostgreSQL')} -k {home}"


def postgres_address() -> str:
    return f"-h 127.0.0.1 -p {free_port('PostgreSQL')} -U bench"


def postgres(seconds: float) -> tuple[str, str]:
    home = postgres_cluster()
    rate = REQUESTS_PER_SECOND["PostgreSQL"]
    # With a rate, the log's third field counts from when the request was due.
    client = (
        f"cd {home}; rm -f pgbench_log.*; until pg_isready -q {postgres_address()}; do sleep 0.02; done; "
        f"pgbench {postgres_address()} -n -S -l -c {CONNECTIONS} -R {rate} -T {round(seconds)} postgres >/dev/null; "
        "cut -d' ' -f3 pgbench_log.* | sort -n | awk '{ v[NR] = $1 } END { print \"p99_us=\" v[int(NR * 0.99)] }'"
    )
    return f"env -C {home} {postgres_program('postgres')} -D data {postgres_options(home)} 2>/dev/null", client


def pgbench(clients: int, transactions: int) -> str:
    """A closed loop on a unix socket."""
    home = postgres_cluster()
    address = f"-h {home} -p {free_port('PostgreSQL')} -U bench"
    return (
        f"env -C {home} {postgres_program('postgres')} -D data {postgres_options(home)} 2>/dev/null &\n"
        "started=$!; trap 'kill $started; wait' EXIT\n"
        f"until pg_isready -q {address}; do sleep 0.02; done\n"
        f"pgbench {address} -n -S -c {clients} -t {transactions} postgres"
    )


def request_loop(name: str, seconds: float, request: str) -> str:
    arguments = [
        BUILD / "bench" / "requests",
        free_port(name),
        CONNECTIONS,
        REQUESTS_PER_SECOND[name],
        seconds,
        request,
    ]
    return shlex.join(map(str, arguments))


def redis(seconds: float) -> tuple[str, str]:
    server = f"redis-server --bind 127.0.0.1 --port {free_port('redis')} --save '' >/dev/null"
    return server, request_loop("redis", seconds, "INCR counter\r\n")


def nginx(seconds: float) -> tuple[str, str]:
    home = scratch_directory()
    (home / "nginx.conf").write_text(NGINX_SETTINGS.format(home=home, port=free_port("nginx")))
    server = f"/usr/sbin/nginx -e stderr -p {home} -c nginx.conf"
    return server, request_loop("nginx", seconds, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")


def script(name: str, seconds: float, with_batch: bool, cpus: tuple[int, int] | None = None) -> str:
    """With `cpus`, the server is pinned to the first and its client to the second; batch jobs stay free."""
    server, client = {"redis": redis, "nginx": nginx, "PostgreSQL": postgres}[name](seconds)
    on_first, on_second = (f"taskset -c {cpu} " for cpu in cpus) if cpus else ("", "")
    lines = [f"{on_first}{server} &", "started=$!", "trap 'kill $started; wait' EXIT"]
    if with_batch:
        lines += [
            f"stress-ng -q --cpu {BATCH_JOBS} --cpu-method int64 -t {seconds + 60:.0f} &",
            'started="$started $!"',
        ]
    return "\n".join([*lines, f"{on_second}sh -ec {shlex.quote(client)}"])
