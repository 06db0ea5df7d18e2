"""All that the checker is told about a run. Times are seconds on one monotonic clock."""

import dataclasses
import enum


class Kind(enum.StrEnum):
    PLAIN = "plain"
    FAILS = "fails"
    FLAKY = "flaky"  # fails its first attempt, and asks for a retry
    AT_MOST_ONCE = "at_most_once"


@dataclasses.dataclass(frozen=True)
class Job:
    id: str
    kind: Kind = Kind.PLAIN
    file_bytes: int = 0
    log_bytes: int = 0
    sleep_s: float = 0
    priority: str = "normal"
    project: str = "default"
    needs: tuple[str, ...] = ()  # in a pipeline: the jobs whose files it takes

    @property
    def pipeline(self) -> str | None:
        return self.id.split("~")[0] if "~" in self.id else None


@dataclasses.dataclass
class Start:
    """A job's process, as seen from outside. It was alive at both of its times."""

    job: str
    attempt: int
    nonce: str
    worker: str
    first_seen: float
    last_seen: float


@dataclasses.dataclass(frozen=True)
class Final:
    """A final state that a client was shown."""

    state: str
    reason: str | None
    exit_code: int | None
    attempt: int
    stdout: str
    outputs: tuple[tuple[str, int, str], ...]  # path, size, SHA-256


@dataclasses.dataclass(frozen=True)
class Download:
    """The SHA-256 of what a client got of a final job, or the status that it got instead."""

    file: str | None
    log: str | None


@dataclasses.dataclass(frozen=True)
class Outage:
    """A time in which a worker could not be expected to keep its jobs."""

    worker: str
    begin: float
    end: float


@dataclasses.dataclass
class History:
    acknowledged: list[Job] = dataclasses.field(default_factory=list)
    starts: list[Start] = dataclasses.field(default_factory=list)
    outages: list[Outage] = dataclasses.field(default_factory=list)
    # By job: every answer during the run, those after it, and the events in Kafka.
    answers: list[tuple[str, Final]] = dataclasses.field(default_factory=list)
    last_answers: dict[str, Final] = dataclasses.field(default_factory=dict)
    events: list[tuple[str, Final]] = dataclasses.field(default_factory=list)
    downloads: list[tuple[str, Download]] = dataclasses.field(default_factory=list)
    pipeline_states: dict[str, str | None] = dataclasses.field(default_factory=dict)
    # The numbers of the attempts on record, for the jobs that had several.
    recorded_attempts: dict[str, list[int]] = dataclasses.field(default_factory=dict)
