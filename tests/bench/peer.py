"""What the peers share: a MinIO each, for jobs with files."""

import abc
import base64
import json
import secrets

from bench.system import Outputs, System
from harness.bucket import Bucket
from services.minio import Minio

_BUCKET = "bench"


class Peer(System):
    """A job names its input and its outputs by URL. The outputs are one JSON object, in base64."""

    def add_input(self, data: bytes) -> None:
        minio = self.keep_running(Minio(self.folder / "minio"))
        self._url = f"{minio.endpoint}/{_BUCKET}"
        self._bucket = Bucket(
            {
                "MAYFLY_S3_ENDPOINT": minio.endpoint,
                "MAYFLY_S3_BUCKET": _BUCKET,
                "MAYFLY_S3_ACCESS_KEY": minio.access_key,
                "MAYFLY_S3_SECRET_KEY": minio.secret_key,
            }
        )
        self._bucket.put("")
        self._bucket.allow_anyone("s3:GetObject", "s3:PutObject")
        self._bucket.put("input", data)

    def run_with_files(self, command: list[str], count: int) -> float:
        turn = secrets.token_hex(8)
        self._keys = [f"{turn}/{number}" for number in range(count)]
        job = {"command": command, "source": f"{self._url}/input"}
        return self.run_transfers([{**job, "target": f"{self._url}/{key}"} for key in self._keys])

    def fetch_outputs(self) -> list[Outputs]:
        objects = (json.loads(self._bucket.get(key)) for key in self._keys)
        return [{name: base64.b64decode(text) for name, text in each.items()} for each in objects]

    @abc.abstractmethod
    def run_transfers(self, jobs: list[dict[str, object]]) -> float:
        """As run_many(), for jobs that each have a `command`, a `source` and a `target`."""
