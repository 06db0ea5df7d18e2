"""Sees every attempt from outside its sandbox, whether or not mayfly ever reports it.

A job names its process after a nonce and stops itself. Only the witness lets it go on, so an
attempt that was not seen has done nothing. Before it does, it looks at which others still live.
"""

import contextlib
import dataclasses
import os
import re
import select
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from chaos.history import Start

_LOOK_S = 0.02
_STOPPED_JOB = re.compile(rb"\d+ \(job([0-9a-f]{12})\) T ")


@dataclasses.dataclass(eq=False)
class Hold:
    """Keeps a worker's next attempts stopped, and any later attempt of the same jobs."""

    worker: str
    wanted: int
    prefix: str = ""  # of the jobs' ids
    caught: list[Start] = dataclasses.field(default_factory=list)
    released: set[str] = dataclasses.field(default_factory=set)  # nonces

    def offer(self, start: Start) -> None:
        is_wanted = start.worker == self.worker and start.job.startswith(self.prefix)
        if is_wanted and len(self.caught) < self.wanted:
            self.caught.append(start)

    def keeps(self, start: Start) -> bool:
        return start.nonce not in self.released and any(
            start.job == caught.job for caught in self.caught
        )


@dataclasses.dataclass
class _Process:
    start: Start
    pidfd: int
    is_stopped: bool = True


class Witness:
    def __init__(self, starts: list[Start]) -> None:
        self._starts = starts
        self._living: dict[int, _Process] = {}
        self._holds: list[Hold] = []

    def watch(self, until: threading.Event) -> None:
        while not until.wait(_LOOK_S):
            for name in os.listdir("/proc"):
                if name.isdecimal() and int(name) not in self._living:
                    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                        self._examine(int(name))
            self._take_roll()
            self._let_go()

    @contextlib.contextmanager
    def holding(self, hold: Hold) -> Iterator[None]:
        self._holds.append(hold)
        try:
            yield
        finally:
            self._holds.remove(hold)

    def _examine(self, pid: int) -> None:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
            named = _STOPPED_JOB.match(stat.read(64))
        if not named:
            return
        environment = Path(f"/proc/{pid}/environ").read_text()
        job = re.search(r"\0MAYFLY_JOB_ID=([^\0]+)\0MAYFLY_ATTEMPT=(\d+)\0", environment)
        worker = re.search(r"/(worker-\d+)/mayfly-slot-", Path(f"/proc/{pid}/cgroup").read_text())
        if job and worker:  # Or else it has just been killed.
            now = time.monotonic()
            start = Start(job[1], int(job[2]), named[1].decode(), worker[1], now, now)
            self._living[pid] = _Process(start, os.pidfd_open(pid))
            self._starts.append(start)
            for hold in tuple(self._holds):
                hold.offer(start)

    def _take_roll(self) -> None:
        now = time.monotonic()
        poll = select.poll()
        for process in self._living.values():
            poll.register(process.pidfd, select.POLLIN)
        ended = dict(poll.poll(0))
        for pid, process in list(self._living.items()):
            if process.pidfd in ended:
                os.close(self._living.pop(pid).pidfd)
            else:
                process.start.last_seen = now

    def _let_go(self) -> None:
        holds = tuple(self._holds)
        for process in self._living.values():
            if process.is_stopped and not any(hold.keeps(process.start) for hold in holds):
                process.is_stopped = False
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(process.pidfd, signal.SIGCONT)
