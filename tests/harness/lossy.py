"""A proxy that passes every request on, and loses or cuts the answers that it is told to."""

import re
import threading
from collections.abc import Callable

from harness.switchboard import Switchboard
from services.ports import HOST


class Lossy(Switchboard):
    request_queue_size = 256

    def __init__(self, url: str) -> None:
        super().__init__(int(url.rpartition(":")[2]))
        self.url = f"http://{HOST}:{self.port}"
        self.requests: list[str] = []
        self.before_passing = self._watch
        self._connection = threading.local()
        self.lose("$^")

    def lose(
        self, pattern: str, times: int = 1, *, past: int = 0, then: Callable[[], object] = tuple
    ) -> None:
        """Breaks off answers to "METHOD TARGET"s that match, once `past` bytes are through."""
        self._pattern, self._past, self._then = pattern, past, then
        self.left = times

    def count(self, pattern: str) -> int:
        return sum(bool(re.match(pattern, request)) for request in self.requests)

    def _watch(self, data: bytes) -> None:
        here = self._connection
        if start := re.match(rb"([A-Z]+ /\S*) HTTP/1\.1\r\n", data):
            here.request, here.passed = start[1].decode(), None
            self.requests.append(here.request)
        elif data.startswith(b"HTTP/1.1 "):
            here.passed = 0
        if here.passed is None:
            return
        if here.passed >= self._past and self.left and re.match(self._pattern, here.request):
            self.left -= 1
            self._then()
            raise ConnectionError
        here.passed += len(data)
