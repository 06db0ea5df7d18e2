"""Batches: any number of jobs, sent in parts."""

import re
import time
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import aclosing

from mayfly._errors import MayflyError
from mayfly._runs import Finite, Trace, new_id, trace_headers
from mayfly._session import Request, encode
from mayfly.types import Batch, Job

PART_JOBS = 1000
PART_BYTES = 2 << 20
PART_S = 1.0  # so that the jobs of a slow source start

Jobs = Iterable[Job] | AsyncIterable[Job]


async def _each(jobs: Jobs) -> AsyncGenerator[Job, None]:
    if isinstance(jobs, AsyncIterable):
        async for job in jobs:
            yield job
    else:
        for job in jobs:
            yield job


async def _parts(id: str, jobs: Jobs) -> AsyncGenerator[tuple[int, list[str]], None]:
    """Lists of jobs as JSON, each with the index of its first."""
    part: list[str] = []
    start, size, due = 0, 0, time.monotonic() + PART_S
    try:
        async for job in _each(jobs):
            part.append(encode({**job, "id": job.get("id") or f"{id}-{start + len(part)}"}))
            size += len(part[-1])
            if len(part) == PART_JOBS or size >= PART_BYTES or time.monotonic() >= due:
                yield start, part
                start, part, size, due = start + len(part), [], 0, time.monotonic() + PART_S
    except Exception as error:
        field = f"jobs[{start + len(part)}]"
        raise MayflyError("invalid", f"{field}: {error!r}", field=field, id=id) from error
    if part:
        yield start, part


def _renumber(error: MayflyError, start: int) -> None:
    """From the index in a part to that in the whole."""

    def shift(text: str) -> str:
        return re.sub(r"(?<=^jobs\[)\d+", lambda index: str(start + int(index[0])), text)

    error.message, error.field = shift(error.message), error.field and shift(error.field)


class AsyncBatches(Finite[Batch]):
    _name = "batches"

    async def _set_intake(self, id: str, intake: str) -> Batch:
        request = self._request("PUT", id)
        request.body = encode({"intake": intake})
        return await self._status(request)

    async def _send(self, id: str, start: int, part: list[str], trace: Trace) -> None:
        body = f'{{"id":{encode(id)},"jobs":[{",".join(part)}]}}'
        request = Request("POST", "jobs/batch", id, headers=trace_headers(trace), body=body)
        request.waits_for_quota = len(part) == 1
        try:
            await self._session.call(request)
            return
        except MayflyError as error:
            if error.status != 429 or request.waits_for_quota:
                _renumber(error, start)
                raise
        # A part is taken whole or not at all, and this one may be larger than the quota.
        half = len(part) // 2
        await self._send(id, start, part[:half], trace)
        await self._send(id, start + half, part[half:], trace)

    async def submit(self, jobs: Jobs, *, id: str | None = None, trace: Trace = None) -> Batch:
        """Sends the jobs as they come. One without an id gets BATCH-INDEX.

        After an error the batch is still open: cancel it, or call again with its `id`.
        """
        id = id or new_id()
        await self._set_intake(id, "open")
        async with aclosing(_parts(id, jobs)) as parts:
            async for start, part in parts:
                if start and (await self.get(id))["intake"] == "stopped":
                    break
                await self._send(id, start, part, trace)
        batch = await self._set_intake(id, "closed")
        # A cancel may have missed the part that was on its way.
        return await self.cancel(id) if batch["intake"] == "stopped" else batch

    async def run(
        self,
        jobs: Jobs,
        *,
        id: str | None = None,
        timeout: float | None = None,
        trace: Trace = None,
    ) -> Batch:
        """Submits, and then waits."""
        batch = await self.submit(jobs, id=id, trace=trace)
        return await self.wait(batch["id"], timeout=timeout)

    async def _steer(self, id: str, verb: str, **query: str) -> Batch:
        request = Request("POST", f"jobs/{verb}", id, {"batch": id, **query})
        async for _ in self._session.pages(request):
            pass
        return await self.get(id)

    async def cancel(self, id: str) -> Batch:
        """Cancels its jobs, and stops a `submit` that is still adding to it."""
        await self._set_intake(id, "stopped")
        return await self._steer(id, "cancel")

    async def retry(self, id: str) -> Batch:
        """Runs each of its failed jobs once more."""
        latest = ""
        async for job in self._list("jobs", batch=id, state="failed", limit=PART_JOBS):
            latest = max(latest, job["finished_at"])
        return await (self._steer(id, "retry", finished_by=latest) if latest else self.get(id))
