"""One address in front of several servers, as a load balancer or a name in DNS is."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Callable

from services.ports import HOST


class Switchboard(socketserver.ThreadingTCPServer):
    """New connections go to the port `target`. Those that are open stay where they are."""

    daemon_threads = True

    def __init__(self, target: int, listener: socket.socket | None = None) -> None:
        super().__init__((HOST, 0), _Relay)
        if listener:
            self.socket.close()
            self.socket, self.server_address = listener, listener.getsockname()
        self.target = target
        self.before_passing: Callable[[bytes], None] = lambda _data: None
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Relay(socketserver.BaseRequestHandler):
    server: Switchboard

    def handle(self) -> None:
        address = (HOST, self.server.target)
        with contextlib.suppress(OSError), socket.create_connection(address) as far:
            other = {far: self.request, self.request: far}
            for each in other:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select(list(other), [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    self.server.before_passing(data)
                    other[source].sendall(data)
