"""mayfly as `make fleet` runs it: Kafka, Redis, MinIO, a dispatcher and two workers."""

import contextlib
import http.client
import json
import time
from pathlib import Path
from typing import Any

from bench.system import TIMEOUT_S, BenchError, System
from services.backends import running_backends
from services.fleet import Fleet, settings_from_env
from services.paths import RELEASE_BIN

_WORKERS = 2
# Workers start on the first chunk while the next is being sent.
_CHUNK = 500


class MayflySystem(System):
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        super().__init__(folder, stack)
        services = stack.enter_context(running_backends(folder)).services
        fleet = Fleet(folder, RELEASE_BIN, services, _WORKERS, **settings_from_env())
        stack.callback(fleet.stop)
        fleet.start()
        self._headers = {"Authorization": f"Bearer {fleet.api_key}"}
        self._http = http.client.HTTPConnection(fleet.dispatcher.address, timeout=TIMEOUT_S + 10)
        stack.callback(self._http.close)
        self._batch: dict[str, str] = {}

    def run_one(self, command: list[str]) -> tuple[float, int | None]:
        start = time.perf_counter()
        result = self._call("POST", f"/v1/jobs?wait={TIMEOUT_S}s", {"command": command})
        return time.perf_counter() - start, result["exit_code"]

    def run_many(self, command: list[str], count: int) -> float:
        # The dispatcher may have dropped the connection while the other systems had their turn.
        self._http.close()
        self._batch = {}
        start = time.perf_counter()
        for sent in range(0, count, _CHUNK):
            jobs = [{"command": command}] * min(_CHUNK, count - sent)
            answer = self._call("POST", "/v1/jobs/batch", {"jobs": jobs, **self._batch})
            self._batch = {"id": answer["id"]}
        batch = self._call("GET", f"/v1/batches/{self._batch['id']}?wait={TIMEOUT_S}s")
        if batch["state"] not in ("succeeded", "failed"):
            raise BenchError(f"mayfly did not finish {count} jobs in {TIMEOUT_S} s: {batch}")
        return time.perf_counter() - start

    def count_succeeded(self) -> int:
        return int(self._call("GET", f"/v1/batches/{self._batch['id']}")["counts"]["succeeded"])

    def _call(self, method: str, path: str, body: object = None) -> Any:
        self._http.request(method, path, json.dumps(body).encode() if body else None, self._headers)
        response = self._http.getresponse()
        answer = response.read()
        if response.status not in (200, 201):
            raise BenchError(f"mayfly answered {method} {path} with {response.status}: {answer!r}")
        return json.loads(answer)
