"""A Redis that is wiped, and `mayfly recover`."""

import json

from harness.api import Api
from harness.bucket import Bucket
from harness.waiting import wait_until


def refused_sweeps(fleet):
    return fleet.dispatcher.log().count("nothing is swept")


def test_a_wiped_fleet_waits_and_then_runs_only_what_had_not_finished(make_fleet, bare_cli):
    fleet = make_fleet(sweep="1s", worker_lease="2s")
    api, bucket, cli = fleet.api, Bucket(fleet.env), bare_cli.with_env(**fleet.env)
    api.run("seq 5000; echo kept > out/file", id="files")
    api.run("exit 3", id="failed")
    api.post(f"/v1/jobs/{api.submit('true', id='off', delay='2s')}/cancel", wait="10s").expect(200)
    batch = api.submit_batch([{"command": "true"}] * 120)
    api.wait_batch(batch["id"])
    ids = ["files", "failed", "off", *(job["id"] for job in batch["jobs"])]
    finished = {job: api.job(job) for job in ids}
    for job in finished:
        fleet.topics.wait_finished(job)
    # A worker remembers its last results, and would put them back itself.
    fleet.workers[0].stop()
    fleet.workers[0].start()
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


def test_a_copy_of_the_bucket_and_the_secrets_key_make_a_new_fleet(make_fleet, bare_cli):
    old = make_fleet()
    api = old.api.apply_project("shop").with_new_key()
    api.set_secret("WORD", "kept")
    api.put("/v1/schedules/yearly", {"cron": "@yearly", "job": {"command": "true"}}).expect(201)
    blob, lost = api.put_blob(b"kept"), api.run("true")["id"]
    old.stop()
    new = make_fleet(start=False, secrets_key=old.env["MAYFLY_SECRETS_KEY"])
    source, copy = Bucket(old.env), Bucket(new.env)
    copy.put("")
    for key in source.keys():  # noqa: SIM118
        copy.put(key, source.get(key))

    cli = bare_cli.with_env(**new.env)
    assert "--events-lost" in cli("recover").expect(1).err
    assert cli("recover", "--events-lost", "--json").expect(0).json()["restored"] == 0
    new.start()
    api = Api(new.url, api.key)
    api.get(f"/v1/jobs/{lost}").error(404)
    assert api.get("/v1/schedules/yearly").json()["cron"] == "@yearly"
    job = api.run('[ "$WORD" = "$(cat f)" ]', secrets=["WORD"], inputs={"f": {"blob": blob}})
    assert job["state"] == "succeeded"
    new.topics_of("shop").wait_finished(job["id"])


def test_recovery_refuses_what_is_not_its_fleet(make_fleet, bare_cli):
    fleet = make_fleet(start=False)
    bucket, cli = Bucket(fleet.env), bare_cli.with_env(**fleet.env)
    assert "kafka.brokers" in bare_cli("recover").expect(1).err
    assert "NoSuchBucket" in cli("recover").expect(1).err
    bucket.put("")
    assert "no fleet has used the bucket" in cli("recover").expect(1).err
    bucket.put("v1/fleet", b"ours")
    fleet.redis.set("mf:fleet", "theirs")
    assert "fleet theirs, and the bucket to ours" in cli("recover").expect(1).err


def test_another_fleets_redis_decides_nothing_about_this_bucket(make_fleet):
    fleet = make_fleet(workers=0, start=False, sweep="1s")
    bucket = Bucket(fleet.env)
    bucket.put("")
    bucket.put("v1/fleet", b"ours")
    fleet.redis.set("mf:fleet", "theirs")
    fleet.start()
    fleet.dispatcher.wait_for_log("nothing is swept")
    assert fleet.redis.keys() == [b"mf:fleet"]
