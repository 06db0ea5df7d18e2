"""How soon delayed and urgent jobs start."""

import datetime
import random
import statistics
import time

from bench.bounds.rig import NO_OP, Rig
from bench.report import verdict
from bench.system import BenchError

_DELAYED_JOBS = 40
_URGENT_JOBS = 20
_MOST_LATENESS_MS = 100


def measure_delay(rig: Rig) -> list[str]:
    late_ms = [_lateness_ms(rig) for _ in range(_DELAYED_JOBS)]
    return [
        f"A delayed job starts {min(late_ms):.1f} to {max(late_ms):.1f} ms late, "
        f"p50 {statistics.median(late_ms):.1f}; target 0 to {_MOST_LATENESS_MS}: "
        + verdict(min(late_ms) >= 0 and max(late_ms) <= _MOST_LATENESS_MS)
    ]


def measure_overtaking(rig: Rig, depth: int) -> list[str]:
    rig.pause()
    rig.fill(depth)
    rig.resume()
    first_ms, *later_ms = (_urgent_ms(rig) for _ in range(_URGENT_JOBS + 1))
    if (waiting := rig.waiting()) == 0:
        raise BenchError(f"a backlog of {depth} was gone before the urgent jobs had ended")
    return [
        f"A high job overtakes {depth:,} (at the end, {waiting:,}) in "
        f"{statistics.median(later_ms):.0f} ms, at most {max(later_ms):.0f}; "
        f"the first, which makes its topic, in {first_ms:.0f}"
    ]


def _lateness_ms(rig: Rig) -> float:
    """By the job's own reading of the clock. The delays vary, to fall in step with no timer."""
    due_ms = time.time_ns() // 10**6 + random.randrange(100, 400)
    due = datetime.datetime.fromtimestamp(due_ms / 1000, datetime.UTC)
    result = rig.run_one(["/bin/date", "+%s%N"], run_at=due.isoformat(timespec="milliseconds"))
    return int(result["stdout"]) / 10**6 - due_ms


def _urgent_ms(rig: Rig) -> float:
    time.sleep(0.05)
    begin = time.perf_counter()
    rig.run_one(NO_OP, priority="high")
    return (time.perf_counter() - begin) * 1000
