"""A short Python job, which mayfly starts warm and the peers cold."""

import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.report import verdict
from bench.system import BenchError, System

MODULES = ["numpy", "PIL.Image"]
_WHEELS = ["numpy==2.2.6", "pillow==11.3.0"]
_BASES_PYTHON = "3.11"

_CODE = """
import numpy, PIL.Image
image = PIL.Image.fromarray(numpy.full((64, 64), 7, "uint8")).resize((8, 8))
raise SystemExit(image.getpixel((0, 0)))
"""
_JOBS = 10
_MOST_RATIO = 0.1

# Long enough for the next interpreter to be ready.
_PAUSE_S = 0.5


def fetch_packages(folder: Path) -> Path:
    """Returns a tree to lay over the base template."""
    target = folder / f"usr/local/lib/python{_BASES_PYTHON}/dist-packages"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    wanted = ["--only-binary=:all:", f"--python-version={_BASES_PYTHON}", *_WHEELS]
    subprocess.run([*pip, "--root-user-action=ignore", f"--target={target}", *wanted], check=True)
    return folder


def measure_python(name: str, system: System) -> list[float]:
    latencies_ms = []
    for _ in range(_JOBS):
        time.sleep(_PAUSE_S)
        elapsed_s, exit_code = system.run_one(["python3", "-c", _CODE])
        if exit_code != 7:
            raise BenchError(f"{name}: the Python job's exit code was {exit_code}")
        latencies_ms.append(elapsed_s * 1000)
    return latencies_ms


def format_python(rounds: Mapping[str, Sequence[list[float]]]) -> list[str]:
    medians = {
        name: statistics.median(ms for each in its_rounds for ms in each)
        for name, its_rounds in rounds.items()
    }
    lines = [f"{name}: p50 {ms:.1f} ms" for name, ms in medians.items()]
    if (mayfly := medians.pop("mayfly", None)) and medians:
        ratio = mayfly / min(medians.values())
        lines.append(
            f"{ratio:.3f}x the faster peer's; target at most {_MOST_RATIO}x: "
            + verdict(ratio <= _MOST_RATIO)
        )
    return lines
