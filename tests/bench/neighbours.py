"""Behind scripts/bench-neighbours: how much a neighbour without restraint slows a job."""

import argparse
import contextlib
import os
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.options import positive, run_in_scratch
from bench.report import describe_machine, verdict
from bench.system import BenchError
from harness.api import Api, Json
from services.fleet import settings_env, settings_from_env
from services.paths import BASE_TAR, BUILD, RELEASE_BIN
from services.programs import Serve

_MOST_SLOWDOWN = 0.15
_WORK = ["./probe", "work", "600000000"]
_NEIGHBOURS = {
    "spinner": ["./probe", "spin", "64"],
    "forker": ["./probe", "swarm"],
    # Just short of its limit: past it, the neighbour would be dead at once.
    "allocator": ["./probe", "churn", str(480 << 20)],
}


class _Machine:
    """The job has one core, and its neighbour all the others."""

    def __init__(self, api: Api) -> None:
        self._api = api
        blob = api.put_blob((BUILD / "probe").read_bytes())
        self._fields: Json = {"inputs": {"probe": {"blob": blob, "executable": True}}}
        self._other_cores = len(os.sched_getaffinity(0)) - 1
        if self._other_cores == 0:
            raise BenchError("a job and its neighbour need two cores")

    def time_work(self) -> tuple[int, int]:
        """Its wall time, and how much of that it had a core."""
        result = self._api.run(_WORK, **self._fields)
        if result["state"] != "succeeded":
            raise BenchError(f"the job did not succeed: {result}")
        wall_us, cpu_us = map(int, result["stdout"].split())
        return wall_us, cpu_us

    @contextlib.contextmanager
    def beside(self, command: list[str]) -> Iterator[None]:
        job = self._api.submit(command, limits={"cpu": self._other_cores}, **self._fields)
        self._api.wait_log(job, "\n")
        yield
        if (last := self._api.job(job))["state"] != "running" or last["attempt"] != 1:
            raise BenchError(f"the neighbour did not last: {last}")
        self._api.cancel(job)
        self._api.wait(job)


def _slowdown(machine: _Machine, neighbour: list[str]) -> tuple[float, float]:
    """Against the time alone just before and after, and the share of its time without a core."""
    before, _ = machine.time_work()
    with machine.beside(neighbour):
        beside, on_core = machine.time_work()
    return 2 * beside / (before + machine.time_work()[0]) - 1, 1 - on_core / beside


def _run(folder: Path, rounds: int) -> None:
    settings = {"worker_base_tar": BASE_TAR, "worker_cancel_grace": "0s", **settings_from_env()}
    serve = Serve(folder / "serve", RELEASE_BIN, settings_env(settings))
    with contextlib.ExitStack() as stack:
        stack.callback(serve.stop)
        serve.start()
        machine = _Machine(Api(serve.url, serve.api_key))
        print(describe_machine())
        for name, command in _NEIGHBOURS.items():
            figures, waits = zip(*(_slowdown(machine, command) for _ in range(rounds)), strict=True)
            median = statistics.median(figures)
            print(
                f"Beside the {name}, a job is {median:.1%} slower "
                f"({min(figures):.1%} to {max(figures):.1%}), and waits for a core "
                f"{statistics.median(waits):.1%} of the time; target at most {_MOST_SLOWDOWN:.0%}: "
                + verdict(median <= _MOST_SLOWDOWN),
                flush=True,
            )


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench-neighbours")
    parser.add_argument("--rounds", type=positive, default=5, help="for each neighbour (5)")
    rounds = parser.parse_args().rounds
    return run_in_scratch("neighbours", lambda folder: _run(folder, rounds))


if __name__ == "__main__":
    sys.exit(main())
