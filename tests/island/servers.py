"""What listens on the island. Each socket is in the namespace that was entered when it was made."""

import contextlib
import fcntl
import hashlib
import ipaddress
import socket
import struct
import termios
import threading
import time
from collections.abc import Callable, Mapping

PORT, OTHER_PORT, CLOSED_PORT = 80, 81, 82
MIB = 1 << 20
BLOCK = hashlib.shake_128(b"island").digest(MIB)

_TYPES = {4: 1, 6: 28}
_CNAME = 5


def _in_background(work: Callable[[], object]) -> None:
    def run() -> None:
        with contextlib.suppress(OSError):
            work()

    threading.Thread(target=run, daemon=True).start()


def _bind(stack: contextlib.ExitStack, kind: int, address: str, port: int) -> socket.socket:
    bound = stack.enter_context(
        socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    )
    bound.bind((address, port))

    @stack.callback
    def wake_its_thread() -> None:
        with contextlib.suppress(OSError):
            bound.shutdown(socket.SHUT_RDWR)

    return bound


def listen(stack: contextlib.ExitStack, address: str, port: int) -> socket.socket:
    listener = _bind(stack, socket.SOCK_STREAM, address, port)
    listener.listen(4096)
    return listener


def serve_streams(listener: socket.socket, serve: Callable[[socket.socket], object]) -> None:
    def serve_one(peer: socket.socket) -> None:
        def work() -> None:
            with peer:
                serve(peer)

        _in_background(work)

    def accept() -> None:
        while True:
            serve_one(listener.accept()[0])

    _in_background(accept)


def serve_datagrams(
    stack: contextlib.ExitStack, address: str, port: int, answer: Callable[[bytes], bytes]
) -> None:
    bound = _bind(stack, socket.SOCK_DGRAM, address, port)

    def work() -> None:
        while (datagram := bound.recvfrom(65535))[1]:
            bound.sendto(answer(datagram[0]), datagram[1])

    _in_background(work)


class Station:
    """Echoes datagrams at `addresses`. On streams, at every address, it obeys the first line."""

    def __init__(self, stack: contextlib.ExitStack, *addresses: str) -> None:
        self.visits = 0
        self.uploads: list[str] = []
        for port in (PORT, OTHER_PORT):
            serve_streams(listen(stack, "::", port), self._serve)
        for address in addresses:
            serve_datagrams(stack, address, PORT, self._echo)

    def _echo(self, datagram: bytes) -> bytes:
        self.visits += 1
        return datagram

    def _serve(self, peer: socket.socket) -> None:
        self.visits += 1
        with peer.makefile("rb") as reader:
            match reader.readline().split():
                case [b"GET", *_]:
                    peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello\n")
                case [b"download", mib]:
                    for _ in range(int(mib)):
                        peer.sendall(BLOCK)
                case [b"upload", delay_s]:
                    time.sleep(float(delay_s))
                    self.uploads.append(hashlib.file_digest(reader, "sha256").hexdigest())
                    peer.sendall(self.uploads[-1].encode())
                case [b"reset", size]:
                    peer.sendall(BLOCK[: int(size)])
                    while fcntl.ioctl(peer, termios.TIOCOUTQ, bytes(4)) != bytes(4):
                        time.sleep(0.005)
                    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                case [b"echo"]:
                    while chunk := reader.read1(MIB):
                        peer.sendall(chunk)


class NameServer:
    """`zone` has, for each name, its addresses or the name that it is an alias of."""

    def __init__(
        self, stack: contextlib.ExitStack, address: str, zone: Mapping[str, list[str] | str]
    ) -> None:
        self.queries: list[bytes] = []
        self._zone = zone
        serve_datagrams(stack, address, 53, lambda query: self._answer(query, 512))
        serve_streams(listen(stack, address, 53), self._serve)

    def _serve(self, peer: socket.socket) -> None:
        while length := peer.recv(2, socket.MSG_WAITALL):
            answer = self._answer(peer.recv(int.from_bytes(length), socket.MSG_WAITALL), 65535)
            peer.sendall(len(answer).to_bytes(2) + answer)

    def _answer(self, query: bytes, most: int) -> bytes:
        self.queries.append(query)
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode("latin-1"))
            at += 1 + length
        name, question = ".".join(labels), query[12 : at + 5]
        records = self._records(name, b"\xc0\x0c", int.from_bytes(question[-4:-2]))
        flags = 0x8180 if name in self._zone else 0x8183
        if 12 + len(question) + sum(map(len, records)) > most:
            flags, records = flags | 0x0200, []
        header = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return header + question + b"".join(records)

    def _records(self, name: str, owner: bytes, wanted: int) -> list[bytes]:
        def record(kind: int, data: bytes) -> bytes:
            return owner + struct.pack("!HHIH", kind, 1, 60, len(data)) + data

        entry = self._zone.get(name, [])
        if isinstance(entry, str):
            alias = b"".join(bytes([len(word)]) + word.encode() for word in f"{entry}.".split("."))
            return [record(_CNAME, alias), *self._records(entry, alias, wanted)]
        addresses = map(ipaddress.ip_address, entry)
        return [record(wanted, one.packed) for one in addresses if _TYPES[one.version] == wanted]
