"""One batch of a million jobs through the command line, against a small one."""

import dataclasses
import json
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.bounds.rig import Rig
from bench.report import verdict
from bench.system import BenchError
from harness.waiting import wait_until
from services.paths import RELEASE_BIN

SMALL = 20_000

_MOST_GROWTH_MIB = 2
_PATIENCE_S = 3600


@dataclasses.dataclass(frozen=True)
class _Cost:
    seconds: float
    peak_mib: float


class _Command:
    """`mayfly`, started at once."""

    def __init__(self, rig: Rig, *arguments: str | Path, stdin: int | None = None) -> None:
        self._begin = time.perf_counter()
        self.child = subprocess.Popen(
            [RELEASE_BIN / "mayfly", *arguments],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"MAYFLY_URL": rig.api.url, "MAYFLY_API_KEY": rig.api_key},
            text=True,
        )

    def first_line(self) -> str:
        assert self.child.stdout
        return self.child.stdout.readline().strip()

    def finish(self, expected: int = 0) -> _Cost:
        """The kernel's own peak for a child includes its parent's, so this one is sampled."""
        peak_kib = 0
        status = Path(f"/proc/{self.child.pid}/status")
        while self.child.poll() is None:
            for line in status.read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak_kib = int(line.split()[1])
            time.sleep(0.02)
        self.child.communicate()
        if self.child.returncode != expected:
            raise BenchError(f"{self.child.args!r} exited with {self.child.returncode}")
        return _Cost(time.perf_counter() - self._begin, peak_kib / 1024)


def _total(rig: Rig, batch_id: str) -> int:
    return int(rig.api.get(f"/v1/batches/{batch_id}").expect(200).json()["total"])


def _costs(rig: Rig, path: Path, count: int) -> dict[str, _Cost]:
    with path.open("w") as file:
        file.writelines(json.dumps({"command": ["echo", str(n)]}) + "\n" for n in range(count))

    interrupted = _Command(rig, "submit", path)
    batch_id = interrupted.first_line()
    wait_until(lambda: _total(rig, batch_id) >= count // 4, "a quarter of the jobs", _PATIENCE_S)
    interrupted.child.kill()
    interrupted.finish(-signal.SIGKILL)
    costs = {"submit the file, after a kill": _Command(rig, "submit", path).finish()}
    if (rig.waiting(), _total(rig, batch_id)) != (count, count):
        raise BenchError(f"{count} jobs were submitted, and {rig.waiting()} wait")

    costs["cancel"] = _Command(rig, "cancel", batch_id).finish()
    _Command(rig, "wait", batch_id).finish(130)
    costs["get, with no outputs"] = _Command(rig, "get", batch_id).finish()

    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        assert cat.stdout
        piped = _Command(rig, "submit", "-", stdin=cat.stdout.fileno())
        costs["submit from a pipe"] = piped.finish()
    if rig.waiting() != count:
        raise BenchError(f"{count} jobs were piped, and {rig.waiting()} wait")
    return costs


def measure_batch(small: Rig, large: Rig, folder: Path, count: int) -> Iterator[str]:
    small.pause()
    large.pause()
    few, many = (
        _costs(small, folder / "few.jsonl", SMALL),
        _costs(large, folder / "many.jsonl", count),
    )
    yield f"A batch of {count:,} jobs in a paused queue, against one of {SMALL:,}:"
    for name, cost in many.items():
        yield (
            f"  {name}: {cost.seconds:.1f} s, {count / cost.seconds:,.0f} jobs/s; "
            f"{cost.peak_mib:.1f} MiB against {few[name].peak_mib:.1f}; "
            f"target within {_MOST_GROWTH_MIB} MiB: "
            + verdict(cost.peak_mib <= few[name].peak_mib + _MOST_GROWTH_MIB)
        )
