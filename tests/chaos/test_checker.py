"""The checker, on made-up histories: each differs from a faultless one in one way."""

import dataclasses

import pytest

from chaos import workload
from chaos.checker import check
from chaos.history import Download, Final, History, Job, Kind, Outage, Start

JOB = Job("a", file_bytes=100, log_bytes=50)
FIRST = Start("a", 1, "111111111111", "worker-1", 10, 11)
SECOND = Start("a", 2, "222222222222", "worker-2", 20, 21)
OUTAGE = Outage("worker-1", 10.5, 15)
GIVEN_UP = Final("failed", "worker_lost", None, 1, "", ())


def success_of(start):
    outputs = (("data", 100, workload.digest(start, 100)),)
    return Final("succeeded", None, 0, start.attempt, workload.stdout(start), outputs)


def history_of(*starts, kind=Kind.PLAIN, outages=(), author=None, final=None, **changes):
    """In which every client saw the author's result, by default the last start's, with changes."""
    author = author or starts[-1]
    final = dataclasses.replace(final or success_of(author), **changes)
    return History(
        acknowledged=[dataclasses.replace(JOB, kind=kind)],
        starts=list(starts),
        outages=list(outages),
        answers=[("a", final)],
        last_answers={"a": final},
        events=[("a", final), ("a", final)],
        downloads=[("a", Download(workload.digest(author, 100), workload.digest(author, 50)))],
        recorded_attempts={"a": [start.attempt for start in starts]},
    )


def broken(history):
    return {violation.rule for violation in check(history)}


def test_a_job_may_start_again_after_a_lost_worker_or_a_retry():
    assert broken(history_of(FIRST)) == set()
    assert broken(history_of(FIRST, SECOND, outages=[OUTAGE])) == set()
    assert broken(history_of(FIRST, SECOND, kind=Kind.FLAKY)) == set()


@pytest.mark.parametrize("missing", [{"last_answers": {}}, {"events": []}])
def test_a_job_needs_a_final_state_and_an_event(missing):
    assert broken(dataclasses.replace(history_of(FIRST), **missing)) == {"lost"}


@pytest.mark.parametrize("source", ["answers", "events"])
def test_everyone_must_have_seen_the_same_final_state(source):
    history = history_of(FIRST, SECOND, outages=[OUTAGE])
    getattr(history, source).insert(0, ("a", success_of(FIRST)))
    assert broken(history) == {"two final states"}


def test_the_result_must_be_what_the_command_did():
    failure = {"state": "failed", "reason": "exit"}
    assert broken(history_of(FIRST, kind=Kind.FAILS, exit_code=3, **failure)) == set()
    assert broken(history_of(FIRST, kind=Kind.FAILS)) == {"wrong result"}
    assert broken(history_of(FIRST, kind=Kind.FLAKY, exit_code=75, **failure)) == {"wrong result"}
    assert broken(history_of(FIRST, state="failed", reason="disk_full")) == {"wrong result"}
    assert broken(history_of(author=FIRST)) == {"wrong result"}


@pytest.mark.parametrize(
    "change",
    [
        {"outputs": ()},
        {"outputs": (("data", 99, workload.digest(FIRST, 99)),)},
        {"stdout": workload.stdout(FIRST).removesuffix("end\n")},
    ],
)
def test_a_result_must_list_all_that_was_written(change):
    assert broken(history_of(FIRST, **change)) == {"bad output"}


@pytest.mark.parametrize(
    "change",
    [
        {"file": "HTTP 404"},
        {"file": workload.digest(SECOND, 100)},
        {"log": workload.digest(FIRST, 49)},
    ],
)
def test_every_download_must_be_whole_and_of_the_same_attempt(change):
    history = history_of(FIRST)
    history.downloads.append(("a", dataclasses.replace(history.downloads[0][1], **change)))
    assert broken(history) == {"bad output"}


@pytest.mark.parametrize("attempt", [1, 2])
def test_a_superseded_attempt_may_not_finish(attempt):
    history = history_of(FIRST, SECOND, outages=[OUTAGE], author=FIRST, attempt=attempt)
    assert broken(history) == {"stale attempt"}


def test_no_outage_excuses_two_attempts_at_once():
    lingering = dataclasses.replace(FIRST, last_seen=20.01)
    assert broken(history_of(lingering, SECOND, outages=[OUTAGE])) == {"overlap"}


@pytest.mark.parametrize(
    "outages",
    [[], [Outage("worker-2", 10.5, 15)], [Outage("worker-1", 1, 9)], [Outage("worker-1", 30, 40)]],
)
def test_only_an_outage_of_that_worker_at_that_time_excuses_a_second_start(outages):
    assert broken(history_of(FIRST, SECOND, outages=outages)) == {"needless start"}


def test_at_most_once_gives_up_rather_than_start_again():
    once = {"kind": Kind.AT_MOST_ONCE, "outages": [OUTAGE]}
    assert broken(history_of(FIRST, final=GIVEN_UP, **once)) == set()
    assert broken(history_of(FIRST, SECOND, **once)) == {"needless start"}


def test_a_job_is_given_up_only_after_enough_real_losses():
    assert broken(history_of(FIRST, final=GIVEN_UP, outages=[OUTAGE])) == {"given up early"}
    assert broken(history_of(FIRST, final=GIVEN_UP, kind=Kind.AT_MOST_ONCE)) == {"given up early"}
    assert broken(history_of(FIRST, final=GIVEN_UP, outages=[OUTAGE], attempt=3)) == set()


def test_every_start_must_be_on_record():
    history = history_of(FIRST, SECOND, outages=[OUTAGE])
    history.recorded_attempts["a"] = [2]
    assert broken(history) == {"unrecorded attempt"}


def chain_history(begin=12, taken="111111111111", state="succeeded"):
    """The job "a", and then a step that prints the nonce in a's file."""
    history = history_of(FIRST)
    final = Final("succeeded", None, 0, 1, f"p~b 1 333333333333\n{taken}\nend\n", ())
    history.acknowledged += [Job("p~b", needs=("a",))]
    history.starts += [Start("p~b", 1, "333333333333", "worker-2", begin, 13)]
    history.last_answers["p~b"] = final
    history.events += [("p~b", final)]
    history.downloads += [("p~b", Download(None, None))]
    history.pipeline_states["p"] = state
    return history


def test_a_step_starts_after_what_it_needs_and_gets_that_attempts_file():
    assert broken(chain_history()) == set()
    assert broken(chain_history(begin=10.9)) == {"early start"}
    assert broken(chain_history(taken=SECOND.nonce)) == {"bad output"}


def test_a_pipeline_must_end_with_its_jobs():
    assert broken(chain_history(state="running")) == {"stuck pipeline"}
