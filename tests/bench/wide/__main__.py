"""The command line behind scripts/bench-wide."""

import argparse
import contextlib
import sys
from collections.abc import Callable
from pathlib import Path

from bench.options import parse_measures, run_in_scratch
from bench.report import describe_machine, verdict
from bench.wide import features
from bench.wide.faces import Faces
from bench.wide.waiters import waiters

# Ten times the work, and room for noise. A step that stays below the floor has little else.
_MOST_GROWTH = 15
_FLOOR_S = 0.05

_FEATURES: dict[str, tuple[Callable[[Faces, int], None], int, str]] = {
    "outputs": (features.outputs, 10_000, "files that a job leaves"),
    "logs": (features.logs, 1024, "MiB that a job prints"),
    "template": (features.template, 2048, "MiB in a template"),
    "waiters": (waiters, 5000, "clients that wait"),
    "listing": (features.listing, 1_000_000, "jobs in a listing"),
    "items": (features.fan_out, 100_000, "items in a fan-out"),
}


def _times(faces: Faces, name: str, size: int) -> dict[str, float]:
    faces.times = {}
    _FEATURES[name][0](faces, size)
    return faces.times


def _run(folder: Path, args: argparse.Namespace) -> None:
    print(describe_machine(), flush=True)
    with contextlib.ExitStack() as stack:
        faces = Faces(folder, stack)
        for name in args.only:
            size = getattr(args, name)
            small, large = _times(faces, name, size // 10), _times(faces, name, size)
            print(f"{size // 10:,} and {size:,} {_FEATURES[name][2]}:")
            for step, taken_s in large.items():
                holds = taken_s <= _MOST_GROWTH * max(small[step], _FLOOR_S)
                growth = f"{taken_s / small[step]:.1f}x; at most {_MOST_GROWTH}x: {verdict(holds)}"
                print(f"  {step}: {small[step]:.3f} and {taken_s:.3f} s, {growth}")
            peaks = (_peak_mib(each.pid) for each in faces.rig.fleet.programs)
            print("  most MiB so far, of the dispatcher and the workers:", *peaks, flush=True)


def _peak_mib(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


def main() -> int:
    sizes = [(f"--{name}", size, meaning) for name, (_, size, meaning) in _FEATURES.items()]
    args = parse_measures("bench-wide", [*_FEATURES], sizes)
    return run_in_scratch("wide", lambda folder: _run(folder, args))


if __name__ == "__main__":
    sys.exit(main())
