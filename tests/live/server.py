# SPDX-License-Identifier: GPL-2.0-or-later
"""Usage: server.py tcp|unix ADDRESS
Serves one connection, and prints its port or 0 when given a line. Each request is a line: the milliseconds of work
before each piece of the reply, with any padding after a colon. Every piece is a byte, and the last is a newline."""

import socket
import sys
import time


def work(milliseconds):
    end = time.monotonic() + milliseconds / 1000
    while time.monotonic() < end:
        pass


def main(protocol, address):
    is_tcp = protocol == "tcp"
    listener = socket.create_server((address, 0)) if is_tcp else socket.create_server(address, family=socket.AF_UNIX)
    input()
    print(listener.getsockname()[1] if is_tcp else 0, flush=True)
    stream, _ = listener.accept()
    if is_tcp:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for request in stream.makefile("rb"):
        steps = request.partition(b":")[0].split()
        for left, step in enumerate(steps, 1 - len(steps)):
            work(float(step))
            stream.send(b"." if left else b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
