"""A long ffmpeg job, against the same program outside a sandbox with the same share of CPU."""

import contextlib
import hashlib
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from bench.bounds.rig import Rig
from bench.report import verdict
from bench.system import BenchError
from chaos.cgroups import Cgroup, private_cgroup
from probe import roots

_MOST_SLOWDOWN = 0.02
_TRIAL_FRAMES = 100
_CLIP = "out/clip.mp4"
_PERIOD_US = 100_000

# Its time in seconds, and the SHA-256 of its clip.
Run = tuple[float, str]


def measure_ffmpeg(folder: Path, seconds: int, rounds: int) -> str:
    roots.fetch()
    root = folder / "root"
    (root / _CLIP).parent.mkdir(parents=True)
    subprocess.run(["tar", "-xf", roots.PROGRAMS_TAR, "-C", root], check=True)
    with contextlib.ExitStack() as stack:
        cgroup = _one_core(stack.enter_context(private_cgroup()))
        rig = Rig(folder, stack, worker_base_tar=roots.PROGRAMS_TAR)
        # Both sides read the program from the disk before anything counts.
        _inside(rig, 1)
        start_s = min(_outside(cgroup, root, 1)[0] for _ in range(2))
        frame_s = (_outside(cgroup, root, _TRIAL_FRAMES)[0] - start_s) / _TRIAL_FRAMES
        frames = max(1, round(seconds / frame_s))
        inside: list[Run] = []
        outside: list[Run] = []
        turns: list[Callable[[], None]] = [
            lambda: inside.append(_inside(rig, frames)),
            lambda: outside.append(_outside(cgroup, root, frames)),
        ]
        for _ in range(rounds):
            for turn in turns:
                turn()
            turns.reverse()
    if len({sha256 for _, sha256 in inside + outside}) != 1:
        raise BenchError(f"ffmpeg's clips differ: {inside} inside, and {outside} outside")
    (own_s, own), (peer_s, peer) = _summarise(inside), _summarise(outside)
    slowdown = own_s / peer_s - 1
    return (
        f"ffmpeg encodes {frames:,} frames in {own} as a job, and in {peer} outside: "
        f"{slowdown:+.1%}; target at most {_MOST_SLOWDOWN:+.0%}: "
        + verdict(slowdown <= _MOST_SLOWDOWN)
    )


def _command(frames: int) -> list[str]:
    """The threads are given, since ffmpeg would count more cores outside."""
    return (
        "/usr/bin/ffmpeg -v error -nostdin -y -filter_threads 1 -f lavfi -i testsrc2=1280x720 "
        f"-frames:v {frames} -c:v libx264 -threads 1 {_CLIP}"
    ).split()


def _one_core(parent: Cgroup) -> Cgroup:
    cgroup = parent.child("ffmpeg")
    cgroup.make()
    files = (folder / name for folder in cgroup.folders for name in ("cpu.max", "cpu.cfs_quota_us"))
    next(filter(Path.exists, files)).write_text(str(_PERIOD_US))
    return cgroup


def _inside(rig: Rig, frames: int) -> Run:
    begin = time.perf_counter()
    job = rig.api.submit(_command(frames), limits={"cpu": 1})
    while (result := rig.api.get(f"/v1/jobs/{job}", wait="60s").json())["finished_at"] is None:
        pass
    taken_s = time.perf_counter() - begin
    if result["state"] != "succeeded":
        raise BenchError(f"ffmpeg's job did not succeed: {result}")
    return taken_s, hashlib.sha256(rig.api.output(job, Path(_CLIP).name)).hexdigest()


def _outside(cgroup: Cgroup, root: Path, frames: int) -> Run:
    begin = time.perf_counter()
    if status := subprocess.call([*cgroup.entry_command(), "chroot", root, *_command(frames)]):
        raise BenchError(f"ffmpeg exited with {status}")
    return time.perf_counter() - begin, hashlib.sha256((root / _CLIP).read_bytes()).hexdigest()


def _summarise(runs: list[Run]) -> tuple[float, str]:
    times = [taken_s for taken_s, _ in runs]
    median = statistics.median(times)
    return median, f"{median:.2f} s ({min(times):.2f}-{max(times):.2f})"
