"""What the benchmarks' command lines share."""

import argparse
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.system import BenchError
from services.process import ServiceError
from services.scratch import scratch_folder


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)


def parse_measures(
    program: str, measures: Sequence[str], sizes: Sequence[tuple[str, int, str]]
) -> argparse.Namespace:
    """Takes `--only`, and a number for each size: its option, its default and its meaning."""
    parser = argparse.ArgumentParser(prog=program)
    parser.add_argument(
        "--only", nargs="+", choices=measures, default=measures, help="what to measure"
    )
    for name, default, meaning in sizes:
        parser.add_argument(name, type=positive, default=default, help=f"{meaning} ({default})")
    return parser.parse_args()


def run_in_scratch(name: str, run: Callable[[Path], None]) -> int:
    """Runs a benchmark in a scratch folder, and returns its exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with scratch_folder(name) as folder:
            run(folder)
    except (BenchError, ServiceError, OSError) as error:
        print(f"bench: {error}\nThe servers' logs are in build/logs/{name}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
