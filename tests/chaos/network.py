"""A network namespace for one worker, linked to the run's."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from chaos.commands import run
from services.ports import HOST

_DROP_ALL = """
table inet cut {
    chain input { type filter hook input priority 0; policy drop; }
}
"""


class Network:
    """Its own loopback stays down, and the services' loopback address is routed over the link."""

    def __init__(self, folder: Path, number: int) -> None:
        self.address = f"192.0.2.{4 * number + 2}"
        self._handle = folder / "net"
        self._link = f"worker{number}"
        self.entry_command = ["nsenter", f"--net={self._handle}"]
        gateway = f"192.0.2.{4 * number + 1}"
        self._handle.touch()
        run("unshare", f"--net={self._handle}", "true")
        peer = ("peer", "uplink", "netns", self._handle)
        run("ip", "link", "add", self._link, "type", "veth", *peer)
        _bring_up([], self._link, gateway)
        _bring_up(self.entry_command, "uplink", self.address)
        run(*self.entry_command, "ip", "route", "add", HOST, "via", gateway)

    @contextlib.contextmanager
    def cut(self) -> Iterator[None]:
        """Packets vanish in both directions, and neither end is told."""
        rules = f"""
            table inet {self._link} {{
                chain input {{ type filter hook input priority 0; ip saddr {self.address} drop; }}
            }}
        """
        run(*self.entry_command, "nft", "-f", "-", stdin=_DROP_ALL)
        run("nft", "-f", "-", stdin=rules)
        try:
            yield
        finally:
            run("nft", "delete", "table", "inet", self._link)
            run(*self.entry_command, "nft", "delete", "table", "inet", "cut")

    def remove(self) -> None:
        run("umount", self._handle)


def _bring_up(entry_command: list[str], link: str, address: str) -> None:
    run(*entry_command, "tee", f"/proc/sys/net/ipv4/conf/{link}/route_localnet", stdin="1")
    run(*entry_command, "ip", "address", "add", f"{address}/30", "dev", link)
    run(*entry_command, "ip", "link", "set", link, "up")
