# SPDX-License-Identifier: GPL-2.0-or-later
"""Whether scoring the load balancer's decisions removes more migrations, in a guest with the patched kernel.
The counts are of an emulated machine, and its speeds say nothing about a real one."""

from bench import dial
from support import BUILD
from vm.record import booted, make_pulls_hot

ROUNDS = 6
SECONDS = 10


def main():
    with booted("patched", 2, BUILD / "bench" / "spells") as guest:
        make_pulls_hot(guest)

        def run(settings, seed):
            prefix = f"/lab/plbctl run --set {' --set '.join(settings)} --" if settings else ""
            # The agent's priority would pass to the load.
            return guest.run(f"nice -n 15 {prefix} /lab/spells {SECONDS} {seed}")

        arms = {f"scoring = {place}": [f"sources.scoring={place}"] for place in ("off", "kernel")}
        # A thread cannot see a preference, so the time held is unknown.
        for name, point in dial.compare(arms, ROUNDS, run).items():
            print(f"{name}: {point.migrations} migrations, at a speed of {point.speed:.2f}")


if __name__ == "__main__":
    main()
