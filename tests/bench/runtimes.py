"""Each local runtime: a job from a warm pool beside its peer, a cold start, and an idle sandbox."""

import argparse
import contextlib
import dataclasses
import functools
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.options import positive, run_in_scratch
from bench.report import describe_machine, verdict
from bench.runc import Runc
from bench.sandboxes import MIB, SETTLE_S, Sandboxes, elapsed_s, free_bytes, medians_s
from bench.system import BenchError
from services.backends import Services, running_backends
from services.fleet import Fleet, settings_env, settings_from_env
from services.paths import BUILD, RELEASE_BIN, ROOT

Timer = Callable[[], float]


@dataclasses.dataclass(frozen=True)
class _Runtime:
    name: str
    refill_s: float  # ample time for the pool to replace a sandbox
    peer: str
    make_peer: Callable[[Path], Timer] | None  # None for its own cold start
    most_ratio: float | None = None
    make_settings: Callable[[], dict[str, object]] = dict
    most_idle: int = sys.maxsize


def _runsc(folder: Path) -> Timer:
    """Until it exits, as a job is timed. At its quickest: with no network and no cgroups."""
    runsc = Runc(folder, ["runsc", "--network=none", "--ignore-cgroups"])
    return functools.partial(elapsed_s, runsc.run_s)


def _microvm_settings() -> dict[str, object]:
    """KVM, if a guest boots with it."""
    guest = BUILD / "guest"
    if not (guest / "kernel").exists():
        subprocess.run([ROOT / "scripts" / "make-guest", guest], check=True)
    env = settings_env({"worker_runtimes": "microvm", "worker_microvm_guest": guest})
    doctor = [str(RELEASE_BIN / "mayfly"), "doctor", "--json"]
    report = json.loads(subprocess.run(doctor, env=env, capture_output=True, check=False).stdout)
    has_kvm = any(check["name"] == "microvm" and check["ok"] for check in report["checks"])
    accelerator = "kvm" if has_kvm else "emulation"
    return {"worker_microvm_guest": guest, "worker_microvm_accelerator": accelerator}


_RUNTIMES = [
    _Runtime("namespace", 0.05, "runc run", lambda folder: Runc(folder).run_s),
    _Runtime("gvisor", 0.6, "runsc run", _runsc, most_ratio=0.25),
    _Runtime("microvm", 4, "a cold boot", None, 0.1, _microvm_settings, most_idle=4),
]


def _run_job(client: Sandboxes, runtime: _Runtime, **fields: object) -> None:
    job = {"command": ["echo", "hello"], "runtime": runtime.name, **fields}
    result = client.post("/v1/jobs?wait=2m", job)
    if result["stdout"] != "hello\n":
        raise BenchError(f"a job did not print its line: {result}")


def _compare_warm(client: Sandboxes, runtime: _Runtime, peer: Timer, count: int) -> None:
    warm = functools.partial(elapsed_s, lambda: _run_job(client, runtime))
    ours_s, peers_s = medians_s(count, runtime.refill_s, warm, peer)
    ratio, most = ours_s / peers_s, runtime.most_ratio
    print(
        f"  warm, submit to result: p50 {1000 * ours_s:.1f} ms, {ratio:.2f}x {runtime.peer}'s "
        f"{1000 * peers_s:.0f} ms"
        + (f"; target at most {most}x: {verdict(ratio <= most)}" if most else "")
    )


def _measure_cold_s(client: Sandboxes, runtime: _Runtime) -> float:
    """Each job has a size class of disk that none had before, so no keeper is there for it."""
    limits = [{"disk": f"{16 << power}MiB"} for power in range(6)]
    cold = functools.partial(elapsed_s, lambda: _run_job(client, runtime, limits=limits.pop()))
    (cold_s,) = medians_s(len(limits) - 1, runtime.refill_s, cold)
    print(f"  cold, submit to result: p50 {1000 * cold_s:.0f} ms")
    return cold_s


def _measure_idle(client: Sandboxes, runtime: _Runtime, count: int) -> None:
    """The first half fill the pool of spares, and the caches that all share."""
    free = []
    for _ in range(2):
        for _ in range(count):
            client.start(runtime=runtime.name)
        time.sleep(SETTLE_S + min(16, runtime.most_idle) * runtime.refill_s)
        client.reconnect()
        free.append(free_bytes())
    print(f"  an idle live sandbox: {(free[0] - free[1]) / count / MIB:.1f} MiB")
    client.kill_all()


def _measure(folder: Path, services: Services, runtime: _Runtime, args: argparse.Namespace) -> None:
    own = runtime.make_settings() | settings_from_env()
    settings = {"worker_runtimes": runtime.name, "worker_live_overcommit": 1024, **own}
    fleet = Fleet(folder, RELEASE_BIN, services, 1, **settings)
    with contextlib.ExitStack() as stack:
        stack.callback(fleet.stop)
        fleet.start()
        client = Sandboxes(fleet)
        print(runtime.name, *(f"{name}={value}" for name, value in own.items()))
        cold_s = _measure_cold_s(client, runtime)
        peer = runtime.make_peer(folder / "peer") if runtime.make_peer else lambda: cold_s
        _compare_warm(client, runtime, peer, args.tries)
        _measure_idle(client, runtime, min(args.idle, runtime.most_idle))


def _run(folder: Path, args: argparse.Namespace) -> None:
    with running_backends(folder) as backends:
        print(describe_machine())
        for runtime in _RUNTIMES:
            if runtime.name in args.only:
                _measure(folder / runtime.name, backends.services, runtime, args)


def main() -> int:
    names = [runtime.name for runtime in _RUNTIMES]
    parser = argparse.ArgumentParser(prog="bench-runtimes")
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="these runtimes")
    parser.add_argument("--tries", type=positive, default=30, help="for a warm p50 (30)")
    parser.add_argument("--idle", type=positive, default=16, help="sandboxes to weigh (16)")
    args = parser.parse_args()
    return run_in_scratch("runtimes", lambda folder: _run(folder, args))


if __name__ == "__main__":
    sys.exit(main())
