"""Waiting for any number of things to end, on a bounded number of connections."""

import contextlib
import math
import random
import threading
import time
from typing import Any

from mayfly._errors import MayflyError
from mayfly._session import Request, Session

FINAL_STATES = ("succeeded", "failed", "cancelled")
MOST_HELD = 128
HOLD_S = 30.0  # less than proxies commonly allow
FIRST_LOOK_S = 0.1
LOOKS_PER_S = 250


class Waits:
    """The server holds the answers of the first waits. The others look, ever less often."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._held = threading.Semaphore(MOST_HELD)
        self._crowd: set[object] = set()

    async def wait(
        self, path: str, id: str, timeout: float | None, first: Request | None = None
    ) -> Any:
        """`first` is a request that answers as a GET of `path` does."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        request, pause_s = first or Request("GET", path, id), FIRST_LOOK_S
        while True:
            request.deadline = deadline
            answer = await self._ask(request)
            if answer["state"] in FINAL_STATES:
                return answer
            if (left_s := deadline - time.monotonic()) <= 0:
                raise MayflyError("timeout", f"still {answer['state']} after {timeout} s", id=id)
            if not request.hold_s:
                await self._pause(min(pause_s * random.uniform(0.5, 1), left_s))
                pause_s = min(2 * pause_s, max(1, len(self._crowd) / LOOKS_PER_S))
            request = Request("GET", path, id)

    async def _ask(self, request: Request) -> Any:
        with contextlib.ExitStack() as stack:
            if self._held.acquire(blocking=False):
                stack.callback(self._held.release)
                request.hold_s = max(min(HOLD_S, request.deadline - time.monotonic()), 0)
            return await self._session.call(request)

    async def _pause(self, seconds: float) -> None:
        self._crowd.add(member := object())
        try:
            await self._session.driver.sleep(seconds)
        finally:
            self._crowd.remove(member)
