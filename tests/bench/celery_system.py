"""Celery on Redis: one prefork worker of six processes, with late acks."""

import contextlib
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import redis
from celery import Celery, chain, chord
from celery.canvas import Signature

from bench.bubblewrap import bubblewrap_prefix
from bench.peer import Peer
from bench.system import TIMEOUT_S, BenchError
from services.process import Process
from services.redis import Redis

_PROCESSES = 6
_POLL_S = 0.01


class CelerySystem(Peer):
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        super().__init__(folder, stack)
        broker = self.keep_running(Redis(folder / "redis")).url
        backend = broker.removesuffix("/0") + "/1"
        celery = [sys.executable, "-m", "celery", "--app=bench.celery_app", f"--broker={broker}"]
        worker = [f"--result-backend={backend}", "worker", f"--concurrency={_PROCESSES}"]
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        env = {"BENCH_SANDBOX": json.dumps(bubblewrap_prefix(folder))}
        self.keep_running(Process(folder / "worker", [*celery, *worker, *quiet], env))
        self._results = stack.enter_context(redis.Redis.from_url(backend))
        self._client = stack.enter_context(Celery(broker=broker, backend=backend))
        # With a backend, as in a group, a client subscribes to each result, which only costs time.
        self._bulk_client = stack.enter_context(Celery(broker=broker))

    def run_one(self, command: list[str]) -> tuple[float, int | None]:
        return self._run_task("run", command)

    def run_bare(self, command: list[str]) -> tuple[float, int | None]:
        """As run_one(), with no sandbox."""
        return self._run_task("run_bare", command)

    def _run_task(self, task: str, command: list[str]) -> tuple[float, int | None]:
        start = time.perf_counter()
        exit_code = self._client.send_task(task, [command]).get(TIMEOUT_S)
        return time.perf_counter() - start, exit_code

    def run_many(self, command: list[str], count: int) -> float:
        return self._run_burst("run", [command] * count)

    def run_transfers(self, jobs: list[dict[str, object]]) -> float:
        return self._run_burst("run_with_files", jobs)

    def _run_burst(self, task: str, jobs: Sequence[object]) -> float:
        count = len(jobs)
        self._results.flushdb()
        start = time.perf_counter()
        with self._bulk_client.producer_or_acquire() as producer:
            for job in jobs:
                self._bulk_client.send_task(task, [job], producer=producer)
        while self._results.dbsize() < count:
            if time.perf_counter() - start > TIMEOUT_S:
                raise BenchError(f"Celery did not finish {count} jobs in {TIMEOUT_S} s")
            time.sleep(_POLL_S)
        return time.perf_counter() - start

    def run_chain(self, command: list[str], length: int) -> float:
        return self._run_canvas(chain(self._steps(command, length)))

    def run_fan_out(self, command: list[str], width: int) -> float:
        join, *each = self._steps(command, width + 1)
        return self._run_canvas(chord(each, join, app=self._client))

    def _steps(self, command: list[str], count: int) -> list[Signature]:
        return [self._client.signature("run", [command], immutable=True) for _ in range(count)]

    def _run_canvas(self, canvas: Signature) -> float:
        self._results.flushdb()
        start = time.perf_counter()
        # To propagate errors, the client would fetch every earlier result at each turn of its wait.
        canvas.apply_async().get(TIMEOUT_S, propagate=False)
        return time.perf_counter() - start

    def count_succeeded(self) -> int:
        texts = self._results.mget(self._results.keys("celery-task-meta-*"))
        results = [json.loads(text or "") for text in texts]
        return sum(each["status"] == "SUCCESS" and each["result"] == 0 for each in results)
