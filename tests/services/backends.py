"""The three services that a fleet stands on, and their addresses."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from services.kafka import Kafka
from services.minio import Minio
from services.process import ServiceError, start_all, stop_all
from services.redis import Redis


@dataclasses.dataclass(frozen=True)
class Services:
    """Each field is named for the mayfly setting that takes it."""

    kafka_brokers: str
    redis_url: str
    s3_endpoint: str
    s3_access_key: str
    s3_secret_key: str

    def env(self, prefix: str = "MAYFLY_") -> dict[str, str]:
        return {prefix + name.upper(): value for name, value in dataclasses.asdict(self).items()}

    @classmethod
    def from_env(cls, prefix: str) -> Self:
        try:
            return cls(*(os.environ[prefix + f.name.upper()] for f in dataclasses.fields(cls)))
        except KeyError as missing:
            raise ServiceError(f"{missing} is not set") from None


class Backends:
    """Kafka, Redis and MinIO, each with its data and log in a folder beneath `folder`."""

    def __init__(self, folder: Path) -> None:
        self.kafka = Kafka(folder / "kafka")
        self.redis = Redis(folder / "redis")
        self.minio = Minio(folder / "minio")
        self.processes = [self.redis, self.minio, self.kafka]
        self.services = Services(
            kafka_brokers=self.kafka.brokers,
            redis_url=self.redis.url,
            s3_endpoint=self.minio.endpoint,
            s3_access_key=self.minio.access_key,
            s3_secret_key=self.minio.secret_key,
        )


@contextlib.contextmanager
def running_backends(folder: Path) -> Iterator[Backends]:
    backends = Backends(folder)
    start_all(backends.processes)
    try:
        yield backends
    finally:
        stop_all(backends.processes)
