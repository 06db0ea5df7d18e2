"""A Redis that is wiped, and `mayfly recover`."""

import json

from harness.bucket import Bucket
from harness.waiting import wait_until


def refused_sweeps(fleet):
    return fleet.dispatcher.log().count("nothing is swept")


def test_a_wiped_fleet_waits_and_then_runs_only_what_had_not_finished(make_fleet, bare_cli):
    fleet = make_fleet(sweep="1s", worker_lease="2s")
    api, bucket, cli = fleet.api, Bucket(fleet.env), bare_cli.with_env(**fleet.env)
    api.run("seq 5000; echo kept > out/file", id="files")
    api.run("exit 3", id="failed")
    batch = api.submit_batch([{"command": "true"}] * 120)
    api.wait_batch(batch["id"])
    finished = {job: api.job(job) for job in ["files", "failed", *(j["id"] for j in batch["jobs"])]}
    for job in finished:
        fleet.topics.wait_finished(job)
    api.post("/v1/queues/held/pause").expect(200)
    api.submit("true", id="held", queue="held")
    api.submit("cat in", id="delayed", delay="4s", inputs={"in": {"job": "files", "path": "file"}})
    api.wait_running(api.submit("sleep 2", id="running"))
    stored = bucket.keys()

    fleet.redis.flushdb()
    assert "mayfly recover" in api.post("/v1/jobs", {"command": "true"}).error(503)["message"]
    fleet.topics.produce(json.dumps({"id": "direct", "command": "true"}).encode())
    before = refused_sweeps(fleet)
    wait_until(lambda: refused_sweeps(fleet) >= before + 4, "the grace time to pass")
    assert bucket.keys() == stored
    assert fleet.redis.dbsize() == 0

    assert "kafka.prefix" in cli.with_env(MAYFLY_KAFKA_PREFIX="typo")("recover").expect(1).err
    report = cli("recover", "--json").expect(0).json()
    assert (report["restored"], report["paused"]) == (len(finished), ["held"])
    assert "already belongs to this fleet" in cli("recover").expect(1).err

    def result(job):
        wait_until(lambda: api.get(f"/v1/jobs/{job}").status == 200, f"{job} to be read again")
        return api.wait(job)

    assert result("delayed")["stdout"] == "kept\n"
    assert result("running")["state"] == result("direct")["state"] == "succeeded"
    assert api.get("/v1/jobs/held").json().get("state") in (None, "queued")
    api.post("/v1/queues/held/resume").expect(200)
    assert result("held")["state"] == "succeeded"

    assert {job: api.job(job) for job in finished} == finished
    assert api.wait_batch(batch["id"])["counts"]["succeeded"] == 120
    assert api.logs("files").split() == [b"%d" % n for n in range(1, 5001)]
    assert api.output("files", "file") == b"kept\n"
    fleet.topics.wait_finished("held")
    ended = [event["id"] for event in fleet.topics.events]
    assert sorted(ended) == sorted([*finished, "delayed", "running", "direct", "held"])


def test_recovery_refuses_what_is_not_its_fleet(fleet, make_fleet, bare_cli):
    other = make_fleet()
    cli = bare_cli.with_env(**other.env)
    stranger = cli.with_env(MAYFLY_REDIS_URL=fleet.env["MAYFLY_REDIS_URL"])
    assert "check redis.url" in stranger("recover").expect(1).err
    other.stop()
    other.redis.flushdb()
    assert "restored 0 results" in cli("recover").expect(0).out
    Bucket(other.env).put("v1/fleet", b"")
    assert "no fleet has used the bucket" in cli("recover").expect(1).err
    assert "kafka.brokers" in bare_cli("recover").expect(1).err
