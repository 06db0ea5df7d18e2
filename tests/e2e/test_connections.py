"""TLS, passwords, temporary keys and failover, against real Kafka, Redis and MinIO."""

import concurrent.futures
import contextlib
import ctypes
import http.client
import os
import re
import secrets
import socket
import ssl
import time
import types
from pathlib import Path

import confluent_kafka
import pytest
import redis

from harness.switchboard import Switchboard
from harness.waiting import wait_until
from services.certificates import root_authority
from services.fleet import settings_env
from services.ports import HOST
from services.process import start_all, stop_all
from services.redis import Redis
from services.secured import SecuredKafka, SecuredMinio, SecuredRedis

MANUAL = Path(__file__).parents[2] / "docs" / "connections.md"
REDIS_PASSWORD = secrets.token_hex(12)
WRONG = "a-wrong-secret-" + secrets.token_hex(8)


@pytest.fixture(scope="module")
def pki(site):
    folder = site.new_folder("certificates")
    ca, stranger = root_authority(folder, "ca"), root_authority(folder, "stranger")
    middle = ca.authority("middle")
    return types.SimpleNamespace(
        ca=ca,
        stranger=stranger,
        server=middle.issue("server", "DNS:localhost"),
        client=middle.issue("client"),
        impostor=stranger.issue("impostor"),
    )


@pytest.fixture(scope="module")
def servers(site, pki):
    """Kafka is slow to start, so only the tests that need it wait for it."""
    misnamed = pki.ca.issue("misnamed", "DNS:elsewhere.test")
    servers = types.SimpleNamespace(
        kafka=SecuredKafka(site.new_folder("kafka"), pki.server, pki.ca),
        redis=SecuredRedis(site.new_folder("redis"), pki.server, pki.ca),
        misnamed=SecuredRedis(site.new_folder("redis"), misnamed, pki.ca),
        minio=SecuredMinio(site.new_folder("minio"), pki.ca),
    )
    with contextlib.ExitStack() as stack:
        for server in vars(servers).values():
            stack.callback(server.kill)
        starter = stack.enter_context(concurrent.futures.ThreadPoolExecutor())
        servers.kafka_started = starter.submit(servers.kafka.start)
        start_all([servers.redis, servers.misnamed, servers.minio])
        add_documented_user(servers.redis)
        yield servers


@pytest.fixture
def kafka(servers):
    servers.kafka_started.result()
    return servers.kafka


def add_documented_user(server):
    line = re.search(r"^ACL SETUSER .*", MANUAL.read_text(), re.MULTILINE)[0]
    with redis.Redis.from_url(server.url) as admin:
        admin.execute_command(*line.replace("PASSWORD", REDIS_PASSWORD).split())


def presenting(section, identity):
    return {f"{section}_cert_file": identity.cert, f"{section}_key_file": identity.key}


def redis_url(port, user=f"mayfly:{REDIS_PASSWORD}", host="localhost", scheme="rediss"):
    return f"{scheme}://{user}@{host}:{port}/1"


def redis_settings(servers, pki):
    url = redis_url(servers.redis.tls_port)
    return {"redis_url": url, "redis_ca_file": pki.ca.cert, **presenting("redis", pki.client)}


def s3_settings(servers, pki, key):
    return {
        "s3_endpoint": servers.minio.endpoint,
        "s3_ca_file": pki.ca.cert,
        "s3_access_key": key.get("aws_access_key_id", ""),
        "s3_secret_key": key.get("aws_secret_access_key", ""),
        "s3_session_token": key.get("aws_session_token", ""),
    }


def kafka_settings(brokers, pki):
    return {"kafka_brokers": brokers, "kafka_tls": "true", "kafka_ca_file": pki.ca.cert}


def sasl_settings(kafka, pki, mechanism):
    login = {"kafka_sasl": mechanism, "kafka_user": kafka.user, "kafka_password": kafka.password}
    return kafka_settings(kafka.sasl, pki) | login


def assert_files_pass_through(api):
    """Too long for Redis, so that both the worker and the dispatcher must use the store."""
    job = api.run("head -c 2000000 /dev/zero")
    assert job["state"] == "succeeded", job
    assert len(api.logs(job["id"])) == 2000000


def assert_refusals(make_fleet, good, cases, *hidden):
    """Starts a worker for each (settings, words, whether it must exit), side by side."""
    fleet = make_fleet(0, start=False, **good)
    workers = [fleet.new_worker(**settings) for settings, _, _ in cases]
    try:
        for worker in workers:
            worker.spawn()
        for worker, (_, words, exits) in zip(workers, cases, strict=True):
            if exits:
                assert worker.wait() == 1, worker.log()
                assert words in worker.log().splitlines()[-1]
            else:
                worker.wait_for_log(words)
            assert not [secret for secret in (WRONG, *hidden) if secret in worker.log()]
    finally:
        for worker in workers:
            worker.kill()


def test_settings_that_would_be_ignored_are_refused(bare_cli, pki, servers):
    cases = [
        ({"kafka_ca_file": pki.ca.cert}, "need kafka.tls"),
        ({"kafka_password": WRONG}, "need a mechanism in kafka.sasl"),
        ({"kafka_sasl": "plain"}, "needs kafka.user"),
        ({"redis_ca_file": pki.ca.cert}, "need a rediss://"),
        ({"s3_ca_file": pki.ca.cert}, "needs an https://"),
        ({"s3_credentials_file": "keys"}, "set one or the other"),
        ({"s3_style": "host"}, "needs a name in s3.endpoint"),
        ({"tls_cert_file": pki.server.cert}, "set both tls.cert_file and tls.key_file"),
        (presenting("tls", pki.server) | {"tls_key_file": pki.client.key}, "is not the key of"),
        (presenting("tls", pki.server) | {"tls_key_file": pki.ca.cert}, "holds no key"),
        (presenting("tls", pki.server) | {"tls_cert_file": "missing"}, "tls.cert_file: open"),
        ({"kafka_tls": "true", "kafka_ca_file": pki.ca.key}, "holds no certificate"),
    ]
    plain = {
        "api_key": WRONG,
        "kafka_brokers": servers.kafka.brokers,
        "redis_url": servers.redis.url,
        "s3_endpoint": servers.minio.endpoint.replace("https", "http"),
        "s3_access_key": "id",
        "s3_secret_key": WRONG,
    }
    for settings, words in cases:
        complaint = bare_cli.with_env(**settings_env(plain | settings))("dispatcher").expect(1).err
        assert words in complaint
        assert WRONG not in complaint


@pytest.fixture(scope="module")
def https(site, pki):
    serve = site.serve(**presenting("tls", pki.server))
    serve.url = serve.url.replace(f"http://{HOST}", "https://localhost")
    try:
        serve.spawn()
        serve.wait_for_log("serving at https://", timeout_s=120)
        yield serve
        with socket.create_connection(serve.address.split(":")):
            time.sleep(0.1)
            serve.stop()  # A handshake that is under way must not keep it from stopping.
    finally:
        serve.stop()


def test_files_go_both_ways_over_https(https, bare_cli, pki):
    cli = bare_cli.at(https.url, https.api_key).with_env(MAYFLY_CA_FILE=str(pki.ca.cert))
    content = os.urandom(5 << 20)
    assert cli("run", "--", "cat", stdin=content).expect(0).stdout == content


def test_the_cli_verifies_its_server(https, bare_cli, pki):
    for url, ca_file in [
        (https.url, ""),
        (https.url, pki.stranger.cert),
        (https.url.replace("localhost", HOST), pki.ca.cert),
        (https.url.replace("https", "http"), pki.ca.cert),
    ]:
        cli = bare_cli.at(url, https.api_key).with_env(MAYFLY_CA_FILE=str(ca_file))
        outcome = cli("run", "--", "true")
        assert outcome.returncode != 0
        assert "MAYFLY_CA_FILE" in outcome.err


def test_an_https_port_answers_no_plain_request(https):
    connection = http.client.HTTPConnection(https.address, timeout=5)
    with contextlib.closing(connection), pytest.raises((OSError, http.client.HTTPException)):
        connection.request("GET", "/healthz")
        connection.getresponse()


def test_a_refusal_in_the_middle_of_a_body_arrives_over_https(https, pki):
    trust = ssl.create_default_context(cafile=pki.ca.cert)
    connection = http.client.HTTPSConnection(https.url.removeprefix("https://"), context=trust)
    with contextlib.closing(connection):
        connection.request("PUT", "/v1/blobs", bytes(8 << 20))
        response = connection.getresponse()
        assert response.status == 401
        assert b"unauthorized" in response.read()


def test_a_stalled_handshake_costs_no_cpu(https):
    def ticks():
        return sum(map(int, Path(f"/proc/{https.pid}/stat").read_text().split()[13:15]))

    host, port = https.address.split(":")
    with socket.create_connection((host, port)), socket.create_connection((host, port)) as begun:
        begun.sendall(b"\x16\x03\x01")
        before = ticks()
        time.sleep(0.5)
        assert ticks() - before < 8


def test_wrong_redis_and_s3_settings_are_named(make_fleet, servers, pki):
    port, key = servers.redis.tls_port, servers.minio.assume_role()
    with redis.Redis.from_url(servers.redis.url) as admin:
        admin.execute_command("ACL", "SETUSER", "weak", "on", f">{REDIS_PASSWORD}", "+select")
    cases = [
        ({"redis_url": redis_url(port, f"mayfly:{WRONG}")}, "password in redis.url", True),
        ({"redis_url": redis_url(port, f"weak:{REDIS_PASSWORD}")}, "the ACL of the user", True),
        ({"redis_url": redis_url(port, host=HOST)}, "IP address mismatch", True),
        ({"redis_url": redis_url(servers.misnamed.tls_port)}, "hostname mismatch", True),
        ({"redis_ca_file": pki.stranger.cert}, "redis.ca_file", True),
        (presenting("redis", pki.impostor), "redis.cert_file", False),
        ({"s3_ca_file": pki.stranger.cert}, "s3.ca_file", True),
        ({"s3_endpoint": servers.minio.endpoint.replace(HOST, "localhost")}, "s3.endpoint", True),
        ({"s3_secret_key": WRONG}, "s3.secret_key", True),
        ({"s3_session_token": WRONG}, "s3.session_token", True),
    ]
    no_files = dict.fromkeys(["redis_ca_file", "redis_cert_file", "redis_key_file"], "")
    cases.append((no_files | {"redis_url": redis_url(port, scheme="redis")}, "rediss://", False))
    good = redis_settings(servers, pki) | s3_settings(servers, pki, key)
    hidden = REDIS_PASSWORD, key["aws_secret_access_key"], key["aws_session_token"]
    assert_refusals(make_fleet, good, cases, *hidden)


def test_s3_credentials_rotate_in_a_file_that_only_root_can_read(
    make_fleet, servers, pki, tmp_path
):
    def rotate(key):
        lines = [f"{name} = {value}\n" for name, value in key.items()]
        (tmp_path / "next").touch(0o600)
        (tmp_path / "next").write_text("".join(["[fleet]\n", *lines]))
        (tmp_path / "next").rename(tmp_path / "credentials")

    def upload():
        return fleet.api.request("PUT", "/v1/blobs", os.urandom(16))

    first = servers.minio.assume_role()
    rotate(first)
    from_file = {"s3_credentials_file": tmp_path / "credentials", "s3_profile": "fleet"}
    fleet = make_fleet(**s3_settings(servers, pki, {}), **from_file)

    rotate({})
    time.sleep(1.1)
    upload().expect(201)  # A file that holds no key leaves the last one in use.

    rotate(first | {"aws_secret_access_key": WRONG})
    wait_until(lambda: upload().status != 201, "the dispatcher to take up the bad key")
    fleet.dispatcher.wait_for_log("s3.credentials_file")
    job_id = fleet.api.submit("head -c 2000000 /dev/zero")
    fleet.workers[0].wait_for_log("s3.credentials_file")

    rotate(servers.minio.assume_role())
    upload().expect(201)
    assert fleet.api.wait(job_id)["state"] == "succeeded"
    assert len(fleet.api.logs(job_id)) == 2000000
    assert not [program.name for program in fleet.programs if WRONG in program.log()]


def test_a_fleet_follows_redis_to_its_new_master(make_fleet, site):
    def subscribers(client):
        return len(client.client_list("pubsub"))

    pair = [Redis(site.new_folder("redis")) for _ in range(2)]
    for server in pair:
        server.command += ["--repl-diskless-sync-delay", "0"]
    start_all(pair)
    with contextlib.ExitStack() as stack:
        stack.callback(stop_all, pair)
        old, new = (stack.enter_context(redis.Redis.from_url(server.url)) for server in pair)
        new.replicaof(HOST, pair[0].port)
        address = stack.enter_context(Switchboard(pair[0].port))
        fleet = make_fleet(redis_url=f"redis://{HOST}:{address.port}")
        stack.callback(fleet.stop)
        job_id = fleet.api.submit("sleep 2")
        fleet.api.wait_running(job_id)
        listening = subscribers(old)
        wait_until(lambda: new.info()["master_link_status"] == "up", "the replica to catch up")

        # This closes no client's connection, and the address lags behind, as DNS does.
        old.execute_command("FAILOVER")
        wait_until(lambda: new.role()[0] == b"master", "the failover")
        fleet.api.post("/v1/jobs", {"command": "true"}).expect(503)
        wait_until(lambda: subscribers(old) == 0, "the subscribers to leave the replica")
        fleet.dispatcher.wait_for_log("it is a replica")
        address.target = pair[1].port
        wait_until(lambda: subscribers(new) == listening, "the subscribers to reach the master")

        job = fleet.api.wait(job_id)
        assert (job["state"], job["attempt"]) == ("succeeded", 1)
        assert fleet.api.run("true")["state"] == "succeeded"


def test_a_fleet_runs_with_every_connection_secured(make_fleet, servers, kafka, pki):
    key = servers.minio.assume_role()
    endpoint = servers.minio.endpoint.replace(HOST, SecuredMinio.DOMAIN)
    fleet = make_fleet(
        0,
        start=False,
        log_level="debug",
        **kafka_settings(kafka.mutual, pki) | presenting("kafka", pki.client),
        **s3_settings(servers, pki, key) | {"s3_endpoint": endpoint, "s3_style": "host"},
        **redis_settings(servers, pki),
    )
    fleet.new_worker(**sasl_settings(kafka, pki, "plain"), kafka_cert_file="", kafka_key_file="")
    fleet.start()
    assert_files_pass_through(fleet.api)

    with redis.Redis.from_url(servers.redis.url) as admin:
        assert [
            entry
            for entry in admin.acl_log()
            if entry["username"] == "mayfly" and entry["reason"] != "auth"
        ] == []
        assert admin.client_kill_filter(user="mayfly") > 0
    wait_until(fleet.dispatcher.is_ready, "the dispatcher to connect again")
    assert fleet.api.run("true")["state"] == "succeeded"
    hidden = [REDIS_PASSWORD, kafka.password, "PRIVATE KEY", *list(key.values())[1:]]
    assert not [text for text in hidden for program in fleet.programs if text in program.log()]


def test_a_dispatcher_names_a_wrong_redis_password(bare_cli, make_fleet, servers, pki):
    url = redis_url(servers.redis.tls_port, f"mayfly:{WRONG}")
    fleet = make_fleet(0, start=False, **redis_settings(servers, pki) | {"redis_url": url})
    complaint = bare_cli.with_env(**fleet.env)("dispatcher").expect(1).err
    assert "password in redis.url" in complaint
    assert WRONG not in complaint


def test_scram_works_with_a_recent_librdkafka(make_fleet, kafka, pki, site):
    """The one in the Python client's wheel stands in for a newer distribution's."""
    bundled = Path(confluent_kafka.__file__).parents[1] / "confluent_kafka.libs"
    folder = site.new_folder("libraries")
    folder.mkdir()
    (folder / "librdkafka.so.1").symlink_to(next(bundled.glob("librdkafka*")))
    fleet = make_fleet(0, start=False, **sasl_settings(kafka, pki, "scram-sha-256"))
    fleet.new_worker(kafka_sasl="scram-sha-512")
    for program in fleet.programs:
        program.env["LD_LIBRARY_PATH"] = f"{folder}:{bundled}"
    fleet.start()
    assert fleet.api.run("true")["state"] == "succeeded"


def test_wrong_kafka_settings_are_named(make_fleet, kafka, pki):
    library = ctypes.CDLL("librdkafka.so.1")
    is_old = library.rd_kafka_version() < 0x02060100
    scram = {"kafka_sasl": "scram-sha-512"} | ({} if is_old else {"kafka_password": WRONG})
    no_login = {"kafka_sasl": "none", "kafka_user": "", "kafka_password": ""}
    cases = [
        ({"kafka_password": WRONG}, "check kafka.user and kafka.password", True),
        (scram, "needs librdkafka 2.6.1" if is_old else "kafka.password", True),
        ({"kafka_ca_file": pki.stranger.cert}, "kafka.ca_file", True),
        ({"kafka_brokers": kafka.sasl.replace("localhost", HOST)}, "name the host", True),
        (no_login | {"kafka_brokers": kafka.mutual}, "kafka.cert_file", False),
        (no_login, "kafka.sasl", False),
        (no_login | {"kafka_tls": "false", "kafka_ca_file": ""}, "kafka.tls", False),
        ({"kafka_brokers": kafka.brokers}, "kafka.tls", False),
    ]
    assert_refusals(make_fleet, sasl_settings(kafka, pki, "plain"), cases, kafka.password)
