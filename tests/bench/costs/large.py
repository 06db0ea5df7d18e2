"""A large file's way into a job and out again, against rclone on the same object store."""

import hashlib
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.bounds.rig import Rig
from bench.report import verdict
from bench.sandboxes import MIB
from bench.system import BenchError

_LEAST_RATIO = 0.8
_PASS_ON = "date +%s.%N && sha256sum <large && mv large out/ && date +%s.%N"
_OBJECT = ":s3:rclone/large"
# Each of mayfly's transfers, and rclone's in the same direction.
_PEERS = {
    "a job's input": "download",
    "a job's output": "upload",
    "a client's PUT of the blob": "upload",
    "a client's GET of the output": "download",
}


class _File:
    """Bytes that do not compress, and a place for a copy that has been to the store and back."""

    def __init__(self, folder: Path, mebibytes: int) -> None:
        folder.mkdir()
        self.mebibytes = mebibytes
        self.path, self.copy = folder / "large", folder / "copy"
        with self.path.open("wb") as file:
            file.writelines(random.randbytes(MIB) for _ in range(mebibytes))
        self._sha256 = _sha256(self.path)

    def check(self, sha256: str, what: str) -> None:
        if sha256 != self._sha256:
            raise BenchError(f"{what} is not the file that was sent")

    def check_copy(self, what: str) -> None:
        self.check(_sha256(self.copy), what)
        self.copy.unlink()


def measure_large(rig: Rig, folder: Path, mebibytes: int, rounds: int) -> Iterator[str]:
    file = _File(folder, mebibytes)
    turns = [_mayfly_s, _rclone_s]
    times: dict[str, list[float]] = {}
    for _ in range(rounds):
        for turn in turns:
            for name, taken_s in turn(rig, file):
                times.setdefault(name, []).append(taken_s)
        turns.reverse()
    speeds = {name: mebibytes / statistics.median(each) for name, each in times.items()}
    yield f"A file of {mebibytes:,} MiB:"
    for name, peer in _PEERS.items():
        ratio = speeds[name] / speeds[peer]
        yield (
            f"  {name}: {speeds[name]:.0f} MiB/s, {ratio:.2f}x rclone's {peer} at "
            f"{speeds[peer]:.0f}; target at least {_LEAST_RATIO}x: {verdict(ratio >= _LEAST_RATIO)}"
        )


def _mayfly_s(rig: Rig, file: _File) -> Iterator[tuple[str, float]]:
    begin = _start()
    with file.path.open("rb") as source:
        blob = rig.api.put_blob(source)
    yield "a client's PUT of the blob", time.time() - begin

    begin = _start()
    limits = {"disk": f"{2 * file.mebibytes}MiB"}
    result = rig.run_one(["sh", "-c", _PASS_ON], inputs={"large": {"blob": blob}}, limits=limits)
    end = time.time()
    started, sha256, _, ended = result["stdout"].split()
    file.check(sha256, "the job's input")
    yield "a job's input", float(started) - begin
    yield "a job's output", end - float(ended)

    begin = _start()
    path = f"/v1/jobs/{result['id']}/outputs/large"
    with rig.api.stream("GET", path) as response, file.copy.open("wb") as copy:
        shutil.copyfileobj(response, copy, MIB)
    yield "a client's GET of the output", time.time() - begin
    file.check_copy("the job's output")


def _rclone_s(rig: Rig, file: _File) -> Iterator[tuple[str, float]]:
    minio = rig.backends.minio
    env = {
        "PATH": os.environ["PATH"],
        "RCLONE_CONFIG": os.devnull,
        "RCLONE_S3_PROVIDER": "Minio",
        "RCLONE_S3_ENDPOINT": minio.endpoint,
        "RCLONE_S3_ACCESS_KEY_ID": minio.access_key,
        "RCLONE_S3_SECRET_ACCESS_KEY": minio.secret_key,
    }

    def rclone_s(*arguments: str | Path) -> float:
        begin = _start()
        if status := subprocess.call(["rclone", "--quiet", *arguments], env=env):
            raise BenchError(f"rclone exited with {status}")
        return time.time() - begin

    yield "upload", rclone_s("copyto", file.path, _OBJECT)
    yield "download", rclone_s("copyto", _OBJECT, file.copy)
    file.check_copy("rclone's copy")
    # Or the next upload would be skipped.
    rclone_s("deletefile", _OBJECT)


def _start() -> float:
    """The time, once no earlier transfer is still being written to the disk."""
    os.sync()
    return time.time()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
