"""What one no-op job of a backlog costs each part of a fleet."""

import re
import subprocess
import time
from collections.abc import Iterator

from bench.bounds.rig import Rig
from bench.processes import cpu_s, descendants
from bench.report import verdict
from bench.system import BenchError
from services.paths import BUILD

_MOST_REDIS_US = 100
_TAIL_S = 1
_SCRIPTS_LOOP = BUILD / "unit/state_speed_test"


def measure_each(rig: Rig, count: int) -> Iterator[str]:
    # The JVM compiles, and the pools fill.
    _work_off(rig, count // 10 + 1)
    redis_bytes, kafka_bytes, cpu = rig.redis_bytes(), _kafka_bytes(rig), _cpu_s(rig)
    begin = time.perf_counter()
    _work_off(rig, count)
    rate = count / (time.perf_counter() - begin - _TAIL_S)
    spent_us = {name: (now - cpu[name]) * 1e6 / count for name, now in _cpu_s(rig).items()}

    yield f"Each of {count:,} no-op jobs, at {rate:.0f} a second, costs:"
    for name, us in spent_us.items():
        target = f"; target at most {_MOST_REDIS_US}: {verdict(us <= _MOST_REDIS_US)}"
        yield f"  {name}: {us:.0f} µs of CPU" + (target if name == "Redis" else "")
    yield f"  kept in Redis: {(rig.redis_bytes() - redis_bytes) / count:.0f} bytes"
    for topic, size in sorted(_kafka_bytes(rig).items()):
        if grown := size - kafka_bytes.get(topic, 0):
            yield f"  kept in Kafka's {topic}: {grown / count:.0f} bytes"
    yield f"  Redis by itself, in full calls and with no sandboxes: {_redis_alone_us(rig)} µs"


def _redis_alone_us(rig: Rig) -> int:
    if not _SCRIPTS_LOOP.exists():
        raise BenchError(f"first run: make -f build.mk {_SCRIPTS_LOOP.relative_to(BUILD.parent)}")
    env = {"MAYFLY_TEST_REDIS_URL": rig.backends.services.redis_url}
    ran = subprocess.run(_SCRIPTS_LOOP, env=env, capture_output=True, text=True, check=False)
    cost = re.search(r"(\d+) us of Redis", ran.stdout)
    if ran.returncode != 0 or not cost:
        raise BenchError(f"{_SCRIPTS_LOOP.name} failed:\n{ran.stdout}{ran.stderr}")
    return int(cost[1])


def _work_off(rig: Rig, count: int) -> None:
    rig.pause()
    rig.fill(count)
    before = rig.succeeded()
    rig.resume()
    if (counted := rig.drain() - before) != count:
        raise BenchError(f"{counted} of {count} jobs succeeded")
    # The last events go to Kafka, and the last sandboxes are replaced.
    time.sleep(_TAIL_S)


def _cpu_s(rig: Rig) -> dict[str, float]:
    workers = [worker.pid for worker in rig.fleet.workers]
    return {
        "Redis": cpu_s([rig.backends.redis.pid]),
        "Kafka": cpu_s([rig.backends.kafka.pid]),
        "MinIO": cpu_s([rig.backends.minio.pid]),
        "the dispatcher": cpu_s([rig.fleet.dispatcher.pid]),
        "the workers": cpu_s(workers),
        "their launchers and sandboxes, with the command": cpu_s(descendants(workers)),
    }


def _kafka_bytes(rig: Rig) -> dict[str, int]:
    return {
        topic: sum(log.stat().st_size for folder in folders for log in folder.glob("*.log"))
        for topic, folders in rig.partitions().items()
    }
