"""A client for the HTTP API that hides nothing: tests see statuses, headers and exact bytes."""

import contextlib
import dataclasses
import datetime
import http.client
import json
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, ClassVar

from harness.waiting import wait_until

if TYPE_CHECKING:  # The benchmark lacks its packages.
    from harness.contract import Contract

Json = dict[str, Any]
Body = bytes | IO[bytes] | Iterable[bytes] | Json | list[Any] | None

FINAL_STATES = ("succeeded", "failed", "cancelled")
_TIMEOUT_S = 150


@dataclasses.dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)

    def expect(self, *statuses: int) -> "Response":
        assert self.status in statuses, f"HTTP {self.status}, not {statuses}: {self.body[:2000]!r}"
        return self

    def error(self, status: int) -> Json:
        """The body's `error`, of an answer that must have this status."""
        return dict(self.expect(status).json()["error"])


@dataclasses.dataclass(frozen=True)
class Api:
    """Safe to share between threads: each request has a connection of its own."""

    url: str
    key: str | None
    project: str | None = None

    # If it is set, every answer that is read whole must keep to it.
    contract: ClassVar["Contract | None"] = None

    @contextlib.contextmanager
    def stream(
        self,
        method: str,
        path: str,
        body: Body = None,
        headers: Mapping[str, str] | None = None,
        **query: object,
    ) -> Iterator[http.client.HTTPResponse]:
        """Yields the response unread. A dict or list is sent as JSON, and `path` as it is."""
        if query:
            path += "?" + urllib.parse.urlencode(query, doseq=True)
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        authorization = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        authorization |= {"Mayfly-Project": self.project} if self.project else {}
        address = urllib.parse.urlsplit(self.url).netloc
        connection = http.client.HTTPConnection(address, timeout=_TIMEOUT_S, blocksize=1 << 20)
        with contextlib.closing(connection):
            connection.connect()
            # A server may refuse a request, and stop reading, before the body has all been sent.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, path, data, authorization | dict(headers or {}))
            with connection.getresponse() as response:
                yield response

    def request(
        self,
        method: str,
        path: str,
        body: Body = None,
        headers: Mapping[str, str] | None = None,
        **query: object,
    ) -> Response:
        with self.stream(method, path, body, headers, **query) as response:
            answer = Response(response.status, response.headers, response.read())
        # A request for another host is a preview's, whatever its path.
        if self.contract and "Host" not in (headers or {}):
            media_type = answer.headers.get_content_type()
            self.contract.check(method, path, answer.status, media_type, answer.body)
        return answer

    def get(self, path: str, headers: Mapping[str, str] | None = None, **query: object) -> Response:
        return self.request("GET", path, None, headers, **query)

    def post(self, path: str, body: Body = None, **query: object) -> Response:
        return self.request("POST", path, body, None, **query)

    def put(self, path: str, body: Body = None, **query: object) -> Response:
        return self.request("PUT", path, body, None, **query)

    def delete(self, path: str) -> Response:
        return self.request("DELETE", path)

    def apply_project(self, name: str, **settings: object) -> "Api":
        """Makes or changes a project, and returns this client turned to it."""
        self.put(f"/v1/projects/{name}", settings).expect(200, 201)
        return dataclasses.replace(self, project=name)

    def with_new_key(self, scope: str = "admin", **fields: object) -> "Api":
        made = self.post("/v1/keys", {"scope": scope, **fields}).expect(201)
        return Api(self.url, made.json()["key"])

    def set_secret(self, name: str, value: str) -> None:
        self.put(f"/v1/secrets/{name}", {"value": value}).expect(200, 201)

    def submit(self, command: str | list[str] | None, **fields: object) -> str:
        """Submits a job and returns its id."""
        job = {"command": command, **fields}
        return str(self.post("/v1/jobs", job).expect(200, 201).json()["id"])

    def run(self, command: str | list[str] | None, wait: str = "60s", **fields: object) -> Json:
        """Submits a job and returns its result, which is final but may be a failure."""
        job = {"command": command, **fields}
        return _final(self.post("/v1/jobs", job, wait=wait).expect(200, 201))

    def job(self, job_id: str) -> Json:
        return dict(self.get(f"/v1/jobs/{job_id}").expect(200).json())

    def wait(self, job_id: str, wait: str = "60s") -> Json:
        return _final(self.get(f"/v1/jobs/{job_id}", wait=wait).expect(200))

    def wait_running(self, job_id: str) -> None:
        wait_until(lambda: self.job(job_id)["state"] != "queued", f"{job_id} to start")
        job = self.job(job_id)
        assert job["state"] == "running", job

    def wait_log(self, job_id: str, text: str) -> None:
        """Waits until the latest attempt has written this to stdout."""
        wait_until(lambda: text.encode() in self.logs(job_id), f"{job_id} to print {text!r}")

    def attempts(self, job_id: str) -> list[Json]:
        return list(self.get(f"/v1/jobs/{job_id}/attempts").expect(200).json()["attempts"])

    def cancel(self, job_id: str, **query: object) -> Json:
        return dict(self.post(f"/v1/jobs/{job_id}/cancel", None, **query).expect(200).json())

    def retry(self, job_id: str, **query: object) -> Json:
        return dict(self.post(f"/v1/jobs/{job_id}/retry", None, **query).expect(200).json())

    def queue(self, name: str) -> Json:
        return dict(self.get(f"/v1/queues/{name}").expect(200).json())

    def run_all(self, jobs: Iterable[Json]) -> list[Json]:
        """Runs the jobs side by side and returns their final results, in order."""
        batch = self.submit_batch(jobs)
        self.wait_batch(batch["id"])
        return [self.job(job["id"]) for job in batch["jobs"]]

    def submit_batch(self, jobs: Iterable[Json], **fields: object) -> Json:
        return dict(self.post("/v1/jobs/batch", {"jobs": list(jobs), **fields}).expect(201).json())

    def wait_batch(self, batch_id: str, wait: str = "120s") -> Json:
        return _final(self.get(f"/v1/batches/{batch_id}", wait=wait).expect(200))

    def logs(self, job_id: str, stream: str = "stdout", **query: object) -> bytes:
        return self.get(f"/v1/jobs/{job_id}/logs", None, stream=stream, **query).expect(200).body

    def output(self, job_id: str, path: str) -> bytes:
        return self.get(f"/v1/jobs/{job_id}/outputs/{urllib.parse.quote(path)}").expect(200).body

    def put_blob(self, content: bytes | IO[bytes] | Iterable[bytes]) -> str:
        """Uploads the content and returns its "sha256:..." name."""
        return str(self.request("PUT", "/v1/blobs", content).expect(201).json()["blob"])


def seconds(timestamp: str) -> float:
    """One of the API's times, as time.time() counts."""
    return datetime.datetime.fromisoformat(timestamp).timestamp()


def ending(result: Json) -> tuple[str, str | None, int]:
    return result["state"], result["reason"], result["attempt"]


def most_at_once(results: list[Json]) -> int:
    return max(
        sum(other["started_at"] <= one["started_at"] < other["finished_at"] for other in results)
        for one in results
    )


def _final(response: Response) -> Json:
    document = dict(response.json())
    assert document["state"] in FINAL_STATES, f"not final in time: {document}"
    return document
