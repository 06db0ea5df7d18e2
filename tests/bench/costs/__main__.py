"""The command line behind scripts/bench-costs."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.bounds.rig import Rig
from bench.costs.cli import measure_cli
from bench.costs.each import measure_each
from bench.costs.ffmpeg import measure_ffmpeg
from bench.costs.idle import measure_idle
from bench.costs.large import measure_large
from bench.costs.slots import measure_slots
from bench.options import parse_measures, run_in_scratch
from bench.report import describe_machine

_MEASURES = ("idle", "cli", "each", "large", "slots", "ffmpeg")
_SIZES = (
    ("--idle-seconds", 15, "how long the idle fleet is watched"),
    ("--tries", 100, "runs of the command line, and of runc"),
    ("--jobs", 15_000, "the no-op jobs whose cost is counted"),
    ("--mebibytes", 1024, "the large file"),
    ("--rounds", 3, "rounds of the large file, and of ffmpeg"),
    ("--per-slot", 50, "short and long jobs for each slot"),
    ("--seed", 1, "what shuffles those"),
    ("--ffmpeg-seconds", 60, "about how long ffmpeg runs"),
)


def _measure_on(rig: Rig, folder: Path, args: argparse.Namespace) -> Iterator[str]:
    if "idle" in args.only:
        yield from measure_idle(rig, args.idle_seconds, "after one job")
    if "cli" in args.only:
        yield measure_cli(rig, folder / "cli", args.tries)
    if "each" in args.only:
        yield from measure_each(rig, args.jobs)
    if "large" in args.only:
        yield from measure_large(rig, folder / "large", args.mebibytes, args.rounds)
    if "idle" in args.only and {"each", "large"} & set(args.only):
        yield from measure_idle(rig, args.idle_seconds, "after that work")
    # It adds workers, so it comes last.
    if "slots" in args.only:
        yield measure_slots(rig, args.per_slot, args.seed)


def _run(folder: Path, args: argparse.Namespace) -> None:
    print(describe_machine(), flush=True)
    if set(args.only) != {"ffmpeg"}:
        with contextlib.ExitStack() as stack:
            for line in _measure_on(Rig(folder / "fleet", stack), folder, args):
                print(line, flush=True)
    if "ffmpeg" in args.only:
        print(measure_ffmpeg(folder / "ffmpeg", args.ffmpeg_seconds, args.rounds))


def main() -> int:
    args = parse_measures("bench-costs", _MEASURES, _SIZES)
    return run_in_scratch("costs", lambda folder: _run(folder, args))


if __name__ == "__main__":
    sys.exit(main())
