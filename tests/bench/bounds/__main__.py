"""The command line behind scripts/bench-bounds."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.bounds.backlog import SHALLOW, measure_backlog
from bench.bounds.batch import measure_batch
from bench.bounds.fairness import measure_fairness
from bench.bounds.fan_out import measure_fan_out, measure_files
from bench.bounds.listing import measure_listing
from bench.bounds.promptness import measure_delay, measure_overtaking
from bench.bounds.rig import Rig
from bench.bounds.schedules import measure_schedules
from bench.options import parse_measures, run_in_scratch
from bench.report import describe_machine

_MEASURES = (
    "backlog",
    "batch",
    "delay",
    "overtake",
    "schedules",
    "fairness",
    "fan-out",
    "files",
    "listing",
)
_SIZES = (
    ("--waiting", 1_000_000, f"the backlog that is compared with one of {SHALLOW}"),
    ("--rounds", 5, "rounds of that comparison, after the warm-up"),
    ("--batched", 1_000_000, "the batch that goes through the command line"),
    ("--overtaken", 100_000, "the backlog that urgent jobs overtake"),
    ("--schedules", 100_000, "the schedules that are idle"),
    ("--crowd", 10_000, "the schedules that are due in one second"),
    ("--flood", 100_000, "the jobs that one project submits while others run theirs"),
    ("--listed", 1_000_000, "the jobs among which a few are searched for"),
    ("--items", 100_000, "the fan-out's items"),
)


def _measure(folder: Path, args: argparse.Namespace) -> Iterator[str]:
    yield describe_machine()
    if "backlog" in args.only:
        with contextlib.ExitStack() as stack:
            shallow, deep = Rig(folder / "shallow", stack), Rig(folder / "deep", stack)
            yield from measure_backlog(shallow, deep, args.waiting, args.rounds)
    if "batch" in args.only:
        with contextlib.ExitStack() as stack:
            small, large = Rig(folder / "small", stack), Rig(folder / "large", stack)
            yield from measure_batch(small, large, folder, args.batched)
    if "delay" in args.only or "overtake" in args.only:
        with contextlib.ExitStack() as stack:
            rig = Rig(folder / "prompt", stack)
            if "delay" in args.only:
                yield from measure_delay(rig)
            if "overtake" in args.only:
                yield from measure_overtaking(rig, args.overtaken)
    if "schedules" in args.only:
        with contextlib.ExitStack() as stack:
            rig = Rig(folder / "schedules", stack)
            yield from measure_schedules(rig, args.schedules, args.crowd)
    if "fairness" in args.only:
        with contextlib.ExitStack() as stack:
            yield from measure_fairness(Rig(folder / "fair", stack), args.flood)
    if "fan-out" in args.only or "files" in args.only:
        with contextlib.ExitStack() as stack:
            rig = Rig(folder / "wide", stack)
            if "fan-out" in args.only:
                yield from measure_fan_out(rig, args.items)
            if "files" in args.only:
                yield from measure_files(rig)
    if "listing" in args.only:
        with contextlib.ExitStack() as stack:
            yield from measure_listing(Rig(folder / "listed", stack), args.listed)


def _run(folder: Path, args: argparse.Namespace) -> None:
    for line in _measure(folder, args):
        print(line, flush=True)


def main() -> int:
    args = parse_measures("bench-bounds", _MEASURES, _SIZES)
    return run_in_scratch("bounds", lambda folder: _run(folder, args))


if __name__ == "__main__":
    sys.exit(main())
