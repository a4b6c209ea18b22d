# SPDX-License-Identifier: GPL-2.0-or-later
"""Four threads in a ring of queues, which pass one job around as many times as the argument says."""

import queue
import sys
import threading

STAGES = 4


def stage(inbox: "queue.Queue[int]", outbox: "queue.Queue[int]", rounds: int) -> None:
    for _ in range(rounds):
        outbox.put(inbox.get() + sum(range(100)))


def main() -> None:
    queues: list[queue.Queue[int]] = [queue.Queue() for _ in range(STAGES)]
    queues[0].put(0)
    for index in range(STAGES):
        threading.Thread(target=stage, args=(queues[index - 1], queues[index], int(sys.argv[1]))).start()


if __name__ == "__main__":
    main()
