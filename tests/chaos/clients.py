"""Clients that submit jobs, follow them, and write down what they are told."""

import dataclasses
import hashlib
import http.client
import itertools
import queue
import threading
import time
from collections.abc import Sequence
from http import HTTPStatus

from chaos import workload
from chaos.history import Download, Final, History, Job
from harness.api import FINAL_STATES, Api, Json, Response
from services.process import ServiceError

_PATIENCE_S = 120
_PAUSE_S = 0.1


def final_of(result: Json) -> Final:
    outputs = tuple((file["path"], file["size"], file["sha256"]) for file in result["outputs"])
    fields = (result[name] for name in ("state", "reason", "exit_code", "attempt", "stdout"))
    state, reason, exit_code, attempt, stdout = fields
    return Final(state, reason, exit_code, attempt, stdout, outputs)


class Clients:
    """Safe to share between threads."""

    def __init__(self, apis: Sequence[Api], history: History) -> None:
        self._apis = itertools.cycle(apis)
        self._tenant_key = apis[0].apply_project(workload.TENANT).with_new_key("submit").key
        self._history = history
        self._unfinished: queue.SimpleQueue[tuple[Job, float]] = queue.SimpleQueue()
        self.finished_at: dict[str, float] = {}

    def submit(self, jobs: Sequence[Job]) -> None:
        """Sends them, as one job, a batch or a pipeline, until they are acknowledged."""
        first, documents = jobs[0], [workload.document(job) for job in jobs]
        if first.pipeline:
            self._call(first, "/v1/pipelines", workload.pipeline_document(jobs)).expect(200, 201)
        elif len(jobs) == 1:
            # With any wait at all, the job may have a head start.
            self._call(first, "/v1/jobs?wait=1ms", documents[0]).expect(200, 201)
        else:
            self._call(first, "/v1/jobs/batch", {"jobs": documents}).expect(201)
        self._history.acknowledged.extend(jobs)
        for job in jobs:
            self._unfinished.put((job, time.monotonic() + _PAUSE_S))

    def follow(self, until: threading.Event) -> None:
        """Asks after each job until it is final: soon, so that a later change of mind shows."""
        while not until.is_set():
            try:
                job, due = self._unfinished.get(timeout=_PAUSE_S)
            except queue.Empty:
                continue
            time.sleep(max(0, due - time.monotonic()))
            if final := self._read(job):
                self._history.answers.append((job.id, final))
                self.finished_at[job.id] = time.monotonic()
            else:
                time.sleep(_PAUSE_S / 10)
                self._unfinished.put((job, time.monotonic() + 3 * _PAUSE_S))

    def await_finals(self, quiet_s: float) -> None:
        """Returns when all are final, or none has become so for `quiet_s`."""
        count, deadline = -1, 0.0
        while len(self.finished_at) < len(self._history.acknowledged):
            if len(self.finished_at) > count:
                count, deadline = len(self.finished_at), time.monotonic() + quiet_s
            if time.monotonic() > deadline:
                return
            time.sleep(_PAUSE_S)

    def await_final(self, job: Job) -> None:
        """Past the followers, whose round may be long."""
        deadline = time.monotonic() + _PATIENCE_S
        while not self._read(job, wait="1s"):
            if time.monotonic() > deadline:
                raise ServiceError(f"{job.id} did not end in {_PATIENCE_S} s")
            time.sleep(_PAUSE_S)

    def read_last(self, job: Job) -> None:
        if job.pipeline and job.pipeline not in self._history.pipeline_states:
            pipeline = self._call(job, f"/v1/pipelines/{job.pipeline}").json()
            self._history.pipeline_states[job.pipeline] = pipeline.get("state")
        if final := self._read(job):
            self._history.last_answers[job.id] = final
            if final.attempt > 1:
                answer = self._call(job, f"/v1/jobs/{job.id}/attempts")
                attempts = answer.json().get("attempts", [])
                self._history.recorded_attempts[job.id] = [each["attempt"] for each in attempts]

    def _read(self, job: Job, **query: str) -> Final | None:
        """None also for a job that is unknown, as it is for a moment after Redis has gone back."""
        path = f"/v1/jobs/{job.id}"
        result = self._call(job, path, None, **query).expect(200, 404).json()
        if result.get("state") not in FINAL_STATES:
            return None
        file = self._digest(job, f"{path}/outputs/data") if job.file_bytes else None
        log = self._digest(job, f"{path}/logs", stream="stderr") if job.log_bytes else None
        # What was fetched is only the final job's if the job was still final afterwards.
        if (file or log) and self._call(job, path).json() != result:
            self._history.answers.append((job.id, final_of(result)))
            return None
        self._history.downloads.append((job.id, Download(file, log)))
        return final_of(result)

    def _digest(self, job: Job, path: str, **query: str) -> str:
        answer = self._call(job, path, None, **query)
        if answer.status != HTTPStatus.OK:
            return f"HTTP {answer.status}"
        return hashlib.sha256(answer.body).hexdigest()

    def _call(self, job: Job, path: str, body: Json | None = None, **query: str) -> Response:
        """In the job's project. Tries the dispatchers in turn, for a whole answer with no 5xx."""
        method = "POST" if body else "GET"
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            api = next(self._apis)
            if job.project == workload.TENANT:
                api = dataclasses.replace(api, key=self._tenant_key)
            try:
                answer = api.request(method, path, body, None, **query)
                if answer.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                    return answer
                failure = repr(answer.body)
            except (OSError, http.client.HTTPException) as error:
                failure = repr(error)
            if time.monotonic() > deadline:
                raise ServiceError(f"{method} {path} failed for {_PATIENCE_S} s: {failure}")
            time.sleep(_PAUSE_S)
