"""Jobs, with their logs and outputs, and pipelines."""

import codecs
import hashlib
import os
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Literal, TypedDict, cast

from typing_extensions import Unpack

from mayfly._errors import MayflyError
from mayfly._files import Folder, Reader, check_output, unpack
from mayfly._runs import Runs
from mayfly._session import Request, encode
from mayfly._waiting import FINAL_STATES
from mayfly.types import (
    Job,
    JobResult,
    JobState,
    JobSummary,
    Link,
    Output,
    Pipeline,
    PipelineResult,
    PipelineSummary,
)

PAGE = 1000


class LogOptions(TypedDict, total=False):
    follow: bool
    stream: Literal["stdout", "stderr"]
    lane: str
    attempt: int


class AsyncPipelines(Runs[Pipeline, PipelineResult]):
    _name = "pipelines"

    def list(
        self, *, state: JobState | None = None, labels: Mapping[str, str] | None = None
    ) -> AsyncGenerator[PipelineSummary, None]:
        """All that match, newest first, fetched a page at a time."""
        return self._list(self._name, labels, state=state, limit=PAGE)


class AsyncJobs(Runs[Job, JobResult]):
    _name = "jobs"

    async def attempts(self, id: str) -> list[JobResult]:
        """Each attempt that has ended, oldest first."""
        answer = await self._session.call(self._request("GET", id, "attempts"))
        return cast(list[JobResult], answer["attempts"])

    async def logs(self, id: str, **options: Unpack[LogOptions]) -> AsyncGenerator[str, None]:
        """A log as pieces of text. With `follow`, as it is written and through later attempts."""
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        async with aclosing(self.log_bytes(id, **options)) as chunks:
            async for chunk in chunks:
                if text := decode(chunk):
                    yield text
        if text := decode(b"", True):
            yield text

    def log_bytes(self, id: str, **options: Unpack[LogOptions]) -> AsyncGenerator[bytes, None]:
        """As `logs`, byte for byte."""
        return self._session.driver.detach(self._log_bytes(id, options))

    async def _log_bytes(self, id: str, options: LogOptions) -> AsyncGenerator[bytes, None]:
        follow, chosen = options.get("follow", False), options.get("attempt")
        goes_on = follow and not chosen
        job = await self.get(id)
        # Always by number, or a resumed answer could be of another attempt.
        attempt = chosen or job["attempt"] + (follow and job["state"] == "queued")

        def resume(offset: int) -> Request:
            place = {"follow": "true" if follow else None, "attempt": attempt, "offset": offset}
            return self._request("GET", id, "logs", **{**options, **place})

        while attempt:
            try:
                async with aclosing(self._session.stream(resume, may_be_quiet=follow)) as chunks:
                    async for chunk in chunks:
                        yield chunk
            except MayflyError as error:
                # The job may have ended before this attempt could start.
                if not (goes_on and error.code == "not_found" and error.field != "lane"):
                    raise
            if not goes_on:
                return
            job = await self.get(id)
            if job["state"] in FINAL_STATES and job["attempt"] <= attempt:
                return
            attempt += 1

    async def _outputs(self, id: str, path: str | None) -> list[Output]:
        job = await self.get(id)
        if job["state"] not in FINAL_STATES:
            raise MayflyError("conflict", f"it has no outputs yet: it is {job['state']}", id=id)
        outputs = [output for output in job["outputs"] if path in (None, output["path"])]
        if path is not None and not outputs:
            raise MayflyError("not_found", f"it has no output {path!r}", id=id)
        return outputs

    def _fetch(self, id: str, output: Output | None) -> AsyncGenerator[bytes, None]:
        """That file, or the archive of all."""
        request = self._request("GET", id, "outputs", *output["path"].split("/") if output else ())

        def resume(offset: int) -> Request | None:
            request.headers = {"Range": f"bytes={offset}-"} if offset else {}
            return None if output and offset >= output["size"] else request

        return self._session.stream(resume)

    async def read(self, id: str, path: str) -> bytes:
        """One output, in memory."""
        [output] = await self._outputs(id, path)
        async with self._session.transfers:
            content = b"".join([chunk async for chunk in self._fetch(id, output)])
        check_output(id, output, hashlib.sha256(content).hexdigest())
        return content

    async def download(
        self, id: str, folder: str | os.PathLike[str], *, path: str | None = None
    ) -> list[Path]:
        """Saves all outputs, or the one at `path`, below `folder`. Returns where they are."""
        outputs = await self._outputs(id, path)
        target = Folder(Path(folder), id)
        only = outputs[0] if path else None
        async with self._session.transfers, aclosing(self._fetch(id, only)) as chunks:
            if only:
                await target.save(only, chunks)
            else:
                await unpack(Reader(chunks), outputs, target)
        return [target.root / output["path"] for output in outputs]

    async def link(self, id: str, *, path: str | None = None, expires: str = "1h") -> Link:
        """A URL that needs no key, of one output or of a tar archive of all."""
        request = self._request("POST", id, "links")
        request.body = encode({"expires": expires} | ({} if path is None else {"path": path}))
        return cast(Link, await self._session.call(request))

    def list(
        self,
        *,
        state: JobState | None = None,
        queue: str | None = None,
        batch: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> AsyncGenerator[JobSummary, None]:
        """All that match, newest first, fetched a page at a time."""
        return self._list(self._name, labels, state=state, queue=queue, batch=batch, limit=PAGE)
