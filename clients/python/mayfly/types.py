"""Documents and answers. `make schemas` writes this file, from the API's description."""

# fmt: off
# ruff: noqa: E501
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from typing_extensions import NotRequired, TypedDict


class Lane(TypedDict):
    command: str | Sequence[str]
    """A list is executed as it is; text goes to /bin/sh -c."""
    env: NotRequired[Mapping[str, str] | None]
    """Variables of this lane alone, over the job's."""
    secrets: NotRequired[Sequence[str] | None]
    """Secrets to set as variables of this lane alone."""
    stdin: NotRequired[str | None]
    """What its command reads."""


class Stdin(TypedDict):
    blob: str
    """A blob that was uploaded earlier."""


class Input(TypedDict):
    text: NotRequired[str | None]
    """The file's contents."""
    blob: NotRequired[str | None]
    """A blob that was uploaded earlier."""
    job: NotRequired[str | None]
    """A finished job, for its outputs."""
    path: NotRequired[str | None]
    """One output of that job. Without it, the input is a folder of them all."""
    url: NotRequired[str | None]
    """An https or http URL, or s3://BUCKET/KEY; with a slash at its end, a whole folder."""
    secret: NotRequired[str | None]
    """One of the project's secrets."""
    unpack: NotRequired[bool | None]
    """Unpack this tar archive into a folder."""
    executable: NotRequired[bool | None]
    """Let the file be run."""
    mount: NotRequired[bool | None]
    """Link to a read-only copy that the worker keeps, outside limits.disk."""


class Limits(TypedDict):
    cpu: NotRequired[str | float | None]
    """Cores' worth of processor time. Default: 1."""
    memory: NotRequired[str | float | None]
    """Most memory in use at once. Default: "512MiB"."""
    disk: NotRequired[str | float | None]
    """Room for inputs, outputs and all else that the job writes. Default: "1GiB"."""
    processes: NotRequired[int | None]
    """Most processes and threads at once. Default: 256."""
    timeout: NotRequired[str | float | None]
    """Wall time until the command is killed. Transfers do not count. Default: "10m"."""
    logs: NotRequired[str | float | None]
    """How much of each of stdout and stderr is kept. Default: "64MiB"."""


class NetworkObject(TypedDict):
    allow: Sequence[str]
    """Host names and ranges, each with a port or without."""


Network = Literal["none", "internet"] | NetworkObject


class Retry(TypedDict):
    attempts: NotRequired[int | None]
    """How often it is tried in all. Default: 3."""
    backoff: NotRequired[str | float | None]
    """The first pause, at most. Each is twice the last. Default: "2s"."""
    max_backoff: NotRequired[str | float | None]
    """Where the doubling stops. By default 5m, or the first pause if that is longer."""
    when: NotRequired[Sequence[Literal["exit", "signal", "timeout", "out_of_memory", "disk_full", "too_many_processes", "start_failed", "input_failed", "output_failed"] | int] | Literal["exit", "signal", "timeout", "out_of_memory", "disk_full", "too_many_processes", "start_failed", "input_failed", "output_failed"] | int | None]
    """Reasons and exit codes. By default, every failure."""


class Concurrency(TypedDict):
    key: str
    """Any text."""
    limit: NotRequired[int | None]
    """How many may run at once."""
    rate: NotRequired[str | None]
    """How many may start in any one period, as "10/s"."""


class Work(TypedDict):
    command: NotRequired[str | Sequence[str] | None]
    """A list is executed as it is; text goes to /bin/sh -c."""
    lanes: NotRequired[Mapping[str, Lane] | None]
    """In place of `command`: several, by name, that run side by side."""
    template: NotRequired[str | None]
    """The sandbox's root filesystem. Default: "base"."""
    user: NotRequired[str | None]
    """`user`, or `root` of the sandbox only. By default, the template's."""
    workdir: NotRequired[str | None]
    """Where the command starts, if not in /job."""
    save_layer: NotRequired[bool | None]
    """If the command succeeds, store what it changed as a layer for a template."""
    env: NotRequired[Mapping[str, str] | None]
    """Environment variables."""
    secrets: NotRequired[Sequence[str] | None]
    """The project's secrets to set as variables."""
    stdin: NotRequired[str | Stdin | None]
    """What the command reads."""
    inputs: NotRequired[Mapping[str, Input] | None]
    """Files and folders, by their path below /job."""
    deliver_to: NotRequired[str | None]
    """An s3:// folder in one of the project's buckets, for a copy of the outputs."""
    limits: NotRequired[Limits | None]
    """What the job may use."""
    network: NotRequired[Network | None]
    """What the job can reach besides its own loopback. Default: "none"."""
    runtime: NotRequired[Literal["namespace", "gvisor", "microvm", "e2b"] | None]
    """The kind of sandbox. By default, the weakest that its project allows."""
    queue: NotRequired[str | None]
    """Queues are served in turn, so that one backlog does not hold up another. Default:
    "default"."""
    priority: NotRequired[Literal["normal", "high", "low"] | None]
    """The job's rank among those that wait. Default: "normal"."""
    delay: NotRequired[str | float | None]
    """How long to wait before it may start."""
    run_at: NotRequired[str | None]
    """When it may start."""
    expires: NotRequired[str | float | None]
    """It is not started later than this after it was due."""
    retry: NotRequired[Retry | None]
    """When to try again."""
    at_most_once: NotRequired[bool | None]
    """Fail as worker_lost rather than ever start again."""
    concurrency: NotRequired[Concurrency | None]
    """Bounds that it shares with every job that has the same key."""
    labels: NotRequired[Mapping[str, str] | None]
    """Text to find the job by."""
    webhook: NotRequired[str | None]
    """Where to POST its result, in place of the project's webhook."""


class Job(Work):
    id: NotRequired[str | None]
    """The same id and document is the same job. Made up if left out."""


class FanOutItem(TypedDict):
    value: NotRequired[str | None]
    """MAYFLY_ITEM. By default, the item's index."""
    env: NotRequired[Mapping[str, str] | None]
    """Variables, over the step's."""
    inputs: NotRequired[Mapping[str, Input] | None]
    """Inputs, over the step's."""


class FanOut(TypedDict):
    files: NotRequired[str | None]
    """A step, for each file that it wrote."""
    step: NotRequired[str | None]
    """A step that fans out, to follow item by item."""
    pages: NotRequired[Sequence[str] | None]
    """Blobs that each hold a part of a long list, as JSON."""
    page_size: NotRequired[int | None]
    """How many items each page but the last has."""
    count: NotRequired[int | None]
    """How many the pages have in all."""


class Step(Work):
    needs: NotRequired[Sequence[str] | str | None]
    """The steps that must end first. Their outputs are in /job/in/STEP."""
    for_each: NotRequired[Sequence[str | int | FanOutItem] | FanOut | None]
    """Run one job for each item."""
    parallel: NotRequired[int | None]
    """Most jobs of a fan-out that are unfinished at once. Default: 1000."""
    allow_failure: NotRequired[bool | None]
    """If it fails, the steps after it still run, and the pipeline can succeed."""
    always: NotRequired[bool | None]
    """Run even after a failure or a cancel."""
    cache: NotRequired[bool | None]
    """Reuse the result of a job that was the same."""


class Pipeline(TypedDict):
    id: NotRequired[str | None]
    """As a job's, and never the same as one. Made up if left out."""
    params: NotRequired[Mapping[str, str] | None]
    """Variables of every step."""
    defaults: NotRequired[Step | None]
    """Fields of every step that does not set them."""
    steps: Mapping[str, Step]
    """By name: a job's fields, and a step's."""
    labels: NotRequired[Mapping[str, str] | None]
    """Text to find it and its jobs by."""
    webhook: NotRequired[str | None]
    """Where to POST how it ended, in place of the project's webhook."""


class Schedule(TypedDict):
    name: str
    """Starts the id of each of its runs."""
    cron: str
    """Five fields as in a crontab, a word such as @daily, or "@every 30s"."""
    timezone: NotRequired[str | None]
    """The IANA time zone whose clocks it follows. Default: "UTC"."""
    overlap: NotRequired[Literal["skip", "allow", "queue", "replace"] | None]
    """What a tick does while an earlier run is unfinished. Default: "skip"."""
    catch_up: NotRequired[Literal["latest", "all", "none"] | None]
    """Which of the ticks that could not fire in time still do. Default: "latest"."""
    paused: NotRequired[bool | None]
    """Fire nothing. If left out, it stays as it is."""
    job: NotRequired[Job | None]
    """What each tick submits."""
    pipeline: NotRequired[Pipeline | None]
    """The same, in place of `job`."""


JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]

FailureReason = Literal["exit", "signal", "timeout", "out_of_memory", "disk_full", "too_many_processes", "start_failed", "input_failed", "output_failed", "expired", "dependency_failed", "worker_lost", "invalid"]


class Progress(TypedDict):
    fraction: float | None
    message: str


class JobSummary(TypedDict):
    id: str
    """The job's id."""
    state: JobState
    """The last three are final."""
    reason: FailureReason | None
    """Why it failed."""
    exit_code: int | None
    """The command's exit status, if it exited."""
    attempt: int
    """How many times it has been started."""
    queue: str
    """Its queue."""
    labels: dict[str, str]
    """Its labels."""
    created_at: str
    """When it was accepted."""
    started_at: str | None
    """When a worker last claimed it."""
    finished_at: str | None
    """When it became final."""
    due_at: str | None
    """When it may start, while it is delayed."""
    progress: Progress | None
    """What it last said of how far it has come, while it runs."""
    traceparent: NotRequired[str]
    """Its submitter's, if that sent one."""
    tracestate: NotRequired[str]
    """What came with that."""


class Output(TypedDict):
    path: str
    """Below /job/out."""
    size: int
    """In bytes."""
    sha256: str
    """In hex."""
    executable: NotRequired[bool]
    """Present if the file could be run."""


class Log(TypedDict):
    size: int
    """Bytes kept."""
    cut: bool
    """The middle was left out, as the log passed limits.logs."""


class Logs(TypedDict):
    stdout: Log
    """Standard output."""
    stderr: Log
    """Standard error."""


class Usage(TypedDict):
    wall_ms: int
    """How long the command ran."""
    cpu_ms: int
    """Processor time."""
    peak_memory_bytes: int
    """Most memory in use, file cache included."""


class LaneResult(TypedDict):
    state: JobState
    """One of the final states."""
    reason: FailureReason | None
    """Why it failed."""
    exit_code: int | None
    """If its command exited."""
    signal: int | None
    """If a signal ended it."""
    message: str | None
    """What went wrong, in words."""
    wall_ms: int
    """How long it ran."""
    logs: Logs
    """What the logs route holds."""
    stdout: str
    """The last 4 KiB, as text."""
    stderr: str
    """The last 4 KiB, as text."""


class JobResult(JobSummary):
    message: str | None
    """What went wrong, in words."""
    signal: int | None
    """The signal that ended the command."""
    outputs: list[Output]
    """The files that it left under /job/out."""
    logs: Logs
    """What the logs route holds."""
    usage: Usage
    """What it used."""
    layer: NotRequired[str]
    """With save_layer, the blob of its changes."""
    stdout: str
    """The last 4 KiB, as text."""
    stderr: str
    """The last 4 KiB, as text."""
    lanes: NotRequired[dict[str, LaneResult]]
    """How each lane ended, if any ran."""
    result: Any
    """The JSON in /job/result.json, or null. With lanes, an object of theirs."""


class PipelineSummary(TypedDict):
    id: str
    """The pipeline's id."""
    state: JobState
    """The last three are final."""
    reason: FailureReason | None
    """Why it failed."""
    labels: dict[str, str]
    """Its labels."""
    created_at: str
    """When it was accepted."""
    started_at: str | None
    """When it started."""
    finished_at: str | None
    """When it became final."""
    traceparent: NotRequired[str]
    """Its submitter's, if that sent one."""
    tracestate: NotRequired[str]
    """What came with that."""


class Counts(TypedDict):
    queued: int
    running: int
    succeeded: int
    failed: int
    cancelled: int


class StepResult(TypedDict):
    state: JobState
    """Of all its jobs together."""
    reason: FailureReason | None
    """Why it failed."""
    needs: list[str]
    """The steps that it waits for."""
    fan_out: bool
    """It has a for_each."""
    total: int | None
    """How many jobs it has, once that is known."""
    counts: Counts
    """Its jobs, by state."""
    batch: str
    """The batch that holds its jobs."""
    jobs: NotRequired[list[str]]
    """Their ids, up to the last one made."""


class PipelineResult(PipelineSummary):
    message: str | None
    """Its first failure, in words."""
    steps: dict[str, StepResult]
    """By name, in an order in which they can run."""


class Batch(TypedDict):
    id: str
    """Its id."""
    state: JobState
    """Final once all its jobs are, unless it is open."""
    intake: Literal["closed", "open", "stopped"]
    """Whether more jobs will come."""
    total: int
    """How many jobs it has."""
    counts: Counts
    """Its jobs, by state."""


class Link(TypedDict):
    url: str
    """Whoever has it can download."""
    expires_at: str
    """When it stops working."""


class Tick(TypedDict):
    outcome: Literal["fired", "manual", "skipped", "missed", "refused"]
    """What became of it."""
    scheduled_at: str
    """The first of the ticks that share this entry."""
    last_scheduled_at: str | None
    """The last of them."""
    count: int | None
    """How many they are, unless over 1,000 passed at once."""
    message: str | None
    """Why it did not fire."""
    id: str | None
    """The job or pipeline that it made."""
    state: JobState | None
    """That run's, until it expires."""
    reason: FailureReason | None
    """Why that run failed."""
    kind: str | None
    """What that run is, until it expires: job or pipeline."""


class ScheduleSummary(TypedDict):
    name: str
    """Starts the id of each of its runs."""
    cron: str
    """Five fields as in a crontab, a word such as @daily, or "@every 30s"."""
    timezone: str
    """The IANA time zone whose clocks it follows."""
    overlap: Literal["skip", "allow", "queue", "replace"]
    """What a tick does while an earlier run is unfinished."""
    catch_up: Literal["latest", "all", "none"]
    """Which of the ticks that could not fire in time still do."""
    paused: bool
    """It fires nothing."""
    next_at: str | None
    """Its next tick."""
    waiting_since: str | None
    """The tick that waits for an earlier run."""
    problem: str | None
    """What keeps it from firing."""
    last: Tick | None
    """The newest entry of its history."""


class ScheduleStatus(ScheduleSummary):
    next: list[str]
    """Its next five ticks."""
    history: list[Tick]
    """The last 100 entries, newest first."""
    job: NotRequired[Job]
    """Not shown to a `read` key."""
    pipeline: NotRequired[Pipeline]
    """Nor is this."""
    change: NotRequired[Literal["created", "updated", "unchanged"]]
    """What this request did to it."""
