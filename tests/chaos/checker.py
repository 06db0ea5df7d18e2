"""Judges a history against mayfly's promises. It does no I/O."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from chaos import workload
from chaos.history import Download, Final, History, Job, Kind, Outage, Start

T = TypeVar("T")

_LOSSES_THAT_FAIL = 3


@dataclasses.dataclass(frozen=True)
class Violation:
    rule: str
    subject: str
    detail: str


@dataclasses.dataclass(frozen=True)
class _Story:
    """One job's part of a history."""

    job: Job
    starts: list[Start]  # oldest first
    final: Final | None
    answers: list[Final]
    events: list[Final]
    downloads: list[Download]
    recorded_attempts: list[int] | None
    outages: list[Outage]
    pipeline_state: str | None
    needs: list["_Story"]

    @property
    def author(self) -> Start | None:
        """The attempt whose nonce the result shows."""
        shown = self.final.stdout if self.final else ""
        return next((start for start in self.starts if start.nonce in shown), None)

    @property
    def was_given_up(self) -> bool:
        return self.final is not None and self.final.reason == "worker_lost"

    def may_be_lost(self, start: Start, before: float) -> bool:
        return any(
            outage.worker == start.worker and start.first_seen <= outage.end
            for outage in self.outages
            if outage.begin <= before
        )


def _lost(story: _Story) -> Iterator[str]:
    if story.final is None:
        yield f"acknowledged, started {len(story.starts)} times, and has no final state"
    elif not story.events:
        yield "has no event in Kafka"


def _two_final_states(story: _Story) -> Iterator[str]:
    finals = dict.fromkeys(filter(None, [*story.answers, *story.events, story.final]))
    if len(finals) > 1:
        yield " and ".join(f"{f.state} in attempt {f.attempt} with {f.stdout!r}" for f in finals)


def _wrong_result(story: _Story) -> Iterator[str]:
    final, author = story.final, story.author
    if final is None or story.was_given_up:
        return
    if author is None:
        yield f"no attempt that was seen wrote {final}"
        return
    code = workload.exit_code(story.job, author)
    due = ("failed", "exit", code) if code else ("succeeded", None, 0)
    if (final.state, final.reason, final.exit_code) != due:
        yield f"exits with {code}, and ended as {final}"
    elif code and story.job.kind is Kind.FLAKY:
        yield "was not retried"


def _given_up_early(story: _Story) -> Iterator[str]:
    if story.final and story.was_given_up:
        least = 1 if story.job.kind is Kind.AT_MOST_ONCE else _LOSSES_THAT_FAIL
        last = [start for start in story.starts if start.attempt == story.final.attempt]
        # A worker can be lost between its claim and the start.
        is_excused = story.may_be_lost(last[-1], float("inf")) if last else bool(story.outages)
        if story.final.attempt < least or not is_excused:
            yield f"is worker_lost after attempt {story.final.attempt}"


def _bad_output(story: _Story) -> Iterator[str]:
    job, final, author = story.job, story.final, story.author
    if final is None or author is None or story.was_given_up:
        return
    due = Download(workload.digest(author, job.file_bytes), workload.digest(author, job.log_bytes))
    taken = (needed.author for needed in story.needs if not needed.was_given_up)
    if final.stdout != workload.stdout(author, filter(None, taken)):
        yield f"stdout is {final.stdout!r}"
    if final.outputs != ((("data", job.file_bytes, due.file),) if due.file else ()):
        yield f"lists {final.outputs}, and wrote {job.file_bytes} bytes as {due.file}"
    if set(story.downloads) != {due}:
        yield f"served {story.downloads}, and wrote {due}"


def _stale_attempt(story: _Story) -> Iterator[str]:
    final, author = story.final, story.author
    if final and author and (author is not story.starts[-1] or author.attempt != final.attempt):
        yield (
            f"ended in attempt {final.attempt} with what attempt {author.attempt} wrote on "
            f"{author.worker}; the last start was on {story.starts[-1].worker}"
        )


def _overlap(story: _Story) -> Iterator[str]:
    for older, newer in itertools.combinations(story.starts, 2):
        if older.last_seen >= newer.first_seen:
            yield (
                f"attempt {older.attempt} on {older.worker} lived "
                f"{older.last_seen - newer.first_seen:.3f} s into attempt {newer.attempt}"
            )


def _needless_start(story: _Story) -> Iterator[str]:
    for older, newer in itertools.pairwise(story.starts):
        is_retry = story.job.kind is Kind.FLAKY and older.attempt == 1 < newer.attempt
        if story.job.kind is Kind.AT_MOST_ONCE:
            yield "is at_most_once, and started again"
        elif not is_retry and not story.may_be_lost(older, newer.first_seen):
            yield (
                f"attempt {newer.attempt} started at {newer.first_seen:.1f}, though nothing befell "
                f"attempt {older.attempt} of {older.first_seen:.1f} on {older.worker}"
            )


def _unrecorded_attempt(story: _Story) -> Iterator[str]:
    started = collections.Counter(start.attempt for start in story.starts)
    recorded = story.recorded_attempts or []
    if story.final and len(story.starts) > 1 and started - collections.Counter(recorded):
        yield f"started as attempts {list(started.elements())}, and has {recorded} on record"


def _early_start(story: _Story) -> Iterator[str]:
    for start, needed in itertools.product(story.starts[:1], story.needs):
        has_ended = needed.starts[-1].last_seen < start.first_seen if needed.starts else False
        if not has_ended and not needed.was_given_up:
            yield f"started at {start.first_seen:.1f}, before {needed.job.id} had ended"


def _stuck_pipeline(story: _Story) -> Iterator[str]:
    if story.job.pipeline and story.pipeline_state != "succeeded":
        yield f"its pipeline is {story.pipeline_state}"


_RULES: dict[str, Callable[[_Story], Iterator[str]]] = {
    "lost": _lost,
    "two final states": _two_final_states,
    "wrong result": _wrong_result,
    "given up early": _given_up_early,
    "bad output": _bad_output,
    "stale attempt": _stale_attempt,
    "overlap": _overlap,
    "needless start": _needless_start,
    "unrecorded attempt": _unrecorded_attempt,
    "early start": _early_start,
    "stuck pipeline": _stuck_pipeline,
}


def _by_job(pairs: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = collections.defaultdict(list)
    for job_id, item in pairs:
        groups[job_id].append(item)
    return groups


def check(history: History) -> list[Violation]:
    starts = _by_job((start.job, start) for start in history.starts)
    answers, events = _by_job(history.answers), _by_job(history.events)
    downloads = _by_job(history.downloads)
    stories: dict[str, _Story] = {}
    for job in history.acknowledged:
        stories[job.id] = _Story(
            job,
            sorted(starts[job.id], key=lambda start: start.first_seen),
            history.last_answers.get(job.id),
            answers[job.id],
            events[job.id],
            downloads[job.id],
            history.recorded_attempts.get(job.id),
            history.outages,
            history.pipeline_states.get(job.pipeline or ""),
            [stories[needed] for needed in job.needs],
        )
    return [
        Violation(name, story.job.id, detail)
        for name, rule in _RULES.items()
        for story in stories.values()
        for detail in rule(story)
    ]
