# SPDX-License-Identifier: GPL-2.0-or-later
"""Usage: mock_helper.py ORDERS. Stands in for plb-accel with a model whose risks are all 0.5, and so takes no time to
compute. It has the fault that the file ORDERS names at that moment."""

import ctypes
import mmap
import socket
import struct
import sys
import time
from pathlib import Path

# From accel/protocol.h.
REQUEST = struct.Struct("IIQQ")
REPLY = struct.Struct("IIQQ256s")
RISKS_FROM_END = 16384 * 8 + 1024 * 1024

connection = socket.socket(fileno=0)
orders = Path(sys.argv[1])
packet, (descriptor,), *_ = socket.recv_fds(connection, REQUEST.size, 1)
memory = mmap.mmap(descriptor, 0)
start = len(memory) - RISKS_FROM_END
cpu_usec = 0
while packet:
    version, count, sequence, _ = REQUEST.unpack(packet)
    fault = orders.read_text()
    risks = struct.pack("f", 0.501 if fault == "plausible" else 0.5) * 2 * (count if sequence > 1 else 0)
    if fault in ("nan", "1.5", "-0.1"):
        risks = risks[:-4] + struct.pack("f", float(fault))
    if fault == "one row" and count == 16384:
        risks = risks[:-4] + struct.pack("f", 0.4)
    if fault != "nothing written":
        memory[start : start + len(risks)] = risks
    if fault == "resize":
        libc = ctypes.CDLL(None)
        punch_hole = libc.fallocate(descriptor, 3, ctypes.c_long(0), ctypes.c_long(len(memory)))
        results = [libc.ftruncate(descriptor, ctypes.c_long(size)) for size in (0, 2 * len(memory))]
        orders.write_text(f"results {[punch_hole, *results]}")
    if fault.startswith("sleep "):
        time.sleep(float(fault.split()[1]))
    cpu_usec += 10**7 if fault == "spin" else 0
    text = b"\x1b[2J" * 64 if fault == "garbled error" else b"mock"
    reply = REPLY.pack(
        version + (fault == "version"), fault == "garbled error", sequence - (fault == "stale"), cpu_usec, text
    )
    try:
        connection.send({"short": reply[:20], "long": reply * 2}.get(fault, reply))
        packet = connection.recv(REQUEST.size)
    except ConnectionError:
        break
