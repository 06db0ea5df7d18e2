"""Faults that strike a dispatcher or a service. Each returns once that is back."""

import contextlib
import shutil
import signal
import time
from collections.abc import Iterator

import redis

from chaos.stage import Figure, Stage
from services.process import Process

_ROLLBACK_S = 2

# Workers send their recent finishes again in this time. To lose one then may end a job twice.
_RESEND_S = 4


def kill_dispatcher(stage: Stage, victim: int, _: bool) -> list[Figure]:
    dispatcher = stage.cluster.dispatchers[victim % len(stage.cluster.dispatchers)]
    dispatcher.kill()
    time.sleep(1)
    dispatcher.start()
    return []


def restart_kafka(stage: Stage, victim: int, is_timed: bool) -> list[Figure]:
    _kill(stage, victim, stage.cluster.backends.kafka)
    stage.cluster.backends.kafka.start()
    return stage.time_resumption("Kafka's restart") if is_timed else []


def restart_s3(stage: Stage, victim: int, is_timed: bool) -> list[Figure]:
    _kill(stage, victim, stage.cluster.backends.minio)
    # MinIO lists only the uploads that were begun since it started, and expires the others itself.
    stage.forgotten_uploads.update(stage.cluster.unfinished_uploads())
    stage.cluster.backends.minio.start()
    return stage.time_resumption("S3's restart") if is_timed else []


def restart_redis(stage: Stage, victim: int, is_timed: bool) -> list[Figure]:
    server = stage.cluster.backends.redis
    with stage.busy(stage.worker(victim)):
        with _redis_outage(stage):
            server.stop()  # With all of its data: to lose some is another fault.
            time.sleep(stage.plan.outage_s)
            server.start()
        return stage.time_resumption("Redis's restart") if is_timed else []


def flush_scripts(stage: Stage, _: int, __: bool) -> list[Figure]:
    with redis.Redis.from_url(stage.cluster.backends.services.redis_url) as store:
        for _ in range(10):
            with contextlib.suppress(redis.ConnectionError):  # Another fault may have it down.
                store.function_flush()
            time.sleep(0.3)
    return []


def roll_back_redis(stage: Stage, victim: int, is_timed: bool) -> list[Figure]:
    """Redis forgets submits, finishes, and the claims of jobs that still run."""
    server = stage.cluster.backends.redis
    data, copy = server.folder / "appendonlydir", server.folder / "older"
    server.send_signal(signal.SIGSTOP)
    shutil.copytree(data, copy)
    server.send_signal(signal.SIGCONT)
    copied = time.monotonic()
    with stage.busy(stage.worker(victim)):
        time.sleep(max(0, copied + _ROLLBACK_S - time.monotonic()))
        with _redis_outage(stage):
            server.kill()
            shutil.rmtree(data)
            copy.rename(data)
            server.start()
        back = time.monotonic()
        figures = stage.time_resumption("Redis's rollback") if is_timed else []
        time.sleep(max(0, back + _RESEND_S - time.monotonic()))
    return figures


def _kill(stage: Stage, victim: int, server: Process) -> None:
    with stage.busy(stage.worker(victim)):
        server.kill()
    time.sleep(stage.plan.outage_s)


@contextlib.contextmanager
def _redis_outage(stage: Stage) -> Iterator[None]:
    """Excuses lost attempts only if the outage was too long for the lease."""
    begin = time.monotonic()
    yield
    # A lease is renewed when a quarter is spent, and a worker takes a moment to connect again.
    if time.monotonic() - begin + 3 > stage.plan.lease_s * 3 / 4:
        for worker in stage.cluster.workers:
            stage.excuse(worker, begin)
