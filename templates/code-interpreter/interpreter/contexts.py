"""Contexts: each a language, a folder, and a kernel that is started when a cell needs it."""

import os
import select
import signal
import threading
import uuid
from http import HTTPStatus

from .kernel import LANGUAGES, Cell, Kernel, Sink, event

MOST_CONTEXTS = 100


class Refusal(Exception):
    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


def _has_hung_up(client: int) -> bool:
    watch = select.poll()
    watch.register(client, select.POLLRDHUP)
    return bool(watch.poll(0))


class Context:
    def __init__(self, language: str, cwd: str) -> None:
        self.id, self.language, self.cwd = str(uuid.uuid4()), language, cwd
        self._kernel: Kernel | None = None
        self._is_removed = False
        self._turn = threading.Lock()  # held while a cell runs
        self._guard = threading.Lock()  # of `_kernel` and `_is_removed`

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def run(self, cell: Cell, sink: Sink, client: int) -> None:
        with self._turn:
            if _has_hung_up(client):
                return
            try:
                kernel = self._wake()
            except (OSError, RuntimeError) as error:
                sink(event("error", name="ContextDied", value=str(error), traceback=""))
            else:
                kernel.run(cell, sink, client)

    def _wake(self) -> Kernel:
        with self._guard:
            if self._is_removed:
                raise RuntimeError("the context was removed")
            if not self._kernel or self._kernel.is_dead:
                self._kernel = Kernel(LANGUAGES[self.language], self.cwd)
            return self._kernel

    def stop(self, *, for_good: bool) -> None:
        with self._guard:
            if self._kernel:
                self._kernel.signal(signal.SIGKILL)
            self._kernel = None
            self._is_removed |= for_good


class Contexts:
    def __init__(self, home: str) -> None:
        self._home = home
        self._all: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}
        self._guard = threading.RLock()
        self.default("python")

    def describe(self) -> list[dict[str, str]]:
        with self._guard:
            return [context.describe() for context in self._all.values()]

    def create(self, language: str, cwd: str = "") -> Context:
        if language not in LANGUAGES:
            raise Refusal(f"{language[:40]!r} is none of the languages {', '.join(LANGUAGES)}")
        context = Context(language, os.path.normpath(os.path.join(self._home, cwd)))
        if not os.path.isdir(context.cwd):
            raise Refusal(f"cwd: there is no folder {context.cwd[:200]!r}")
        with self._guard:
            if len(self._all) >= MOST_CONTEXTS:
                raise Refusal(f"there are {MOST_CONTEXTS} contexts; remove one")
            self._all[context.id] = context
        return context

    def default(self, language: str) -> Context:
        with self._guard:
            context = self._defaults.get(language)
            if not context or context.id not in self._all:
                context = self._defaults[language] = self.create(language)
            return context

    def find(self, context_id: str) -> Context:
        if context := self._all.get(context_id):
            return context
        raise Refusal(f"there is no context {context_id[:40]!r}", HTTPStatus.NOT_FOUND)

    def remove(self, context_id: str) -> None:
        with self._guard:
            self.find(context_id).stop(for_good=True)
            del self._all[context_id]
