"""A pseudo-terminal, for what a command draws on one."""

import os
import select
import time
from typing import Self

_TIMEOUT_S = 60


class Terminal:
    """Give `fd` to a child as one of its streams."""

    def __init__(self) -> None:
        self._ours, self.fd = os.openpty()
        self.shown = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._ours)
        os.close(self.fd)

    def type(self, keys: bytes) -> None:
        os.write(self._ours, keys)

    def wait_for(self, text: bytes) -> None:
        deadline = time.monotonic() + _TIMEOUT_S
        while text not in self.shown:
            ready, _, _ = select.select([self._ours], [], [], max(deadline - time.monotonic(), 0))
            assert ready, f"no {text!r} in {self.shown[-2000:]!r}"
            self.shown += os.read(self._ours, 65536)
