"""A fleet with a deep backlog against one with a shallow one."""

import os
import statistics
import time

from bench.bounds.rig import Rig
from bench.report import verdict
from bench.system import BenchError

SHALLOW = 10_000

_MOST_BYTES_PER_JOB = 300
_TOLERANCE = 0.1
_RAMP_S = 0.5
_WINDOW_S = 3


def measure_backlog(shallow: Rig, deep: Rig, depth: int, rounds: int) -> list[str]:
    shallow.pause()
    deep.pause()
    empty_bytes = deep.redis_bytes()
    deep.fill(depth)
    per_job = (deep.redis_bytes() - empty_bytes) / depth
    _check_reach(deep, depth)
    os.sync()

    turns = [(shallow, SHALLOW), (deep, depth)]
    rates: dict[Rig, list[float]] = {shallow: [], deep: []}
    for _ in range(rounds + 1):
        for rig, waiting in turns:
            rates[rig].append(_jobs_per_s(rig, waiting))
        turns.reverse()
    slow, fast = (statistics.median(rates[rig][1:]) for rig in (deep, shallow))
    large, small = (rig.worker_bytes() / (1 << 20) for rig in (deep, shallow))
    return [
        f"With {depth:,} jobs waiting, against {SHALLOW:,}:",
        f"  Redis:  {per_job:.0f} bytes a job; target at most {_MOST_BYTES_PER_JOB}: "
        + verdict(per_job <= _MOST_BYTES_PER_JOB),
        f"  worker: {large:.1f} MiB against {small:.1f}; target within {_TOLERANCE:.0%}: "
        + verdict(large <= small * (1 + _TOLERANCE)),
        f"  jobs/s: {slow:.0f} against {fast:.0f}; target within {_TOLERANCE:.0%}: "
        + verdict(slow >= fast * (1 - _TOLERANCE)),
    ]


def _check_reach(rig: Rig, depth: int) -> None:
    """The last job, which is still in Kafka, can be looked up, cancelled and counted."""
    before = rig.api.job(rig.last_id)["state"]
    after = rig.api.post(f"/v1/jobs/{rig.last_id}/cancel").expect(200).json()["state"]
    if (before, after, rig.waiting()) != ("queued", "cancelled", depth - 1):
        raise BenchError(f"a waiting job was {before}, then {after}, and {rig.waiting()} wait")


def _jobs_per_s(rig: Rig, depth: int) -> float:
    rig.fill(depth)
    rig.resume()
    time.sleep(_RAMP_S)
    before, begin = rig.succeeded(), time.perf_counter()
    time.sleep(_WINDOW_S)
    rate = (rig.succeeded() - before) / (time.perf_counter() - begin)
    rig.pause()
    if rig.waiting() == 0:
        raise BenchError(f"a backlog of {depth} ran dry while it was timed")
    return rate
