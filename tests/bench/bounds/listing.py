"""Finding a few jobs behind very many: how long it takes, and how long it holds Redis."""

from bench.bounds.rig import NO_OP, Rig
from bench.bounds.watch import Watch
from bench.system import BenchError
from harness.api import Json

_CHUNK = 10_000
_CUSTOMERS = 10_000
_BATCH = "all"
_FEW = 3


def measure_listing(rig: Rig, count: int) -> list[str]:
    _submit_rare_ones(rig)
    rig.pause()
    for first in range(0, count, _CHUNK):
        numbers = range(first, min(first + _CHUNK, count))
        rig.api.submit_batch([_ordinary(number) for number in numbers], id=_BATCH)
    grown_mib = rig.redis_bytes() >> 20
    of_customer = len(range(0, count, _CUSTOMERS))

    watch = Watch(rig)
    for request, query, expected in (
        ("GET /v1/jobs", {"state": "failed"}, _FEW),
        ("GET /v1/jobs", {"state": "running"}, _FEW),
        ("GET /v1/jobs", {"queue": "side"}, 2 * _FEW),
        ("GET /v1/jobs", {"batch": _BATCH, "state": "failed"}, _FEW),
        ("GET /v1/jobs", {"label": "order=0"}, 1),
        ("GET /v1/jobs", {"label": "customer=0", "state": "queued"}, of_customer),
        ("POST /v1/jobs/retry", {"state": "failed"}, _FEW),
        ("POST /v1/jobs/cancel", {"label": "customer=0"}, of_customer),
        ("GET /v1/jobs", {"state": "cancelled"}, of_customer),
    ):
        with watch.phase(f"{request} {query}"):
            found, requests = _go_through(rig, request, query)
        watch.lines[-1] += f"; {requests} request(s)"
        if found != expected:
            raise BenchError(f"{request} {query} found {found} jobs, and not {expected}")
    return [f"Among {count:,} jobs with two labels each, in {grown_mib} MiB:", *watch.lines]


def _ordinary(number: int) -> Json:
    labels = {"order": str(number), "customer": str(number % _CUSTOMERS)}
    return {"command": NO_OP, "labels": labels}


def _submit_rare_ones(rig: Rig) -> None:
    """They are the oldest, so a search has to get past all the others."""
    common = {"queue": "side", "limits": {"cpu": 0.1, "memory": "32MiB", "timeout": "2h"}}
    jobs = [{"command": command, **common} for command in ("false", "sleep 7000")] * _FEW
    ids = [job["id"] for job in rig.api.submit_batch(jobs, id=_BATCH)["jobs"]]
    for failing, running in zip(ids[::2], ids[1::2], strict=True):
        rig.api.wait(failing)
        rig.api.wait_running(running)


def _go_through(rig: Rig, request: str, query: dict[str, str]) -> tuple[int, int]:
    """How many jobs all the pages had, and how many pages there were."""
    method, route = request.split()
    found, requests, cursor = 0, 0, ""
    while cursor is not None:
        page = rig.api.request(method, route, None, None, cursor=cursor, **query).expect(200).json()
        found += page["count"] if "count" in page else len(page["jobs"])
        requests, cursor = requests + 1, page["cursor"]
    return found, requests
