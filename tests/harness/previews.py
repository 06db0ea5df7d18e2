"""A client for one port of a live sandbox. It goes to the API's address, so it needs no DNS."""

import contextlib
import copy
import http.client
import socket
import ssl
import urllib.parse
from collections.abc import Mapping
from typing import Any

from websockets.sync.client import ClientConnection, connect

from harness.api import Api, Body, Response
from harness.sandboxes import LiveSandbox
from harness.waiting import wait_until
from services.paths import ROOT

Headers = Mapping[str, str]


class Preview:
    """Requests carry the link's token as a header, unless they are made with `bare`."""

    def __init__(self, sandbox: LiveSandbox, port: int = 8000, **wish: object) -> None:
        self.sandbox = sandbox
        self.link = sandbox.call("POST", "/previews", {"port": port, **wish})
        url = urllib.parse.urlsplit(self.link["url"])
        self.host, self.origin = url.netloc, f"{url.scheme}://{url.netloc}"
        self.token = self.link["token"]
        self._client = Api(sandbox.api.url, None)
        self._headers = {"Host": self.host, "Mayfly-Preview-Token": self.token or ""}

    def through(self, dispatcher: Api) -> "Preview":
        moved = copy.copy(self)
        moved._client = Api(dispatcher.url, None)
        return moved

    def bare(self, path: str, headers: Headers | None = None, method: str = "GET") -> Response:
        return self._client.request(method, path, None, {"Host": self.host, **(headers or {})})

    def request(
        self, path: str, headers: Headers | None = None, method: str = "GET", body: Body = None
    ) -> Response:
        return self._client.request(method, path, body, self._headers | dict(headers or {}))

    def stream(self, path: str) -> contextlib.AbstractContextManager[http.client.HTTPResponse]:
        return self._client.stream("GET", path, None, self._headers)

    def connect(self) -> socket.socket:
        address = urllib.parse.urlsplit(self._client.url)
        return socket.create_connection((address.hostname, address.port or 0), timeout=60)

    def begin(self, line: str, *headers: str) -> socket.socket:
        """A connection on which this head has been sent, exactly as it is given."""
        own = [f"{name}: {value}" for name, value in self._headers.items()]
        connection = self.connect()
        connection.sendall("\r\n".join([f"{line} HTTP/1.1", *own, *headers, "", ""]).encode())
        return connection

    def websocket(self, query: str, trust: ssl.SSLContext | None = None) -> ClientConnection:
        url = f"{'wss' if trust else 'ws'}://{self.host}/socket?{query}&mayfly_preview={self.token}"
        return connect(
            url, sock=self.connect(), ssl=trust, max_size=None, open_timeout=60, ping_interval=None
        )

    def note(self, query: str) -> Any:
        return self.request(f"/notes?{query}").expect(200).json()

    def wait_note(self, query: str, note: str) -> None:
        wait_until(lambda: self.note(query) == note, f"the server to note {note!r}")

    def wait_open(self) -> None:
        wait_until(lambda: self.request("/").status == 200, "the port to open", 120)


def serve_in(sandbox: LiveSandbox) -> Preview:
    """Starts tests/previews/server.py there, and returns its first port."""
    source = (ROOT / "tests/previews/server.py").read_text()
    sandbox.call("POST", "/commands", {"command": ["python3", "-c", source]})
    preview = Preview(sandbox)
    preview.wait_open()
    return preview
