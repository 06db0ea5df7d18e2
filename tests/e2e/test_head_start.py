"""A job whose submitter waits starts while its message is on the way to Kafka."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.waiting import wait_until
from services.kafka import Kafka

UNIQUE = "cat /proc/sys/kernel/random/uuid"


@pytest.fixture(scope="module")
def kafka(site):
    kafka = Kafka(site.new_folder("kafka"))
    kafka.start()
    yield kafka
    kafka.kill()


@contextlib.contextmanager
def frozen(kafka):
    kafka.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        kafka.send_signal(signal.SIGCONT)


def start(make_fleet, kafka, **settings):
    fleet = make_fleet(kafka_brokers=kafka.brokers, kafka_partitions=1, **settings)
    fleet.api.run("true")
    wait_until(lambda: not fleet.redis.exists("mf:outbox:bytes"), "its event to be sent")
    return fleet


def state_of(api, job):
    return api.get(f"/v1/jobs/{job}").json().get("state")


def runs_of(fleet, job):
    return fleet.workers[0].log().count(f"job={job} ")


def test_it_is_not_answered_or_forgotten_until_kafka_has_it(make_fleet, kafka):
    fleet = start(make_fleet, kafka, retention="1s")
    api = fleet.api
    with ThreadPoolExecutor() as threads:
        with frozen(kafka):
            early = threads.submit(api.run, UNIQUE, id="early")
            wait_until(lambda: state_of(api, "early") == "succeeded", "the job to run")
            late = threads.submit(api.run, "true", id="late")
            wait_until(lambda: fleet.redis.exists("mf:j:default:late"), "the next reservation")
            assert not early.done()
            assert (fleet.redis.pttl("mf:j:default:early"), state_of(api, "late")) == (-1, None)
        assert early.result()["state"] == late.result()["state"] == "succeeded"
    wait_until(lambda: not fleet.redis.keys("mf:[jo]:*"), "the records to expire")
    assert runs_of(fleet, "early") == 1
    assert not fleet.redis.exists("mf:pins", "mf:timers")


def test_if_its_submit_fails_a_repeat_sends_it_to_kafka_and_it_runs_once(make_fleet, kafka):
    fleet = start(make_fleet, kafka)
    job = {"id": "early", "command": UNIQUE}
    with frozen(kafka):
        fleet.api.post("/v1/jobs", job, wait="60s").error(503)
        first = fleet.api.job("early")
        fleet.api.post("/v1/jobs", job).error(503)
    # The job has ended, so nothing is waited for.
    wait_until(lambda: fleet.api.post("/v1/jobs", job, wait="10m").status < 300, "Kafka's return")
    assert fleet.api.post("/v1/jobs", job).expect(200).json() == first
    wait_until(lambda: fleet.redis.pttl("mf:j:default:early") > 0, "its message to be read")
    assert (first["state"], runs_of(fleet, "early")) == ("succeeded", 1)


def test_if_its_message_never_comes_its_record_still_expires(make_fleet, kafka):
    fleet = start(make_fleet, kafka)
    fleet.api.post("/v1/queues/default/pause").expect(200)
    with frozen(kafka), ThreadPoolExecutor() as threads:
        threads.submit(fleet.api.run, "true", id="early")
        wait_until(lambda: state_of(fleet.api, "early") == "queued", "the head start")
        fleet.dispatcher.kill()
        fleet.redis.srem("mf:paused", "default:default")
        wait_until(lambda: fleet.redis.exists("mf:o:default:early"), "the job to run")
        assert fleet.redis.zadd("mf:timers", {"unsent default:early": 0}, xx=True, ch=True) == 1
        wait_until(lambda: fleet.redis.pttl("mf:o:default:early") > 0, "the record to be let go")
        assert not fleet.redis.exists("mf:pins")
