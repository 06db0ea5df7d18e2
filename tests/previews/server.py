"""Runs inside a sandbox, on ports 8000 and 8001. The first step of a path names a method here."""

import base64
import hashlib
import http.server
import json
import select
import struct
import threading
import urllib.parse
from collections.abc import Iterator

BLOCK = bytes(range(256)) * 256
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

# What has happened to requests, each under its query.
NOTES: dict[str, object] = {}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        path, _, self.query = self.path.partition("?")
        getattr(self, "serve_" + path.split("/")[1], self.echo)()

    do_HEAD = do_POST = do_PUT = do_GET

    def start(self, length: int, content_type: str = "application/json", status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def reply(self, document: object, status: int = 200) -> None:
        body = json.dumps(document).encode()
        self.start(len(body), status=status)
        self.wfile.write(body)

    def body(self) -> Iterator[bytes]:
        left = int(self.headers.get("Content-Length", 0))
        while block := self.rfile.read(min(left, len(BLOCK))):
            left -= len(block)
            yield block
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            yield self.rfile.read(size + 2)[:-2]

    def echo(self) -> None:
        digest = hashlib.sha256()
        for block in self.body():
            digest.update(block)
            NOTES[self.query] = "began"
        NOTES[self.query] = "seen"
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.reply({"target": self.path, "headers": headers, "sha256": digest.hexdigest()})

    def serve_notes(self) -> None:
        self.reply(NOTES.get(self.query))

    def serve_raw(self) -> None:
        """The query is the whole reply."""
        self.wfile.write(urllib.parse.unquote_to_bytes(self.query))

    def serve_page(self) -> None:
        self.start(0, "text/html")

    def serve_blocks(self) -> None:
        """As many as the query says, whatever the request's body."""
        self.start(int(self.query) * len(BLOCK), "application/octet-stream")
        for _ in range(int(self.query)):
            self.wfile.write(BLOCK)

    def serve_flood(self) -> None:
        """Notes how much it could send before it was held back."""
        self.start(1 << 40)
        sent = 0
        while sent < 1 << 28 and select.select([], [self.connection], [], 1)[1]:
            sent += self.connection.send(BLOCK[:4096])
        NOTES[self.query] = sent

    def serve_refusal(self) -> None:
        self.reply("too much", 413)

    def serve_deaf(self) -> None:
        threading.Event().wait()

    def serve_silence(self) -> None:
        NOTES[self.query] = "began"
        self.rfile.read()
        NOTES[self.query] = "gone"

    def serve_events(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
        self.wfile.write(b"Transfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n")
        self.serve_silence()

    def serve_socket(self) -> None:
        """A WebSocket that sends each frame back."""
        key = self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.send_header("Sec-WebSocket-Accept", accept.decode())
        self.end_headers()
        self.close_connection = True
        while start := self.rfile.read(2):
            kind, size = start[0], start[1] & 127
            long_size = self.rfile.read({126: 2, 127: 8}.get(size, 0))
            length = int.from_bytes(long_size) or size
            mask = (self.rfile.read(4) * (length // 4 + 1))[:length]
            data = int.from_bytes(self.rfile.read(length)) ^ int.from_bytes(mask)
            if kind & 15 == 8:
                NOTES[self.query] = "closed"
            self.wfile.write(struct.pack("BB", kind, size) + long_size + data.to_bytes(length))
            if kind & 15 == 8:
                return
        NOTES[self.query] = "gone"


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512


if __name__ == "__main__":
    other = Server(("127.0.0.1", 8001), Handler)
    threading.Thread(target=other.serve_forever).start()
    Server(("127.0.0.1", 8000), Handler).serve_forever()
