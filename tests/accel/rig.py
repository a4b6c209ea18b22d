# SPDX-License-Identifier: GPL-2.0-or-later
"""What the accelerator's tests and its benchmark share: a socket like the unit's, a client, and made-up models."""

import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.machine import BUILD
from inference import Floats, input_names

HELPER = BUILD / "accel" / "plb-accel"
MAX_ROWS = 16384
# The limits of model/model.h.
WIDEST = 64
DEEPEST = (WIDEST, WIDEST, WIDEST)
MOST_TREES = 1000

Status = dict[str, Any]
# A count of trees, or the widths of a network's hidden layers.
Shape = int | tuple[int, ...]


def lack() -> str | None:
    if not HELPER.exists():
        return "plb-accel was not built: install ocl-icd-opencl-dev, and configure again"
    if not any(Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")).glob("*.icd")):
        return "there is no OpenCL driver: install pocl-opencl-icd"
    return None


def write_model(path: Path, forced: Shape, anything: Shape, width: int = WIDEST, gain: float = 1) -> Path:
    """Its weights are random, and of a size that spreads the risks between 0 and 1. With no gain, all are 0.5."""
    random = np.random.default_rng(0)

    def numbers(deviation: float, *shape: int) -> Any:
        return random.normal(0, gain * deviation, shape).round(5).tolist()

    def tree(count: int) -> dict[str, Any]:
        inputs = random.integers(width, size=7).tolist()
        return {"inputs": inputs, "thresholds": numbers(1, 7), "leaves": numbers(2 / count**0.5, 8)}

    members: dict[str, Any] = {"format": "plbd-model", "version": 2, "forests": {}, "networks": {}}
    members["features"] = np.resize(random.permutation(input_names()), width).tolist()
    members |= {"mean": numbers(0.3, width), "scale": random.uniform(0.5, 2, width).tolist()}
    for target, shape in (("forced", forced), ("any", anything)):
        if isinstance(shape, int):
            members["forests"][target] = [tree(shape) for _ in range(shape)]
        else:
            members["networks"][target] = [
                {"weights": numbers((2 / inputs) ** 0.5, inputs, outputs), "bias": numbers(0.2, outputs)}
                for inputs, outputs in zip((width, *shape), (*shape, 1), strict=True)
            ]
    path.write_text(json.dumps(members))
    return path


def random_rows(count: int = MAX_ROWS) -> Floats:
    return np.random.default_rng(1).normal(size=(count, len(input_names())))


class Listener:
    """Starts the command for each connection, with that as its standard input, as plb-accel.socket does."""

    def __init__(self, path: Path, command: Sequence[str | Path] = (HELPER,), **environment: str) -> None:
        self.helpers: list[subprocess.Popen[bytes]] = []
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.bind(str(path))
        self.socket.listen()
        variables = os.environ | {"XDG_CACHE_HOME": str(BUILD / "opencl-cache")} | environment
        self.thread = threading.Thread(target=self.serve, args=(command, variables))
        self.thread.start()

    def serve(self, command: Sequence[str | Path], variables: dict[str, str]) -> None:
        while True:
            try:
                connection, _ = self.socket.accept()
            except OSError:
                return
            with connection:
                self.helpers.append(subprocess.Popen(command, stdin=connection.fileno(), env=variables))

    def close(self) -> None:
        self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.socket.close()
        for helper in self.helpers:
            helper.kill()
            helper.wait()


class Client:
    """tests/accel/offload.c. Its time stands still unless `now` is raised."""

    def __init__(self, path: Path, model: Path, rows: Floats, mode: str = "always", wait_seconds: float = 60) -> None:
        rows.astype("f4").tofile(path.with_name("rows"))
        command: list[str | Path] = [BUILD / "tests" / "offload", path, mode, f"{wait_seconds * 1e6:.0f}", model]
        self.process = subprocess.Popen(
            [*command, path.with_name("rows")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.now = 0

    def tick(self, rows: int) -> Status:
        assert self.process.stdin and self.process.stdout
        print(rows, self.now, file=self.process.stdin, flush=True)
        status: Status = json.loads(self.process.stdout.readline())
        return status

    def measure(self, rows: int = 0) -> Status:
        """Lets any back-off pass, and ticks until a measurement has ended."""
        before = self.tick(0) if self.now else {"costs": [], "failures": 0}
        self.now += 3600
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            status = self.tick(rows)
            if (status["costs"], status["failures"]) != (before["costs"], before["failures"]):
                return status
            # To a driver, the helper of the last measurement is another program. The next try waits until it is idle.
            self.now += 1 if status["busy"] else 0
            time.sleep(0.02)
        raise TimeoutError(f"the measurement did not end: {status['finding']}")

    def close(self) -> None:
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0
