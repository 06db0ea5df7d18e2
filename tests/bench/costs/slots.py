"""How full the slots are under a backlog of short and long jobs."""

import itertools
import random

from bench.bounds.rig import Rig
from bench.report import verdict
from bench.system import BenchError
from harness.api import Json
from harness.waiting import wait_until
from services.process import start_all

_LEAST_BUSY = 0.97
_MIX_S = [0.01] * 9 + [5]
_SLEEP = 'begin=$EPOCHREALTIME; sleep "$0" && echo $begin $EPOCHREALTIME'
_BATCH = "mixed"
_CHUNK = 10_000

Span = tuple[float, float]


def measure_slots(rig: Rig, per_slot: int, seed: int) -> str:
    partitions = max(map(len, rig.partitions().values()))
    workers = _grow(rig, partitions + 1)
    slots = sum(map(_slots, workers))
    lengths_s = list(itertools.islice(itertools.cycle(_MIX_S), slots * per_slot))
    random.Random(seed).shuffle(lengths_s)
    spans = _run(rig, lengths_s)
    if (most := _most_at_once(spans)) > slots:
        raise BenchError(f"{most} commands ran at once in {slots} slots")

    # The backlog is gone when its last job starts.
    first, last = min(spans)[0], max(spans)[0]
    busy = sum(min(end, last) - begin for begin, end in spans) / (slots * (last - first))
    return (
        f"{slots} slots of {len(workers)} workers, on {partitions} partitions, are {busy:.1%} busy "
        f"for the {last - first:.1f} s that a backlog of {len(spans):,} lasts; "
        f"target at least {_LEAST_BUSY:.0%}: {verdict(busy >= _LEAST_BUSY)}"
    )


def _grow(rig: Rig, count: int) -> list[Json]:
    start_all([rig.fleet.new_worker() for _ in range(count - len(rig.fleet.workers))])

    def everyone() -> list[Json]:
        workers = rig.api.get("/v1/workers").expect(200).json()["workers"]
        return list(workers) if len(workers) == len(rig.fleet.workers) else []

    return wait_until(everyone, "the new workers")


def _slots(worker: Json) -> int:
    """For jobs with the default limits: a core, 512 MiB and 1 GiB."""
    room = worker["room"]
    return min(int(room["cpu"]), int(room["memory_bytes"]) >> 29, int(room["disk_bytes"]) >> 30)


def _run(rig: Rig, lengths_s: list[float]) -> list[Span]:
    rig.pause()
    orders = [{"command": ["bash", "-c", _SLEEP, str(length_s)]} for length_s in lengths_s]
    jobs: list[Json] = []
    for sent in range(0, len(orders), _CHUNK):
        jobs += rig.api.submit_batch(orders[sent : sent + _CHUNK], id=_BATCH)["jobs"]
    rig.resume()
    rig.drain(_BATCH)
    spans = []
    for job, length_s in zip(jobs, lengths_s, strict=True):
        begin, end = map(float, rig.api.job(job["id"])["stdout"].split())
        if end - begin < length_s:
            raise BenchError(f"a job of {length_s} s took {end - begin:.3f}")
        spans.append((begin, end))
    return spans


def _most_at_once(spans: list[Span]) -> int:
    steps = sorted(step for begin, end in spans for step in ((begin, 1), (end, -1)))
    return max(itertools.accumulate(change for _, change in steps))
