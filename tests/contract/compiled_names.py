# SPDX-License-Identifier: GPL-2.0-or-later
"""Names that no short run on one machine can bring out, such as every reason. They are read from the built plbd."""

import re
import struct
import subprocess

from contract.subject import UnobservableError

# A table is told by some of its names, so that its symbol and its source file are free to change.
LANDMARKS = {
    "reason": {"too_young", "own_affinity", "at_risk"},
    "migration cause": {"wakeup", "pull", "numa_or_hotplug"},
    "migration distance": {"smt", "same_llc", "other_node"},
    "balancer's verdict": {"cache_hot", "pinned", "other_refusal"},
}
# Status has these only where the kernel shows the balancer's verdicts.
VERDICT_KEYS = ("kernel_score_ns", "early_warnings", "unrecorded_decisions")
ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
SHT_RELA = 4
SHT_NOBITS = 8
SHF_ALLOC = 2


def load_image(elf):
    """The program's memory as if it were loaded at address 0."""
    table, entry_size, entries = struct.unpack_from("<40xQ10xHH", elf)
    headers = (struct.unpack_from("<4xIQQQQ", elf, table + index * entry_size) for index in range(entries))
    sections = [
        (kind, address, elf[offset : offset + size])
        for kind, flags, address, offset, size in headers
        if flags & SHF_ALLOC and kind != SHT_NOBITS
    ]
    image = bytearray(max(address + len(content) for _, address, content in sections))
    for _, address, content in sections:
        image[address : address + len(content)] = content
    for relocations in (content for kind, _, content in sections if kind == SHT_RELA):
        for address, symbol, addend in struct.iter_unpack("<Q4xIq", relocations):
            if symbol == 0:
                struct.pack_into("<q", image, address, addend)
    return bytes(image)


def name_tables(program, image):
    """For each variable, the names that it points to."""
    name_at = re.compile(rb"([a-z][a-z0-9_]*)\0").match
    symbols = subprocess.check_output(["nm", "--defined-only", "--print-size", program], text=True)
    if not symbols:
        raise UnobservableError("plbd is stripped, so its tables cannot be told apart")
    for address, size in re.findall(r"(?m)^(\w+) (\w+) [dDrR] ", symbols):
        content = image[int(address, 16) :][: int(size, 16) // 8 * 8]
        names = (name_at(image, pointer) for (pointer,) in struct.iter_unpack("<Q", content) if pointer < len(image))
        yield {name[1].decode() for name in names if name}


def observe(subject):
    elf = (subject.build / "plbd").read_bytes()
    if not elf.startswith(ELF_64_LITTLE_ENDIAN):
        raise UnobservableError("only a 64-bit little-endian program can be read")
    image = load_image(elf)
    for table in name_tables(subject.build / "plbd", image):
        for kind, landmarks in LANDMARKS.items():
            if len(table & landmarks) >= 2:
                yield from (f"{kind} {name}" for name in table)
    yield from (f"status key {key}" for key in VERDICT_KEYS if f"{key}\0".encode() in image)
    for field in re.findall(rb"PLBD_[A-Z_]+(?==%)|MESSAGE_ID=[0-9a-f]{32}", image):
        yield f"systemd journal field {field.decode()}"
