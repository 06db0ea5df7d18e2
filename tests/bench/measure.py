"""One round of measurements, taken in the same way of every system."""

import dataclasses
import os
import time
from collections.abc import Callable
from pathlib import Path

from bench.system import BenchError, System

NO_OP = ["/bin/true"]

CHAIN_LENGTH = 40
FAN_OUT_WIDTH = 1000
_CHAINS = 3

# Between single jobs, so that each finds the system idle.
_PAUSE_S = 0.02
# After a burst, so that what is cleaned up late, by the system or the kernel, is charged to it.
SETTLE_S = 0.5


@dataclasses.dataclass(frozen=True)
class Round:
    jobs_per_s: float
    cpu_ms_per_job: float
    latencies_ms: list[float]


@dataclasses.dataclass(frozen=True)
class Cost:
    elapsed_ms: float
    cpu_ms_per_job: float


@dataclasses.dataclass(frozen=True)
class Rate:
    jobs_per_s: float
    cpu_ms_per_job: float


# As System.run_one().
RunOne = Callable[[list[str]], tuple[float, int | None]]

# A round of pipelines: the runs of each shape.
Shapes = dict[str, list[Cost]]


def check_exit_code(name: str, run_one: RunOne) -> None:
    """A system that reported success without running the command would win every round."""
    _, exit_code = run_one(["/bin/sh", "-c", "exit 7"])
    if exit_code != 7:
        raise BenchError(f"{name} reported `exit 7` as {exit_code}")


def measure_round(name: str, system: System, jobs: int, singles: int) -> Round:
    burst = measure_cost(name, system, lambda: system.run_many(NO_OP, jobs), jobs)
    latencies_ms = time_singles(name, system.run_one, singles)
    return Round(jobs * 1000 / burst.elapsed_ms, burst.cpu_ms_per_job, latencies_ms)


def measure_shapes(name: str, system: System) -> Shapes:
    def chain() -> float:
        return system.run_chain(NO_OP, CHAIN_LENGTH)

    def fan_out() -> float:
        return system.run_fan_out(NO_OP, FAN_OUT_WIDTH)

    return {
        "chain": [measure_cost(name, system, chain, CHAIN_LENGTH) for _ in range(_CHAINS)],
        "fan-out": [measure_cost(name, system, fan_out, FAN_OUT_WIDTH + 1)],
    }


def measure_cost(name: str, system: System, run: Callable[[], float], jobs: int) -> Cost:
    busy_before_s = machine_busy_s()
    elapsed_s = run()
    time.sleep(SETTLE_S)
    busy_s = machine_busy_s() - busy_before_s
    if (succeeded := system.count_succeeded()) != jobs:
        raise BenchError(f"{name}: {succeeded} of {jobs} jobs succeeded")
    return Cost(elapsed_s * 1000, busy_s * 1000 / jobs)


def time_singles(name: str, run_one: RunOne, count: int) -> list[float]:
    _time_single(name, run_one)  # Makes the connections.
    return [_time_single(name, run_one) for _ in range(count)]


def _time_single(name: str, run_one: RunOne) -> float:
    time.sleep(_PAUSE_S)
    elapsed_s, exit_code = run_one(NO_OP)
    if exit_code != 0:
        raise BenchError(f"{name}: a job's exit code was {exit_code}")
    return elapsed_s * 1000


def machine_busy_s() -> float:
    """Processor time of the whole machine since it started, kernel threads included."""
    ticks = map(int, Path("/proc/stat").read_text().split()[1:8])
    user, nice, system, _idle, _iowait, irq, softirq = ticks
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
