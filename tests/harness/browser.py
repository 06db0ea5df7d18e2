"""One tab of a headless Chromium that reaches nothing but loopback, over its DevTools protocol."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from websockets.sync.client import ClientConnection, connect

from harness.api import Api
from harness.waiting import wait_until
from services.process import Process

_LOOPBACK_NAMES = ("localhost", "*.localhost", "*.test", "127.0.0.1")
_RULES = ", ".join([*(f"MAP {name} 127.0.0.1" for name in _LOOPBACK_NAMES), "MAP * ~NOTFOUND"])
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--ignore-certificate-errors",
    f"--host-resolver-rules={_RULES}",
    "--remote-debugging-port=0",
]


class _Chromium(Process):
    def __init__(self, folder: Path) -> None:
        self._port_file = folder / "profile" / "DevToolsActivePort"
        # It refuses to start as root with its own sandbox.
        flags = _FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
        command = ["chromium", *flags, f"--user-data-dir={folder}/profile", "about:blank"]
        super().__init__(folder, command, {"HOME": str(folder)})

    def tabs(self) -> list[str]:
        port = self._port_file.read_text().partition("\n")[0]
        targets = Api(f"http://127.0.0.1:{port}", None).get("/json").json() if port else []
        return [target["webSocketDebuggerUrl"] for target in targets if target["type"] == "page"]

    def is_ready(self) -> bool:
        return bool(self.tabs())


class Tab:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._numbers = itertools.count()

    def ask(self, method: str, **parameters: object) -> Any:
        """The answer's `result`, or None if it is an error."""
        number = next(self._numbers)
        self._connection.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (answer := json.loads(self._connection.recv(120))).get("id") != number:
            pass
        return answer.get("result")

    def evaluate(self, script: str) -> Any:
        """Its value, awaited; None if it throws, or its page goes away meanwhile."""
        answer = self.ask(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        return answer["result"].get("value") if answer else None

    def wait_for(self, script: str) -> Any:
        return wait_until(lambda: self.evaluate(script), script, 120)

    def visit(self, url: str) -> None:
        self.evaluate("window.isOld = true")
        answer = self.ask("Page.navigate", url=url)
        assert "errorText" not in answer, answer
        self.wait_for("!window.isOld && document.readyState == 'complete'")


@contextlib.contextmanager
def open_tab(folder: Path) -> Iterator[Tab]:
    chromium = _Chromium(folder)
    try:
        chromium.start()
        with connect(
            chromium.tabs()[0], max_size=None, proxy=None, open_timeout=120, ping_interval=None
        ) as connection:
            yield Tab(connection)
    finally:
        chromium.stop()
