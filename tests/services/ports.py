"""Loopback ports for servers that cannot pick their own."""

import random
import socket

HOST = "127.0.0.1"

# Below the kernel's ephemeral range, where any outgoing connection could take the port between
# this check and the server's bind.
_RANGE = range(20000, 32000)
_handed_out: set[int] = set()


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """A port that nothing listens on, and that this process has not been given before."""
    for port in random.SystemRandom().sample(_RANGE, 100):
        if port not in _handed_out and is_free(port):
            _handed_out.add(port)
            return port
    raise OSError(f"no free port in {_RANGE}")
