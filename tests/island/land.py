"""Two network namespaces, a worker's host and the world, with a link between them."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from chaos.commands import run

HOST_V4, HOST_V6 = "198.51.100.2", "2001:db8:2::2"
PUBLIC_V4, PUBLIC_V6 = "203.0.113.10", "2001:db8:1::10"
OTHER_V4, OTHER_V6 = "203.0.113.11", "2001:db8:1::11"
SERVICES, FLOATING = "203.0.113.50", "203.0.113.51"
PRIVATE_V4, PRIVATE_V6 = "10.1.2.3", "fd00:1::3"
LINK_LOCAL, CARRIER = "169.254.7.7", "100.64.7.7"
NAME_SERVER, DEAD_NAME_SERVER = "10.1.2.53", "10.1.2.54"
SILENT = "203.0.113.99"  # The world drops what is sent here.
UNROUTED = "203.0.113.200"

_WORLD_ADDRESSES = [
    *(PUBLIC_V4, PUBLIC_V6, OTHER_V4, OTHER_V6, SERVICES, PRIVATE_V4, PRIVATE_V6),
    *(FLOATING, LINK_LOCAL, CARRIER, NAME_SERVER, DEAD_NAME_SERVER),
]
_ROUTER_V4, _ROUTER_V6 = "198.51.100.1", "2001:db8:2::1"
_CLONE_NEWNET = 0x40000000
_OURS = "/proc/thread-self/ns/net"

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), "cannot change network namespaces, which needs root")


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    with open(_OURS, "rb") as home:
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), _CLONE_NEWNET))


class Namespace:
    """It has no name, and so cannot outlast this process and those started in it."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        with _coming_back():
            _check(_libc.unshare(_CLONE_NEWNET))
            self._fd = os.open(_OURS, os.O_RDONLY)
        stack.callback(os.close, self._fd)
        self.path = f"/proc/{os.getpid()}/fd/{self._fd}"
        self.ip("link set lo up")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """For this thread, and the sockets, threads and processes that it makes meanwhile."""
        with _coming_back():
            _check(_libc.setns(self._fd, _CLONE_NEWNET))
            yield

    def ip(self, *commands: str) -> None:
        with self.entered():
            run("ip", "-batch", "-", stdin="\n".join(commands))


class Land:
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self.host = Namespace(stack)
        self.world = Namespace(stack)
        self.host.ip(f"link add uplink type veth peer uplink netns {self.world.path}")
        self.world.ip(
            *_bring_up(_ROUTER_V4, _ROUTER_V6),
            *(f"address add {address} dev lo" for address in _WORLD_ADDRESSES),
        )
        self.host.ip(
            *_bring_up(HOST_V4, HOST_V6),
            f"route add default via {_ROUTER_V4}",
            f"route add ::/0 via {_ROUTER_V6}",
            f"route add unreachable {UNROUTED}",
        )
        with self.world.entered():  # Or the dead name server would soon turn silent.
            Path("/proc/sys/net/ipv4/icmp_ratemask").write_text("0")
        folder.mkdir(parents=True, exist_ok=True)
        servers = self.resolv_conf = folder / "resolv.conf"
        servers.write_text(
            f"# nameserver {SILENT}\r\nnameserver {DEAD_NAME_SERVER}\r\nnameserver\t{NAME_SERVER}"
        )
        servers.chmod(0o644)
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        # Put before a command, this runs it on the host.
        self.entry_command: list[str | Path] = [
            *("nsenter", f"--net={self.host.path}", "unshare", "--mount"),
            *("sh", "-c", script, servers),
        ]

    @contextlib.contextmanager
    def without_ipv6(self) -> Iterator[None]:
        """On the host."""
        switch = Path("/proc/sys/net/ipv6/conf/all/disable_ipv6")
        with self.host.entered():
            switch.write_text("1")
        try:
            yield
        finally:
            with self.host.entered():
                switch.write_text("0")
            again = [line for line in _bring_up(HOST_V4, HOST_V6) if HOST_V4 not in line]
            self.host.ip(*again, f"route add ::/0 via {_ROUTER_V6}")


def _bring_up(ipv4: str, ipv6: str) -> list[str]:
    return [
        "link set uplink addrgenmode none",
        f"address add {ipv4}/24 dev uplink",
        f"address add {ipv6}/64 dev uplink nodad",
        "address add fe80::" + ipv6[-1] + "/64 dev uplink nodad",
        "link set uplink up",
    ]
