"""What the tests' jobs import, inside their sandboxes."""

import errno
import socket

_PATIENCE_S = 10


def dial(host: str, port: int = 80, order: str = "") -> socket.socket:
    peer = socket.create_connection((host, port), _PATIENCE_S)
    peer.sendall(order.encode() + b"\n" if order else b"")
    return peer


def attempt(kind: str, host: str, port: int) -> str:
    """ "ok" if an echo came back, or else the name of the error."""
    try:
        if kind == "tcp":
            peer = dial(host, port, "echo")
        else:
            family, *_, address = socket.getaddrinfo(host, port)[0]
            peer = socket.socket(family, socket.SOCK_DGRAM)
            peer.settimeout(_PATIENCE_S)
            peer.connect(address)
        with peer:
            peer.send(b"!")
            return "ok" if peer.recv(9) == b"!" else "no echo"
    except socket.gaierror as error:
        return "no name" if error.errno == socket.EAI_NONAME else str(error)
    except OSError as error:
        return errno.errorcode.get(error.errno or 0, str(error))


def query(*labels: bytes) -> bytes:
    name = b"".join(bytes([len(label)]) + label for label in labels)
    return b"\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00" + name + b"\x00\x00\x01\x00\x01"


def name_server() -> socket.socket:
    with open("/etc/resolv.conf") as settings:
        address = settings.readline().split()[1]
    peer = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    peer.settimeout(_PATIENCE_S)
    peer.connect((address, 53))
    return peer
