"""A million jobs through one fleet, which must then hold no more than it did early on."""

import argparse
import contextlib
import statistics
import sys
import time
from pathlib import Path

from bench.bounds.rig import NO_OP, Rig
from bench.options import positive, run_in_scratch
from bench.processes import children, memory_bytes
from bench.report import describe_machine, verdict
from bench.system import BenchError
from harness.api import Json

_WAVE = 5000
_MOST_GROWTH = 1.1
_REPORTS = 20


def _wave(blob: str) -> tuple[list[Json], int]:
    """Jobs that end in every common way, and how many of them fail."""
    files = {"command": "cp in out/copy; seq 3000", "inputs": {"in": {"blob": blob}}}
    failing: list[Json] = [
        {"command": "exit 3", "retry": {"attempts": 2, "backoff": "10ms"}},
        {"command": "sleep 9 & wait", "limits": {"timeout": "50ms"}},
        {"command": "tail /dev/zero", "limits": {"memory": "16MiB"}},
        {"command": ["absent"]},
    ] * 2
    jobs = [*failing, *[files] * 12, *[{"command": "echo hi >/tmp/f; echo hi"}] * 30]
    return jobs + [{"command": NO_OP}] * (_WAVE - len(jobs)), len(failing)


def _count(pids: list[int], pattern: str) -> int:
    return sum(len(list(Path(f"/proc/{pid}").glob(pattern))) for pid in pids)


def _lines(path: str | Path) -> list[str]:
    return Path(path).read_text().splitlines()


def _sample(rig: Rig, kept: int) -> dict[str, float]:
    dispatcher, workers = [rig.fleet.dispatcher.pid], [each.pid for each in rig.fleet.workers]
    launchers = children(workers)
    keepers = children(launchers)
    return {
        "the dispatcher's MiB": memory_bytes(dispatcher) / 2**20,
        "the workers' MiB": memory_bytes(workers) / 2**20,
        "MiB for each launcher and keeper": memory_bytes(launchers + keepers)
        / 2**20
        / len(launchers + keepers),
        "Redis's bytes for each job within retention": rig.redis.info("memory")["used_memory"]
        / kept,
        "descriptors": _count(dispatcher + workers + launchers + keepers, "fd/*"),
        "keepers": len(keepers),
        "their mounts": sum(len(_lines(f"/proc/{pid}/mountinfo")) for pid in launchers + keepers),
        "the host's mounts": len(_lines("/proc/self/mountinfo")),
        "the host's cgroups": sum(1 for _ in Path("/sys/fs/cgroup").glob("**/cgroup.procs")),
        "loop devices": sum(1 for _ in Path("/sys/block").glob("loop*/loop")),
    }


def _run_wave(rig: Rig, jobs: list[Json], failures: int) -> None:
    batch = rig.api.wait_batch(rig.api.submit_batch(jobs)["id"])
    if (batch["counts"]["succeeded"], batch["counts"]["failed"]) != (_WAVE - failures, failures):
        raise BenchError(f"{failures} jobs should have failed, and the others succeeded: {batch}")


def _run(folder: Path, count: int, minutes: int) -> None:
    print(describe_machine(), flush=True)
    waves, samples, ends = max(count // _WAVE, 4), [], []
    with contextlib.ExitStack() as stack:
        rig = Rig(folder, stack, retention=f"{minutes}m", sweep="1m")
        begin = time.perf_counter()
        for wave in range(1, waves + 1):
            _run_wave(rig, *_wave(rig.api.put_blob(f"input {wave}".encode())))
            ends.append(time.perf_counter())
            kept = _WAVE * sum(end > ends[-1] - 60 * minutes for end in ends)
            # A process may end while it is being looked at.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                samples.append(_sample(rig, kept))
            if wave % max(waves // _REPORTS, 1) == 0:
                figures = " ".join(f"{value:.0f}" for value in samples[-1].values())
                print(f"{wave * _WAVE:,} in {ends[-1] - begin:.0f} s: {figures}", flush=True)
    quarter = len(samples) // 4
    print("The medians of the second quarter and of the last; target within 10%:")
    for name in samples[0]:
        early = statistics.median(each[name] for each in samples[quarter : 2 * quarter])
        late = statistics.median(each[name] for each in samples[-quarter:])
        print(f"  {name}: {early:.1f} and {late:.1f}: {verdict(late <= early * _MOST_GROWTH)}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench-soak")
    parser.add_argument("--jobs", type=positive, default=1_000_000, help="in all (1000000)")
    parser.add_argument(
        "--minutes", type=positive, default=10, help="of retention: under a quarter of the run (10)"
    )
    options = parser.parse_args()
    return run_in_scratch("soak", lambda folder: _run(folder, options.jobs, options.minutes))


if __name__ == "__main__":
    sys.exit(main())
