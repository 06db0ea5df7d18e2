"""A fleet on services of its own, with a backlog of no-op jobs."""

import contextlib
import time
from pathlib import Path

import redis

from bench.processes import memory_bytes
from bench.system import TIMEOUT_S, BenchError
from harness.api import Api, Json
from harness.waiting import wait_until
from services.backends import running_backends
from services.fleet import Fleet, settings_from_env
from services.paths import RELEASE_BIN

NO_OP = ["/bin/true"]

_WORKERS = 2
_CHUNK = 10_000
_BATCH = "backlog"
_QUEUE = "/v1/queues/default"


class Rig:
    """Starts when made, with its files beneath `folder`, and stops when `stack` closes."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack, **settings: object) -> None:
        self.backends = stack.enter_context(running_backends(folder))
        services = self.backends.services
        self.fleet = Fleet(
            folder, RELEASE_BIN, services, _WORKERS, **settings_from_env() | settings
        )
        stack.callback(self.fleet.stop)
        self.fleet.start()
        self.redis = stack.enter_context(redis.Redis.from_url(services.redis_url))
        self.api_key = self.fleet.api_key
        self.api = Api(self.fleet.url, self.api_key)
        self.last_id = self.run_one(NO_OP)["id"]

    def run_one(self, command: list[str], **fields: object) -> Json:
        result = self.api.run(command, f"{TIMEOUT_S // 3}s", **fields)
        if result["state"] != "succeeded":
            raise BenchError(f"a job did not succeed: {result}")
        return result

    def pause(self) -> None:
        self.api.post(f"{_QUEUE}/pause").expect(200)
        wait_until(lambda: self.api.get(_QUEUE).json()["running"] == 0, "running jobs to end")

    def resume(self) -> None:
        self.api.post(f"{_QUEUE}/resume").expect(200)

    def waiting(self) -> int:
        return int(self.api.get(_QUEUE).expect(200).json()["waiting"])

    def submit_no_ops(self, count: int) -> None:
        for missing in range(count, 0, -_CHUNK):
            batch = self.api.submit_batch([{"command": NO_OP}] * min(missing, _CHUNK), id=_BATCH)
            self.last_id = batch["jobs"][-1]["id"]

    def fill(self, depth: int) -> None:
        """Submits jobs until the paused queue has that many waiting."""
        self.submit_no_ops(depth - self.waiting())
        if (counted := self.waiting()) != depth:
            raise BenchError(f"{depth} jobs wait, and the queue counts {counted}")

    def succeeded(self) -> int:
        counts = self.api.get(f"/v1/batches/{_BATCH}").expect(200).json()["counts"]
        if counts["failed"]:
            raise BenchError(f"{counts['failed']} no-op jobs failed")
        return int(counts["succeeded"])

    def drain(self, batch: str = _BATCH) -> int:
        """Waits for the end of a batch, which must succeed, and returns how many jobs it has."""
        ended = -1
        while True:
            answer = self.api.get(f"/v1/batches/{batch}", wait="60s").expect(200).json()
            before, ended = ended, int(answer["counts"]["succeeded"])
            if answer["state"] == "succeeded":
                return ended
            if ended == before:
                raise BenchError(f"a batch has failed, or stands still: {answer}")

    def redis_bytes(self) -> int:
        """Once admission has had time to stop, and the append-only file is not being rewritten."""
        time.sleep(1)
        wait_until(
            lambda: not self.redis.info("persistence")["aof_rewrite_in_progress"],
            "Redis to rewrite its file",
            TIMEOUT_S,
        )
        return int(self.redis.info("memory")["used_memory"])

    def worker_bytes(self) -> int:
        """The resident memory of the larger worker."""
        return max(memory_bytes([each.pid]) for each in self.fleet.workers)

    def partitions(self) -> dict[str, list[Path]]:
        """Kafka's folders for each of the fleet's topics."""
        topics: dict[str, list[Path]] = {}
        for folder in (self.backends.kafka.folder / "data").glob(f"{self.fleet.kafka_prefix}*"):
            topics.setdefault(folder.name.rpartition("-")[0], []).append(folder)
        return topics
