"""The command line behind scripts/bench."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.bullmq_system import BullmqSystem
from bench.celery_system import CelerySystem
from bench.mayfly_system import MayflySystem
from bench.measure import Round, check_exit_code, measure_round
from bench.options import positive, run_in_scratch
from bench.report import describe_machine, format_ratios, format_table, summarise
from bench.system import System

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
    for name, default, meaning in (
        ("--rounds", 5, "rounds after the warm-up"),
        ("--jobs", 2000, "jobs in a round's burst"),
        ("--singles", 200, "jobs that a round runs one by one"),
    ):
        parser.add_argument(name, type=positive, default=default, help=f"{meaning} ({default})")
    return parser


def _measure(systems: Mapping[str, System], args: argparse.Namespace) -> dict[str, list[Round]]:
    names = list(systems)
    rounds: dict[str, list[Round]] = {name: [] for name in names}
    for number in range(args.rounds + 1):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            taken = measure_round(name, systems[name], args.jobs, args.singles)
            if number > 0:
                rounds[name].append(taken)
            title = f"round {number}" if number > 0 else "warm-up"
            brief = summarise([taken])
            figures = f"{brief.jobs_per_s:.0f} jobs/s, p50 {brief.p50_ms:.2f} ms"
            print(f"{title}: {name}: {figures}", file=sys.stderr)
    return rounds


def _run(folder: Path, args: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        systems = {}
        for name in dict.fromkeys(args.only):
            print(f"Starting {name}", file=sys.stderr)
            systems[name] = _SYSTEMS[name](folder / name, stack)
            check_exit_code(name, systems[name])
        os.sync()  # Or the first round pays for writing out the unpacked roots.
        summaries = {name: summarise(rounds) for name, rounds in _measure(systems, args).items()}
        print(f"\n{describe_machine()}")
        print(f"{args.rounds} rounds of {args.jobs} jobs in bulk and {args.singles} one by one\n")
        print(*format_table(summaries), "", *format_ratios(summaries), sep="\n")


def main() -> int:
    args = _parser().parse_args()
    return run_in_scratch("bench", lambda folder: _run(folder, args))


if __name__ == "__main__":
    sys.exit(main())
