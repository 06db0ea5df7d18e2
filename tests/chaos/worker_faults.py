"""Faults that strike one worker while it runs jobs. Each returns once the worker is whole again."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator

import redis
from confluent_kafka import ConsumerGroupState, KafkaException
from confluent_kafka.admin import AdminClient

from chaos.cluster import HostedWorker
from chaos.stage import PATIENCE_S, Figure, Stage
from chaos.witness import Hold
from harness.waiting import wait_until

# For the lease's expiry to be noticed, and for a worker that is back to send what it has kept.
_MARGIN_S = 2

_LARGE_BYTES = 12 << 20


def kill_worker(stage: Stage, victim: int, is_timed: bool) -> list[Figure]:
    worker = stage.worker(victim)
    large = Hold(worker.name, 1, "large")
    with (
        stage.holding(large, lambda: [stage.extra_job(_LARGE_BYTES, large.prefix)]),
        stage.busy(worker) as hold,
    ):
        uploads = _begin_upload(stage, large)
        begin = time.monotonic()
        worker.kill()
        stage.uploads_cut_short += len(uploads.intersection(stage.cluster.unfinished_uploads()))
        figures = _time_takeover(stage, worker, hold, begin) if is_timed else []
    stage.excuse(worker, begin)
    worker.start()
    return figures


def kill_launcher(stage: Stage, victim: int, _: bool) -> list[Figure]:
    worker = stage.worker(victim)
    with stage.busy(worker):
        begin = time.monotonic()
        os.kill(worker.launcher_pid(), signal.SIGKILL)
        if worker.wait(PATIENCE_S) == 0:
            raise worker.failure("lost its launcher, and exited as if all were well")
    stage.excuse(worker, begin)
    worker.start()
    return []


def freeze_worker(stage: Stage, victim: int, _: bool) -> list[Figure]:
    worker = stage.worker(victim)
    _silence(stage, worker, _frozen(worker))
    return []


def cut_off_worker(stage: Stage, victim: int, _: bool) -> list[Figure]:
    worker = stage.worker(victim)
    _silence(stage, worker, worker.network.cut())
    return []


def fill_disk(stage: Stage, victim: int, _: bool) -> list[Figure]:
    worker = stage.worker(victim)
    with stage.busy(worker) as hold:
        begin = time.monotonic()
        with worker.disk.full():
            hold.released.update(start.nonce for start in hold.caught)
            stage.clients.submit([stage.extra_job(4 << 20) for _ in range(6)])
            time.sleep(stage.plan.outage_s + 1)
    stage.excuse(worker, begin)
    return []


def _begin_upload(stage: Stage, large: Hold) -> set[str]:
    """Lets a job with a large file end. Its upload does not begin if another fault prevents it."""
    before = set(stage.cluster.unfinished_uploads())
    large.released.add(large.caught[0].nonce)
    deadline = time.monotonic() + 2
    while True:
        begun = set(stage.cluster.unfinished_uploads()) - before
        if begun or time.monotonic() > deadline:
            return begun
        time.sleep(0.005)


@contextlib.contextmanager
def _frozen(worker: HostedWorker) -> Iterator[None]:
    worker.send_signal(signal.SIGSTOP)
    yield
    worker.send_signal(signal.SIGCONT)


def _silence(
    stage: Stage, worker: HostedWorker, silence: contextlib.AbstractContextManager[None]
) -> None:
    """Keeps the worker from the fleet for longer than its lease.

    Some of its jobs end meanwhile, so it comes back with stale results, while their next attempts
    are held. The other would run for ever, unless the launcher kills it.
    """
    with stage.busy(worker) as hold:
        begin = time.monotonic()
        with silence:
            hold.released.update(start.nonce for start in hold.caught[1:])
            time.sleep(stage.plan.lease_s + _MARGIN_S)
        time.sleep(_MARGIN_S)
    stage.excuse(worker, begin)


def _time_takeover(stage: Stage, worker: HostedWorker, hold: Hold, death: float) -> list[Figure]:
    services = stage.cluster.backends.services
    with redis.Redis.from_url(services.redis_url) as store:
        scores = {
            each.job: store.zscore("mf:leases", f"default:{each.job}") for each in hold.caught
        }
    to_monotonic = time.monotonic() - time.time()
    lease_ends = {job: ms / 1000 + to_monotonic for job, ms in scores.items() if ms}

    admin = AdminClient({"bootstrap.servers": services.kafka_brokers, "log_level": 3})
    wait_until(lambda: _has_left_group(admin, worker), "the partitions to move", PATIENCE_S)
    moved_s = time.monotonic() - death

    def delays_s() -> list[float]:
        again = [s for s in stage.history.starts if s.job in lease_ends and s.first_seen > death]
        return [start.first_seen - lease_ends[start.job] for start in again]

    # An at_most_once job does not start again, so not all need to.
    time.sleep(max(0, max(lease_ends.values()) + 5 - time.monotonic()))
    latest_s = max(wait_until(delays_s, "a dead worker's jobs to start", PATIENCE_S))
    return [
        Figure("A dead worker's partitions move", moved_s, 10),
        Figure("A dead worker's jobs start, after their lease's end", latest_s, 5),
    ]


def _has_left_group(admin: AdminClient, worker: HostedWorker) -> bool:
    time.sleep(0.1)
    try:
        group = admin.describe_consumer_groups(["mayfly.workers"])["mayfly.workers"].result()
    except KafkaException:
        return False
    hosts = {member.host.lstrip("/") for member in group.members}
    return group.state == ConsumerGroupState.STABLE and worker.network.address not in hosts
