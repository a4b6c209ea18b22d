# SPDX-License-Identifier: GPL-2.0-or-later
"""Usage: rally.py tcp|udp ADDRESS [COMMAND]
Two processes that answer each other over the network, until they are killed. It prints their pids when given a line.
With a shell command, the client moves to a network namespace of its own, and the command, run in the server's with the
client's pid as $0, connects the two."""

import ctypes
import os
import socket
import subprocess
import sys

CLONE_NEWNET = 0x40000000


def main(protocol, address, command=None):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
    for_server, for_client = socket.socketpair()
    if client := os.fork():
        for_server.recv(1)
        if command:
            subprocess.run(["sh", "-ec", command, str(client)], check=True)
        server = socket.socket(family, kind)
        server.bind((address, 0))
        if protocol == "tcp":
            server.listen()
        for_server.send(str(server.getsockname()[1]).encode())
        if protocol == "tcp":
            server, _ = server.accept()
        else:
            server.connect(server.recvfrom(1, socket.MSG_PEEK)[1])
        input()
        print(os.getpid(), client, flush=True)
        end = server
    else:
        assert not command or ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
        for_client.send(b"x")
        end = socket.socket(family, kind)
        end.connect((address, int(for_client.recv(8))))
        end.send(b"x")
    while True:
        end.send(end.recv(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
