"""The jobs of a run, and what each must write."""

import hashlib
import random
from pathlib import Path

from chaos.history import Job, Kind, Start
from harness.api import Json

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


def stdout(start: Start) -> str:
    return f"{start.job} {start.attempt} {start.nonce}\nend\n"


def digest(start: Start, size: int) -> str | None:
    """Of the file or log of that size. None if there is no such thing."""
    line = f"{start.nonce}\n".encode()
    return hashlib.sha256((line * (size // len(line) + 1))[:size]).hexdigest() if size else None
