"""Jobs that download an input of 100 KiB, and upload three small outputs."""

import hashlib
import random

from bench.measure import Rate, measure_cost
from bench.system import BenchError, System

INPUT = random.Random(0).randbytes(100 * 1024)
LEAST_FILES_RATIO = 1.5

_COMMAND = ["/bin/sh", "-ec", "md5sum <input >out/sum; echo one >out/first; echo two >out/second"]
_OUTPUTS = {
    "sum": f"{hashlib.md5(INPUT).hexdigest()}  -\n".encode(),
    "first": b"one\n",
    "second": b"two\n",
}


def measure_files(name: str, system: System, jobs: int) -> Rate:
    cost = measure_cost(name, system, lambda: system.run_with_files(_COMMAND, jobs), jobs)
    if (right := system.fetch_outputs().count(_OUTPUTS)) != jobs:
        raise BenchError(f"{name}: {right} of {jobs} jobs stored the right outputs")
    return Rate(jobs * 1000 / cost.elapsed_ms, cost.cpu_ms_per_job)
