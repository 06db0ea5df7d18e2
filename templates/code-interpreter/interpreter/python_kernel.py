"""A context in Python: IPython, without Jupyter. Its arguments are descriptors: see kernel.py."""

import base64
import contextlib
import json
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

MOST_TABLE_CELLS = 100_000
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}


class Channel:
    def __init__(self, cells: int, events: int) -> None:
        for descriptor in (cells, events):
            os.set_inheritable(descriptor, False)
        self.cells = os.fdopen(cells, "rb")
        self._events = os.fdopen(events, "w")
        self._lock = threading.Lock()

    def send(self, event: dict[str, Any] | None) -> None:
        line = json.dumps(event, allow_nan=False, default=encode) if event else ""
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):  # A cell may have closed or replaced it.
                stream.flush()
        with self._lock, interrupts(signal.SIG_IGN):
            print(line, file=self._events, flush=True)


@contextlib.contextmanager
def interrupts(handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def variables(given: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in given if name in os.environ}
    os.environ.update(given)
    try:
        yield
    finally:
        for name in given:
            os.environ.pop(name, None)
        os.environ.update(before)


def encode(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else repr(value)


def result_of(bundle: dict[str, Any], is_main: bool) -> dict[str, Any]:
    known = {FORMATS[kind]: form for kind, form in bundle.items() if kind in FORMATS}
    extra = {kind: form for kind, form in bundle.items() if kind not in FORMATS}
    return {"type": "result", "is_main_result": is_main, **known, "extra": extra or None}


def plain_forms(value: object) -> dict[str, Any]:
    """What a program would rather have than a repr."""
    pandas = sys.modules.get("pandas")
    with contextlib.suppress(TypeError, ValueError, OverflowError, RecursionError):
        if isinstance(value, str):
            return {"text": value}
        if isinstance(value, dict | list):
            return {"json": json.loads(json.dumps(value, allow_nan=False))}
        if pandas and isinstance(value, pandas.DataFrame) and value.size <= MOST_TABLE_CELLS:
            columns = {
                str(name): json.loads(column.to_json(orient="values", date_format="iso"))
                for name, column in value.items()
            }
            return {"data": columns}
    return {}


class Hook(DisplayHook):
    """Gets the value of a cell's last expression."""

    def write_output_prompt(self) -> None:
        pass

    def compute_format_data(self, result: object) -> Any:
        self._plain = plain_forms(result)
        return super().compute_format_data(result)

    def write_format_data(self, format_dict: dict[str, Any], md_dict: object = None) -> None:
        self.shell.channel.send(result_of(format_dict, is_main=True) | self._plain)


class Publisher(DisplayPublisher):
    """Gets what display() is given, and matplotlib's figures."""

    def publish(self, data: dict[str, Any], *_: object, **__: object) -> None:
        self.shell.channel.send(result_of(data, is_main=False))

    def clear_output(self, wait: bool = False) -> None:
        pass


class Shell(InteractiveShell):
    channel: Channel
    system = InteractiveShell.system_raw  # So that `!command` keeps its two streams apart.

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def ask_exit(self) -> None:
        os._exit(0)

    def _showtraceback(self, kind: type, error: BaseException, lines: list[str]) -> None:
        """run() reports what ends a cell."""

    def show_usage_error(self, error: BaseException) -> None:
        pass

    def run(self, code: str) -> None:
        outcome = self.run_cell(code, store_history=True)
        if not outcome.success:
            self.channel.send(error_of(outcome.error_before_exec or outcome.error_in_exec))


def error_of(error: BaseException) -> dict[str, Any]:
    report = traceback.TracebackException.from_exception(error)
    while report.stack and "/IPython/" in report.stack[0].filename:
        del report.stack[0]
    value = "<unprintable>"
    with contextlib.suppress(Exception):
        value = str(error)
    lines = "".join(report.format())
    return {"type": "error", "name": type(error).__name__, "value": value, "traceback": lines}


def main() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # Unlike SIG_IGN, children do not inherit it.
    channel = Channel(*map(int, sys.argv[1:]))
    sys.argv, sys.path[0] = [""], ""
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", "You executed the system command")  # `!pip` does work.
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    shell = Shell.instance(
        config=Config(HistoryManager={"enabled": False}),
        displayhook_class=Hook,
        display_pub_class=Publisher,
        colors="nocolor",
        xmode="Minimal",
        separate_out="",
        separate_out2="",
    )
    shell.channel = channel
    own_pid = os.getpid()
    for line in channel.cells:
        code, given = json.loads(line)
        with (
            variables(given),
            contextlib.suppress(KeyboardInterrupt),
            interrupts(signal.default_int_handler),
        ):
            shell.run(code)
        if os.getpid() != own_pid:  # The cell has forked, and there must be one kernel.
            os._exit(0)
        channel.send(None)


if __name__ == "__main__":
    main()
