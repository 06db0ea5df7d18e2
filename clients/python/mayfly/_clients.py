"""The client, and its blocking face."""

import functools
import os
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import ClassVar

from typing_extensions import Self, Unpack

from mayfly._batches import AsyncBatches
from mayfly._drivers import AsyncioDriver, Blocking, BlockingDriver, Driver, blocking, iterating
from mayfly._events import Event, listen
from mayfly._files import read_chunks, size_of
from mayfly._jobs import AsyncJobs, AsyncPipelines
from mayfly._schedules import AsyncSchedules
from mayfly._session import Options, Request, Session
from mayfly._waiting import Waits


class AsyncClient:
    """For asyncio, on one event loop. What is left out comes from MAYFLY_URL and the like."""

    _driver: ClassVar[Driver] = AsyncioDriver()

    def __init__(
        self, url: str | None = None, api_key: str | None = None, **options: Unpack[Options]
    ) -> None:
        self._session = session = Session(self._driver, url, api_key, **options)
        waits = Waits(session)
        self.jobs = AsyncJobs(session, waits)
        self.batches = AsyncBatches(session, waits)
        self.pipelines = AsyncPipelines(session, waits)
        self.schedules = AsyncSchedules(session)

    async def upload(self, source: str | os.PathLike[str] | bytes) -> str:
        """Stores the file at a path, or the bytes. Returns the name for an input's `blob`."""
        request = Request("PUT", "blobs")
        if isinstance(source, bytes):
            size, request.chunks = len(source), lambda: [source]
        else:
            size = size_of(Path(source))
            request.chunks = functools.partial(read_chunks, Path(source), size)
        request.headers["Content-Length"] = str(size)
        async with self._session.transfers:
            return str((await self._session.call(request))["blob"])

    def events(self, *, after: str | None = None) -> AsyncGenerator[Event, None]:
        """The project's events without end: from when iterating starts, or after that id."""
        return self._session.driver.detach(listen(self._session, after))

    async def close(self) -> None:
        """Closes its connections, each as soon as it is idle."""
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Unsuspending(AsyncClient):
    _driver = BlockingDriver()


class Jobs(Blocking[AsyncJobs]):
    submit = blocking(AsyncJobs.submit)
    run = blocking(AsyncJobs.run)
    get = blocking(AsyncJobs.get)
    wait = blocking(AsyncJobs.wait)
    cancel = blocking(AsyncJobs.cancel)
    retry = blocking(AsyncJobs.retry)
    list = iterating(AsyncJobs.list)
    attempts = blocking(AsyncJobs.attempts)
    logs = iterating(AsyncJobs.logs)
    log_bytes = iterating(AsyncJobs.log_bytes)
    read = blocking(AsyncJobs.read)
    download = blocking(AsyncJobs.download)
    link = blocking(AsyncJobs.link)


class Batches(Blocking[AsyncBatches]):
    submit = blocking(AsyncBatches.submit)
    run = blocking(AsyncBatches.run)
    get = blocking(AsyncBatches.get)
    wait = blocking(AsyncBatches.wait)
    cancel = blocking(AsyncBatches.cancel)
    retry = blocking(AsyncBatches.retry)


class Pipelines(Blocking[AsyncPipelines]):
    submit = blocking(AsyncPipelines.submit)
    run = blocking(AsyncPipelines.run)
    get = blocking(AsyncPipelines.get)
    wait = blocking(AsyncPipelines.wait)
    cancel = blocking(AsyncPipelines.cancel)
    retry = blocking(AsyncPipelines.retry)
    list = iterating(AsyncPipelines.list)


class Schedules(Blocking[AsyncSchedules]):
    apply = blocking(AsyncSchedules.apply)
    get = blocking(AsyncSchedules.get)
    list = iterating(AsyncSchedules.list)
    pause = blocking(AsyncSchedules.pause)
    resume = blocking(AsyncSchedules.resume)
    trigger = blocking(AsyncSchedules.trigger)
    delete = blocking(AsyncSchedules.delete)


class Client(Blocking[AsyncClient]):
    """Blocks, and is safe to share between threads. What is left out comes from the environment."""

    def __init__(
        self, url: str | None = None, api_key: str | None = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(_Unsuspending(url, api_key, **options))
        self.jobs = Jobs(self._inner.jobs)
        self.batches = Batches(self._inner.batches)
        self.pipelines = Pipelines(self._inner.pipelines)
        self.schedules = Schedules(self._inner.schedules)

    upload = blocking(AsyncClient.upload)
    events = iterating(AsyncClient.events)
    close = blocking(AsyncClient.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
