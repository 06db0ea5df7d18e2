"""What a network costs a job: at its start, for each connection, and for each byte."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.options import positive, run_in_scratch
from bench.report import describe_machine, verdict
from bench.system import BenchError
from harness.api import Api, Json
from island import land, servers
from services.fleet import settings_env, settings_from_env
from services.paths import BASE_TAR, RELEASE_BIN
from services.programs import Serve

_MOST_DELAY_MS = 3
# Between jobs, so that each finds a warm sandbox and an idle machine.
_PAUSE_S = 0.05

_TRAFFIC = f"""
import socket, statistics, time
def dial():
    return socket.create_connection(("{land.PUBLIC_V4}", {servers.PORT}))
def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
def download():
    with dial() as peer:
        peer.sendall(b"download 1024\\n")
        room, size = bytearray(1 << 20), 0
        while got := peer.recv_into(room):
            size += got
        assert size == 1 << 30
def echo():
    peer.send(b"!")
    assert peer.recv(1)
print(1024 / statistics.median(timed(download) for _ in range(3)))
print(1e6 * statistics.median(timed(lambda: dial().close()) for _ in range(500)))
peer = dial()
peer.sendall(b"echo\\n")
print(1e6 * statistics.median(timed(echo) for _ in range(2000)))
"""


def _succeed(api: Api, command: list[str], **fields: object) -> Json:
    result = api.run(command, "120s", **fields)
    if result["state"] != "succeeded" or result["message"]:
        raise BenchError(f"a job did not simply succeed: {result}")
    return result


def _time_job(api: Api, network: object) -> tuple[float, float]:
    """Milliseconds from the submit to the command's start, and to its result."""
    time.sleep(_PAUSE_S)
    submitted_s = time.time()
    result = _succeed(api, ["date", "+%s.%N"], network=network)
    return 1000 * (float(result["stdout"]) - submitted_s), 1000 * (time.time() - submitted_s)


def _compare_starts(api: Api, jobs: int) -> None:
    networks = {"none": "none", "internet": "internet", "a list": {"allow": ["example.com"]}}
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in networks}
    for _ in range(jobs):
        for name, network in networks.items():
            times[name].append(_time_job(api, network))
    plain_ms = statistics.median(start for start, _ in times["none"])
    for name, taken in times.items():
        start_ms, result_ms = map(statistics.median, zip(*taken, strict=True))
        line = f"With {name}, p50 {start_ms:.2f} ms to the start, {result_ms:.2f} ms to the result"
        if name != "none":
            later_ms = start_ms - plain_ms
            line += f"; starts {later_ms:.2f} ms later, target at most {_MOST_DELAY_MS}: "
            line += verdict(later_ms <= _MOST_DELAY_MS)
        print(line, flush=True)


def _compare_traffic(api: Api) -> None:
    inside = _succeed(api, ["python3", "-c", _TRAFFIC], network="internet", limits={"cpu": 2})
    outside = subprocess.check_output([sys.executable, "-c", _TRAFFIC], text=True)
    for place, figures in (("a sandbox", inside["stdout"]), ("the host", outside)):
        rate, connect_us, echo_us = map(float, figures.split())
        print(
            f"From {place}: download {rate:.0f} MiB/s, connect {connect_us:.0f} µs, "
            f"round trip {echo_us:.0f} µs"
        )


def _run(folder: Path, jobs: int) -> None:
    settings = {"worker_base_tar": BASE_TAR, **settings_from_env()}
    with contextlib.ExitStack() as stack:
        ground = land.Land(folder, stack)
        with ground.world.entered():
            servers.Station(stack)
        stack.enter_context(ground.host.entered())
        serve = Serve(folder / "serve", RELEASE_BIN, settings_env(settings))
        serve.command[:0] = ground.entry_command
        stack.callback(serve.stop)
        serve.start()
        api = Api(serve.url, serve.api_key)
        api.apply_project("default", warm=[{"size": 2, "network": True}])
        print(describe_machine())
        _compare_starts(api, jobs)
        _compare_traffic(api)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench-network")
    parser.add_argument("--jobs", type=positive, default=200, help="with each network (200)")
    jobs = parser.parse_args().jobs
    return run_in_scratch("network", lambda folder: _run(folder, jobs))


if __name__ == "__main__":
    sys.exit(main())
