"""The jobs of a run, and what each must write."""

import hashlib
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

from chaos.history import Job, Kind, Start
from harness.api import Json

TENANT = "tenant"  # the second project

_SCRIPT = Path(__file__).with_name("job.sh").read_text()
_MIB = 1 << 20
_EXIT_CODES = {Kind.FAILS: (3, 3), Kind.FLAKY: (0, 75)}  # later attempts', and the first's

# Each value with its weight. The largest file and the largest log are stored in parts.
_KINDS = {Kind.PLAIN: 85, Kind.FAILS: 5, Kind.FLAKY: 5, Kind.AT_MOST_ONCE: 5}
_FILE_BYTES = {0: 700, 100: 200, 200_000: 97, 9 * _MIB: 3}
_LOG_BYTES = {0: 950, 20_000: 45, _MIB + 1000: 5}
_PRIORITIES = {"normal": 90, "high": 5, "low": 5}
_SLEEP_S = {0: 90, 0.2: 8, 1.5: 2}


def draw_job(job_id: str, rng: random.Random) -> Job:
    kind = rng.choices(list(_KINDS), list(_KINDS.values()))[0]
    file_bytes = rng.choices(list(_FILE_BYTES), list(_FILE_BYTES.values()))[0]
    log_bytes = rng.choices(list(_LOG_BYTES), list(_LOG_BYTES.values()))[0]
    sleep_s = rng.choices(list(_SLEEP_S), list(_SLEEP_S.values()))[0]
    priority = rng.choices(list(_PRIORITIES), list(_PRIORITIES.values()))[0]
    return Job(job_id, kind, file_bytes, log_bytes, sleep_s, priority)


def draw_pipeline(name: str, size: int, rng: random.Random) -> list[Job]:
    """Its jobs, three or more: a chain, or a fan-out between a first step and a join."""
    kind = rng.choice((Kind.PLAIN, Kind.PLAIN, Kind.FLAKY))
    is_chain = rng.random() < 0.5
    jobs = [Job(f"{name}~first", file_bytes=100)]
    for number in range(size - 2):
        step, needed = (f"link{number}", jobs[-1]) if is_chain else (f"each~{number}", jobs[0])
        jobs.append(Job(f"{name}~{step}", kind, file_bytes=100, needs=(needed.id,)))
    joined = jobs[-1:] if is_chain else jobs[1:]
    return [*jobs, Job(f"{name}~last", needs=tuple(job.id for job in joined))]


def pipeline_document(jobs: Sequence[Job]) -> Json:
    """A job that is given up for its lost workers holds up no other."""
    steps: Json = {}
    for job in jobs:
        _, name, *index = job.id.split("~")
        needs = sorted({needed.split("~")[1] for needed in job.needs})
        step = steps.setdefault(name, document(job) | {"needs": needs, "parallel": 2})
        step.pop("id", None)
        if index:
            step.setdefault("for_each", []).extend(index)
    return {"id": jobs[0].pipeline, "defaults": {"allow_failure": True}, "steps": steps}


def document(job: Job) -> Json:
    arguments = (*_EXIT_CODES.get(job.kind, (0, 0)), job.file_bytes, job.log_bytes, job.sleep_s)
    fields: Json = {
        "id": job.id,
        "command": ["/bin/sh", "-c", _SCRIPT, "job.sh", *map(str, arguments)],
        "priority": job.priority,
        "limits": {"memory": "64MiB", "disk": "16MiB"},
    }
    if job.kind is Kind.FLAKY:
        fields["retry"] = {"attempts": 2, "backoff": "200ms"}
    if job.kind is Kind.AT_MOST_ONCE:
        fields["at_most_once"] = True
    return fields


def exit_code(job: Job, start: Start) -> int:
    return _EXIT_CODES.get(job.kind, (0, 0))[start.attempt == 1]


def stdout(start: Start, taken: Iterable[Start] = ()) -> str:
    """`taken` are the attempts that wrote its inputs."""
    nonces = "".join(f"{each.nonce}\n" for each in taken)
    return f"{start.job} {start.attempt} {start.nonce}\n{nonces}end\n"


def digest(start: Start, size: int) -> str | None:
    """Of the file or log of that size. None if there is no such thing."""
    line = f"{start.nonce}\n".encode()
    return hashlib.sha256((line * (size // len(line) + 1))[:size]).hexdigest() if size else None
