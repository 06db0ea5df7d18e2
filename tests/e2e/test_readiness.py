"""/readyz of both roles, while each service in turn is cut off."""

import contextlib
import re
import signal
import threading
import types
import urllib.parse

import pytest

from harness.api import Api
from harness.metrics import Scrape
from harness.switchboard import Switchboard
from harness.waiting import wait_until
from services.kafka import Kafka
from services.ports import HOST, free_port

TITLES = {"kafka": "Kafka", "redis": "Redis", "s3": "S3"}


def wait_for_cause(api, cause, **query):
    """With None, waits until it is ready."""

    def has_it():
        return api.get("/readyz", **query).json().get("error", {}).get("message") == cause

    wait_until(has_it, f"/readyz to say {cause!r}", 120)


def listening_worker(fleet, **settings):
    address = f"{HOST}:{free_port()}"
    return fleet.new_worker(worker_listen=address, **settings), address


def hang_up(_data):
    raise ConnectionResetError


@contextlib.contextmanager
def passing(board, action):
    board.before_passing = action
    try:
        yield
    finally:
        board.before_passing = lambda _data: None


@contextlib.contextmanager
def silenced(board):
    released = threading.Event()
    with passing(board, lambda _data: released.wait(300)):
        try:
            yield
        finally:
            released.set()


@contextlib.contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def rig(site, make_module_fleet):
    """Kafka is a private one, since its clients would go round a switchboard."""
    kafka = Kafka(site.new_folder("kafka"))
    with contextlib.ExitStack() as stack:
        stack.callback(kafka.kill)
        kafka.start()
        fleet = make_module_fleet(0, start=False, kafka_brokers=kafka.brokers)
        boards = {}
        for name, variable in (("redis", "MAYFLY_REDIS_URL"), ("s3", "MAYFLY_S3_ENDPOINT")):
            url = urllib.parse.urlsplit(fleet.env[variable])
            boards[name] = stack.enter_context(Switchboard(url.port))
            passed = url._replace(netloc=f"{HOST}:{boards[name].port}").geturl()
            fleet.env[variable] = fleet.dispatcher.env[variable] = passed
        _, address = listening_worker(fleet)
        stack.callback(fleet.stop)
        fleet.start()
        roles = (fleet.api, Api(f"http://{address}", fleet.api_key))
        yield types.SimpleNamespace(fleet=fleet, kafka=kafka, roles=roles, **boards)


CUTS = {
    "redis hangs up": lambda rig: passing(rig.redis, hang_up),
    "redis is silent": lambda rig: silenced(rig.redis),
    "s3 hangs up": lambda rig: passing(rig.s3, hang_up),
    "s3 is silent": lambda rig: silenced(rig.s3),
    "kafka is frozen": lambda rig: frozen(rig.kafka),
}


@pytest.mark.parametrize("cut", CUTS)
def test_an_outage_is_named_and_then_forgotten(rig, cut):
    service = cut.split()[0]
    with CUTS[cut](rig):
        for role in rig.roles:
            stranger = Api(role.url, None)
            wait_for_cause(stranger, f"{TITLES[service]} does not answer")
            assert stranger.get("/readyz").error(503)["code"] == "unavailable"
            wait_for_cause(stranger, None, ignore=service)
            stranger.get("/healthz").expect(200)
            scrape = Scrape(role)
            assert (scrape("mayfly_ready"), scrape("mayfly_service_up", service=service)) == (0, 0)
            assert scrape("process_cpu_seconds_total") > 0
            if service == "redis" and role is rig.fleet.api:
                assert (scrape("mayfly_fleet_read"), scrape.values("mayfly_workers")) == (0, [])
        if service == "s3":
            assert rig.fleet.api.run("echo short")["stdout"] == "short\n"
    for role in rig.roles:
        wait_for_cause(role, None)
    assert rig.fleet.api.run("true")["state"] == "succeeded"


def test_a_probe_makes_no_call_to_a_service(rig):
    def calls(role):
        return Scrape(role)("mayfly_service_call_seconds_count", service="s3")

    for role in rig.roles:
        before = calls(role)
        for _ in range(200):
            role.get("/readyz")
        assert calls(role) - before < 100
        assert "kafka" in role.get("/readyz", ignore="kafak").error(400)["message"]


def test_a_worker_answers_while_it_waits_to_start_and_while_it_drains(rig):
    worker, address = listening_worker(rig.fleet, worker_drain="10m", worker_queues="own")
    probe = Api(f"http://{address}", None)
    with passing(rig.s3, hang_up):
        worker.spawn()
        worker.wait_for_log("waiting: ", 120)
        wait_for_cause(probe, "it is starting; S3 does not answer")
    wait_for_cause(probe, None)
    rig.fleet.workers[0].stop()
    job = rig.fleet.api.submit("sleep 600", queue="own")
    rig.fleet.api.wait_running(job)
    worker.send_signal(signal.SIGTERM)
    wait_for_cause(probe, "it is draining", ignore="kafka,redis,s3")
    probe.get("/healthz").expect(200)
    rig.fleet.api.cancel(job)
    assert worker.wait(120) == 0
    rig.fleet.workers[0].start()


def test_wrong_credentials_are_named_only_in_the_log_even_after_an_outage(make_fleet):
    fleet = make_fleet()
    dispatcher, stranger = fleet.dispatcher, Api(fleet.url, None)
    dispatcher.stop()
    with Switchboard(urllib.parse.urlsplit(dispatcher.env["MAYFLY_S3_ENDPOINT"]).port) as board:
        dispatcher.env["MAYFLY_S3_ENDPOINT"] = f"http://{HOST}:{board.port}"
        dispatcher.env["MAYFLY_S3_SECRET_KEY"] = "not-the-secret-key"
        with passing(board, hang_up):
            dispatcher.spawn()
            dispatcher.wait_listening()
            wait_for_cause(stranger, "S3 does not answer")
        wait_for_cause(stranger, "S3 refuses; see the log")
        dispatcher.stop()
    assert re.search("not ready: .*SignatureDoesNotMatch", dispatcher.log())
    assert "not-the-secret-key" not in dispatcher.log()


def test_serve_is_not_ready_while_its_last_jobs_end(make_serve):
    serve = make_serve(worker_drain="10m")
    job = serve.api.submit("sleep 600")
    serve.api.wait_running(job)
    serve.send_signal(signal.SIGTERM)
    wait_for_cause(serve.api, "it is draining")
    serve.api.cancel(job)
    assert serve.wait(120) == 0
