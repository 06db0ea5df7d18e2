"""Requests: their connections, their errors, and how they are repeated."""

import contextlib
import dataclasses
import json
import math
import os
import random
import re
import ssl
import time
import urllib.parse
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping
from typing import Any, TypedDict

import httpx

from mayfly._drivers import Body, Driver
from mayfly._errors import MayflyError

MOST_CALLS = 32
MOST_TRANSFERS = 16
MOST_IDLE = 128
CONNECT_S = 10.0
GRACE_S = 10.0  # for the answer to a request that is under way at its deadline
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.1, 5.0
STEADY_S = 5.0

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Options(TypedDict, total=False):
    project: str | None
    ca_file: str | None
    retry_for: float
    read_timeout: float


@dataclasses.dataclass
class Request:
    """One that is safe to send any number of times."""

    method: str
    path: str
    id: str | None = None  # for its errors
    query: dict[str, Any] = dataclasses.field(default_factory=dict)
    headers: dict[str, str] = dataclasses.field(default_factory=dict)
    body: str | None = None
    chunks: Callable[[], Iterable[bytes]] | None = None  # in place of `body`
    hold_s: float = 0
    deadline: float = math.inf
    waits_for_quota: bool = True

    @property
    def target(self) -> str:
        query = {name: value for name, value in self.query.items() if value is not None}
        if self.hold_s:
            query["wait"] = f"{math.ceil(self.hold_s * 1000)}ms"
        return f"/v1/{self.path}{'?' if query else ''}{urllib.parse.urlencode(query, doseq=True)}"


def route(*steps: str) -> str:
    # No escape keeps these three from being folded into another route.
    if odd := {"", ".", ".."}.intersection(steps):
        raise MayflyError("invalid", f"{odd.pop()!r} cannot be an id, or a step of a path")
    return "/".join(urllib.parse.quote(step, safe="") for step in steps)


def headers_of(values: Mapping[str, str | None]) -> dict[str, str]:
    """Checked here, since the error of an HTTP library would show the value."""
    for name, value in values.items():
        if value and not re.fullmatch(r"[ -~\t]+", value.strip()):
            raise MayflyError("invalid", f"the header {name} must be printable ASCII")
    return {name: value.strip() for name, value in values.items() if value}


class _Refusal(Exception):
    def __init__(self, response: httpx.Response) -> None:
        status = response.status_code
        try:
            sent = response.json()["error"]
            code, message, field = sent["code"], sent["message"], sent["field"]
        except (ValueError, LookupError, TypeError):
            code, field = "unavailable" if status >= 500 else "bad_answer", None
            message = f"the answer, with status {status}, is not mayfly's; check the URL"
        self.error = MayflyError(code, message, field=field, status=status)
        after = response.headers.get("Retry-After", "")
        self.after_s = int(after) if after.isdecimal() else 0


class _Outage:
    """A run of failed tries."""

    def __init__(self, driver: Driver, retry_for: float) -> None:
        self._driver = driver
        self._retry_for = retry_for
        self.end()

    def end(self) -> None:
        self._deadline = math.inf
        self._pause_s = FIRST_PAUSE_S

    async def endure(self, request: Request, failure: _Refusal | httpx.TransportError) -> None:
        """Returns when it is time for the next try, or else raises."""
        pause_s = self._pause_s * random.uniform(0.5, 1)
        if isinstance(failure, _Refusal):
            error, pause_s = failure.error, pause_s + failure.after_s
            status = error.status or 0
            may_pass = status >= 500 or (status == 429 and request.waits_for_quota)
        else:
            cause = str(failure) or type(failure).__name__
            error = MayflyError("unreachable", f"{request.method} {request.target}: {cause}")
            may_pass = not re.search("CERTIFICATE_VERIFY_FAILED|WRONG_VERSION_NUMBER", cause)
        now = time.monotonic()
        self._deadline = min(self._deadline, now + self._retry_for, request.deadline)
        if not may_pass or now + pause_s > self._deadline:
            error.id = request.id
            raise error from None
        self._pause_s = min(2 * self._pause_s, LONGEST_PAUSE_S)
        await self._driver.sleep(pause_s)


def _base_url(url: str | None) -> str:
    if not url or not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):
        message = "set MAYFLY_URL, or pass url: http:// or https://, with no password or query"
        raise MayflyError("invalid", message)
    return url.rstrip("/")


class Session:
    def __init__(
        self,
        driver: Driver,
        url: str | None,
        api_key: str | None,
        *,
        project: str | None = None,
        ca_file: str | None = None,
        retry_for: float = 60,
        read_timeout: float = 60,
    ) -> None:
        self.url = _base_url(url or os.environ.get("MAYFLY_URL"))
        if not (key := api_key or os.environ.get("MAYFLY_API_KEY")):
            raise MayflyError("invalid", "set MAYFLY_API_KEY, or pass api_key")
        project = project or os.environ.get("MAYFLY_PROJECT")
        self._headers = headers_of({"Authorization": f"Bearer {key}", "Mayfly-Project": project})
        if self.url.startswith("https:"):
            ca_file = ca_file or os.environ.get("MAYFLY_CA_FILE")
            self._tls = ssl.create_default_context(cafile=ca_file)
        else:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # reads no authorities
        self.driver = driver
        self.transfers = driver.gate(MOST_TRANSFERS)
        self._calls = driver.gate(MOST_CALLS)
        self._retry_for = retry_for
        self._read_timeout = read_timeout
        # Each has one connection: a pool for all would look through them all at every request.
        self._idle: list[httpx.AsyncBaseTransport] = []
        self._most_idle = MOST_IDLE
        self._pid = os.getpid()

    async def close(self) -> None:
        self._most_idle = 0
        while self._idle:
            await self._idle.pop().aclose()

    def _build(self, request: Request) -> httpx.Request:
        left_s = max(request.deadline - time.monotonic(), 0) + GRACE_S
        silence_s = min(request.hold_s + self._read_timeout, left_s)
        timeout = {"connect": CONNECT_S, "read": silence_s, "write": silence_s}
        built = httpx.Request(
            request.method,
            self.url + request.target,
            headers=self._headers | request.headers,
            content=request.body,
            extensions={"timeout": timeout},
        )
        if request.chunks:
            built.stream = Body(request.chunks())
        return built

    def _take_transport(self) -> httpx.AsyncBaseTransport:
        # On a connection from before a fork, one process would get another's answers.
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return self.driver.transport(self._tls)

    @contextlib.asynccontextmanager
    async def _try(self, request: Request) -> AsyncIterator[httpx.Response]:
        """A bare transport follows no redirect, so the key goes nowhere else."""
        transport = self._take_transport()
        is_reusable = False
        try:
            response = await transport.handle_async_request(self._build(request))
            async with contextlib.aclosing(response):
                if not response.is_success:
                    await response.aread()
                    raise _Refusal(response)
                yield response
            is_reusable = True
        finally:
            if is_reusable and len(self._idle) < self._most_idle:
                self._idle.append(transport)
            else:
                await transport.aclose()

    async def call(self, request: Request) -> Any:
        """The JSON of the answer. Requests that take long are bounded by their callers."""
        outage = _Outage(self.driver, self._retry_for)
        gate = contextlib.nullcontext() if request.hold_s or request.chunks else self._calls
        while True:
            try:
                async with gate, self._try(request) as response:
                    body = await response.aread()
                    try:
                        return json.loads(body)
                    except ValueError:
                        raise _Refusal(response) from None
            except (_Refusal, httpx.TransportError) as failure:
                await outage.endure(request, failure)

    async def pages(self, request: Request) -> AsyncGenerator[Any, None]:
        while True:
            page = await self.call(request)
            yield page
            if page["cursor"] is None:
                return
            request.query["cursor"] = page["cursor"]

    async def stream(
        self, resume: Callable[[int], Request | None], *, may_be_quiet: bool = False
    ) -> AsyncGenerator[bytes, None]:
        """`resume` is told how many bytes have come, and asks for the rest if there is any."""
        outage = _Outage(self.driver, self._retry_for)
        offset = 0
        while request := resume(offset):
            opened = math.inf
            try:
                async with self._try(request) as response:
                    opened = time.monotonic()
                    async for chunk in response.aiter_bytes():
                        outage.end()
                        offset += len(chunk)
                        yield chunk
                return
            except (_Refusal, httpx.TransportError) as failure:
                if may_be_quiet and time.monotonic() - opened >= min(STEADY_S, self._read_timeout):
                    outage.end()
                await outage.endure(request, failure)
