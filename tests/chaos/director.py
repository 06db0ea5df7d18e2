"""Plays a plan on a running fleet."""

import contextlib
import faulthandler
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any

from chaos import service_faults, worker_faults, workload
from chaos.clients import final_of
from chaos.plan import Act, Fault
from chaos.stage import Figure, Stage
from harness.topics import Topics

_FAULTS: dict[Fault, Callable[[Stage, int, bool], list[Figure]]] = {
    Fault.KILL_WORKER: worker_faults.kill_worker,
    Fault.KILL_LAUNCHER: worker_faults.kill_launcher,
    Fault.FREEZE_WORKER: worker_faults.freeze_worker,
    Fault.CUT_OFF_WORKER: worker_faults.cut_off_worker,
    Fault.FILL_DISK: worker_faults.fill_disk,
    Fault.KILL_DISPATCHER: service_faults.kill_dispatcher,
    Fault.RESTART_KAFKA: service_faults.restart_kafka,
    Fault.RESTART_REDIS: service_faults.restart_redis,
    Fault.RESTART_S3: service_faults.restart_s3,
    Fault.FLUSH_SCRIPTS: service_faults.flush_scripts,
    Fault.ROLL_BACK_REDIS: service_faults.roll_back_redis,
}
_FOLLOWERS = 4
_SUBMITTERS = 4

# Beyond a lease, with no job ending: then those that remain are lost.
_QUIET_S = 30

# No phase takes this long, so every thread's stack is printed to show what it waits for.
_STALLED_S = 150


class Director:
    """A thread that fails ends the run, and the others end with the process."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._threads = ThreadPoolExecutor(64)
        self._over = threading.Event()
        tasks = [stage.witness.watch, *[stage.clients.follow] * _FOLLOWERS]
        self._background = [self._threads.submit(task, self._over) for task in tasks]
        self.figures: list[Figure] = []

    def play(self) -> None:
        self._play_calm()
        for act in self._stage.plan.acts:
            self._play_act(act)
        _announce("the last jobs end")
        self._await_finals()
        for project in ("default", workload.TENANT):
            self._read_events(project)
        _announce("every job is read again")
        with ThreadPoolExecutor(_FOLLOWERS) as readers:
            list(readers.map(self._stage.clients.read_last, self._stage.history.acknowledged))
        self._over.set()
        self._join(self._background)

    def _play_calm(self) -> None:
        _announce("no faults, while workers leave and join")
        stream = self._stream(self._stage.plan.calm)
        for worker in self._stage.cluster.workers:
            with self._stage.busy(worker):
                stopping = self._threads.submit(worker.stop)
                time.sleep(0.2)
            self._join([stopping])
            worker.start()
        self._join(stream)
        self._await_finals()

    def _play_act(self, act: Act) -> None:
        _announce(", ".join(act.faults))
        stream = self._stream(act)
        is_alone = len(act.faults) == 1
        strikes = [
            self._threads.submit(_FAULTS[fault], self._stage, victim, is_alone)
            for fault, victim in act.faults.items()
        ]
        self._join([*stream, *strikes])
        self.figures += [figure for strike in strikes for figure in strike.result()]
        for program in self._stage.cluster.programs:
            if not program.running:
                raise program.failure(f"exited with status {program.returncode}")

    def _stream(self, act: Act) -> list[Future[None]]:
        """Spreads the act's jobs evenly over its length."""
        begin = time.monotonic()

        def submit(first: int) -> None:
            for number in range(first, len(act.submissions), _SUBMITTERS):
                due = begin + act.length_s * number / len(act.submissions)
                time.sleep(max(0, due - time.monotonic()))
                self._stage.clients.submit(act.submissions[number])

        return [self._threads.submit(submit, first) for first in range(_SUBMITTERS)]

    def _await_finals(self) -> None:
        quiet_s = self._stage.plan.lease_s + _QUIET_S
        self._join([self._threads.submit(self._stage.clients.await_finals, quiet_s)])

    def _read_events(self, project: str) -> None:
        brokers = self._stage.cluster.backends.services.kafka_brokers
        missing = {job.id for job in self._stage.history.acknowledged if job.project == project}
        missing &= set(self._stage.clients.finished_at)

        def is_last(event: dict[str, Any]) -> bool:
            missing.discard(event["id"])
            return not missing

        with contextlib.closing(Topics(brokers, "mayfly", project)) as topics:
            with contextlib.suppress(AssertionError):  # The checker names the missing ones.
                topics.wait_event(is_last, _QUIET_S)
            # Those that follow can only be repeats, which must agree.
            with contextlib.suppress(AssertionError):
                topics.wait_event(lambda _: False, 0.5)
            finished = [event for event in topics.events if event["type"] == "finished"]
        self._stage.history.events += [(event["id"], final_of(event)) for event in finished]

    def _join(self, tasks: list[Future[Any]]) -> None:
        while True:
            pending = wait(tasks, 0.5, FIRST_EXCEPTION).not_done
            for task in (*self._background, *tasks):
                if task.done():
                    task.result()
            if not pending:
                return


def _announce(what: str) -> None:
    faulthandler.dump_traceback_later(_STALLED_S)
    print(f"{time.strftime('%H:%M:%S')} ({time.monotonic():.1f}) {what}", file=sys.stderr)
