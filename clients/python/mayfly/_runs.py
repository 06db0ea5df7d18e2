"""What jobs, pipelines and batches have in common."""

import secrets
import time
from collections.abc import AsyncGenerator, Mapping
from typing import Any, ClassVar, Generic, TypeVar, cast

from mayfly._errors import MayflyError
from mayfly._session import Request, Session, encode, headers_of, route
from mayfly._waiting import Waits

Document = TypeVar("Document", bound=Mapping[str, Any])
Status = TypeVar("Status")

Trace = Mapping[str, str] | None

_ID_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"


def new_id() -> str:
    """As the server makes them: the time in ms and 80 random bits, so they sort by age."""
    number = time.time_ns() // 1_000_000 << 80 | secrets.randbits(80)
    return "".join(_ID_DIGITS[number >> shift & 31] for shift in range(125, -1, -5))


def trace_headers(trace: Trace) -> dict[str, str]:
    return (
        headers_of({name: trace.get(name) for name in ("traceparent", "tracestate")})
        if trace
        else {}
    )


class Collection(Generic[Status]):
    _name: ClassVar[str]

    def __init__(self, session: Session) -> None:
        self._session = session

    def _request(self, method: str, id: str, *steps: str, **query: Any) -> Request:
        return Request(method, route(self._name, id, *steps), id, query)

    async def _status(self, request: Request) -> Status:
        return cast(Status, await self._session.call(request))

    async def _list(
        self, name: str, labels: Mapping[str, str] | None = None, **query: Any
    ) -> AsyncGenerator[Any, None]:
        query["label"] = [f"{key}={value}" for key, value in (labels or {}).items()]
        async for page in self._session.pages(Request("GET", name, query=query)):
            for entry in page[name]:
                yield entry


class Finite(Collection[Status]):
    """Of things that end."""

    def __init__(self, session: Session, waits: Waits) -> None:
        super().__init__(session)
        self._waits = waits

    async def get(self, id: str) -> Status:
        """How it stands now."""
        return await self._status(self._request("GET", id))

    async def wait(self, id: str, *, timeout: float | None = None) -> Status:
        """How it ended. After `timeout` seconds this raises, and the work goes on."""
        return await self._wait(id, timeout)

    async def _wait(self, id: str, timeout: float | None, first: Request | None = None) -> Status:
        return cast(Status, await self._waits.wait(route(self._name, id), id, timeout, first))


class Runs(Finite[Status], Generic[Document, Status]):
    """Of jobs, or of pipelines."""

    def _submission(self, document: Document, trace: Trace) -> Request:
        id = document.get("id") or new_id()
        body = encode({**document, "id": id})
        return Request("POST", self._name, id, headers=trace_headers(trace), body=body)

    async def submit(self, document: Document, /, *, trace: Trace = None) -> Status:
        """Returns once it is safely queued."""
        return await self._status(self._submission(document, trace))

    async def run(
        self, document: Document, /, *, timeout: float | None = None, trace: Trace = None
    ) -> Status:
        """Submits and waits. A failure is returned, not raised: look at `state`."""
        first = self._submission(document, trace)
        return await self._wait(str(first.id), timeout, first)

    async def cancel(self, id: str) -> Status:
        """Asks it to stop, without waiting until it has."""
        return await self._status(self._request("POST", id, "cancel"))

    async def retry(self, id: str) -> Status:
        """Runs it once more, if it failed or was cancelled."""
        last = await self._session.call(self._request("GET", id))
        if not last["finished_at"]:
            raise MayflyError("conflict", f"it cannot be retried: it is {last['state']}", id=id)
        request = self._request("POST", id, "retry", finished_by=last["finished_at"])
        return await self._status(request)
