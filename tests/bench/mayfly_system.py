"""mayfly as `make fleet` runs it: Kafka, Redis, MinIO, a dispatcher and two workers."""

import contextlib
import http.client
import io
import json
import tarfile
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
        self._batches: list[str] = []
        self._fields: dict[str, str] = {}

    def add_python(self, tree: Path, modules: list[str]) -> None:
        self._reconnect()
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w:gz", compresslevel=1) as archive:
            archive.add(tree / "usr", "usr")
        blob = self._call("PUT", "/v1/blobs", layer.getvalue())["blob"]
        self._call("POST", "/v1/templates", {"name": "python", "from": "base", "layers": [blob]})
        self._fields = {"template": "python"}
        pool = {**self._fields, "preload": modules}
        self._call("PUT", "/v1/projects/default", {"warm": [pool]})

    def run_one(self, command: list[str]) -> tuple[float, int | None]:
        job = {"command": command, **self._fields}
        start = time.perf_counter()
        result = self._call("POST", f"/v1/jobs?wait={TIMEOUT_S}s", job)
        return time.perf_counter() - start, result["exit_code"]

    def run_many(self, command: list[str], count: int) -> float:
        self._reconnect()
        named: dict[str, str] = {}
        start = time.perf_counter()
        for sent in range(0, count, _CHUNK):
            jobs = [{"command": command}] * min(_CHUNK, count - sent)
            named = {"id": self._call("POST", "/v1/jobs/batch", {"jobs": jobs, **named})["id"]}
        batch = self._call("GET", f"/v1/batches/{named['id']}?wait={TIMEOUT_S}s")
        if batch["state"] not in ("succeeded", "failed"):
            raise BenchError(f"mayfly did not finish {count} jobs in {TIMEOUT_S} s: {batch}")
        self._batches = [named["id"]]
        return time.perf_counter() - start

    def run_chain(self, command: list[str], length: int) -> float:
        steps = {f"s{n}": {"needs": [f"s{n - 1}"] if n else []} for n in range(length)}
        return self._run_pipeline(command, steps)

    def run_fan_out(self, command: list[str], width: int) -> float:
        steps = {"each": {"for_each": list(range(width))}, "join": {"needs": ["each"]}}
        return self._run_pipeline(command, steps)

    def count_succeeded(self) -> int:
        batches = (self._call("GET", f"/v1/batches/{name}") for name in self._batches)
        return sum(batch["counts"]["succeeded"] for batch in batches)

    def _run_pipeline(self, command: list[str], steps: object) -> float:
        self._reconnect()
        start = time.perf_counter()
        document = {"defaults": {"command": command}, "steps": steps}
        pipeline = self._call("POST", f"/v1/pipelines?wait={TIMEOUT_S}s&jobs=false", document)
        if pipeline["state"] != "succeeded":
            raise BenchError(f"mayfly's pipeline did not succeed: {pipeline}")
        self._batches = [step["batch"] for step in pipeline["steps"].values()]
        return time.perf_counter() - start

    def _reconnect(self) -> None:
        """The dispatcher may have dropped the connection while the other systems had their turn."""
        self._http.close()
        self._http.connect()

    def _call(self, method: str, path: str, body: object = None) -> Any:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._http.request(method, path, data, self._headers)
        response = self._http.getresponse()
        answer = response.read()
        if response.status not in (200, 201):
            raise BenchError(f"mayfly answered {method} {path} with {response.status}: {answer!r}")
        return json.loads(answer)
