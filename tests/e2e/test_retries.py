"""Attempts: those that a job asks for, those that a person asks for, and those that are lost."""

import itertools
import signal

import pytest

from harness.api import ending, seconds
from harness.waiting import wait_until

QUICKLY = {"attempts": 2, "backoff": "10ms"}
SAY_TRY = "echo try $MAYFLY_ATTEMPT"


def test_when_picks_failures_by_reason_and_exit_code(api):
    slow = {"command": "sleep 30", "limits": {"timeout": "100ms"}}
    cases = [
        ({"command": "exit 75"}, [75], ("failed", "exit", 2)),
        ({"command": "exit 74"}, [75, "timeout"], ("failed", "exit", 1)),
        ({"command": "exit 74"}, ["exit"], ("failed", "exit", 2)),
        (slow, [75, "timeout"], ("failed", "timeout", 2)),
        (slow, ["exit"], ("failed", "timeout", 1)),
        ({"command": "kill -9 $$"}, None, ("failed", "signal", 2)),
        ({"command": "true"}, None, ("succeeded", None, 1)),
    ]
    results = api.run_all({**job, "retry": {**QUICKLY, "when": when}} for job, when, _ in cases)
    assert [ending(result) for result in results] == [expected for *_, expected in cases]


def test_a_job_has_one_attempt_unless_it_asks(api):
    assert ending(api.run("false")) == ("failed", "exit", 1)


def test_every_attempt_keeps_its_result_and_logs(api, topics):
    script = (
        f"test ! -e mark && touch mark; {SAY_TRY}; seq $((MAYFLY_ATTEMPT * 2000)) >&2;"
        "echo $MAYFLY_ATTEMPT | tee out/n$MAYFLY_ATTEMPT > result.json;"
        "exit $((3 - MAYFLY_ATTEMPT))"
    )
    result = api.run(script, retry={"attempts": 5, "backoff": "10ms"})
    job = result["id"]
    assert ending(result) == ("succeeded", None, 3)
    assert [output["path"] for output in result["outputs"]] == ["n3"]
    assert [
        (a["attempt"], a["exit_code"], a["result"], a["stdout"]) for a in api.attempts(job)
    ] == [(n, 3 - n, n, f"try {n}\n") for n in (1, 2, 3)]
    for n in (1, 2, 3):
        assert api.logs(job, attempt=n) == b"try %d\n" % n
        assert api.logs(job, "stderr", attempt=n).split() == [
            b"%d" % (i + 1) for i in range(n * 2000)
        ]
    api.get(f"/v1/jobs/{job}/logs", attempt=4).expect(404)
    assert ending(topics.wait_finished(job)) == ("succeeded", None, 3)


def test_a_followed_log_ends_with_its_attempt(api):
    job = api.submit(f"{SAY_TRY}; sleep 0.3; false", retry={"backoff": "1h", "max_backoff": "1h"})
    assert api.logs(job, follow="true", attempt=1) == b"try 1\n"
    assert api.job(job)["state"] == "queued"
    api.cancel(job)


def test_pauses_double_and_are_never_cut_short(api):
    job = api.run("false", retry={"attempts": 4, "backoff": "300ms"})["id"]
    pauses = [
        seconds(later["started_at"]) - seconds(earlier["finished_at"])
        for earlier, later in itertools.pairwise(api.attempts(job))
    ]
    assert all(pause >= least for pause, least in zip(pauses, [0.149, 0.299, 0.599], strict=True))


def test_pauses_are_capped_and_differ(api):
    retry = {"backoff": "1h", "max_backoff": "1h"}
    first = [api.submit("false", retry=retry) for _ in range(8)]
    # Were it not capped, the last pause alone would take minutes.
    capped = api.run(
        "false", "30s", retry={"attempts": 16, "backoff": "20ms", "max_backoff": "20ms"}
    )
    assert capped["attempt"] == 16
    pauses = []
    for job in first:
        (attempt,) = wait_until(lambda job=job: api.attempts(job), "the first attempt to end")
        pauses.append(seconds(api.job(job)["due_at"]) - seconds(attempt["finished_at"]))
        api.cancel(job)
    assert 1799 <= min(pauses) < max(pauses) - 10
    assert max(pauses) <= 3601


def test_a_job_that_cannot_start_in_time_expires(api, tag):
    key = {"key": tag, "limit": 1}
    holder = api.submit("sleep 60", concurrency=key)
    api.wait_running(holder)
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    results = api.run_all(
        [
            {"command": "true", "expires": "300ms", "concurrency": key},
            {"command": "true", "expires": "300ms", "queue": tag},
        ]
    )
    api.cancel(holder)
    assert [ending(result) for result in results] == [("failed", "expired", 0)] * 2


def test_expires_bounds_starts_and_not_runs(api):
    hourly = {"backoff": "1h", "max_backoff": "1h"}
    results = api.run_all(
        [
            {"command": "sleep 2.2", "expires": "2s"},
            {"command": "true", "expires": "2s", "delay": "2200ms"},
            {"command": "false", "expires": "1m", "retry": hourly},
        ]
    )
    expected = [("succeeded", None, 1), ("succeeded", None, 1), ("failed", "exit", 1)]
    assert [ending(result) for result in results] == expected


def test_a_manual_retry_gives_a_job_all_its_attempts_again(api):
    job = api.run(f"{SAY_TRY}; [ $MAYFLY_ATTEMPT = 4 ]", retry=QUICKLY)["id"]
    result = api.retry(job, wait="60s")
    assert (ending(result), result["stdout"]) == (("succeeded", None, 4), "try 4\n")
    assert [attempt["state"] for attempt in api.attempts(job)] == ["failed"] * 3 + ["succeeded"]
    assert api.logs(job, attempt=2) == b"try 2\n"
    api.post(f"/v1/jobs/{job}/retry").error(409)


def test_only_a_failed_or_cancelled_job_is_retried_and_without_its_delay(api, tag):
    job = api.submit("true", delay="1h", queue=tag)
    wait_until(lambda: api.queue(tag)["delayed"] == 1, "the job to be read")
    api.post(f"/v1/jobs/{job}/retry").error(409)
    api.cancel(job)
    assert ending(api.retry(job, wait="60s")) == ("succeeded", None, 1)
    api.post("/v1/jobs/absent/retry").error(404)


def test_failed_jobs_are_listed_and_retried_by_filter(api, tag):
    flaky = {"command": "[ $MAYFLY_ATTEMPT = 2 ]", "labels": {"tag": tag}}
    jobs = [flaky, flaky, {**flaky, "command": "true"}, {**flaky, "labels": {"tag": "other"}}]
    ids = [result["id"] for result in api.run_all(jobs)]
    failed = api.get("/v1/jobs", state="failed", label=f"tag={tag}").json()["jobs"]
    assert {job["id"] for job in failed} == set(ids[:2])
    api.post("/v1/jobs/retry").error(400)
    assert api.post("/v1/jobs/retry", label=f"tag={tag}").expect(200).json()["count"] == 2
    assert [ending(api.wait(job)) for job in ids] == [
        ("succeeded", None, 2),
        ("succeeded", None, 2),
        ("succeeded", None, 1),
        ("failed", "exit", 1),
    ]


@pytest.fixture(scope="module")
def fragile(make_module_fleet):
    return make_module_fleet(worker_lease="2s", worker_drain="100ms")


@pytest.fixture(scope="module")
def losses(fragile):
    """Jobs by name, after their one worker was killed three times."""
    api, (worker,) = fragile.api, fragile.workers
    hangs = f"{SAY_TRY}; sleep 600"
    hangs_then_fails = f"{SAY_TRY}; case $MAYFLY_ATTEMPT in 1) sleep 600;; 2) exit 1;; esac"
    jobs = {
        "once": api.submit(hangs, at_most_once=True),
        "recovers": api.submit(hangs_then_fails, retry=QUICKLY),
        "doomed": api.submit(hangs),
    }
    for job in jobs.values():
        api.wait_log(job, "try 1")
    lanes = {"a": {"command": f"echo 0.5 > $MAYFLY_PROGRESS; {hangs}"}}
    job = jobs["lanes"] = api.submit(None, lanes=lanes, at_most_once=True, limits={"cpu": 0.1})
    wait_until(lambda: api.logs(job, lane="a") and api.job(job)["progress"], "the lane to speak")
    for attempt in (1, 2, 3):
        api.wait_log(jobs["doomed"], f"try {attempt}")
        if attempt == 2:
            api.wait(jobs["recovers"])
        worker.kill()
        worker.start()
    return jobs


def test_a_job_that_loses_three_workers_is_given_up(fragile, losses):
    assert ending(fragile.api.wait(losses["doomed"])) == ("failed", "worker_lost", 3)


def test_at_most_once_fails_rather_than_start_again(fragile, losses):
    assert ending(fragile.api.wait(losses["once"])) == ("failed", "worker_lost", 1)
    assert fragile.api.logs(losses["once"]) == b"try 1\n"


def test_a_lost_attempt_keeps_its_lanes_logs_but_not_its_progress(fragile, losses):
    result = fragile.api.wait(losses["lanes"])
    assert (result["reason"], result["progress"]) == ("worker_lost", None)
    assert fragile.api.logs(losses["lanes"], lane="a") == b"try 1\n"


def test_a_lost_attempt_is_on_record_and_spends_no_retry(fragile, losses):
    api, job = fragile.api, losses["recovers"]
    assert [ending(attempt) for attempt in api.attempts(job)] == [
        ("failed", "worker_lost", 1),
        ("failed", "exit", 2),
        ("succeeded", None, 3),
    ]
    assert api.logs(job, attempt=1) == b"try 1\n"


def test_a_drain_spends_neither_a_retry_nor_a_loss(fragile):
    api, (worker,) = fragile.api, fragile.workers
    script = f"{SAY_TRY}; case $MAYFLY_ATTEMPT in [123]) sleep 600;; 4) exit 1;; esac"
    job = api.submit(script, retry=QUICKLY)
    once = api.submit(script, at_most_once=True)
    api.wait_log(once, "try 1")
    for attempt in (1, 2, 3):
        api.wait_log(job, f"try {attempt}")
        worker.stop()
        worker.start()
    assert ending(api.wait(job)) == ("succeeded", None, 5)
    assert ending(api.wait(once)) == ("failed", "worker_lost", 1)


def test_run_follows_its_job_to_the_next_worker(fragile, bare_cli):
    cli, (worker,) = bare_cli.at(fragile.url, fragile.api_key), fragile.workers
    with cli.start("run", "sh", "-c", f"{SAY_TRY}; [ $MAYFLY_ATTEMPT = 2 ] || sleep 600") as child:
        assert child.stdout.readline() == b"try 1\n"
        worker.stop()
        assert b"attempt 1 failed (worker_lost): " in child.stderr.readline()
        worker.start()
        assert child.wait(30) == 0
        assert child.stdout.read() == b"try 2\n"
        assert child.stderr.read() == b"mayfly: attempt 2 has started\n"


@pytest.fixture
def patient_worker(fragile):
    """The fleet's worker, with no limit to its drain for the length of one test."""
    (worker,) = fragile.workers
    usual = dict(worker.env)
    worker.stop()
    worker.env["MAYFLY_WORKER_DRAIN"] = "unlimited"
    worker.start()
    yield worker
    worker.stop()
    worker.env = usual
    worker.start()


def test_an_unlimited_drain_claims_nothing_and_outlasts_its_jobs(fragile, patient_worker):
    api, worker = fragile.api, patient_worker
    job = api.submit("sleep 3")
    api.wait_running(job)
    worker.send_signal(signal.SIGTERM)
    wait_until(
        lambda: any(w["draining"] for w in api.get("/v1/workers").json()["workers"]), "the drain"
    )
    late = api.submit("true")
    assert worker.wait() == 0
    assert ending(api.job(job)) == ("succeeded", None, 1)
    assert ending(api.job(late)) == ("queued", None, 0)
