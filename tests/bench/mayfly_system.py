"""mayfly as `make fleet` runs it: Kafka, Redis, MinIO, a dispatcher and two workers."""

import contextlib
import http.client
import io
import json
import tarfile
import time
from pathlib import Path
from typing import Any

from bench.system import TIMEOUT_S, BenchError, Outputs, Server
from services.backends import running_backends
from services.fleet import Fleet, settings_from_env
from services.paths import RELEASE_BIN

_WORKERS = 2
# Workers start on the first chunk while the next is being sent.
_CHUNK = 500
_QUEUE = "/v1/queues/default"


class MayflySystem(Server):
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        super().__init__(folder, stack)
        services = stack.enter_context(running_backends(folder)).services
        fleet = Fleet(folder, RELEASE_BIN, services, _WORKERS, **settings_from_env())
        stack.callback(fleet.stop)
        fleet.start()
        self.url, self.api_key = fleet.url, fleet.api_key
        self._headers = {"Authorization": f"Bearer {fleet.api_key}"}
        self._http = http.client.HTTPConnection(fleet.dispatcher.address, timeout=TIMEOUT_S + 10)
        stack.callback(self._http.close)
        self._batches: list[str] = []
        self._jobs: list[dict[str, str]] = []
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
        return self._run_batch({"command": command}, count)

    def add_input(self, data: bytes) -> None:
        self._reconnect()
        self._blob = self._call("PUT", "/v1/blobs", data)["blob"]

    def run_with_files(self, command: list[str], count: int) -> float:
        job = {"command": command, "inputs": {"input": {"blob": self._blob}}}
        return self._run_batch(job, count)

    def fetch_outputs(self) -> list[Outputs]:
        return [_unpack(self._fetch("GET", f"/v1/jobs/{job['id']}/outputs")) for job in self._jobs]

    def only_take_submits(self) -> None:
        self._reconnect()
        self._call("POST", f"{_QUEUE}/pause")

    def count_waiting(self) -> int:
        self._reconnect()
        return int(self._call("GET", _QUEUE)["waiting"])

    def _run_batch(self, job: object, count: int) -> float:
        self._reconnect()
        self._jobs = []
        named: dict[str, str] = {}
        start = time.perf_counter()
        for sent in range(0, count, _CHUNK):
            jobs = [job] * min(_CHUNK, count - sent)
            answer = self._call("POST", "/v1/jobs/batch", {"jobs": jobs, **named})
            named = {"id": answer["id"]}
            self._jobs += answer["jobs"]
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
        return json.loads(self._fetch(method, path, body))

    def _fetch(self, method: str, path: str, body: object = None) -> bytes:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._http.request(method, path, data, self._headers)
        response = self._http.getresponse()
        answer = response.read()
        if response.status not in (200, 201):
            raise BenchError(f"mayfly answered {method} {path} with {response.status}: {answer!r}")
        return answer


def _unpack(data: bytes) -> Outputs:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {each.name: file.read() for each in archive if (file := archive.extractfile(each))}
