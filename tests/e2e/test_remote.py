"""Inputs by URL, projects' buckets and signed links. Every server here is the test's own."""

import gzip
import hashlib
import io
import itertools
import random
import signal
import tarfile
import time
import urllib.parse

import pytest

from harness.api import Api, ending
from harness.bucket import Bucket
from harness.waiting import wait_until
from harness.web import Answer, Web
from services.certificates import root_authority

NOISE = random.Random(1).randbytes(3 << 20)
NOISE_SUM = hashlib.sha256(NOISE).hexdigest()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return root_authority(tmp_path_factory.mktemp("certificates"), "egress")


@pytest.fixture(scope="module")
def forbidden():
    """No project may reach it, though it is the proxy in the worker's environment."""
    with Web() as server:
        yield server
        assert server.connections == 0


@pytest.fixture(scope="module")
def own(make_module_fleet, authority, forbidden):
    fleet = make_module_fleet(
        start=False, egress_ca_file=authority.cert, egress_timeout="1s", egress_transfer="1s"
    )
    fleet.workers[0].env["https_proxy"] = forbidden.url
    fleet.start()
    return fleet


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture
def secure(authority):
    with Web(authority.issue("web", "IP:127.0.0.1")) as server:
        yield server


@pytest.fixture
def api(own, web, secure):
    return own.api.apply_project("default", allow_private=[web.address, secure.address])


def reading(url, command="sha256sum f", **source):
    return {"command": command, "inputs": {"f": {"url": url, **source}}}


def failure(result):
    assert ending(result) == ("failed", "input_failed", 1), result
    return result["message"]


def archive():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        member = tarfile.TarInfo("deep/noise")
        member.size = len(NOISE)
        tar.addfile(member, io.BytesIO(NOISE))
    return packed.getvalue()


def cut_short(data):
    return Answer(body=[data[: len(data) // 2]], headers={"Content-Length": len(data)})


def redirect(url):
    return Answer(302, b"moved", {"Location": url})


def test_an_input_arrives_whole_however_it_is_served(api, web, secure):
    chunks = [b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (NOISE[:5], NOISE[5:], b"")]
    plain = secure.at("/plain", Answer(body=NOISE))
    web.at("/caf%C3%A9%20au%20lait", Answer(body=NOISE))
    packed = archive()
    unpacked = web.at("/tar", cut_short(packed), Answer(body=packed))
    urls = [
        plain,
        web.url + "/café au lait",
        web.at("/unsized", Answer(body=[NOISE])),
        web.at("/chunked", Answer(body=chunks, headers={"Transfer-Encoding": "chunked"})),
        web.at("/a/moved", redirect("../again")),
        web.at("/busy", Answer(503), Answer(429), Answer(body=NOISE)),
        web.at("/broken", cut_short(NOISE), Answer(body=NOISE)),
    ]
    web.at("/again", redirect(plain))
    jobs = [*map(reading, urls), reading(unpacked, "sha256sum f/deep/noise", unpack=True)]
    for job, result in zip(jobs, api.run_all(jobs), strict=True):
        assert result["stdout"].startswith(NOISE_SUM), (job, result)
    script = web.at("/script", Answer(body=b"#!/bin/sh\necho hi"))
    assert api.run(**reading(script, "./f", executable=True))["stdout"] == "hi\n"
    assert api.run(**reading(web.at("/empty"), "wc -c f"))["stdout"] == "0 f\n"


def drip():
    for _ in range(100):
        time.sleep(0.2)
        yield b"x"


def test_a_failing_server_fails_the_job_with_the_cause(api, web, secure, tmp_path):
    stranger = Web(root_authority(tmp_path, "other").issue("web", "IP:127.0.0.1"))
    api.apply_project("default", allow_private=[web.address, secure.address, stranger.address])
    causes = {
        web.url + "/missing": "answered 404",
        web.at("/down", Answer(500)): "tried 4 times: the server answered 500",
        web.at("/loop", redirect("/loop")): "redirects",
        secure.at("/downgrade", redirect(web.at("/plain"))): "not https",
        web.at("/changing", cut_short(NOISE), Answer(body=NOISE[::-1])): "changed",
        web.at("/chatty", Answer(headers={f"H{i}": "x" * 9000 for i in range(40)})): "headers",
        web.at("/silent", web.stall, Answer(403)): "answered 403",
        web.at("/slow", Answer(body=drip()), Answer(403)): "answered 403",
        stranger.at("/f"): "certificate",
    }
    with stranger:
        results = api.run_all(map(reading, causes))
    for cause, result in zip(causes.values(), results, strict=True):
        assert cause in failure(result)
    assert (len(web.seen("/missing")), len(web.seen("/down")), web.seen("/plain")) == (1, 4, [])


def test_an_input_is_bounded_by_the_disk_limit(api, web):
    endless = itertools.repeat(NOISE)
    empty_gzip = itertools.repeat(bytes.fromhex("1f8b08000000000000ff03000000000000000000") * 9999)
    jobs = [
        reading(web.at("/announced", Answer(body=[b"x"], headers={"Content-Length": 1 << 40}))),
        reading(web.at("/endless", Answer(body=endless))),
        reading(web.at("/hollow", Answer(body=empty_gzip)), unpack=True),
    ]
    for result in api.run_all({**job, "limits": {"disk": "16MiB"}} for job in jobs):
        assert result["reason"] == "disk_full", result
        assert "limits.disk" in result["message"]


def test_an_archive_cannot_make_work_without_end(api, web):
    def repeated(count, size=0, **pax):
        member = tarfile.TarInfo("same")
        member.size, member.pax_headers = size, pax
        return gzip.compress(member.tobuf() + bytes(size), 1) * count

    causes = {
        gzip.compress(archive(), 1): "not a readable tar archive",
        repeated(40, comment="x" * 900_000): "headers",
        repeated(20, 1 << 20): "limits.disk",
    }
    jobs = [
        reading(web.at(f"/{n}", Answer(body=body)), "true", unpack=True)
        for n, body in enumerate(causes)
    ]
    results = api.run_all({**job, "limits": {"disk": "16MiB"}} for job in jobs)
    assert [
        cause in (one["message"] or "") for cause, one in zip(causes.values(), results, strict=True)
    ] == [True] * 3


def test_a_service_of_this_host_is_closed_at_its_other_addresses(own, api):
    port = urllib.parse.urlsplit(own.env["MAYFLY_REDIS_URL"]).port
    with Web(at=("127.0.0.77", port)) as twin:
        api.apply_project("default", allow_private=["127.0.0.77"])
        assert "a fleet service's" in failure(api.run(**reading(twin.at("/f"))))
        assert twin.connections == 0


def test_the_guard_holds_by_address_by_name_and_after_a_redirect(api, web, forbidden):
    port = forbidden.server_port
    urls = [
        forbidden.at("/f"),
        f"http://[::ffff:127.0.0.1]:{port}/f",
        web.at("/hop", redirect(forbidden.url + "/f")),
        web.at("/number", redirect(f"http://2130706433:{port}/f")),
        web.at("/userinfo", redirect(f"http://{web.address}@127.0.0.1:{port}/f")),
    ]
    for result in api.run_all(map(reading, urls)):
        assert "`allow_private`" in failure(result)

    named = reading(f"http://localhost:{web.server_port}/f")
    web.at("/f")
    api.apply_project("default")
    assert f"localhost:{web.server_port} is a loopback" in failure(api.run(**named))
    api.apply_project("default", allow_private=[f"localhost:{web.server_port}"])
    assert api.run(**named)["state"] == "succeeded"
    assert "`allow_private`" in failure(api.run(**reading(web.url + "/f")))


def test_a_urls_credentials_reach_its_server_and_nothing_else(own, api, web, secure):
    web.at("/private", redirect(secure.url + "/missing?next=hunter2"))
    result = api.run(**reading(f"http://me:hunter2@{web.address}/private?token=hunter2"))
    assert failure(result) == f"input f: {web.url}/private: the server answered 404"
    assert web.requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMg=="
    assert web.requests[0].target == "/private?token=hunter2"
    assert "authorization" not in secure.requests[0].headers
    refused = api.post("/v1/jobs", reading("https://me:hunter2@bad host/")).error(400)
    assert refused["field"] == "inputs.f.url"
    assert "hunter2" not in refused["message"] + "".join(one.log() for one in own.programs)


def test_a_cancel_ends_a_download(api, web):
    def trickle():
        while True:
            time.sleep(0.05)
            yield NOISE[:16384]

    job_id = api.submit(**reading(web.at("/long", Answer(body=trickle()))))
    web.wait("/long")
    assert api.cancel(job_id, wait="20s")["state"] == "cancelled"


@pytest.fixture
def bucket(own, api, tag):
    """A user's bucket, whose in/ the project may read and whose out/ it may write."""
    store = Bucket(own.env | {"MAYFLY_S3_BUCKET": tag})
    store.put("")
    api.set_secret("KEY_ID", own.env["MAYFLY_S3_ACCESS_KEY"] + "\r\n")
    api.set_secret("KEY", own.env["MAYFLY_S3_SECRET_KEY"])
    grant(api, tag, own.env["MAYFLY_S3_ENDPOINT"])
    return store


def grant(api, name, endpoint, *, is_allowed=True):
    entry = {"name": name, "endpoint": endpoint, "access_key": "KEY_ID", "secret_key": "KEY"}
    api.apply_project(
        "default",
        allow_private=[urllib.parse.urlsplit(endpoint).netloc] if is_allowed else [],
        buckets=[{**entry, "prefix": "in"}, {**entry, "prefix": "out/", "access": "write"}],
    )


def test_a_job_reads_and_delivers_without_seeing_a_credential(own, api, bucket, tag):
    for key, body in {"in/a b+ü": NOISE, "in/set/x": b"1", "in/set/sub/y": b"2"}.items():
        bucket.put(key, body)
    command = "cat set/x set/sub/y; env; cd out; mkdir d; cat ../f ../f ../f >d/big; : >'é =.png'"
    inputs = {"f": {"url": f"s3://{tag}/in/a b+ü"}, "set": {"url": f"s3://{tag}/in/set/"}}
    client = api.with_new_key("submit", secrets=[])
    result = client.run(command, inputs=inputs, deliver_to=f"s3://{tag}/out/7")
    assert result["state"] == "succeeded", result
    assert result["stdout"].startswith("12")
    assert own.env["MAYFLY_S3_SECRET_KEY"] not in result["stdout"]
    assert bucket.keys("out/") == ["out/7/d/big", "out/7/é =.png"]
    assert bucket.get("out/7/d/big") == NOISE * 3 == api.output(result["id"], "d/big")

    failed = api.run("echo bad >out/x; false", deliver_to=f"s3://{tag}/out/8/")
    assert (failed["reason"], bucket.keys("out/8")) == ("exit", [])
    for missing in ("in/nothing", "in/nothing/"):
        assert missing in failure(api.run(**reading(f"s3://{tag}/{missing}")))


def test_lanes_are_delivered_by_name_and_only_if_all_succeed(api, bucket, tag):
    def deliver(folder, last):
        lanes = {"a": {"command": "echo one >out/x"}, "b": {"command": f"echo two >out/x; {last}"}}
        return api.wait(api.submit(None, lanes=lanes, deliver_to=f"s3://{tag}/out/{folder}/"))

    assert deliver("good", "true")["state"] == "succeeded"
    assert deliver("bad", "false")["reason"] == "exit"
    delivered = {key: bucket.get(key) for key in bucket.keys("out/")}
    assert delivered == {"out/good/a/x": b"one\n", "out/good/b/x": b"two\n"}


def test_prefix_and_access_are_enforced_at_submit(api, bucket, tag):
    for job, field, cause in [
        (reading("s3://another/in/f"), "inputs.f.url", "no bucket"),
        (reading(f"s3://{tag}/inner/f"), "inputs.f.url", "no prefix"),
        ({"command": "true", "deliver_to": f"s3://{tag}/in/x/"}, "deliver_to", "only read"),
        ({"command": "true", "deliver_to": f"s3://{tag}"}, "deliver_to", "no prefix"),
        ({"command": "true", "secrets": ["KEY"]}, "secrets", "no job may see"),
        ({"command": "true", "inputs": {"f": {"secret": "KEY_ID"}}}, "secrets", "no job may see"),
    ]:
        error = api.post("/v1/jobs", job).error(403)
        assert error["field"] == field
        assert cause in error["message"]
    api.post("/v1/jobs", reading(f"s3://{tag}/in/../secret")).expect(400)


def test_success_means_delivered(api, bucket, web, forbidden, tag):
    job = {"command": "echo hi >out/f.txt", "deliver_to": f"s3://{tag}/out/"}
    refusal = b"<Error><Code>AccessDenied</Code><Message>your key hunter2</Message></Error>"
    web.at(f"/{tag}/out/f.txt", Answer(503), Answer(), Answer(403, refusal))
    grant(api, tag, web.url)
    assert ending(api.run(**job)) == ("succeeded", None, 1)
    assert web.requests[-1].body == b"hi\n"
    assert web.requests[-1].headers["content-type"].startswith("text/plain")

    result = api.run(**job)
    assert ending(result) == ("failed", "output_failed", 1)
    assert result["message"].endswith("answered 403 AccessDenied")
    assert api.output(result["id"], "f.txt") == b"hi\n"

    grant(api, tag, forbidden.url, is_allowed=False)
    assert "`allow_private`" in api.run(**job)["message"]
    assert "`allow_private`" in failure(api.run(**reading(f"s3://{tag}/in/f")))


def test_a_bucket_cannot_hold_a_job_past_its_time(api, bucket, web, tag):
    def dawdle(body=b""):
        return lambda: time.sleep(0.3) or Answer(body=body)

    more = b"<R><IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken></R>"
    web.at(f"/{tag}", dawdle(more))
    for number in range(300):
        web.at(f"/{tag}/out/{number}", dawdle())
    grant(api, tag, web.url)
    many = {"command": "cd out; touch $(seq 0 299)", "deliver_to": f"s3://{tag}/out/"}
    jobs = [reading(f"s3://{tag}/in/"), many]
    results = api.run_all({**job, "limits": {"timeout": "1500ms"}} for job in jobs)
    assert [result["reason"] for result in results] == ["input_failed", "output_failed"]
    assert all("limits.timeout" in result["message"] for result in results)

    web.requests.clear()
    job_id = api.submit(**many)
    web.wait(f"/{tag}/out/0")
    assert api.cancel(job_id, wait="20s")["state"] == "cancelled"
    assert len(web.requests) < 200


def test_small_files_are_delivered_side_by_side(api, bucket, web, tag):
    paths = [f"/{tag}/out/{number}" for number in range(10)]
    web.at(paths[0])
    for path in paths[1:9]:
        web.at(path, web.stall)
    web.at(paths[9], *[Answer(503)] * 4, Answer())
    grant(api, tag, web.url)
    job_id = api.submit(
        "for n in $(seq 0 9); do echo $n >out/$n; done", deliver_to=f"s3://{tag}/out/"
    )
    wait_until(lambda: all(map(web.seen, paths[:9])), "eight files at once")
    web.released.set()
    assert ending(api.wait(job_id)) == ("succeeded", None, 1)
    assert [int(web.seen(path)[-1].body) for path in paths] == list(range(10))
    assert (len(web.seen(paths[0])), len(web.seen(paths[9]))) == (1, 5)


def test_a_worker_that_has_lost_its_lease_delivers_no_more(own, api, bucket, web, tag):
    grant(api, tag, web.url)
    stale = own.new_worker(worker_lease="1s", worker_queues=tag, egress_timeout="1m")
    own.workers[0].stop()
    stale.start()
    web.at(f"/{tag}/out/a", web.stall, Answer())
    web.at(f"/{tag}/out/b")
    command = "echo $MAYFLY_ATTEMPT | tee out/a >out/b"
    job_id = api.submit(command, queue=tag, deliver_to=f"s3://{tag}/out/")
    web.wait(f"/{tag}/out/a")
    stale.send_signal(signal.SIGSTOP)
    try:
        own.workers[0].start()
        assert ending(api.wait(job_id)) == ("succeeded", None, 2)
        web.released.set()
    finally:
        stale.send_signal(signal.SIGCONT)
    wait_until(lambda: "back to the queue" in stale.log(), "the worker to notice")
    stale.stop()
    assert [request.body for request in web.seen(f"/{tag}/out/b")] == [b"2\n"]


def test_run_takes_urls_and_a_place_to_deliver_to(own, bare_cli, bucket, tag):
    bucket.put("in/a=b.txt", b"hello")
    url = f"s3://{tag}/in/a=b.txt"
    cli = bare_cli.at(own.url, own.api_key)
    options = ["-i", url, "-i", f"copy={url}", "--deliver-to", f"s3://{tag}/out/"]
    cli("run", *options, "--", "sh", "-c", "cat a=b.txt copy >out/both").expect(0)
    assert bucket.get("out/both") == b"hellohello"


def follow(api, url, **headers):
    parts = urllib.parse.urlsplit(url)
    return Api(api.url, None).get(f"{parts.path}?{parts.query}", headers)


def link(api, job_id, **wish):
    return api.post(f"/v1/jobs/{job_id}/links", wish).expect(201).json()["url"]


def test_a_link_needs_no_key_and_works_on_any_dispatcher(own, api, bare_cli):
    job_id = api.run("printf 0123456789 | tee 'out/a ?#é.png' >out/page.html")["id"]
    url = bare_cli.at(own.url, own.api_key)("link", job_id, "a ?#é.png").expect(0).out.strip()
    assert url.startswith(own.url)
    with own.another_dispatcher() as other:
        whole = follow(other, url).expect(200)
        assert (whole.body, whole.headers["Content-Type"]) == (b"0123456789", "image/png")
        assert follow(other, url, Range="bytes=2-4").expect(206).body == b"234"
    page = follow(api, link(api, job_id, path="page.html"))
    assert page.headers["Content-Type"] == "application/octet-stream"
    with tarfile.open(fileobj=io.BytesIO(follow(api, link(api, job_id)).body)) as tar:
        assert len(tar.getnames()) == 2
    api.post(f"/v1/jobs/{job_id}/links", {"path": "nothing"}).expect(404)
    api.post(f"/v1/jobs/{job_id}/links", {"expires": "31d"}).expect(400)


def test_a_link_cannot_be_bent_and_does_not_last(api, tag):
    command = "echo $MAYFLY_ATTEMPT | tee out/a >out/b; false"
    api.run(command, id=tag)
    api.run(command, id=f"{tag}-2")
    brief, url = link(api, tag, path="a", expires="1s"), link(api, tag, path="a")
    project, expiry, edition, signature = url.partition("token=")[2].split(".")
    for old, new in [
        ("/a?", "/b?"),
        ("/a?", "?"),
        (tag, f"{tag}-2"),
        (f"={project}", "=other"),
        (expiry, str(int(expiry) + 1)),
        (edition, ""),
        (signature, signature[:-1]),
        ("token=", "token=."),
    ]:
        follow(api, url.replace(old, new)).expect(403)
    assert follow(api, url).expect(200).body == b"1\n"
    api.retry(tag, wait="60s")
    assert "run again" in follow(api, url).error(404)["message"]
    wait_until(lambda: follow(api, brief).status == 403, "the link to expire")
