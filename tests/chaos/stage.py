"""What the faults have to work with."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator

from chaos.clients import Clients
from chaos.cluster import Cluster, HostedWorker
from chaos.history import History, Job, Outage
from chaos.plan import Plan
from chaos.witness import Hold, Witness
from harness.waiting import wait_until

PATIENCE_S = 120
_HELD_JOBS = 4

# A worker's troubles outlast their cause: it reconnects, and finds out which leases it has lost.
_AFTERMATH_S = 2


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str
    seconds: float
    target_s: float


class Stage:
    def __init__(self, cluster: Cluster, plan: Plan) -> None:
        self.cluster = cluster
        self.plan = plan
        self.history = History()
        self.clients = Clients(cluster.apis, self.history)
        self.witness = Witness(self.history.starts)
        self.uploads_cut_short = 0
        self.forgotten_uploads: set[str] = set()
        self._extras = itertools.count()

    def worker(self, victim: int) -> HostedWorker:
        return self.cluster.workers[victim % len(self.cluster.workers)]

    def extra_job(self, file_bytes: int = 0, prefix: str = "extra") -> Job:
        return Job(f"{prefix}-{next(self._extras)}", file_bytes=file_bytes)

    def busy(self, worker: HostedWorker) -> contextlib.AbstractContextManager[Hold]:
        """Enters once the worker runs jobs that will not end before the block does."""
        hold = Hold(worker.name, _HELD_JOBS)
        return self.holding(hold, lambda: [self.extra_job(), self.extra_job(100)])

    @contextlib.contextmanager
    def holding(self, hold: Hold, bait: Callable[[], list[Job]]) -> Iterator[Hold]:
        """Submits `bait` until the hold has caught what it wants."""

        def has_enough() -> bool:
            if len(hold.caught) < hold.wanted:
                self.clients.submit(bait())
                time.sleep(0.1)
            return len(hold.caught) == hold.wanted

        with self.witness.holding(hold):
            wait_until(has_enough, f"{hold.worker} to take jobs", PATIENCE_S)
            yield hold

    def excuse(self, worker: HostedWorker, begin: float) -> None:
        """Tells the checker that the worker was troubled from then until now."""
        self.history.outages.append(Outage(worker.name, begin, time.monotonic() + _AFTERMATH_S))

    def time_resumption(self, service: str) -> list[Figure]:
        """Until a new job, which goes ahead of any backlog, has run and its file is fetched."""
        begin, job = time.monotonic(), dataclasses.replace(self.extra_job(100), priority="high")
        self.clients.submit([job])
        self.clients.await_final(job)
        return [Figure(f"Work resumes after {service}", time.monotonic() - begin, 5)]
