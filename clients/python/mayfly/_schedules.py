"""Schedules."""

import datetime
import threading
import time
from collections.abc import AsyncGenerator
from typing import cast

from mayfly._errors import MayflyError
from mayfly._runs import Collection, Trace, trace_headers
from mayfly._session import Session, encode
from mayfly.types import JobResult, PipelineResult, Schedule, ScheduleStatus, ScheduleSummary


class AsyncSchedules(Collection[ScheduleStatus]):
    _name = "schedules"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._lock = threading.Lock()
        self._last_ms = 0

    async def apply(self, schedule: Schedule) -> ScheduleStatus:
        """Makes the schedule, or changes the one of that name."""
        request = self._request("PUT", schedule.get("name", ""))
        request.body = encode(schedule)
        return await self._status(request)

    async def get(self, name: str) -> ScheduleStatus:
        """With its next times and its history."""
        return await self._status(self._request("GET", name))

    def list(self) -> AsyncGenerator[ScheduleSummary, None]:
        return self._list(self._name)

    async def pause(self, name: str) -> ScheduleStatus:
        return await self._status(self._request("POST", name, "pause"))

    async def resume(self, name: str) -> ScheduleStatus:
        return await self._status(self._request("POST", name, "resume"))

    def _now(self) -> datetime.datetime:
        """A run's time makes its id, so no two calls get the same."""
        with self._lock:
            self._last_ms = max(time.time_ns() // 1_000_000, self._last_ms + 1)
            return datetime.datetime.fromtimestamp(self._last_ms / 1000, datetime.timezone.utc)

    async def trigger(
        self, name: str, *, at: datetime.datetime | None = None, trace: Trace = None
    ) -> JobResult | PipelineResult:
        """Submits a run, for now or for `at`. The same `at` is the same run."""
        request = self._request("POST", name, "run", at=(at or self._now()).isoformat())
        request.headers = trace_headers(trace)
        return cast(JobResult | PipelineResult, await self._session.call(request))

    async def delete(self, name: str) -> None:
        # Asked first, since a repeat of the deletion cannot tell a wrong name from its own work.
        await self.get(name)
        try:
            await self._session.call(self._request("DELETE", name))
        except MayflyError as error:
            if error.code != "not_found":
                raise
