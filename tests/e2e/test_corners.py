"""Where two of the queue's features meet."""

import time

from harness.waiting import wait_until


def test_a_job_cancelled_in_kafka_stays_so_past_the_retention(make_fleet):
    fleet = make_fleet(retention="1s", kafka_partitions=1)
    fleet.workers[0].stop()
    job = fleet.api.submit("echo ran")
    fleet.api.post(f"/v1/jobs/{job}/cancel").expect(200)
    time.sleep(1.2)
    assert fleet.api.job(job)["state"] == "cancelled"
    fleet.workers[0].start()
    fleet.api.run("true")
    wait_until(lambda: fleet.api.get(f"/v1/jobs/{job}").status == 404, "its record to expire")
    fleet.topics.wait_finished(fleet.api.run("true")["id"])
    assert [event["state"] for event in fleet.topics.events if event["id"] == job] == ["cancelled"]


def test_a_job_that_started_in_time_does_not_expire_with_its_worker(make_serve):
    serve = make_serve(worker_drain="0s")
    job = serve.api.submit("echo; [ $MAYFLY_ATTEMPT -gt 1 ] || sleep 60", expires="1s")
    wait_until(lambda: serve.api.logs(job), "its start")
    serve.stop()
    serve.start()
    assert serve.api.wait(job)["state"] == "succeeded"


def test_a_paused_queue_holds_up_no_other_by_its_sizes_or_its_keys(make_fleet):
    api = make_fleet().api
    gate = {"key": "k", "limit": 1}
    holder = api.submit("sleep 60", concurrency=gate)
    api.wait_running(holder)
    api.submit_batch([{"command": "true", "concurrency": gate, "queue": "held"}] * 40)
    api.run("true", queue="held")
    api.post("/v1/queues/held/pause").expect(200)
    sizes = [{"memory": f"{8 + n}MiB"} for n in range(600)]
    api.submit_batch({"command": "true", "queue": "held", "limits": size} for size in sizes)
    keyed = api.submit("true", concurrency=gate)
    api.post(f"/v1/jobs/{holder}/cancel").expect(200)
    assert api.wait(keyed, "15s")["state"] == api.run("true", "15s")["state"] == "succeeded"


def test_a_failed_job_that_another_needs_can_be_resubmitted_and_retried(make_serve):
    api = make_serve().api
    api.run("false", id="f")
    api.submit("true", delay="1h", inputs={"in": {"job": "f"}})
    api.run("false", id="f")
    assert api.post("/v1/jobs/f/retry", wait="30s").expect(200).json()["attempt"] == 2


def test_a_job_that_is_sent_too_long_after_its_time_expires(api):
    assert api.run("true", run_at="2020-01-01T00:00:00Z", expires="1h")["reason"] == "expired"
