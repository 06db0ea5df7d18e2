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
from bench.mayfly_system import MayflySystem
from bench.measure import (
    CHAIN_LENGTH,
    FAN_OUT_WIDTH,
    check_exit_code,
    measure_round,
    measure_shapes,
)
from bench.options import positive, run_in_scratch
from bench.report import describe_machine, format_ratios, format_shapes, format_table, summarise
from bench.system import System
from bench.warm_python import MODULES, fetch_packages, format_python, measure_python

R = TypeVar("R")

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
    ):
        parser.add_argument(name, type=positive, default=default, help=f"{meaning} ({default})")
    return parser


def _take_turns(
    systems: Mapping[str, System], count: int, measure: Callable[[str, System], R]
) -> dict[str, list[R]]:
    names = list(systems)
    rounds: dict[str, list[R]] = {name: [] for name in names}
    for number in range(count + 1):
        print(f"Round {number}" if number > 0 else "Warm-up", file=sys.stderr)
        first = number % len(names)
        for name in names[first:] + names[:first]:
            rounds[name].append(measure(name, systems[name]))
    return {name: taken[1:] for name, taken in rounds.items()}


def _compare_jobs(systems: Mapping[str, System], args: argparse.Namespace) -> None:
    measure = functools.partial(measure_round, jobs=args.jobs, singles=args.singles)
    rounds = _take_turns(systems, args.rounds, measure)
    summaries = {name: summarise(taken) for name, taken in rounds.items()}
    print(f"\n{args.rounds} rounds of {args.jobs} jobs in bulk and {args.singles} one by one\n")
    print(*format_table(summaries), "", *format_ratios(summaries), sep="\n")


def _compare_pipelines(systems: Mapping[str, System], args: argparse.Namespace) -> None:
    rounds = _take_turns(systems, args.rounds, measure_shapes)
    print(f"\n{args.rounds} rounds of chains of {CHAIN_LENGTH} and a fan-out of {FAN_OUT_WIDTH}\n")
    print(*format_shapes(rounds), sep="\n")


def _compare_python(systems: Mapping[str, System], args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tree = fetch_packages(Path(folder))
        for system in systems.values():
            system.add_python(tree, MODULES)
    rounds = _take_turns(systems, args.rounds, measure_python)
    print(f"\n{args.rounds} rounds of jobs that import {', '.join(MODULES)}\n")
    print(*format_python(rounds), sep="\n")


# In the order in which they run, since the last changes the systems' roots.
_PARTS = {"jobs": _compare_jobs, "pipelines": _compare_pipelines, "python": _compare_python}


def _run(folder: Path, args: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        systems = {}
        for name in dict.fromkeys(args.only):
            print(f"Starting {name}", file=sys.stderr)
            systems[name] = _SYSTEMS[name](folder / name, stack)
            check_exit_code(name, systems[name])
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
