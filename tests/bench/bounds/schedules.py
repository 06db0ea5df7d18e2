"""What idle schedules cost, how fast a crowd of ticks is sent, and how late a tick can be."""

import concurrent.futures
import contextlib
import datetime
import itertools
import random
import statistics
import time

from bench.bounds.rig import NO_OP, Rig
from bench.processes import cpu_s
from bench.report import verdict
from bench.system import BenchError
from harness.api import seconds
from harness.waiting import wait_until
from services.programs import Dispatcher

_CLOCK = ["/bin/date", "+%s.%N"]
_IDLE_S = 30
_PUNCTUAL_SCHEDULES = 10
_KILLS = 20
_MOST_LATENESS_MS = 1000


def _put_many(rig: Rig, prefix: str, count: int, cron: str, command: list[str]) -> None:
    def put(number: int) -> None:
        schedule = {"cron": cron, "overlap": "allow", "job": {"command": command}}
        rig.api.put(f"/v1/schedules/{prefix}{number}", schedule).expect(201)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(put, range(count)))


def _cpu_ms(pid: int) -> float:
    return cpu_s([pid]) * 1000


def _idle_cost(rig: Rig) -> str:
    pids = [rig.fleet.dispatcher.pid, rig.redis.info("server")["process_id"]]
    before = [_cpu_ms(pid) for pid in pids]
    time.sleep(_IDLE_S)
    own, stored = ((_cpu_ms(pid) - was) / _IDLE_S for pid, was in zip(pids, before, strict=True))
    return f"the dispatcher uses {own:.1f} ms of CPU a second, and Redis {stored:.1f}"


def measure_schedules(rig: Rig, idle: int, crowd: int) -> list[str]:
    empty_bytes, empty_cost = rig.redis_bytes(), _idle_cost(rig)
    begin = time.monotonic()
    _put_many(rig, "idle", idle, "0 0 29 2 *", NO_OP)
    puts_per_s = idle / (time.monotonic() - begin)
    each_bytes = (rig.redis_bytes() - empty_bytes) / idle
    return [
        f"With no schedule, {empty_cost}",
        f"With {idle:,} ({each_bytes:.0f} bytes each, made at {puts_per_s:.0f}/s), "
        + _idle_cost(rig),
        *_measure_lateness(rig),
        _measure_crowd(rig, crowd, crowd / puts_per_s),
    ]


def _measure_crowd(rig: Rig, count: int, making_s: float) -> str:
    rig.pause()
    waiting = rig.waiting()
    due_s = (time.time() + making_s * 1.5 + 62) // 60 * 60
    due = datetime.datetime.fromtimestamp(due_s, datetime.UTC)
    cron = f"{due.minute} {due.hour} * * *"
    _put_many(rig, "crowd", count, cron, NO_OP)
    neighbour = rig.api.apply_project("neighbour")
    neighbour.run(NO_OP)
    neighbour.put("/v1/schedules/own", {"cron": cron, "job": {"command": _CLOCK}}).expect(201)
    if time.time() > due_s:
        raise BenchError("the schedules were due before they had all been made")
    time.sleep(due_s - time.time())
    wait_until(lambda: rig.waiting() == waiting + count, "the crowd's jobs", 300)
    took_s = time.time() - due_s
    late_s = float(neighbour.wait(f"own-{due_s:.0f}")["stdout"]) - due_s
    return (
        f"{count:,} ticks of one second are in Kafka after {took_s:.2f} s: {count / took_s:.0f}/s; "
        f"another project's tick of that second starts {late_s * 1000:.0f} ms late"
    )


def _measure_lateness(rig: Rig) -> list[str]:
    fleet = rig.fleet
    _put_many(rig, "prompt", _PUNCTUAL_SCHEDULES, "@every 1s", _CLOCK)
    time.sleep(10)
    calm_until_s = time.time()
    with contextlib.ExitStack() as stack:
        other = Dispatcher(fleet.folder / "other", fleet.bin_dir, fleet.env)
        stack.callback(other.stop)
        other.start()
        for victim in itertools.islice(itertools.cycle([fleet.dispatcher, other]), _KILLS):
            time.sleep(1 - time.time() % 1 + random.uniform(0, 0.006))
            victim.kill()
            victim.start()
    runs = [run for number in range(_PUNCTUAL_SCHEDULES) for run in _runs(rig, f"prompt{number}")]
    calm = [late_ms for tick_s, late_ms in runs if tick_s < calm_until_s]
    rough = [late_ms for tick_s, late_ms in runs if tick_s >= calm_until_s]
    return [
        f"{what}, a tick's command starts {statistics.median(late):.0f} ms late, at most "
        f"{max(late):.0f}; target {_MOST_LATENESS_MS}: {verdict(max(late) <= _MOST_LATENESS_MS)}"
        for what, late in [("In peace", calm), (f"With {_KILLS} kills among 2 dispatchers", rough)]
    ]


def _runs(rig: Rig, name: str) -> list[tuple[float, float]]:
    """Ends the schedule. Each run's tick, and its lateness in ms by its own clock."""
    history = rig.api.post(f"/v1/schedules/{name}/pause").expect(200).json()["history"]
    ticks = [seconds(entry["scheduled_at"]) for entry in history]
    results = [rig.api.wait(entry["id"]) for entry in history if entry["outcome"] == "fired"]
    if ticks[0] - ticks[-1] + 1 != len(results) or any(run["attempt"] != 1 for run in results):
        raise BenchError(f"the ticks of {name} did not each fire once: {history}")
    return [
        (at, (float(run["stdout"]) - at) * 1000) for at, run in zip(ticks, results, strict=True)
    ]
