"""What the benchmarks of live sandboxes and of runtimes both measure with."""

import base64
import http.client
import json
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.system import TIMEOUT_S, BenchError
from services.fleet import Fleet

MIB = 1 << 20
SETTLE_S = 5


class Client:
    """One connection that is kept open, to either server."""

    def __init__(self, address: str, key: str = "") -> None:
        self._http = http.client.HTTPConnection(address, timeout=TIMEOUT_S, blocksize=MIB)
        self._headers = {"Authorization": f"Bearer {key}"}

    def reconnect(self) -> None:
        self._http.close()
        self._http.connect()

    def send(self, method: str, path: str, body: bytes | None = None) -> http.client.HTTPResponse:
        self._http.request(method, path, body, self._headers)
        response = self._http.getresponse()
        if response.status >= 300:
            raise BenchError(f"{method} {path} got {response.status}: {response.read()!r}")
        return response

    def post(self, path: str, body: object) -> Any:
        return json.load(self.send("POST", path, json.dumps(body).encode()))

    def download(self, path: str, size: int) -> None:
        response, buffer = self.send("GET", path), bytearray(MIB)
        if sum(iter(lambda: response.readinto(buffer), 0)) != size:
            raise BenchError(f"{path} did not have {size} bytes")


class Sandboxes(Client):
    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet.dispatcher.address, fleet.api_key)
        self._paths: list[str] = []

    def create(self, **order: object) -> str:
        made = self.post("/v1/sandboxes", {"lifetime": "10m", **order})
        self._paths.append(f"/v1/sandboxes/{made['id']}")
        return self._paths[-1]

    def start(self, **order: object) -> str:
        """Creates one, runs a command in it, and keeps it."""
        path = self.create(**order)
        self.echo_s(path)
        return path

    def echo_s(self, path: str | None = None) -> float:
        """The time to a command's output, as with runc. With no path, in a new one that is kept."""
        order = json.dumps({"command": ["echo", "hello"]}).encode()
        start = time.perf_counter()
        response = self.send("POST", f"{path or self.create()}/commands?follow=true", order)
        output = next(filter(None, (json.loads(line).get("stdout") for line in response)), "")
        taken_s = time.perf_counter() - start
        if response.read() and base64.b64decode(output) == b"hello\n":
            return taken_s
        raise BenchError(f"a command printed {output!r}")

    def kill_all(self) -> None:
        self.reconnect()
        while self._paths:
            self.send("DELETE", self._paths.pop()).read()
        time.sleep(SETTLE_S)
        self.reconnect()


def elapsed_s(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians_s(count: int, pause_s: float, *tries: Callable[[], float]) -> list[float]:
    """They take turns, after one round that does not count."""
    times: list[list[float]] = [[] for _ in tries]
    for _ in range(count + 1):
        for its_times, one in zip(times, tries, strict=True):
            time.sleep(pause_s)
            its_times.append(one())
    return [statistics.median(each[1:]) for each in times]


def free_bytes() -> int:
    """Of the whole machine, so every process, cache and kernel object counts as used."""
    zones = Path("/proc/zoneinfo").read_text()
    pages = re.findall(r"^ +(?:pages free|count:) +(\d+)$", zones, re.MULTILINE)
    return sum(map(int, pages)) * os.sysconf("SC_PAGE_SIZE")
