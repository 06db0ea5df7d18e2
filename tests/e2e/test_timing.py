"""When jobs start, and how their time is counted. No test here depends on anything being fast."""

import datetime
import hashlib
import random
import time

import pytest

from harness.api import ending, seconds
from harness.waiting import wait_until
from services.minio import Minio

ONCE = ("succeeded", None, 1)
CLOCK = "date +%s.%N"


def rfc3339(moment, hours_east=0):
    zone = datetime.timezone(datetime.timedelta(hours=hours_east))
    return datetime.datetime.fromtimestamp(moment, zone).isoformat(timespec="milliseconds")


@pytest.fixture(scope="module")
def store(site):
    minio = Minio(site.new_folder("minio"))
    minio.start()
    yield minio
    minio.stop()


@pytest.fixture(scope="module")
def brisk(store, make_module_fleet):
    """Two workers with a short lease, on an object store that can be taken away."""
    return make_module_fleet(
        2,
        worker_lease="2s",
        s3_endpoint=store.endpoint,
        s3_access_key=store.access_key,
        s3_secret_key=store.secret_key,
    )


@pytest.fixture(scope="module", autouse=True)
def slow_jobs(brisk):
    """Sent first and checked last, so that the other tests run while they take their time."""
    # The consumer polls on a timer, so what a job could outlast is the group's 6 s session.
    return {"long": brisk.api.submit("sleep 8"), "delayed": brisk.api.submit(CLOCK, delay="8s")}


def test_a_delay_is_never_cut_short(brisk):
    delays_ms = range(50, 1000, 50)
    sent = time.time()
    results = brisk.api.run_all({"command": CLOCK, "delay": f"{ms}ms"} for ms in delays_ms)
    for ms, result in zip(delays_ms, results, strict=True):
        assert float(result["stdout"]) >= sent + (ms - 1) / 1000


def test_run_at_is_never_early_in_any_zone(brisk):
    times = [rfc3339(time.time() + 0.6 + n / 10, east) for n, east in enumerate([0, 5.5, -8, 14])]
    results = brisk.api.run_all({"command": CLOCK, "run_at": at} for at in times)
    for at, result in zip(times, results, strict=True):
        assert float(result["stdout"]) >= seconds(at)


def test_a_time_that_has_passed_is_now(brisk):
    assert ending(brisk.api.run("true", run_at="2001-01-01T00:00:00Z")) == ONCE


def test_a_job_can_wait_for_weeks_and_holds_up_none(brisk, tag):
    api = brisk.api
    # Past 2^31 and 2^32 milliseconds, where a narrow timer would wrap and fire at once.
    far = {days: api.submit("true", delay=f"{days}d", queue=tag) for days in (25, 50, 366)}
    assert ending(api.run("true", delay="200ms", queue=tag)) == ONCE
    for days, job in far.items():
        result = api.job(job)
        assert ending(result) == ("queued", None, 0)
        ahead_s = seconds(result["due_at"]) - seconds(result["created_at"])
        assert ahead_s == pytest.approx(days * 86400, abs=1)
    wait_until(lambda: api.queue(tag)["delayed"] == 3, "the queue to count them")
    assert api.queue(tag)["waiting"] == 0


def test_a_job_has_its_due_time_before_a_worker_reads_it(brisk):
    job = {"command": "true", "run_at": "2099-01-01T01:00:00+01:00", "queue": "unread"}
    assert brisk.api.post("/v1/jobs", job).json()["due_at"] == "2099-01-01T00:00:00.000Z"


@pytest.mark.parametrize(
    "fields",
    [
        {"delay": "1s", "run_at": "2099-01-01T00:00:00Z"},
        {"delay": "367d"},
        {"run_at": "2099-01-01T00:00:00"},
    ],
    ids=["both", "too long", "no zone"],
)
def test_an_unclear_time_is_refused(brisk, fields):
    error = brisk.api.post("/v1/jobs", {"command": "true", **fields}).error(400)
    assert any(name in error["message"] for name in fields)


@pytest.fixture(scope="module")
def outage(brisk, store):
    """Jobs by name that met an outage of the object store, and what was seen during it."""
    api = brisk.api
    # More than the sockets and pipes between the store and the command can hold.
    content = random.Random(1).randbytes(48 << 20)
    blob = api.put_blob(content)
    pause = "echo up; sleep 2"
    jobs = {
        "reads": api.submit(f"{pause}; sha256sum", stdin={"blob": blob}),
        "logs": api.submit(f"{pause}; head -c 12M /dev/zero", limits={"timeout": "5s"}),
        "saves": api.submit(f"{pause}; echo kept > out/file", limits={"timeout": "5s"}),
    }
    for job in jobs.values():
        api.wait_log(job, "up")
    store.kill()
    try:
        past_timeouts = time.monotonic() + 5.2
        plain = api.run("echo no files", "30s")
        time.sleep(max(0, past_timeouts - time.monotonic()))
        states = {name: api.job(job)["state"] for name, job in jobs.items()}
    finally:
        store.start()
    return {**jobs, "plain": plain, "states": states, "sha256": hashlib.sha256(content).hexdigest()}


def test_jobs_that_need_no_object_store_go_on_without_it(outage):
    assert (ending(outage["plain"]), outage["plain"]["stdout"]) == (ONCE, "no files\n")


def test_a_timeout_stands_still_while_the_store_holds_a_job_up(brisk, outage):
    assert outage["states"]["logs"] == "running"
    assert ending(brisk.api.wait(outage["logs"])) == ONCE
    assert brisk.api.logs(outage["logs"]) == b"up\n" + bytes(12 << 20)


def test_a_blob_on_stdin_resumes_where_it_broke(brisk, outage):
    assert outage["states"]["reads"] == "running"
    result = brisk.api.wait(outage["reads"])
    assert (ending(result), result["stdout"]) == (ONCE, f"up\n{outage['sha256']}  -\n")


def test_outputs_wait_for_the_store(brisk, outage):
    assert outage["states"]["saves"] == "running"
    assert ending(brisk.api.wait(outage["saves"])) == ONCE
    assert brisk.api.output(outage["saves"], "file") == b"kept\n"


def test_a_job_longer_than_the_lease_and_the_session_starts_once(brisk, slow_jobs):
    assert ending(brisk.api.wait(slow_jobs["long"])) == ONCE
    assert len(brisk.api.attempts(slow_jobs["long"])) == 1


def test_a_job_delayed_far_beyond_the_lease_starts_once(brisk, slow_jobs):
    result = brisk.api.wait(slow_jobs["delayed"])
    assert ending(result) == ONCE
    assert float(result["stdout"]) >= seconds(result["created_at"]) + 8
