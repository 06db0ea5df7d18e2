"""Capacity, leases, and parts of the fleet that stop or fall behind."""

import signal

import msgpack
import pytest
from confluent_kafka.admin import AdminClient

from harness.api import most_at_once
from harness.waiting import wait_until


def test_a_worker_claims_only_what_it_can_hold(make_fleet):
    api = make_fleet(worker_cpu=1, worker_cpu_overcommit=4).api
    for limits, most in [({"memory": "2GiB"}, 2), ({"disk": "4GiB"}, 3), ({"cpu": 1}, 4)]:
        results = api.run_all([{"command": "sleep 0.5", "limits": limits}] * 6)
        assert {result["state"] for result in results} == {"succeeded"}
        assert most_at_once(results) == most


def test_small_jobs_do_not_starve_a_large_one(make_fleet):
    api = make_fleet(worker_drain="0s").api
    small = [{"command": f"sleep 0.{2 + n % 7}", "limits": {"memory": "1GiB"}} for n in range(400)]
    batch = api.submit_batch(small)
    assert api.run("true", "30s", limits={"memory": "4GiB"})["state"] == "succeeded"
    assert api.get(f"/v1/batches/{batch['id']}").json()["counts"]["queued"] > 0


def test_a_large_job_that_waits_for_a_long_one_holds_up_no_others(make_fleet):
    api = make_fleet(worker_drain="0s").api
    api.wait_running(api.submit("sleep 60", limits={"memory": "1GiB"}))
    api.submit("true", limits={"memory": "3500MiB"})
    assert api.run("sleep 5.5", "20s")["state"] == api.run("true", "10s")["state"] == "succeeded"


def test_a_topic_that_is_made_anew_is_read_from_its_start(make_fleet):
    fleet = make_fleet(kafka_partitions=1)
    fleet.api.run("true")
    fleet.workers[0].stop()
    admin, topic = (
        AdminClient({"bootstrap.servers": fleet.topics.brokers}),
        fleet.topics.jobs_topic(),
    )
    admin.delete_topics([topic])[topic].result()
    fleet.dispatcher.stop()
    fleet.dispatcher.start()
    jobs = [fleet.api.submit("true") for _ in range(3)]
    fleet.workers[0].start()
    assert [fleet.api.wait(job, "20s")["state"] for job in jobs] == ["succeeded"] * 3


def test_a_backlog_stays_in_kafka_and_hides_no_other_queue(make_fleet):
    fleet = make_fleet(worker_ready_jobs=10, worker_cpu=1, worker_cpu_overcommit=2)
    blockers = [fleet.api.submit("sleep 2") for _ in range(2)]
    for job in blockers:
        fleet.api.wait_running(job)
    batch = fleet.api.submit_batch([{"command": "true"}] * 1000)
    strand = "default:default:normal"
    depth = wait_until(lambda: int(fleet.redis.hget("mf:depths", strand)), "admission")
    assert depth <= 10 + 4 * 64
    other = fleet.api.run("true", queue="other")
    assert fleet.api.wait_batch(batch["id"])["counts"]["succeeded"] == 1000
    last = fleet.api.get("/v1/jobs", batch=batch["id"], limit=1).json()["jobs"][0]
    assert other["finished_at"] < last["finished_at"]


def test_jobs_wait_in_kafka_while_no_worker_runs(make_fleet):
    fleet = make_fleet()
    fleet.workers[0].stop()
    job = fleet.api.submit("echo late")
    fleet.dispatcher.stop()
    fleet.start()
    assert fleet.api.wait(job)["stdout"] == "late\n"


def test_a_fleet_with_no_worker_yet_says_so(make_fleet):
    api = make_fleet(workers=0).api
    wait_until(lambda: "no worker" in api.get("/readyz").error(503)["message"], "the first check")
    assert "no worker" in api.post("/v1/jobs", {"command": "true"}).error(503)["message"]


FIRST_ATTEMPT_HANGS = "echo try $MAYFLY_ATTEMPT; [ $MAYFLY_ATTEMPT -gt 1 ] || sleep 600"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_a_job_outlives_its_worker(make_fleet, number):
    fleet = make_fleet(worker_lease="2s", worker_drain="100ms")
    job = fleet.api.submit(FIRST_ATTEMPT_HANGS)
    wait_until(lambda: fleet.api.logs(job), "the first attempt's log")
    fleet.workers[0].send_signal(number)
    fleet.new_worker().start()
    result = fleet.api.wait(job)
    assert (result["state"], result["attempt"], result["stdout"]) == ("succeeded", 2, "try 2\n")
    # A worker that wakes up has lost its right to the job.
    fleet.workers[0].stop()
    assert fleet.api.job(job) == result
    assert fleet.api.logs(job, attempt=1) == b"try 1\n"


def test_a_lease_is_renewed_and_a_stopping_worker_finishes_its_job(make_fleet):
    fleet = make_fleet(worker_lease="2s")
    job = fleet.api.submit("sleep 4")
    fleet.api.wait_running(job)
    fleet.workers[0].stop()
    result = fleet.api.job(job)
    assert (result["state"], result["attempt"]) == ("succeeded", 1)


def test_nothing_of_a_job_or_a_sandbox_outlasts_the_retention(make_fleet, make_sandbox):
    fleet = make_fleet(retention="1s", worker_lease="2s")
    batch = fleet.api.submit_batch([{"command": "echo; sleep 0.1", "id": "brief"}])
    fleet.api.wait_batch(batch["id"])
    sandbox = make_sandbox(fleet.api)
    sandbox.sh("true")
    sandbox.kill()
    names = b"""fleet run sweep depths offsets sizes base outbox workers workers:seen
        catalog-run schedules-run indexes counts:default pages:default queues:default
        counts:default:default live-hosts live-leases stats:default"""
    lasting = {b"mf:" + name for name in names.split()}
    lasting |= set(fleet.redis.keys("mf:stats-tick:default:*"))
    wait_until(lambda: set(fleet.redis.keys()) <= lasting, "the job's keys to expire")
    wait_until(lambda: not fleet.redis.keys("mf:page-*"), "the index to be trimmed")
    assert fleet.api.run("echo anew", id="brief")["stdout"] == "anew\n"


def test_a_script_that_fails_midway_strands_none_of_the_jobs_before_that(make_fleet):
    fleet = make_fleet(worker_lease="2s", kafka_partitions=1)
    fleet.api.post("/v1/queues/default/pause").expect(200)
    fleet.api.submit_batch([{"command": "true", "id": name} for name in ("first", "unreadable")])
    wait_until(lambda: fleet.redis.hget("mf:depths", "default:default:normal") == b"2", "admission")
    key = "mf:j:default:unreadable"
    record = fleet.redis.getset(key, msgpack.packb([99]))
    fleet.api.post("/v1/queues/default/resume").expect(200)
    wait_until(lambda: fleet.api.job("first")["attempt"] > 0, "a claim to fail")
    fleet.redis.set(key, record)
    assert {fleet.api.wait(name)["state"] for name in ("first", "unreadable")} == {"succeeded"}
    queue = fleet.api.queue("default")
    assert (queue["waiting"], queue["running"]) == (0, 0)
