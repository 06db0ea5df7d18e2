"""What a seed decides: the jobs, the faults, their order and their victims."""

import dataclasses
import enum
import random

from chaos.history import Job
from chaos.workload import TENANT, draw_job, draw_pipeline

WORKERS = 3
DISPATCHERS = 2
_PIPELINE_JOBS = 5


class Fault(enum.StrEnum):
    KILL_WORKER = "kill-worker"
    KILL_LAUNCHER = "kill-launcher"
    FREEZE_WORKER = "freeze-worker"
    CUT_OFF_WORKER = "cut-off-worker"
    FILL_DISK = "fill-disk"
    KILL_DISPATCHER = "kill-dispatcher"
    RESTART_KAFKA = "restart-kafka"
    RESTART_REDIS = "restart-redis"
    RESTART_S3 = "restart-s3"
    FLUSH_SCRIPTS = "flush-scripts"
    ROLL_BACK_REDIS = "roll-back-redis"


_OF_WORKERS = list(Fault)[:5]
_OUTLASTING_A_LEASE = (Fault.KILL_WORKER, Fault.FREEZE_WORKER, Fault.CUT_OFF_WORKER)


@dataclasses.dataclass(frozen=True)
class Form:
    jobs: int
    calm_jobs: int
    lease_s: int
    outage_s: int  # of a service or a disk
    has_solos: bool  # each fault also strikes alone, which gives the recovery times


FULL = Form(jobs=10_000, calm_jobs=1000, lease_s=20, outage_s=10, has_solos=True)
SHORT = Form(jobs=300, calm_jobs=60, lease_s=4, outage_s=1, has_solos=False)


@dataclasses.dataclass(frozen=True)
class Act:
    """Faults that strike together, each with the number of its victim, under a stream of jobs."""

    faults: dict[Fault, int]
    submissions: list[list[Job]]
    length_s: float


@dataclasses.dataclass(frozen=True)
class Plan:
    lease_s: int
    outage_s: int
    calm: Act
    acts: list[Act]


def make_plan(seed: int, form: Form, faults: list[Fault]) -> Plan:
    rng = random.Random(seed)
    groups = _mixed_groups(rng, faults)
    if form.has_solos:
        groups += [[fault] for fault in faults if [fault] not in groups]
    rng.shuffle(groups)
    lengths = [max(_length_s(fault, form) for fault in group) for group in groups]
    acts = []
    for number, group in enumerate(groups):
        first, end = (form.jobs * sum(lengths[:n]) // sum(lengths) for n in (number, number + 1))
        victim = rng.randrange(WORKERS * DISPATCHERS)
        victims = {fault: victim + offset for offset, fault in enumerate(group)}
        acts.append(Act(victims, _submissions(rng, "job", range(first, end)), lengths[number]))
    calm = Act({}, _submissions(rng, "calm", range(form.calm_jobs)), form.calm_jobs / 50)
    return Plan(form.lease_s, form.outage_s, calm, acts)


def _mixed_groups(rng: random.Random, faults: list[Fault]) -> list[list[Fault]]:
    """Each spares a worker. A rollback is alone: with a lost worker, a job may end twice."""
    shuffled = rng.sample(faults, len(faults))
    mixed: list[Fault] = [fault for fault in shuffled if fault is not Fault.ROLL_BACK_REDIS]
    mixed.sort(key=lambda fault: fault not in _OF_WORKERS)
    rest = [fault for fault in shuffled if fault not in mixed]
    return [group for group in (mixed[0::3], mixed[1::3], mixed[2::3], rest) if group]


def _length_s(fault: Fault, form: Form) -> int:
    if fault in _OUTLASTING_A_LEASE:
        return form.lease_s + 2
    brief = (Fault.FLUSH_SCRIPTS, Fault.KILL_DISPATCHER, Fault.KILL_LAUNCHER, Fault.ROLL_BACK_REDIS)
    return 4 if fault in brief else form.outage_s + 2


def _submissions(rng: random.Random, prefix: str, numbers: range) -> list[list[Job]]:
    jobs = [draw_job(f"{prefix}-{number}", rng) for number in numbers]
    submissions = []
    while jobs:
        size = rng.choice((1, 1, 1, 5, 5, 12))
        some, project = jobs[:size], rng.choice(("default", TENANT))
        if len(some) == _PIPELINE_JOBS and rng.random() < 0.75:
            some = draw_pipeline(some[0].id, _PIPELINE_JOBS, rng)
        submissions.append([dataclasses.replace(job, project=project) for job in some])
        del jobs[:size]
    return submissions
