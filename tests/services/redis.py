"""redis-server, set up as mayfly needs it: an append-only file and no eviction."""

import socket
from pathlib import Path

from services.ports import HOST, free_port
from services.process import Process


class Redis(Process):
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}/0"
        settings = {
            "bind": HOST,
            "port": str(self.port),
            "appendonly": "yes",
            "save": "",
            "maxmemory-policy": "noeviction",
            "databases": "1024",
        }
        options = [word for name, value in settings.items() for word in (f"--{name}", value)]
        super().__init__(folder, ["redis-server", *options])

    def is_ready(self) -> bool:
        with socket.create_connection((HOST, self.port), timeout=5) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(64) == b"+PONG\r\n"
