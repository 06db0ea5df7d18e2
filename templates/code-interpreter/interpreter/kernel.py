"""A process that holds a context's state.

It reads cells from one pipe. To another it writes events, each a line of JSON as the client takes
it, and an empty line when a cell has ended. What it and its children print comes by two more.
"""

import codecs
import contextlib
import fcntl
import json
import os
import select
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Sink = Callable[[bytes], None]

_HERE = Path(__file__).parent
_INTERRUPT_EVERY_S = 2


@dataclass(frozen=True)
class Cell:
    code: str
    variables: dict[str, str]


@dataclass(frozen=True)
class Language:
    command: list[str]
    pack: Callable[[Cell], str]


def _pack_python(cell: Cell) -> str:
    return json.dumps([cell.code, cell.variables]) + "\n"


def _pack_bash(cell: Cell) -> str:
    given = "".join(f"{name}={shlex.quote(value)} " for name, value in cell.variables.items())
    return f"{given}source <(printf %s {shlex.quote(cell.code)})\0"


LANGUAGES = {
    "python": Language([sys.executable, str(_HERE / "python_kernel.py")], _pack_python),
    "bash": Language(["bash", str(_HERE / "bash_kernel.sh")], _pack_bash),
}


def event(kind: str, **members: object) -> bytes:
    return json.dumps({"type": kind, **members}).encode() + b"\n"


def _read_waiting(pipe: int) -> bytes | None:
    """All that it holds now; None at its end."""
    try:
        return os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)) or None
    except BlockingIOError:
        return b""


class Kernel:
    """Runs one cell at a time. A thread of its own passes on what it says."""

    def __init__(self, language: Language, cwd: str) -> None:
        cells, events, stdout, stderr = (os.pipe() for _ in range(4))
        try:
            self._process = subprocess.Popen(
                [*language.command, str(cells[0]), str(events[1])],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=stdout[1],
                stderr=stderr[1],
                pass_fds=(cells[0], events[1]),
                start_new_session=True,
            )
        except OSError:
            for end in (cells[1], events[0], stdout[0], stderr[0]):
                os.close(end)
            raise
        finally:
            for end in (cells[0], events[1], stdout[1], stderr[1]):
                os.close(end)
        self._language = language
        self._cells, self._events = cells[1], events[0]
        decoder = codecs.getincrementaldecoder("utf-8")
        self._streams = {
            stdout[0]: ("stdout", decoder("replace")),
            stderr[0]: ("stderr", decoder("replace")),
        }
        self._count = 0
        self._partial = bytearray()
        self._sink: Sink | None = None
        self._cell_ended = os.eventfd(0)
        self._guard = threading.Lock()  # of `_sink` and `is_dead`
        self.is_dead = False
        threading.Thread(target=self._pump, daemon=True).start()

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError):
            os.close(self._cells)
            os.close(self._cell_ended)

    def run(self, cell: Cell, sink: Sink, client: int) -> None:
        """Returns when the cell has ended. Interrupts it if the socket `client` is closed."""
        self._count += 1
        sink(event("number_of_executions", execution_count=self._count))
        with self._guard:
            if self.is_dead:
                sink(self._obituary())
                return
            self._sink = sink
        with contextlib.suppress(BrokenPipeError), open(self._cells, "wb", closefd=False) as cells:
            cells.write(self._language.pack(cell).encode())
        watch = select.poll()
        watch.register(self._cell_ended, select.POLLIN)
        watch.register(client, select.POLLRDHUP)
        ready = dict(watch.poll())
        watch.unregister(client)
        while self._cell_ended not in ready:
            self.signal(signal.SIGINT)
            ready = dict(watch.poll(_INTERRUPT_EVERY_S * 1000))
        os.eventfd_read(self._cell_ended)

    def signal(self, number: int) -> None:
        """To it, and to the programs that it has started."""
        if not self.is_dead:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def _emit(self, line: bytes) -> None:
        if self._sink:
            self._sink(line)

    def _end_cell(self) -> None:
        if self._sink:
            self._sink = None
            os.eventfd_write(self._cell_ended, 1)

    def _obituary(self) -> bytes:
        status = self._process.returncode
        how = f"exited with status {status}" if status >= 0 else f"got signal {-status}"
        hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        value = f"the context {how}{hint}; it starts afresh with the next cell"
        return event("error", name="ContextDied", value=value, traceback="")

    def _pass_on(self) -> list[int]:
        """Returns the pipes that are still open. What was printed before an event comes first."""
        said = _read_waiting(self._events)
        pipes = [] if said is None else [self._events]
        for pipe, (kind, decoder) in self._streams.items():
            printed = _read_waiting(pipe)
            if printed is not None:
                pipes.append(pipe)
                if text := decoder.decode(printed):
                    self._emit(event(kind, text=text, timestamp=time.time_ns()))
        *ends, rest = (said or b"").split(b"\n")
        for end in ends:
            if line := self._partial + end:
                self._emit(bytes(line) + b"\n")
            else:
                self._end_cell()
            self._partial.clear()
        self._partial += rest
        return pipes

    def _pump(self) -> None:
        # The end of a pipe would not tell of its death, since its children hold them too.
        death = os.pidfd_open(self._process.pid)
        pipes = [self._events, *self._streams]
        for pipe in pipes:
            os.set_blocking(pipe, False)
        while death not in select.select([death, *pipes], [], [])[0]:
            pipes = self._pass_on()
        self.signal(signal.SIGKILL)
        self._pass_on()
        with self._guard:
            self._process.wait()
            self.is_dead = True
            self._emit(self._obituary())
            self._end_cell()
        for descriptor in (death, self._events, *self._streams):
            os.close(descriptor)
