"""Submits over HTTP to a paused queue, sent by wrk."""

import dataclasses
import json
import subprocess
import time
from pathlib import Path

from bench.measure import NO_OP, SETTLE_S, Rate, machine_busy_s
from bench.system import TIMEOUT_S, BenchError, Server

LEAST_SUBMIT_RATIO = 2

_JOB = {"command": NO_OP}
_BATCH = 500


@dataclasses.dataclass(frozen=True)
class Load:
    path: str
    body: object
    jobs: int
    connections: int


LOADS = {
    "one by one": Load("/v1/jobs", _JOB, jobs=1, connections=32),
    f"in batches of {_BATCH}": Load(
        "/v1/jobs/batch", {"jobs": [_JOB] * _BATCH}, jobs=_BATCH, connections=4
    ),
}


def measure_submits(name: str, server: Server, load: Load, seconds: int) -> Rate:
    waiting_before = server.count_waiting()
    busy_before_s = machine_busy_s()
    answered, elapsed_s = _send(name, server, load, seconds)
    time.sleep(SETTLE_S)
    busy_s = machine_busy_s() - busy_before_s
    queued = server.count_waiting() - waiting_before
    accepted = answered * load.jobs
    # When its time is up, wrk abandons a request on each connection.
    if not accepted <= queued <= accepted + load.connections * load.jobs:
        raise BenchError(f"{name} accepted {accepted} jobs, and its queue grew by {queued}")
    return Rate(accepted / elapsed_s, busy_s * 1000 / queued)


def _send(name: str, server: Server, load: Load, seconds: int) -> tuple[int, float]:
    """Returns how many requests were answered, and in how many seconds."""
    wrk = ["wrk", "--threads=1", f"--connections={load.connections}", f"--duration={seconds}"]
    wrk += [f"--timeout={TIMEOUT_S}", f"--script={Path(__file__).with_suffix('.lua')}"]
    request = [server.url + load.path, server.api_key, json.dumps(load.body)]
    printed = subprocess.check_output([*wrk, *request], text=True)
    answered, failed, elapsed_us = map(int, printed.splitlines()[-1].split())
    if failed or not answered:
        raise BenchError(f"{name} failed {failed} submits, and answered {answered}:\n{printed}")
    return answered, elapsed_us / 1e6
