"""The routes that `e2b-code-interpreter` calls. The dispatcher has authorised each request."""

import contextlib
import json
import os
import re
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from .contexts import Contexts, Refusal
from .kernel import Cell, event

ADDRESS = ("127.0.0.1", 49999)
MOST_BODY_BYTES = 16 << 20


def _text(document: dict[str, Any], name: str) -> str:
    value = document.get(name)
    if value is None:
        return ""
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        raise Refusal(f"{name[:80]} must be Unicode text without NULs")
    return value


def _language(document: dict[str, Any]) -> str:
    return _text(document, "language").lower() or "python"


def _variables(document: dict[str, Any]) -> dict[str, str]:
    given = document.get("env_vars") or {}
    if not isinstance(given, dict) or not all(n.isascii() and n.isidentifier() for n in given):
        raise Refusal("env_vars must be an object whose keys are letters, digits and _")
    return {name: _text(given, name) for name in given}


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        self.contexts = Contexts(os.path.expanduser("~"))
        super().__init__(ADDRESS, Handler)


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _route(self) -> None:
        contexts = self.server.contexts
        body = self._read_body()
        match self.command, self.path.partition("?")[0].strip("/").split("/"):
            case "POST", ["execute"]:
                self._execute(body)
            case "GET", ["health"]:
                self._reply("OK")
            case "GET", ["contexts"]:
                self._reply(contexts.describe())
            case "POST", ["contexts"]:
                self._reply(contexts.create(_language(body), _text(body, "cwd")).describe())
            case "POST", ["contexts", context_id, "restart"]:
                contexts.find(context_id).stop(for_good=False)
                self._reply(None)
            case "DELETE", ["contexts", context_id]:
                contexts.remove(context_id)
                self._reply(None)
            case _:
                raise Refusal("there is no such route", HTTPStatus.NOT_FOUND)

    def _answer(self) -> None:
        try:
            self._route()
        except Refusal as refusal:
            self._begin(refusal.status, "text/plain; charset=utf-8")
            self._send(str(refusal).encode(errors="replace"))
        self._send(b"")

    do_GET = do_POST = do_DELETE = _answer

    def log_request(self, code: int | str = "", size: int | str = "") -> None:
        pass

    def _read_body(self) -> dict[str, Any]:
        length = self.headers.get("Content-Length", "0")
        is_sound = re.fullmatch("[0-9]{1,12}", length) and "Transfer-Encoding" not in self.headers
        if not is_sound or int(length) > MOST_BODY_BYTES:
            self.close_connection = True
            raise Refusal(f"a body needs a Content-Length of at most {MOST_BODY_BYTES >> 20} MiB")
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(body := json.loads(self.rfile.read(int(length)) or b"{}"), dict):
                return body
        raise Refusal("the body is not a JSON object")

    def _execute(self, body: dict[str, Any]) -> None:
        contexts = self.server.contexts
        cell = Cell(_text(body, "code"), _variables(body))
        context_id = _text(body, "context_id")
        if context_id and body.get("language"):
            raise Refusal("give a context_id or a language, not both")
        context = contexts.find(context_id) if context_id else contexts.default(_language(body))
        self._begin(HTTPStatus.OK, "application/jsonl")
        context.run(cell, self._send, self.connection.fileno())
        self._send(event("end_of_execution"))

    def _reply(self, document: object) -> None:
        self._begin(HTTPStatus.OK, "application/json")
        self._send(json.dumps(document).encode())

    def _begin(self, status: HTTPStatus, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        with contextlib.suppress(OSError):
            self.end_headers()

    def _send(self, chunk: bytes) -> None:
        """An empty one ends the answer. A cell goes on to its end though its client has gone."""
        with contextlib.suppress(OSError):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))


if __name__ == "__main__":
    Server().serve_forever()
