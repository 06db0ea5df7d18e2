"""What a sweep deletes, and what it leaves."""

import contextlib
import os
import socket
import time

from confluent_kafka import Consumer, TopicPartition

from harness.bucket import Bucket
from harness.waiting import wait_until

# The grace time is their sum: three seconds.
EAGER = {"sweep": "1s", "worker_lease": "2s"}
LARGE = b"large" * 300_000
PROJECT = "v1/projects/default"


def test_a_delayed_job_keeps_what_it_needs_and_everything_else_goes(make_fleet):
    fleet = make_fleet(
        retention="3s", blob_retention="1s", kafka_retention="1s", kafka_partitions=1, **EAGER
    )
    api, bucket, prefix = fleet.api, Bucket(fleet.env), fleet.kafka_prefix
    options = {"bootstrap.servers": fleet.topics.brokers, "group.id": "tests"}
    with contextlib.closing(Consumer(options)) as kafka:

        def messages(topic):
            start, end = kafka.get_watermark_offsets(TopicPartition(f"{prefix}.{topic}", 0), 10)
            return end - start

        inputs = {
            "small": {"blob": api.put_blob(b"small\n")},
            "large": {"blob": api.put_blob(LARGE)},
            "made": {"job": "maker", "path": "made"},
        }
        api.run("seq 5000; echo x > out/file", id="done")
        api.post(f"/v1/jobs/{api.submit('true', delay='1h')}/cancel", wait="10s").expect(200)
        api.run("echo made > out/made", id="maker")
        api.submit("cat small made; wc -c < large", id="late", delay="16s", inputs=inputs)
        api.run("true", priority="high")
        fleet.topics.wait_rejected(*fleet.topics.produce(b"no job"))
        bucket.put(f"{PROJECT}/pending/{'0' * 64}/{'u' * 26}")
        bucket.put(f"{PROJECT}/uploads/{'u' * 26}", b"its dispatcher died before the link")
        bucket.begin_upload(f"{PROJECT}/jobs/{prefix}/{'t' * 26}/outputs.tar")
        bucket.begin_upload(f"{PROJECT}/uploads/{prefix}")

        wait_until(lambda: not bucket.keys("/jobs/done/"), "a finished job's objects to go")
        wait_until(lambda: messages("rejected.default") == 0, "the rejected message to go")
        wait_until(lambda: messages("jobs.default.default") <= 2, "finished jobs' messages to go")
        assert messages("jobs.default.default") == 2  # The delayed job's, and the one behind it.
        wait_until(lambda: messages("jobs.default.default.high") == 0, "an urgent job's to go")
        assert (messages("events.default"), messages("cancels.default")) == (5, 1)
        assert api.job("late")["state"] == "queued"
        assert api.wait("late")["stdout"] == f"small\nmade\n{len(LARGE)}\n"

        wait_until(lambda: not bucket.keys(PROJECT), "every object of the project to go")
        wait_until(lambda: messages("jobs.default.default") == 0, "every job's message to go")
        wait_until(lambda: messages("events.default") <= 1, "the old events to go")
        wait_until(lambda: messages("cancels.default") == 0, "the cancel to go")
    # MinIO lists those of every bucket.
    unfinished = [key for key in bucket.unfinished_uploads() if prefix in key]
    assert unfinished == [f"{PROJECT}/uploads/{prefix}"]
    assert bucket.keys("v1/fleet") and bucket.keys("v1/layers/") and bucket.keys("v1/templates/")


def test_serve_sweeps_its_folder_and_an_upload_renews_a_blob(make_serve):
    serve = make_serve(blob_retention="1h", **EAGER)
    api, objects = serve.api, serve.data / "private" / "objects"

    def copies(blob):
        folder = objects / PROJECT / "blobs" / blob.replace(":", "/")
        with contextlib.suppress(FileNotFoundError):
            return list(folder.iterdir())
        return []

    def age(path, minutes):
        os.utime(path, (time.time() - minutes * 60,) * 2)

    def upload_long_ago(content, minutes):
        blob = api.put_blob(content)
        age(max(copies(blob), key=os.path.getmtime), minutes)
        return blob

    job = api.run("echo kept > out/file")["id"]
    age(next((objects / PROJECT / "jobs").rglob("outputs.tar")), 100)
    expired = [upload_long_ago(content, 61) for content in (b"old", LARGE + b"old")]
    renewed = [upload_long_ago(content, 61) for content in (b"new", LARGE)]
    assert [api.put_blob(content) for content in (b"new", LARGE, LARGE)][:2] == renewed
    replaced = upload_long_ago(b"twice", 20)
    upload_long_ago(b"twice", 10)
    (draft := objects / ".draft-dead").touch()
    age(draft, 1)

    def counts():
        return [len(copies(blob)) for blob in [*expired, *renewed, replaced]]

    wait_until(lambda: counts() == [0, 0, 1, 1, 1] and not draft.exists(), "a sweep")
    assert len(list((objects / PROJECT / "uploads").iterdir())) == 1
    assert api.output(job, "file") == b"kept\n"
    inputs = {name: {"blob": blob} for name, blob in zip("abc", [*renewed, replaced], strict=True)}
    assert api.run("cat a c; wc -c < b", inputs=inputs)["stdout"] == f"newtwice{len(LARGE)}\n"
    assert "there is no blob" in api.run("true", inputs={"a": {"blob": expired[1]}})["message"]


def test_a_store_that_hangs_during_a_sweep_does_not_hold_up_a_stop(make_fleet):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        fleet = make_fleet(workers=0, s3_endpoint=endpoint, **EAGER)
        with silent.accept()[0] as request:
            assert b"v1/fleet" in request.recv(4096)
            fleet.dispatcher.stop(timeout_s=10)
