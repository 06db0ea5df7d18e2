"""The command line behind scripts/bench."""

import argparse
import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from bench.bullmq_system import BullmqSystem
from bench.celery_system import CelerySystem
from bench.files import INPUT, LEAST_FILES_RATIO, measure_files
from bench.mayfly_system import MayflySystem
from bench.measure import (
    CHAIN_LENGTH,
    FAN_OUT_WIDTH,
    check_exit_code,
    measure_round,
    measure_shapes,
)
from bench.options import positive, run_in_scratch
from bench.report import (
    describe_machine,
    format_rates,
    format_ratios,
    format_shapes,
    format_table,
    summarise,
)
from bench.submit import LEAST_SUBMIT_RATIO, LOADS, measure_submits
from bench.system import Server, System
from bench.warm_python import MODULES, fetch_packages, format_python, measure_python
from bench.yardsticks import Yardsticks

R = TypeVar("R")
S = TypeVar("S", bound=System)

_SYSTEMS: dict[str, Callable[[Path, contextlib.ExitStack], System]] = {
    "mayfly": MayflySystem,
    "celery": CelerySystem,
    "bullmq": BullmqSystem,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument(
        "--only", nargs="+", choices=_SYSTEMS, default=list(_SYSTEMS), help="the systems to run"
    )
    parser.add_argument(
        "--parts", nargs="+", choices=_PARTS, default=list(_PARTS), help="what to measure"
    )
    for name, default, meaning in (
        ("--rounds", 5, "rounds after the warm-up"),
        ("--jobs", 2000, "jobs in a round's burst"),
        ("--singles", 200, "jobs that a round runs one by one"),
        ("--file-jobs", 300, "jobs in a round's burst with files"),
        ("--seconds", 2, "how long a round submits for"),
    ):
        parser.add_argument(name, type=positive, default=default, help=f"{meaning} ({default})")
    return parser


def _take_turns(
    systems: Mapping[str, S],
    count: int,
    measure: Callable[[str, S], R],
    after_round: Callable[[], None] = lambda: None,
) -> dict[str, list[R]]:
    names = list(systems)
    rounds: dict[str, list[R]] = {name: [] for name in names}
    for number in range(count + 1):
        print(f"Round {number}" if number > 0 else "Warm-up", file=sys.stderr)
        first = number % len(names)
        for name in names[first:] + names[:first]:
            rounds[name].append(measure(name, systems[name]))
        if number > 0:
            after_round()
    return {name: taken[1:] for name, taken in rounds.items()}


def _compare_jobs(systems: Mapping[str, System], args: argparse.Namespace) -> None:
    measure = functools.partial(measure_round, jobs=args.jobs, singles=args.singles)
    yardsticks = Yardsticks(systems, args.singles)
    rounds = _take_turns(systems, args.rounds, measure, yardsticks.measure)
    summaries = {name: summarise(taken) for name, taken in rounds.items()}
    print(f"\n{args.rounds} rounds of {args.jobs} jobs in bulk and {args.singles} one by one\n")
    print(*format_table(summaries), "", *format_ratios(summaries), sep="\n")
    for line in yardsticks.format(summaries.get("mayfly")):
        print(line)


def _compare_pipelines(systems: Mapping[str, System], args: argparse.Namespace) -> None:
    rounds = _take_turns(systems, args.rounds, measure_shapes)
    print(f"\n{args.rounds} rounds of chains of {CHAIN_LENGTH} and a fan-out of {FAN_OUT_WIDTH}\n")
    print(*format_shapes(rounds), sep="\n")


def _compare_files(systems: Mapping[str, System], args: argparse.Namespace) -> None:
    for system in systems.values():
        system.add_input(INPUT)
    measure = functools.partial(measure_files, jobs=args.file_jobs)
    rounds = _take_turns(systems, args.rounds, measure)
    print(f"\n{args.rounds} rounds of {args.file_jobs} jobs with an input and three outputs\n")
    print(*format_rates(rounds, LEAST_FILES_RATIO), sep="\n")


def _compare_python(systems: Mapping[str, System], args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tree = fetch_packages(Path(folder))
        for system in systems.values():
            system.add_python(tree, MODULES)
    rounds = _take_turns(systems, args.rounds, measure_python)
    print(f"\n{args.rounds} rounds of jobs that import {', '.join(MODULES)}\n")
    print(*format_python(rounds), sep="\n")


def _compare_submits(systems: Mapping[str, System], args: argparse.Namespace) -> None:
    servers = {name: each for name, each in systems.items() if isinstance(each, Server)}
    if not servers:
        return
    for server in servers.values():
        server.only_take_submits()
    for manner, load in LOADS.items():
        measure = functools.partial(measure_submits, load=load, seconds=args.seconds)
        rounds = _take_turns(servers, args.rounds, measure)
        title = f"submitting {manner}, over {load.connections} connections"
        print(f"\n{args.rounds} rounds of {args.seconds} s of {title}\n")
        print(*format_rates(rounds, LEAST_SUBMIT_RATIO), sep="\n")


# In the order in which they run: `python` changes the systems' roots, and `submit` pauses them.
_PARTS = {
    "jobs": _compare_jobs,
    "pipelines": _compare_pipelines,
    "files": _compare_files,
    "python": _compare_python,
    "submit": _compare_submits,
}


def _run(folder: Path, args: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        systems = {}
        for name in dict.fromkeys(args.only):
            print(f"Starting {name}", file=sys.stderr)
            systems[name] = _SYSTEMS[name](folder / name, stack)
            check_exit_code(name, systems[name].run_one)
        os.sync()  # Or the first round pays for writing out the unpacked roots.
        print(describe_machine())
        for part, compare in _PARTS.items():
            if part in args.parts:
                compare(systems, args)


def main() -> int:
    args = _parser().parse_args()
    return run_in_scratch("bench", lambda folder: _run(folder, args))


if __name__ == "__main__":
    sys.exit(main())
