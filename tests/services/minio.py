"""MinIO: an S3 server that checks signatures."""

import secrets
import shutil
from pathlib import Path

from services.conda import fetch_program
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import Process


def fetch_minio() -> Path:
    """The `minio` on PATH, or else conda-forge's, which is installed the first time."""
    return Path(shutil.which("minio") or fetch_program("minio", "minio-server"))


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
