"""Live sandboxes beside runc and a plain web server, and what an idle one costs."""

import argparse
import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.measure import machine_busy_s
from bench.options import positive, run_in_scratch
from bench.report import describe_machine, verdict
from bench.runc import Runc
from bench.sandboxes import MIB, SETTLE_S, Client, Sandboxes, elapsed_s, free_bytes, medians_s
from services.backends import running_backends
from services.fleet import Fleet, settings_from_env
from services.paths import RELEASE_BIN
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import Process

_MOST_TIME_RATIO = 0.2
_LEAST_SPEED_RATIO = 0.5
_MOST_IDLE_MIB = 3
_TRANSFERS = 5
# Between tries, so that each finds the machine idle.
_PAUSE_S = 0.02


def _report_time(what: str, ours_s: float, peer: str, peers_s: float) -> None:
    ratio = ours_s / peers_s
    print(
        f"{what}: p50 {1000 * ours_s:.2f} ms, {ratio:.2f}x {peer}'s {1000 * peers_s:.1f} ms; "
        f"target at most {_MOST_TIME_RATIO}x: {verdict(ratio <= _MOST_TIME_RATIO)}"
    )


def _compare_commands(sandboxes: Sandboxes, runc: Runc, count: int) -> None:
    start_s = sandboxes.echo_s
    ours_s, run_s = medians_s(count, _PAUSE_S, start_s, runc.run_s)
    _report_time("create to first output", ours_s, "runc run", run_s)
    _report_time("the same, back to back", medians_s(count, 0, start_s)[0], "runc run", run_s)
    path = sandboxes.start()
    with runc.running() as name:
        echo_s = functools.partial(sandboxes.echo_s, path)
        ours_s, exec_s = medians_s(count, _PAUSE_S, echo_s, lambda: runc.exec_s(name))
    _report_time("a command", ours_s, "runc exec", exec_s)


class _WebServer(Process):
    def __init__(self, folder: Path) -> None:
        port = free_port()
        self.address = f"{HOST}:{port}"
        argv = [sys.executable, "-m", "http.server", "-b", HOST, "-d", str(folder), str(port)]
        super().__init__(folder, argv)

    def is_ready(self) -> bool:
        return answers_ok(self.address, "/")


def _compare_transfers(sandboxes: Sandboxes, web: _WebServer, mebibytes: int) -> None:
    data = os.urandom(MIB) * mebibytes
    (web.folder / "file").write_bytes(data)
    plain = Client(web.address)
    room = f"{2 * mebibytes + 64}MiB"
    path = sandboxes.start(limits={"memory": room, "disk": room}) + "/files?path=/tmp/file"
    transfers: list[Callable[[], object]] = [
        lambda: plain.download("/file", len(data)),
        lambda: sandboxes.send("PUT", path, data).read(),
        lambda: sandboxes.download(path, len(data)),
    ]
    tries = (functools.partial(elapsed_s, transfer) for transfer in transfers)
    plain_s, *ours_s = medians_s(_TRANSFERS, 1, *tries)
    for what, its_s in zip(("upload", "download"), ours_s, strict=True):
        ratio = plain_s / its_s
        print(
            f"{what} of {mebibytes} MiB: {mebibytes / its_s:.0f} MiB/s, {ratio:.2f}x a plain "
            f"download's {mebibytes / plain_s:.0f} MiB/s; target at least {_LEAST_SPEED_RATIO}x: "
            + verdict(ratio >= _LEAST_SPEED_RATIO)
        )


def _idle_cores() -> float:
    time.sleep(SETTLE_S)
    before_s = machine_busy_s()
    time.sleep(SETTLE_S)
    return (machine_busy_s() - before_s) / SETTLE_S


def _measure_idle(sandboxes: Sandboxes, count: int) -> None:
    cores_before, free_before = _idle_cores(), free_bytes()
    for _ in range(count):
        sandboxes.start()
    cores, each_mib = _idle_cores(), (free_before - free_bytes()) / count / MIB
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
        sandboxes = Sandboxes(fleet)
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
