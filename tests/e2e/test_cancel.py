"""Cancelling a job, wherever it is."""

import concurrent.futures
import random
import time

import pytest

from harness.api import ending, seconds
from harness.waiting import wait_until

NEVER_STARTED = ("cancelled", None, 0)
STOPPED = ("cancelled", None, 1)
GRACE_S = 1.5


@pytest.fixture(scope="module")
def fleet(make_module_fleet):
    return make_module_fleet(
        worker_cancel_grace=f"{GRACE_S * 1000:.0f}ms",
        worker_lease="2s",
        worker_ready_jobs=10,
        kafka_partitions=1,
    )


def test_a_job_that_is_still_in_kafka_never_starts(api, topics, tag):
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    filler = {"command": "true", "queue": tag}
    backlog = api.submit_batch([filler] * 400)["id"]
    job = api.submit(**filler)
    behind = api.submit(**filler)
    assert ending(api.cancel(job)) == NEVER_STARTED
    assert api.queue(tag)["waiting"] == 401
    assert api.post("/v1/jobs/cancel", batch=backlog).expect(200).json()["count"] == 400
    api.post(f"/v1/queues/{tag}/resume").expect(200)
    assert api.wait(behind)["state"] == "succeeded"
    assert ending(api.job(job)) == ending(topics.wait_finished(job)) == NEVER_STARTED
    assert api.queue(tag)["waiting"] == 0


def test_a_delayed_job_never_starts(api, tag):
    api.run("true", queue=tag)
    job = api.submit("true", delay="2s", queue=tag)
    wait_until(lambda: api.queue(tag)["delayed"], "the job to be read")
    assert ending(api.cancel(job)) == NEVER_STARTED
    assert api.queue(tag)["delayed"] == 0
    api.run("true", delay="2s", queue=tag)
    assert ending(api.job(job)) == NEVER_STARTED


def test_a_ready_job_never_starts(api, tag):
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    job = api.submit("true", queue=tag)
    wait_until(lambda: api.queue(tag)["oldest_ms"] is not None, "the job to be read")
    assert ending(api.cancel(job)) == NEVER_STARTED
    api.post(f"/v1/queues/{tag}/resume").expect(200)
    api.run("true", queue=tag)
    assert ending(api.job(job)) == NEVER_STARTED


def test_a_job_that_waits_for_a_key_passes_its_turn_on(api, tag):
    key = {"key": tag, "limit": 1}
    holder = api.submit("sleep 600", concurrency=key)
    api.wait_running(holder)
    job, behind = (api.submit("true", concurrency=key) for _ in range(2))
    api.run("true")
    assert ending(api.cancel(job)) == NEVER_STARTED
    assert api.run("true")["state"] == "succeeded"
    assert api.job(behind)["state"] == "queued"
    api.cancel(holder)
    assert api.wait(behind)["state"] == "succeeded"
    assert ending(api.job(job)) == NEVER_STARTED


def test_a_running_job_may_tidy_up_and_is_not_retried(api):
    script = "trap 'echo bye; echo kept > out/f; exit $0' TERM; echo up; sleep 600 & wait"
    jobs = [api.submit(["sh", "-c", script, code], retry={"backoff": "1ms"}) for code in "03"]
    for code, job in zip([0, 3], jobs, strict=True):
        api.wait_log(job, "up")
        result = api.cancel(job, wait="30s")
        assert (ending(result), result["exit_code"]) == (STOPPED, code)
        assert (result["stdout"], api.output(job, "f")) == ("up\nbye\n", b"kept\n")


def test_a_job_that_ignores_sigterm_is_killed_after_the_grace_time(api):
    job = api.submit("trap '' TERM; setsid sleep 600 & echo up; sleep 600")
    api.wait_log(job, "up")
    asked = time.time()
    assert api.cancel(job)["state"] == "running"
    result = api.wait(job, "30s")
    assert (ending(result), result["stdout"]) == (STOPPED, "up\n")
    assert seconds(result["finished_at"]) >= asked + GRACE_S - 0.002


def test_a_job_that_has_ended_stays_as_it_is(api):
    for result in api.run_all([{"command": "true"}, {"command": "false"}]):
        assert api.cancel(result["id"]) == api.job(result["id"]) == result
    api.post("/v1/jobs/absent/cancel").error(404)


def test_a_label_cancels_its_jobs_in_every_state_and_no_others(api, tag):
    labels = {"tag": tag, "kind": "a"}
    done = api.run("true", labels=labels)["id"]
    running = api.submit("sleep 600", labels=labels)
    delayed = api.submit("true", delay="1h", labels=labels)
    other = api.submit("true", delay="1h", labels={**labels, "kind": "b"})
    api.wait_running(running)
    api.post("/v1/jobs/cancel").error(400)
    answer = api.post("/v1/jobs/cancel", label=[f"tag={tag}", "kind=a"]).expect(200)
    assert answer.json() == {"count": 2, "cursor": None}
    assert [ending(api.wait(job)) for job in (running, delayed)] == [STOPPED, NEVER_STARTED]
    assert [api.job(job)["state"] for job in (done, other)] == ["succeeded", "queued"]


def test_cancel_raced_against_start_leaves_one_final_state(api, topics):
    def race(number):
        job = api.submit("sleep 0.02")
        time.sleep(random.Random(number).choice([0, 0, 0.002, 0.01, 0.03, 0.1]))
        return api.cancel(job), api.wait(job)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        races = list(pool.map(race, range(200)))
    for _, final in races:
        topics.wait_finished(final["id"])
    topics.wait_finished(api.run("true")["id"])
    for answer, final in races:
        assert ending(final) in (NEVER_STARTED, STOPPED, ("succeeded", None, 1))
        assert (final["state"] == "succeeded") == (answer["state"] == "succeeded")
        assert api.job(final["id"]) == final
        events = [e for e in topics.events if e["type"] == "finished" and e["id"] == final["id"]]
        assert [ending(event) for event in events] == [ending(final)]
    assert len({ending(final) for _, final in races}) > 1, "nothing raced"


def test_a_cancel_while_every_worker_is_down_holds_after_a_restart(fleet, api):
    orphan = api.submit("echo up; sleep 600")
    api.wait_log(orphan, "up")
    fleet.workers[0].kill()
    unread = api.submit("true")
    api.cancel(orphan)
    assert ending(api.cancel(unread)) == NEVER_STARTED
    fleet.dispatcher.kill()
    fleet.start()
    assert api.run("true")["state"] == "succeeded"
    assert [ending(api.wait(job)) for job in (orphan, unread)] == [STOPPED, NEVER_STARTED]
