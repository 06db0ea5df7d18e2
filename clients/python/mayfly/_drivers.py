"""The two ways to wait. All else is written once, as coroutines that wait only through a driver.

Those of the blocking driver never suspend, so `finish` runs one to its end with no event loop.
"""

import asyncio
import contextlib
import functools
import ssl
import sys
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

import httpx

T = TypeVar("T")
Inner = TypeVar("Inner")
P = ParamSpec("P")


class Driver(Protocol):
    def transport(self, tls: ssl.SSLContext) -> httpx.AsyncBaseTransport: ...
    def gate(self, width: int) -> AbstractAsyncContextManager[None]: ...
    async def sleep(self, seconds: float) -> None: ...
    def detach(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Makes a generator that holds a connection safe to drop halfway, as `break` does."""


class Body(httpx.SyncByteStream, httpx.AsyncByteStream):
    """Blocking chunks that either kind of httpx's transports or responses can read."""

    def __init__(self, chunks: Iterable[bytes], close: Callable[[], None] = lambda: None) -> None:
        self._chunks = chunks
        self._close = close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)

    async def __aiter__(self) -> AsyncGenerator[bytes, None]:
        for chunk in self._chunks:
            yield chunk

    async def aclose(self) -> None:
        self._close()


class AsyncioDriver:
    def transport(self, tls: ssl.SSLContext) -> httpx.AsyncBaseTransport:
        return httpx.AsyncHTTPTransport(verify=tls)

    def gate(self, width: int) -> AbstractAsyncContextManager[None]:
        return asyncio.Semaphore(width)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def detach(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        # A loop that ends closes all generators at once, in which none of them may suspend.
        queue: asyncio.Queue[tuple[T] | Exception | None] = asyncio.Queue(1)

        async def pump() -> None:
            try:
                async with contextlib.aclosing(items):
                    async for item in items:
                        await queue.put((item,))
                await queue.put(None)
            except Exception as error:
                await queue.put(error)

        task = asyncio.create_task(pump())
        try:
            while (news := await queue.get()) is not None:
                if isinstance(news, Exception):
                    raise news
                yield news[0]
        finally:
            task.cancel()


class BlockingDriver:
    def transport(self, tls: ssl.SSLContext) -> httpx.AsyncBaseTransport:
        return _BlockingTransport(tls)

    def gate(self, width: int) -> AbstractAsyncContextManager[None]:
        return _BlockingGate(width)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def detach(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        return items


class _BlockingTransport(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext) -> None:
        self._inner = httpx.HTTPTransport(verify=tls)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = self._inner.handle_request(request)
        assert isinstance(response.stream, httpx.SyncByteStream)
        response.stream = Body(response.stream, response.stream.close)
        return response

    async def aclose(self) -> None:
        self._inner.close()


class _BlockingGate(threading.Semaphore):
    async def __aenter__(self) -> None:
        self.acquire()

    async def __aexit__(self, *_: object) -> None:
        self.release()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    # An event loop that runs in this thread would take our generators for its own, and close them.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    try:
        coroutine.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    finally:
        sys.set_asyncgen_hooks(*hooks)
    coroutine.close()
    raise TypeError("Client cannot await; use AsyncClient")


class Blocking(Generic[Inner]):
    """The blocking face of an object whose driver is the blocking one."""

    def __init__(self, inner: Inner) -> None:
        self._inner = inner


def blocking(
    method: Callable[Concatenate[Inner, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Blocking[Any], P], T]:
    @functools.wraps(method)
    def call(self: Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._inner, *args, **kwargs))

    return call


def iterating(
    method: Callable[Concatenate[Inner, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Blocking[Any], P], Generator[T, None, None]]:
    @functools.wraps(method)
    def call(self: Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = method(self._inner, *args, **kwargs)

        async def step() -> T:
            return await anext(items)

        try:
            with contextlib.suppress(StopAsyncIteration):
                while True:
                    yield finish(step())
        finally:
            finish(items.aclose())

    return call
