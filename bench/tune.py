# SPDX-License-Identifier: GPL-2.0-or-later
"""plb-tune's two figures: the gain on hackbench, which needs a quiet machine, and the search of simulated grids."""

import argparse
import json
import math
import random
import subprocess
import sys
from itertools import product

from bench import machine
from plb_tune.experiment import Experiment
from plb_tune.knob import Knob, Setting, Space
from plb_tune.request import Request
from plb_tune.trial import OK, OVER_LIMIT, Reading
from plb_tune.tuning import tune

LIMIT_US = 500
GRID_TRIALS = 30
CLOSE_ENOUGH = 0.03
ENERGY_NOISE, LATENCY_NOISE = 0.01, 0.03
# The room under the limit with which a setting keeps it in about 49 runs of 50.
DEPENDABLE = 2 * LATENCY_NOISE


class Grid:
    """A made-up server with 10 by 10 settings. The seed moves its cliff and its valley.

    Longer coalescing saves interrupts and adds delay. A lower frequency saves power until the work takes so much longer
    that it costs more, and once the server cannot keep up, its latency jumps.
    """

    def __init__(self, seed: int) -> None:
        self.chance = random.Random(f"grid {seed}")
        delays, speeds = tuple(map(str, range(10, 500, 50))), tuple(map(str, range(1200, 3200, 200)))
        self.space = Space([Knob("delay_us", delays, delays[0]), Knob("mhz", speeds, speeds[-1])])
        self.needed_mhz = self.chance.uniform(1200, 1900)
        self.delay_weight = self.chance.uniform(0.8, 1.6)
        self.idle_watts = self.chance.uniform(5, 25)

    def truth(self, setting: Setting) -> tuple[float, float]:
        delay_us, mhz = map(float, self.space.values(setting).values())
        interrupts = math.exp(-delay_us / 200)
        busy = self.needed_mhz * (1 + 0.2 * interrupts) / mhz
        joules = 30 * (1 + 0.6 * interrupts) * (self.idle_watts + 3 * (mhz / 1000) ** 3) / (mhz / 1000)
        p99_us = 60 + self.delay_weight * delay_us + 120 * busy**2
        return joules, p99_us * (10 if busy > 1 else 1)

    def measure(self, setting: Setting) -> Reading:
        joules, p99_us = self.truth(setting)
        joules *= self.chance.gauss(1, ENERGY_NOISE)
        p99_us *= self.chance.gauss(1, LATENCY_NOISE)
        if p99_us > LIMIT_US:
            return Reading(OVER_LIMIT, {"p99_us": p99_us})
        return Reading(OK, {"joules": joules, "p99_us": p99_us})

    def excess(self, setting: Setting | None, headroom: float) -> float:
        """Its energy above that of the best setting with so much room under the limit, both without the noise."""
        if setting is None or self.truth(setting)[1] > LIMIT_US:
            return math.inf
        truths = map(self.truth, product(*self.space.choices))
        least_joules = min(joules for joules, p99_us in truths if p99_us * (1 + headroom) <= LIMIT_US)
        return max(0, self.truth(setting)[0] / least_joules - 1)

    def experiment(self, seed: int) -> Experiment:
        request = Request([], method="bayes", metric="joules", p99_limit_us=LIMIT_US, trials=GRID_TRIALS, seed=seed)
        return Experiment(request, self.space, self.measure)


def bayesian_choice(seed: int) -> Setting | None:
    return tune(Grid(seed).experiment(seed)).verdict.best


def random_choice(seed: int) -> Setting | None:
    """Random search has all the runs for searching, and confirms nothing."""
    experiment = Grid(seed).experiment(seed)
    for setting in random.Random(seed).sample(list(product(*experiment.space.choices)), GRID_TRIALS):
        experiment.run(setting, "search")
    return next(iter(experiment.ranking(experiment.space)), None)


def count_close(choices: list[Setting | None], headroom: float) -> int:
    return sum(Grid(seed).excess(choice, headroom) <= CLOSE_ENOUGH for seed, choice in enumerate(choices))


def show_grids(seeds: int) -> None:
    print(f"Simulated grids of 100 settings, {GRID_TRIALS} runs. Of {seeds} seeds, those that end within 3% of:")
    print(f"{'':18}{'best dependable':>18}{'best on average':>18}{'(over the limit)':>18}")
    for name, search in (("plb-tune energy", bayesian_choice), ("random search", random_choice)):
        choices = list(map(search, range(seeds)))
        over = sum(math.isinf(Grid(seed).excess(choice, 0)) for seed, choice in enumerate(choices))
        print(f"{name:18}{count_close(choices, DEPENDABLE):18}{count_close(choices, 0):18}{over:18}")


def show_hackbench(trials: int, loops: int) -> None:
    if machine.PLBCTL.exists() and subprocess.run([machine.PLBCTL, "status"], capture_output=True).returncode == 0:
        raise SystemExit("plbd is running, and must be off in both arms: stop it")
    command = ["hackbench", "-p", "-T", "-g", "2", "-l", str(loops)]
    options = ["--knob", "process", "--trials", str(trials), "--output", str(machine.scratch_directory()), "--no-plot"]
    done = subprocess.run(
        [sys.executable, "-B", "-m", "plb_tune", "sched", "--json", *options, "--", *command], stdout=subprocess.PIPE
    )
    if done.returncode != 0:
        raise SystemExit(done.returncode)
    result = json.loads(done.stdout)
    print(f"{' '.join(command)} on {machine.describe()}: {result['verdict']} after {result['trials']} runs")
    if result["interval"]:
        before, after = (result["figures"][arm]["seconds"] for arm in ("default", "candidate"))
        low, high = result["interval"]
        print(
            f"  {before:.3f} s to {after:.3f} s: {result['gain']:.1%} less time (95% interval {low:.1%} to {high:.1%})"
        )
        print("  " + " ".join(f"{name}={value}" for name, value in result["candidate"].items()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.tune", description=__doc__)
    parser.add_argument("--only", choices=["hackbench", "grids"])
    parser.add_argument("--trials", type=int, default=150, help="the most runs of hackbench")
    parser.add_argument("--loops", type=int, default=600, help="hackbench's messages for each sender")
    parser.add_argument("--seeds", type=int, default=10, help="the number of simulated grids")
    options = parser.parse_args()
    if options.only != "grids":
        show_hackbench(options.trials, options.loops)
    if options.only != "hackbench":
        show_grids(options.seeds)


if __name__ == "__main__":
    main()
