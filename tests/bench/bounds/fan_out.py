"""What the widest fan-outs cost Redis: its memory, and the longest that one script holds it."""

from bench.bounds.rig import NO_OP, Rig
from bench.bounds.watch import Watch
from bench.system import TIMEOUT_S, BenchError
from harness.api import Json
from harness.waiting import wait_until

_FILES = 10_000
_JOBS_RUN = 3000


def measure_fan_out(rig: Rig, items: int) -> list[str]:
    watch, jobs = Watch(rig), min(_JOBS_RUN, items // 4)
    rig.pause()
    empty_bytes = rig.redis_bytes()
    with watch.phase("submit, until the first jobs are made"):
        path = _submit(rig, {"each": {"for_each": list(range(items))}, "join": {"needs": ["each"]}})
        wait_until(lambda: rig.waiting() >= min(items, 1000), "the first jobs")
    waiting_bytes = rig.redis_bytes() - empty_bytes
    with watch.phase(f"run {jobs:,}"):
        rig.resume()
        _await_succeeded(rig, path, jobs)
    rig.pause()
    done = _succeeded(rig, path)
    per_job = (rig.redis_bytes() - empty_bytes - waiting_bytes) / done
    with watch.phase("cancel, and let go"):
        _cancel(rig, path)
    with watch.phase("retry, until new jobs run"):
        rig.api.post(f"{path}/retry", jobs="false").expect(200)
        rig.resume()
        _await_succeeded(rig, path, done + 100)
    _cancel(rig, path)
    return [
        f"A fan-out of {items:,} items:",
        f"  Redis: {waiting_bytes / (1 << 20):.1f} MiB, and {per_job:.0f} bytes for each ended job",
        *watch.lines,
    ]


def measure_files(rig: Rig) -> list[str]:
    watch = Watch(rig)
    make = {"command": f"cd out; seq -f frame-%05g.png {_FILES} | xargs touch"}
    with watch.phase("until 100 have run"):
        path = _submit(rig, {"make": make, "each": {"for_each": {"files": "make"}}})
        _await_succeeded(rig, path, 100)
    if (total := _each(rig, path)["total"]) != _FILES:
        raise BenchError(f"{_FILES} files made {total} items")
    _cancel(rig, path)
    return [f"A fan-out over one job's {_FILES:,} files:", *watch.lines]


def _submit(rig: Rig, steps: Json) -> str:
    document = {"defaults": {"command": NO_OP}, "steps": steps}
    answer = rig.api.post("/v1/pipelines", document, jobs="false").expect(201)
    return f"/v1/pipelines/{answer.json()['id']}"


def _each(rig: Rig, path: str) -> Json:
    steps = rig.api.get(path, jobs="false").expect(200).json()["steps"]
    return dict(steps["each"])


def _succeeded(rig: Rig, path: str) -> int:
    return int(_each(rig, path)["counts"]["succeeded"])


def _await_succeeded(rig: Rig, path: str, count: int) -> None:
    wait_until(lambda: _succeeded(rig, path) >= count, f"{count} jobs to succeed", TIMEOUT_S)


def _cancel(rig: Rig, path: str) -> None:
    ended = rig.api.post(f"{path}/cancel", wait="60s", jobs="false").expect(200).json()
    if ended["state"] != "cancelled":
        raise BenchError(f"a cancelled pipeline is {ended['state']}")
    wait_until(lambda: not rig.redis.exists("mf:pins"), "its jobs to be let go", TIMEOUT_S)
