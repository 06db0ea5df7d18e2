"""Two more measures for no-op jobs: mayfly's launcher alone, and Celery with no sandbox."""

import os
import re
import statistics
import subprocess
from collections.abc import Mapping

from bench.celery_system import CelerySystem
from bench.measure import check_exit_code, time_singles
from bench.report import Summary, verdict
from bench.system import BenchError, System
from services.paths import BASE_TAR, BUILD, RELEASE_BIN

_LOOP = BUILD / "unit/sandbox_speed_test"
_LEAST_LOOP_RATIO = 0.8


class Yardsticks:
    def __init__(self, systems: Mapping[str, System], singles: int) -> None:
        self._has_mayfly = "mayfly" in systems
        self._celery = systems.get("celery")
        self._singles = singles
        self._loop_rates: list[float] = []
        self._bare_ms: list[float] = []
        if self._has_mayfly and not _LOOP.exists():
            raise BenchError(f"first run: make -f build.mk {_LOOP.relative_to(BUILD.parent)}")

    def measure(self) -> None:
        if self._has_mayfly:
            self._loop_rates.append(_run_loop())
        if isinstance(self._celery, CelerySystem):
            name = "celery with no sandbox"
            check_exit_code(name, self._celery.run_bare)
            self._bare_ms += time_singles(name, self._celery.run_bare, self._singles)

    def format(self, mayfly: Summary | None) -> list[str]:
        lines = []
        if mayfly:
            rate = statistics.median(self._loop_rates)
            ratio = mayfly.jobs_per_s / rate
            lines.append(
                f"jobs/s: {ratio:.2f}x the launcher's {rate:.0f} in a bare loop "
                f"({min(self._loop_rates):.0f}-{max(self._loop_rates):.0f}); "
                f"target at least {_LEAST_LOOP_RATIO}x: {verdict(ratio >= _LEAST_LOOP_RATIO)}"
            )
        if self._bare_ms:
            p50_ms = statistics.median(self._bare_ms)
            figure = f"celery's {p50_ms:.2f} ms with no sandbox"
            if mayfly:
                ratio = mayfly.p50_ms / p50_ms
                figure = f"{ratio:.2f}x {figure}; stretch target below 1x: {verdict(ratio < 1)}"
            lines.append(f"p50:    {figure}")
        return lines


def _run_loop() -> float:
    paths = {"MAYFLY_TEST_BIN": str(RELEASE_BIN), "MAYFLY_TEST_BASE_TAR": str(BASE_TAR.resolve())}
    ran = subprocess.run(_LOOP, env=os.environ | paths, capture_output=True, text=True, check=False)
    rate = re.search(r"(\d+) sandboxes a second", ran.stdout)
    if ran.returncode != 0 or not rate:
        raise BenchError(f"{_LOOP.name} failed:\n{ran.stdout}{ran.stderr}")
    return float(rate[1])
