"""A web server on loopback that a test scripts: a source of inputs, or a receiver of webhooks."""

import contextlib
import dataclasses
import http.server
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from harness.waiting import wait_until
from services.certificates import Identity


@dataclasses.dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    time: float


@dataclasses.dataclass(frozen=True)
class Answer:
    """A body that is not bytes has no Content-Length but that of `headers`, and ends by a close."""

    status: int = 200
    body: bytes | Iterable[bytes] = b""
    headers: Mapping[str, str] = dataclasses.field(default_factory=dict)


Script = Answer | Callable[[], Answer]


class _Handler(http.server.BaseHTTPRequestHandler):
    server: "Web"

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def answer(self) -> None:
        body = self.read_body()
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.take(Request(self.command, self.path, headers, body, time.monotonic()))
        with contextlib.suppress(OSError):
            self.send_response(answer.status)
            length = {"Content-Length": len(answer.body)} if isinstance(answer.body, bytes) else {}
            for name, value in {**length, **answer.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            for piece in [answer.body] if isinstance(answer.body, bytes) else answer.body:
                self.wfile.write(piece)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_: Any) -> None:
        pass


class Web(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(
        self, identity: Identity | None = None, at: tuple[str, int] = ("127.0.0.1", 0)
    ) -> None:
        super().__init__(at, _Handler)
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.cert, identity.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.address = f"{at[0]}:{self.server_port}"
        self.url = f"{'https' if identity else 'http'}://{self.address}"
        self.connections = 0
        self.requests: list[Request] = []
        self.released = threading.Event()
        self._scripts: dict[str, list[Script]] = {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def at(self, path: str, *scripts: Script) -> str:
        """Answers `path` with each script in turn, and the last from then on. Returns its URL."""
        self._scripts[path] = list(scripts or [Answer()])
        return self.url + path

    def stall(self) -> Answer:
        """A script that answers once `released` is set."""
        self.released.wait()
        return Answer()

    def take(self, request: Request) -> Answer:
        scripts = self._scripts.get(request.target.partition("?")[0], [Answer(404)])
        script = scripts.pop(0) if len(scripts) > 1 else scripts[0]
        self.requests.append(request)
        return script if isinstance(script, Answer) else script()

    def seen(self, path: str) -> list[Request]:
        return [one for one in self.requests if one.target.partition("?")[0] == path]

    def wait(self, path: str, count: int = 1) -> list[Request]:
        wait_until(lambda: len(self.seen(path)) >= count, f"{count} requests for {path}")
        return self.seen(path)

    def verify_request(self, *_: Any) -> bool:
        self.connections += 1
        return True

    def server_close(self) -> None:
        self.released.set()
        self.shutdown()
        super().server_close()
