"""MinIO: an S3 server that checks signatures."""

import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from services.paths import DOWNLOADS
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import Process, ServiceError


def fetch_minio() -> Path:
    """The `minio` on PATH, or else conda-forge's, which is installed the first time."""
    if on_path := shutil.which("minio"):
        return Path(on_path)
    prefix = DOWNLOADS / "minio"
    program = prefix / "bin" / "minio"
    if program.exists():
        return program
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        raise ServiceError(
            "no S3 server: put `minio` on PATH, or install micromamba to get it from conda-forge"
        )
    print("Fetching MinIO from conda-forge", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    create = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    package = ["--override-channels", "--channel", "conda-forge", "minio-server"]
    done = subprocess.run([*create, *package], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ServiceError(f"fetch MinIO:\n{done.stdout}{done.stderr}")
    return program


class Minio(Process):
    def __init__(self, folder: Path) -> None:
        self._address = f"{HOST}:{free_port()}"
        self.endpoint = f"http://{self._address}"
        self.access_key = "mayfly"
        self.secret_key = secrets.token_hex(16)
        options = ["--quiet", "--address", self._address, "--certs-dir", "certs"]
        env = {
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            # Without this, MinIO refuses a folder on the root filesystem of some machines.
            "MINIO_CI_CD": "on",
        }
        super().__init__(folder, [fetch_minio(), "server", *options, "data"], env)

    def is_ready(self) -> bool:
        return answers_ok(self._address, "/minio/health/cluster")
