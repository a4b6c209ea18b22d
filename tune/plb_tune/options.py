# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from plb_tune import VERSION, discovery, launch
from plb_tune.knob import whole_number

UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600}
LEAST_TRIALS = 6
SCHED_EXAMPLES = """
  plb-tune sched -- hackbench -p -T -g 2
  plb-tune sched --knob process --knob kernel --method bayes -- make -B -j8
  plb-tune sched --knob threads=4,2,8 --metric ops --goal higher -- ./load.sh"""
ENERGY_EXAMPLES = """
  plb-tune energy --p99-limit 500us --knob nic.eth0.rx-usecs --knob cpufreq.max_khz -- ./load.sh
  plb-tune energy --p99-limit 2ms --knob cpufreq.max_khz --watch 5min -- ./probe.sh"""


def duration_seconds(text: str) -> float:
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", text)
    if not parts or parts[2] not in UNIT_SECONDS or not 0 < float(parts[1]) * UNIT_SECONDS[parts[2]] < 1e9:
        raise argparse.ArgumentTypeError(
            f"{text} is no time: give more than 0, in ns, us, ms, s, min or h, as in 500us"
        )
    return float(parts[1]) * UNIT_SECONDS[parts[2]]


def share(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?%", text) or not float(text[:-1]):
        raise argparse.ArgumentTypeError(f"{text} is no share: give a percentage above 0, such as 25%")
    return float(text[:-1]) / 100


def named_command(text: str) -> tuple[str, str]:
    name, _, command = text.partition("=")
    if not name or not command.strip():
        raise argparse.ArgumentTypeError(f"{text}: give NAME=COMMAND")
    return name, command


def figure_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", text):
        raise argparse.ArgumentTypeError(f"{text}: give the NAME of a line NAME=NUMBER that the command prints")
    return text


def checked(check: Callable[[str], object]) -> Callable[[str], str]:
    def convert(text: str) -> str:
        try:
            check(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{text} is refused: {error}") from error
        return text

    return convert


def add_search_options(parser: argparse.ArgumentParser, trials: int) -> None:
    add = parser.add_argument
    add("--knob", action="append", default=[], metavar="NAME[=V1,V2,...]", help="a knob, a group, or one of your own")
    for verb, text in (("set", "sets your knob to $PLB_KNOB_<NAME>"), ("get", "prints your knob's present value")):
        add(f"--{verb}-command", action="append", default=[], type=named_command, metavar="NAME=CMD", help=text)
    count = checked(whole_number(LEAST_TRIALS, 10**6))
    add("--trials", type=count, default=trials, metavar="N", help=f"the most runs in all (default: {trials})")
    add("--seed", type=checked(whole_number(0, 2**32 - 1)), default=0, metavar="N", help="of the search (default: 0)")
    add(
        "--timeout",
        type=duration_seconds,
        metavar="TIME",
        help="a run fails after this (default: 10 times the longest)",
    )
    add("--settle", type=duration_seconds, default=0, metavar="TIME", help="wait this long before each run")
    add("--output", type=Path, metavar="DIR", help="a new folder for the run (default: a temporary one)")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="plb-tune",
        description="Finds the values of scheduler, NIC and frequency knobs that suit a workload.",
        epilog=f"examples:\n  plb-tune knobs{SCHED_EXAMPLES}{ENERGY_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"plb-tune {VERSION}")
    commands = parser.add_subparsers(required=True, dest="action", metavar="ACTION")

    def add_action(name: str, text: str, examples: str, usage: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=text,
            description=f"{text[0].upper()}{text[1:]}.",
            usage=f"plb-tune {name} {usage} -- COMMAND..." if usage else None,
            epilog=f"examples:{examples}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    sched = add_action("sched", "make a command faster", SCHED_EXAMPLES, "[OPTION]...")
    add_search_options(sched, trials=150)
    sched.add_argument("--method", choices=["q-learning", "bayes"], default="q-learning", help="default: q-learning")
    sched.add_argument("--metric", type=figure_name, default="seconds", metavar="NAME", help="a printed figure to tune")
    sched.add_argument("--goal", choices=["lower", "higher"], help="what is better (default: lower; a rate needs it)")

    energy = add_action("energy", "save energy within a latency limit", ENERGY_EXAMPLES, "--p99-limit TIME [OPTION]...")
    energy.add_argument("--p99-limit", type=duration_seconds, required=True, metavar="TIME", help="such as 500us")
    add_search_options(energy, trials=30)
    energy.add_argument("--watch", type=duration_seconds, metavar="TIME", help="stay, and check the load this often")
    energy.add_argument("--shift", type=share, metavar="N%", help="the change that --watch acts on (default: 25%%)")

    resume = add_action("resume", "go on with a run that was cut short", "\n  plb-tune resume ./build-tuning")
    resume.add_argument("folder", type=Path, metavar="DIR")
    restore = add_action("restore", "put back the values that a run has left", "\n  plb-tune restore")
    restore.add_argument("--unless-applied", action="store_true", help="leave what --apply has put in force")
    knobs = add_action("knobs", "list the knobs of this machine", "\n  plb-tune knobs --json")

    example = "\n  plb-tune launch --policy batch --slice-us 30000 -- make -j8"
    launcher = add_action("launch", "run a command with a policy, a slice and CPUs", example, "[OPTION]...")
    launcher.add_argument("--policy", choices=list(launch.POLICIES), help="the scheduling policy")
    launcher.add_argument("--slice-us", type=checked(discovery.check_slice), metavar="N", help="100 to 100000")
    launcher.add_argument("--affinity", type=checked(launch.parse_cpus), metavar="CPUS", help="such as 0-3,8")

    for action in (sched, energy, resume):
        action.add_argument("--apply", action="store_true", help="leave a confirmed setting of the machine in force")
        action.add_argument("--no-plot", action="store_true", help="draw no plot")
        action.add_argument("-v", "--verbose", action="store_true", help="show the command's output")
    for action in (sched, energy, resume, restore):
        action.add_argument("--runtime-dir", type=Path, metavar="DIR", help="for the journal (default: /run/plb-tune)")
    for action in (sched, energy, knobs):
        action.add_argument("--root", type=Path, default=Path("/"), metavar="DIR", help="find proc and sys here")
    for action in (sched, energy, resume, restore, knobs):
        action.add_argument("--json", action="store_true", help="print JSON")
    for action in (sched, energy, launcher):
        action.add_argument("command", nargs="+", metavar="COMMAND", help="after --, the command and its arguments")
    return parser


def parse(arguments: list[str]) -> argparse.Namespace:
    options = make_parser().parse_args(arguments)
    # argparse would drop a second --, which is the command's.
    if "command" in options and "--" in arguments:
        command = arguments[arguments.index("--") + 1 :]
        if not command or len(options.command) > len(command) or options.command[0] != command[0]:
            make_parser().error("put the whole command after --, and only options before it")
        options.command = command
    return options
