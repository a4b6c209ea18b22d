# SPDX-License-Identifier: GPL-2.0-or-later
"""Real services with their clients. Each prints its own figure: per_second=N, or p99_us=N with requests=N."""

import shlex
import subprocess
from collections.abc import Callable, Sequence
from functools import cache

from bench import servers
from bench.machine import BUILD, scratch_directory
from bench.servers import Server
from bench.workloads import Commands, Cpus, Figure, Workload, pinned, together

CONNECTIONS = 4
BATCH_JOBS = 3
CAPACITY_SECONDS = 4
JOBS_PER_LOOK = 1000
STEP_CLIENTS = 16
BEFORE_STEP_SECONDS = 3
# Throughput is measured for this long, from this long after the step.
STEP_SECONDS = 0.5
REQUESTS = {"redis": "INCR counter\r\n", "nginx": servers.HTTP_REQUEST}
SUM_OF_TPS = """awk '/^tps/ { sum += $3 } END { print "per_second=" sum }'"""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count > 1)}"


def closed_loop(name: str, make: Callable[[float], tuple[Sequence[Server], str]]) -> Workload:
    """The static arm has the servers and their client on one CPU."""

    def commands(seconds: float, cpus: Cpus) -> Commands:
        script = servers.script(*make(seconds))
        return Commands(script, pinned(cpus[0], script))

    return Workload(name, commands, Figure.THROUGHPUT)


def pgbench_for(server: Server, clients: int, seconds: float, options: str = "") -> str:
    """Each client has a thread of its own."""
    return servers.pgbench(server, f"-c {clients} -j {clients} -T {round(seconds)} {options}")


def pgbench(clients: int) -> Workload:
    return closed_loop(
        f"PostgreSQL over TCP, {counted(clients, 'client')}",
        lambda seconds: ([servers.postgres()], f"{pgbench_for(servers.postgres(), clients, seconds)} | {SUM_OF_TPS}"),
    )


def two_postgres_servers(seconds: float, cpus: Cpus) -> Commands:
    pair = [servers.postgres(number) for number in range(2)]
    scripts = [servers.script([server], pgbench_for(server, CONNECTIONS, seconds)) for server in pair]
    free, static = together(*(f"({script})" for script in scripts)), together(*map(pinned, cpus, scripts))
    return Commands(f"({free}) | {SUM_OF_TPS}", f"({static}) | {SUM_OF_TPS}")


def printed(command: list[str], name: str) -> float:
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(output.split(f"{name}=")[1].split()[0])


def stock_throughput(script: str) -> float:
    return printed(["sh", "-ec", script], "per_second")


def redis_benchmark(clients: int) -> Workload:
    def client(requests: float) -> str:
        command = f"redis-benchmark -p {servers.redis().port} -c {clients} -n {round(requests)} -t get --csv"
        return command + """ | awk -F'"' '/^"GET/ { print "per_second=" $4 }'"""

    def make(seconds: float) -> tuple[Sequence[Server], str]:
        """It can be given only a number of requests."""
        rate = stock_throughput(servers.script([servers.redis()], client(50_000)))
        return [servers.redis()], client(rate * seconds)

    return closed_loop(f"redis over TCP, {counted(clients, 'client')}", make)


def wrk(server: Server, connections: int, seconds: float) -> str:
    command = f"wrk -t 1 -c {connections} -d {round(seconds)} http://127.0.0.1:{server.port}/"
    return command + """ | awk '/Non-2xx/ { exit 1 } /^Requests.sec/ { print "per_second=" $2 }'"""


def web_chain(connections: int) -> Workload:
    return closed_loop(
        f"haproxy and nginx, {counted(connections, 'connection')}",
        lambda seconds: ([servers.nginx(), servers.haproxy()], wrk(servers.haproxy(), connections, seconds)),
    )


def jvm(callers: int, options: str = "") -> Workload:
    def commands(seconds: float, cpus: Cpus) -> Commands:
        command = f"java {options} {servers.java_jobs()} {callers} {seconds} {JOBS_PER_LOOK}"
        return Commands(command, pinned(cpus[0], command))

    return Workload(f"JVM pool, {counted(callers, 'caller')} {options}".strip(), commands, Figure.THROUGHPUT)


def go_service(connections: int) -> Workload:
    return closed_loop(
        f"Go HTTP service, {counted(connections, 'connection')}",
        lambda seconds: ([servers.go_service()], wrk(servers.go_service(), connections, seconds)),
    )


def own_client(program: str, *arguments: object) -> str:
    return shlex.join(map(str, [BUILD / "bench" / program, *arguments]))


def postgres_step(_: float) -> tuple[Sequence[Server], str]:
    """A line of pgbench's log ends with the second and the microsecond at which its transaction ended."""
    server = servers.postgres()
    count = (
        "FILENAME ~ /^more/ && (!step || $5 + $6 / 1e6 < step) { step = $5 + $6 / 1e6 } { ended[NR] = $5 + $6 / 1e6 } "
        "END { for (i in ended) count += ended[i] >= step + span && ended[i] < step + 2 * span; "
        'print "per_second=" count / span }'
    )
    first = pgbench_for(server, 1, BEFORE_STEP_SECONDS + 2, "-l --log-prefix=first")
    more = pgbench_for(server, STEP_CLIENTS - 1, 2, "-l --log-prefix=more")
    lines = [
        f"cd {scratch_directory()}; rm -f first.* more.*",
        together(first, f"(sleep {BEFORE_STEP_SECONDS}; {more})"),
        f"awk -v span={STEP_SECONDS} {shlex.quote(count)} first.* more.*",
    ]
    return [server], "\n".join(lines)


def web_step(_: float) -> tuple[Sequence[Server], str]:
    phases = [1, BEFORE_STEP_SECONDS, STEP_CLIENTS, STEP_SECONDS, STEP_CLIENTS, STEP_SECONDS]
    client = own_client("closed_loop", servers.haproxy().port, servers.HTTP_REQUEST, *phases)
    return [servers.nginx(), servers.haproxy()], client


def find_server(name: str) -> Server:
    return servers.postgres() if name == "PostgreSQL" else servers.redis() if name == "redis" else servers.nginx()


def beside_batch_jobs(client: str) -> str:
    """Their CPU time is printed, so that it can be told from the service's."""
    return "\n".join(
        [
            "batch=; trap 'kill $batch' EXIT",
            *['sha256sum /dev/zero & batch="$batch $!"'] * BATCH_JOBS,
            client,
            "for job in $batch; do cat /proc/$job/schedstat; done | "
            """awk '{ sum += $1 / 1e9 } END { print "batch_seconds=" sum }'""",
        ]
    )


@cache
def stock_capacity(name: str, with_batch: bool) -> float:
    server = find_server(name)
    if name == "PostgreSQL":
        client = f"{pgbench_for(server, CONNECTIONS, CAPACITY_SECONDS)} | {SUM_OF_TPS}"
    else:
        client = own_client("closed_loop", server.port, REQUESTS[name], CONNECTIONS, CAPACITY_SECONDS)
    return stock_throughput(servers.script([server], beside_batch_jobs(client) if with_batch else client))


def fixed_rate_client(name: str, rate: int, seconds: float) -> str:
    server = find_server(name)
    if name != "PostgreSQL":
        return own_client("requests", server.port, CONNECTIONS, rate, seconds, REQUESTS[name])
    # With a rate, the log's third field counts from when the request was due.
    percentile = """{ v[NR] = $1 } END { print "p99_us=" v[int(NR * 0.99)]; print "requests=" NR }"""
    return (
        f"cd {scratch_directory()}; rm -f pgbench_log.*; {pgbench_for(server, CONNECTIONS, seconds, f'-l -R {rate}')}; "
        f"cut -d' ' -f3 pgbench_log.* | sort -n | awk {shlex.quote(percentile)}"
    )


def fixed_rate(name: str, percent: int, with_batch: bool) -> Workload:
    """The static arm has the server on one CPU, and its client and the batch jobs on the other."""

    def commands(seconds: float, cpus: Cpus) -> Commands:
        client = fixed_rate_client(name, round(stock_capacity(name, with_batch) * percent / 100), seconds)
        client = beside_batch_jobs(client) if with_batch else client
        return Commands(servers.script([find_server(name)], client), servers.script([find_server(name)], client, *cpus))

    return Workload(f"{name} at {percent}%{' beside batch jobs' * with_batch}", commands, Figure.P99)


WEB_CHAIN = web_chain(1)
CLOSED_LOOPS = [
    *(client(count) for client in (pgbench, redis_benchmark) for count in (1, 4, 50)),
    WEB_CHAIN,
    web_chain(16),
    Workload("two PostgreSQL servers", two_postgres_servers, Figure.THROUGHPUT),
]
RUNTIMES = [
    *(jvm(callers, options) for options in ("", "-XX:ActiveProcessorCount=2") for callers in (1, 4)),
    go_service(1),
    go_service(4),
]
STEPS = [closed_loop("PostgreSQL after a step", postgres_step), closed_loop("haproxy and nginx after a step", web_step)]
FIXED_RATES = [
    fixed_rate(name, percent, with_batch)
    for name in ("PostgreSQL", "redis", "nginx")
    for with_batch in (False, True)
    for percent in (20, 50, 80)
]
