"""Live sandboxes beside runc and a plain web server, and what an idle one costs."""

import argparse
import contextlib
import functools
import http.client
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.measure import machine_busy_s
from bench.options import positive, run_in_scratch
from bench.report import describe_machine, verdict
from bench.runc import Runc
from bench.system import TIMEOUT_S, BenchError
from services.backends import running_backends
from services.fleet import Fleet, settings_from_env
from services.paths import RELEASE_BIN
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import Process

_MIB = 1 << 20
_MOST_TIME_RATIO = 0.2
_LEAST_SPEED_RATIO = 0.5
_MOST_IDLE_MIB = 3
_TRANSFERS = 5
# Between tries, so that each finds the machine idle.
_PAUSE_S = 0.02
_SETTLE_S = 5


class _Client:
    """One connection that is kept open, to either server."""

    def __init__(self, address: str, key: str = "") -> None:
        self._http = http.client.HTTPConnection(address, timeout=TIMEOUT_S, blocksize=_MIB)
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
        response, buffer = self.send("GET", path), bytearray(_MIB)
        if sum(iter(lambda: response.readinto(buffer), 0)) != size:
            raise BenchError(f"{path} did not have {size} bytes")


class _Sandboxes(_Client):
    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet.dispatcher.address, fleet.api_key)
        self._paths: list[str] = []

    def start(self, **order: object) -> str:
        """Creates one, runs a command in it, and keeps it."""
        made = self.post("/v1/sandboxes", {"lifetime": "10m", **order})
        self._paths.append(f"/v1/sandboxes/{made['id']}")
        self.echo(self._paths[-1])
        return self._paths[-1]

    def echo(self, path: str) -> None:
        record = self.post(f"{path}/commands?wait=1m", {"command": ["echo", "hello"]})
        if record["stdout"] != "hello\n":
            raise BenchError(f"a command did not print its line: {record}")

    def kill_all(self) -> None:
        self.reconnect()
        while self._paths:
            self.send("DELETE", self._paths.pop()).read()
        time.sleep(_SETTLE_S)
        self.reconnect()


def _elapsed_s(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _medians_s(count: int, pause_s: float, *tries: Callable[[], float]) -> list[float]:
    """They take turns, after one round that does not count."""
    times: list[list[float]] = [[] for _ in tries]
    for _ in range(count + 1):
        for its_times, one in zip(times, tries, strict=True):
            time.sleep(pause_s)
            its_times.append(one())
    return [statistics.median(each[1:]) for each in times]


def _report_time(what: str, ours_s: float, peer: str, peers_s: float) -> None:
    ratio = ours_s / peers_s
    print(
        f"{what}: p50 {1000 * ours_s:.2f} ms, {ratio:.2f}x {peer}'s {1000 * peers_s:.1f} ms; "
        f"target at most {_MOST_TIME_RATIO}x: {verdict(ratio <= _MOST_TIME_RATIO)}"
    )


def _compare_commands(sandboxes: _Sandboxes, runc: Runc, count: int) -> None:
    start_s = functools.partial(_elapsed_s, sandboxes.start)
    ours_s, run_s = _medians_s(count, _PAUSE_S, start_s, runc.run_s)
    _report_time("create to first output", ours_s, "runc run", run_s)
    _report_time("the same, back to back", _medians_s(count, 0, start_s)[0], "runc run", run_s)
    path = sandboxes.start()
    with runc.running() as name:
        echo_s = functools.partial(_elapsed_s, lambda: sandboxes.echo(path))
        ours_s, exec_s = _medians_s(count, _PAUSE_S, echo_s, lambda: runc.exec_s(name))
    _report_time("a command", ours_s, "runc exec", exec_s)


class _WebServer(Process):
    def __init__(self, folder: Path) -> None:
        port = free_port()
        self.address = f"{HOST}:{port}"
        argv = [sys.executable, "-m", "http.server", "-b", HOST, "-d", str(folder), str(port)]
        super().__init__(folder, argv)

    def is_ready(self) -> bool:
        return answers_ok(self.address, "/")


def _compare_transfers(sandboxes: _Sandboxes, web: _WebServer, mebibytes: int) -> None:
    data = os.urandom(_MIB) * mebibytes
    (web.folder / "file").write_bytes(data)
    plain = _Client(web.address)
    room = f"{2 * mebibytes + 64}MiB"
    path = sandboxes.start(limits={"memory": room, "disk": room}) + "/files?path=/tmp/file"
    transfers: list[Callable[[], object]] = [
        lambda: plain.download("/file", len(data)),
        lambda: sandboxes.send("PUT", path, data).read(),
        lambda: sandboxes.download(path, len(data)),
    ]
    tries = (functools.partial(_elapsed_s, transfer) for transfer in transfers)
    plain_s, *ours_s = _medians_s(_TRANSFERS, 1, *tries)
    for what, its_s in zip(("upload", "download"), ours_s, strict=True):
        ratio = plain_s / its_s
        print(
            f"{what} of {mebibytes} MiB: {mebibytes / its_s:.0f} MiB/s, {ratio:.2f}x a plain "
            f"download's {mebibytes / plain_s:.0f} MiB/s; target at least {_LEAST_SPEED_RATIO}x: "
            + verdict(ratio >= _LEAST_SPEED_RATIO)
        )


def _free_bytes() -> int:
    """Of the whole machine, so every process, cache and kernel object counts as used."""
    zones = Path("/proc/zoneinfo").read_text()
    pages = re.findall(r"^ +(?:pages free|count:) +(\d+)$", zones, re.MULTILINE)
    return sum(map(int, pages)) * os.sysconf("SC_PAGE_SIZE")


def _idle_cores() -> float:
    time.sleep(_SETTLE_S)
    before_s = machine_busy_s()
    time.sleep(_SETTLE_S)
    return (machine_busy_s() - before_s) / _SETTLE_S


def _measure_idle(sandboxes: _Sandboxes, count: int) -> None:
    cores_before, free_before = _idle_cores(), _free_bytes()
    for _ in range(count):
        sandboxes.start()
    cores, each_mib = _idle_cores(), (free_before - _free_bytes()) / count / _MIB
    print(
        f"{count} idle sandboxes: {each_mib:.2f} MiB each; target at most {_MOST_IDLE_MIB} MiB: "
        f"{verdict(each_mib <= _MOST_IDLE_MIB)}\n"
        f"the machine is {cores:.1%} of a core busy with them, and {cores_before:.1%} without"
    )


def _run(folder: Path, args: argparse.Namespace) -> None:
    settings = {"worker_live_overcommit": 1024, "worker_live_max": 3000, **settings_from_env()}
    with contextlib.ExitStack() as stack:
        services = stack.enter_context(running_backends(folder)).services
        fleet = Fleet(folder, RELEASE_BIN, services, 1, **settings)
        web = _WebServer(folder / "web")
        for server in (fleet, web):
            stack.callback(server.stop)
            server.start()
        runc = Runc(folder / "runc")
        sandboxes = _Sandboxes(fleet)
        os.sync()
        print(describe_machine())
        # First, since memory that other parts give back late would be taken for a saving.
        _measure_idle(sandboxes, args.idle)
        sandboxes.kill_all()
        _compare_commands(sandboxes, runc, args.tries)
        sandboxes.kill_all()
        _compare_transfers(sandboxes, web, args.mebibytes)
        sandboxes.kill_all()


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench-live")
    parser.add_argument("--tries", type=positive, default=200, help="for each p50 (200)")
    parser.add_argument("--mebibytes", type=positive, default=512, help="to transfer (512)")
    parser.add_argument("--idle", type=positive, default=1000, help="sandboxes to keep (1000)")
    args = parser.parse_args()
    return run_in_scratch("live", lambda folder: _run(folder, args))


if __name__ == "__main__":
    sys.exit(main())
