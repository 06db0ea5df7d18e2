"""What the three clients share. Each test runs on the blocking, the asyncio and the npm one."""

import concurrent.futures
import datetime
import hashlib
import io
import json
import os
import random
import socket
import tarfile
import traceback
import urllib.request
from pathlib import Path

import pytest
from standardwebhooks import Webhook

import mayfly
from harness.clients import NodeFace, serve_output
from harness.lossy import Lossy
from harness.waiting import wait_until
from harness.web import Answer, Web

PARKED = {"command": "true", "delay": "1h"}
TRACE = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def proxy(fleet):
    with Lossy(fleet.url) as lossy:
        yield lossy


@pytest.fixture
def web():
    with Web() as server:
        yield server


def failure(call, *args, **options):
    with pytest.raises(mayfly.MayflyError) as caught:
        call(*args, **options)
    return caught.value


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


# Jobs and errors.


def test_a_run_is_one_request_and_a_failure_is_a_result(connect, proxy, api):
    api.run("true")  # A new fleet's first job may outlast one request.
    result = connect(proxy.url).jobs.run({"command": "echo héllo; exit 3"})
    assert (result["state"], result["exit_code"], result["stdout"]) == ("failed", 3, "héllo\n")
    assert len(proxy.requests) == 1


def test_a_wait_that_times_out_names_the_job_which_goes_on(client):
    error = failure(client.jobs.run, PARKED, timeout=0.2)
    assert error.code == "timeout"
    assert failure(client.jobs.wait, error.id, timeout=0).code == "timeout"
    assert failure(client.jobs.retry, error.id).code == "conflict"
    assert failure(client.jobs.read, error.id, "f").code == "conflict"
    assert client.jobs.cancel(error.id)["state"] == "cancelled"


def test_an_error_has_the_servers_code_message_and_field(client, tag):
    error = failure(client.jobs.submit, {"id": tag, "command": "true", "limits": {"memroy": 1}})
    assert (error.status, error.code, error.field) == (400, "invalid", "limits.memroy")
    assert (error.id, 'did you mean "memory"' in error.message) == (tag, True)


@pytest.mark.parametrize("id", ["", ".", "..", "../queues", "%2e%2e", "a?state=b", "a#b", "a b/é"])
def test_an_odd_id_reaches_no_other_route(connect, proxy, id):
    assert failure(connect(proxy.url).jobs.get, id).code in ("invalid", "not_found")
    assert proxy.count("GET /v1/jobs/[^/?]+$") == len(proxy.requests)


def test_the_operator_chooses_a_project_and_a_trace_is_passed_on(connect, api, tag):
    there = api.apply_project(tag)
    client = connect(project=tag)
    trace = TRACE | {"tracestate": "a=b", "Mayfly-Project": "default"}
    step = {"command": "true"}
    client.schedules.apply({"name": "s", "cron": "@yearly", "job": step})
    for id in (
        client.jobs.run(step, trace=trace)["id"],
        client.batches.run([step], trace=trace)["id"] + "-0",
        client.pipelines.run({"steps": {"a": step}}, trace=trace)["id"] + "~a",
        client.schedules.trigger("s", trace=trace)["id"],
    ):
        job = there.wait(id)
        assert (job["traceparent"][:35], job["tracestate"]) == (TRACE["traceparent"][:35], "a=b")


def test_the_key_follows_no_redirect_and_is_never_shown(connect, web):
    key = "mf_default.name." + "s3cret" * 4
    web.at("/v1/jobs/j", Answer(307, headers={"Location": web.at("/elsewhere")}))
    client = connect(web.url, key)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        unheard = connect(f"http://127.0.0.1:{deaf.getsockname()[1]}", key, retry_for=0)
        errors = [failure(client.jobs.get, "j"), failure(unheard.jobs.get, "j")]
    errors += [failure(connect(api_key=key).jobs.get, "j"), failure(connect, web.url, key + "\nx")]
    assert [each.code for each in errors] == [
        "bad_answer",
        "unreachable",
        "unauthorized",
        "invalid",
    ]
    assert [request.target for request in web.requests] == ["/v1/jobs/j"]
    assert key not in repr([client, errors, [traceback.format_exception(each) for each in errors]])


# Lost replies and outages.


def test_a_lost_reply_makes_no_second_job_batch_or_pipeline(connect, proxy, tag):
    client = connect(proxy.url)
    job = {"command": "true", "labels": {"test": tag}}
    for call, document in [
        (client.jobs.submit, job),
        (client.jobs.run, job),
        (client.batches.run, [job, job]),
        (client.pipelines.run, {"steps": {"only": job}}),
    ]:
        proxy.lose("POST", 2)
        call(document)
        assert proxy.left == 0
    assert len(list(client.jobs.list(labels={"test": tag}))) == 5


def test_a_lost_reply_retries_nothing_twice(connect, proxy, api):
    client, job = connect(proxy.url), {"command": "false"}
    for name, document, suffix in [
        ("jobs", job, ""),
        ("batches", [job], "-0"),
        ("pipelines", {"steps": {"a": job}}, "~a"),
    ]:
        kind = getattr(client, name)
        id = kind.run(document)["id"]
        # It has failed again by the time the client repeats its request.
        proxy.lose("POST", then=lambda path=f"/v1/{name}/{id}": api.get(path, wait="60s"))
        kind.retry(id)
        assert (kind.wait(id)["state"], proxy.left) == ("failed", 0)
        assert [each["attempt"] for each in client.jobs.attempts(id + suffix)] == [1, 2]


def test_a_schedules_calls_are_safe_to_repeat(connect, proxy, tag):
    schedules = connect(proxy.url).schedules
    proxy.lose("PUT")
    assert schedules.apply({"name": tag, "cron": "@yearly", "job": {"command": "true"}})["next_at"]
    assert [schedules.pause(tag)["paused"], schedules.resume(tag)["paused"]] == [True, False]
    proxy.lose("POST")
    runs = {schedules.trigger(tag)["id"], schedules.trigger(tag)["id"]}
    assert {entry["id"] for entry in schedules.get(tag)["history"]} == runs
    assert len(runs) == 2
    assert tag in [each["name"] for each in schedules.list()]
    proxy.lose("DELETE")
    schedules.delete(tag)
    assert failure(schedules.delete, tag).code == "not_found"
    assert [proxy.count(method) for method in ("PUT", r"POST \S+/run", "DELETE")] == [2, 3, 2]


def test_a_client_that_gives_up_says_which_job_may_run(connect, proxy, api):
    proxy.lose("POST", 1000)
    error = failure(connect(proxy.url, retry_for=0.5).jobs.submit, {"command": "echo ran"})
    assert error.code == "unreachable"
    assert api.wait(error.id)["stdout"] == "ran\n"


def test_refusals_that_may_pass_and_silence_are_waited_out(connect, web):
    busy = Answer(429, headers={"Retry-After": "1"})
    web.at("/v1/jobs", Answer(502, b"<html>"), busy, web.stall, Answer(201, b'{"id": "j"}'))
    assert connect(web.url, read_timeout=2).jobs.submit({"command": "true"}) == {"id": "j"}
    assert len({request.body for request in web.requests}) == 1
    assert web.requests[2].time - web.requests[1].time >= 1


# Batches.


def test_a_batch_goes_in_parts_and_continues_after_a_bad_job(connect, proxy, tag):
    client = connect(proxy.url)
    jobs = [PARKED] * 1100
    error = failure(client.batches.submit, [*jobs, {"comand": "true"}], id=tag)
    assert (error.id, error.field) == (tag, "jobs[1100].comand")
    assert error.message.startswith(error.field)
    assert client.batches.get(tag)["intake"] == "open"
    batch = client.batches.submit([*jobs, PARKED], id=tag)
    assert (batch["total"], batch["intake"]) == (1101, "closed")
    listed = [job["id"] for job in client.jobs.list(batch=tag)]
    assert sorted(listed) == sorted(f"{tag}-{index}" for index in range(1101))
    assert client.batches.cancel(tag)["counts"]["cancelled"] == 1101
    assert proxy.count("POST /v1/jobs/batch") < 10


def test_a_batch_may_be_empty_or_larger_than_the_quota(connect, api, tag):
    api.apply_project(tag, quotas={"waiting": 4})
    batches = connect(project=tag).batches
    assert batches.run([{"command": "true"}] * 9)["counts"]["succeeded"] == 9
    assert batches.run([])["total"] == 0


def test_a_cancel_stops_a_batch_that_is_still_being_sent(connect, proxy, api, tag):
    proxy.lose("POST", then=lambda: api.put(f"/v1/batches/{tag}", {"intake": "stopped"}))
    batch = connect(proxy.url).batches.submit([PARKED] * 1001, id=tag)
    assert batch["counts"]["cancelled"] == batch["total"] < 1001


# Logs and events.


def test_a_followed_log_goes_on_through_breaks_and_attempts(connect, proxy):
    jobs = connect(proxy.url).jobs
    command = 'seq -f "é$MAYFLY_ATTEMPT %g" 200000; echo why >&2; [ $MAYFLY_ATTEMPT = 2 ]'
    id = jobs.submit({"command": command, "retry": {"backoff": "100ms"}})["id"]
    first, second = ("".join(f"é{n} {i + 1}\n" for i in range(200_000)) for n in (1, 2))
    jobs.wait(id)
    proxy.lose(r"GET \S+/logs", 3, past=200_000)
    assert "".join(jobs.logs(id)) == second
    assert proxy.left == 0
    assert b"".join(jobs.log_bytes(id, attempt=1, follow=True)) == first.encode()
    assert list(jobs.logs(id, stream="stderr")) == ["why\n"]
    assert failure(list, jobs.logs(id, lane="none", follow=True)).field == "lane"


def test_a_follower_outlasts_quiet_and_goes_on_to_the_next_attempt(connect, proxy, api, tag):
    jobs = connect(proxy.url, read_timeout=3).jobs
    api.run("true", queue=tag)
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    command = "echo $MAYFLY_ATTEMPT; exit 1"
    id = api.submit(command, queue=tag, retry={"attempts": 3, "backoff": "100ms"})
    with concurrent.futures.ThreadPoolExecutor() as pool:
        log = pool.submit(lambda: "".join(jobs.logs(id, follow=True)))
        wait_until(lambda: proxy.count(r"GET \S+/logs") > 1, "a second request")
        api.post(f"/v1/queues/{tag}/resume").expect(200)
        assert log.result() == "1\n2\n3\n"


def test_the_log_of_a_job_that_never_starts_ends(connect, proxy, api):
    id = api.submit("true", delay="1h")
    proxy.lose(r"GET \S+/logs", then=lambda: api.cancel(id))
    assert list(connect(proxy.url).jobs.logs(id, follow=True)) == []


def test_events_go_on_after_a_break_with_none_lost_or_repeated(connect, proxy, api, tag):
    there = api.apply_project(tag)
    with there.stream("GET", "/v1/events") as stream:
        start = next(line for line in stream if line.startswith(b"id: "))[4:].decode().strip()
    client = connect(proxy.url, project=tag)
    events, seen = client.events(after=start), []
    for number in range(3):
        there.run("true", id=f"j{number}")
        seen.append(next(events))
        proxy.lose("GET /v1/events")
    assert [(each["type"], each["data"]["id"]) for each in seen] == [
        ("job.succeeded", f"j{number}") for number in range(3)
    ]
    assert proxy.count("GET /v1/events") > 1
    assert next(client.events(after=seen[0]["id"])) == seen[1]


# Files.


def test_uploads_and_downloads_survive_broken_connections(connect, proxy, tmp_path):
    client, content = connect(proxy.url), random.Random(1).randbytes(3 << 20)
    (tmp_path / "in").write_bytes(content)
    proxy.lose("PUT")
    blob = client.upload(tmp_path / "in")
    assert blob == client.upload(content) == "sha256:" + hashlib.sha256(content).hexdigest()
    inputs = {"a": {"blob": blob}, "b": {"blob": client.upload(b"")}}
    id = client.jobs.run({"command": "mv a b out/", "inputs": inputs})["id"]
    proxy.lose(r"GET \S+/outputs", 1000, past=1 << 20)
    assert [client.jobs.read(id, "a"), client.jobs.read(id, "b")] == [content, b""]
    client.jobs.download(id, tmp_path / "one", path="a")
    client.jobs.download(id, tmp_path / "all")
    assert files_in(tmp_path / "one") == {"a": content}
    assert files_in(tmp_path / "all") == {"a": content, "b": b""}
    assert proxy.left <= 1000 - 6
    assert failure(client.jobs.read, id, "c").code == "not_found"


def test_an_upload_says_why_it_is_refused(connect, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "regular file" in failure(connect().upload, tmp_path / "pipe").message
    assert failure(connect(api_key="wrong").upload, bytes(8 << 20)).code == "unauthorized"


def test_outputs_keep_their_odd_names(client, tmp_path):
    names = [
        "%2e%2e/%2F",
        "a b/?#+&é",
        "..a/...",
        "x\\y\n",
        "n" * 100,
        "long-folder/" * 60 + "é" * 120,
    ]
    inputs = {f"in/{name}": {"text": name, "executable": name == names[0]} for name in names}
    job = client.jobs.run({"command": "mv in/* in/..a out/", "inputs": inputs})
    assert job["state"] == "succeeded", job["message"]
    id = job["id"]
    saved = client.jobs.download(id, tmp_path)
    assert files_in(tmp_path) == {name: name.encode() for name in names}
    assert {Path(path): os.access(path, os.X_OK) for path in saved} == {
        tmp_path / name: name == names[0] for name in names
    }
    for name in names:
        assert client.jobs.read(id, name) == name.encode()
    with urllib.request.urlopen(client.jobs.link(id, path=names[1], expires="5m")["url"]) as answer:
        assert answer.read() == names[1].encode()


def test_ten_thousand_outputs_take_two_requests_and_one_for_each_break(
    connect, proxy, api, tmp_path
):
    make = "for n in range(10000): open(f'out/{n}', 'w').write(str(n))"
    api.run(["python3", "-c", make], id="ten-thousand", wait="140s")
    proxy.lose(r"GET \S+/outputs", past=1 << 20)
    connect(proxy.url).jobs.download("ten-thousand", tmp_path)
    assert files_in(tmp_path) == {str(n): b"%d" % n for n in range(10_000)}
    assert len(proxy.requests) == 3


def test_the_archive_takes_a_range_and_is_whole_without_one(api):
    for command in ("true", "head -c 512 /dev/zero > out/z; echo a > out/a", ": > out/e"):
        path = f"/v1/jobs/{api.run(command)['id']}/outputs"
        whole = api.get(path).expect(200).body
        with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
            archive.getmembers()
            assert whole[archive.offset :] == bytes(1024)
        assert api.get(path, {"Range": "bytes=700-"}).expect(206).body == whole[700:]
        assert api.get(path, {"Range": "bytes=700-", "If-Range": '"old"'}).body == whole
        api.get(path, {"Range": f"bytes={len(whole)}-"}).expect(416)


@pytest.mark.parametrize(
    ("path", "sent", "code"),
    [
        ("f", b"evil", "corrupt"),
        ("f", b"go", "corrupt"),
        ("../f", b"good", "unsafe_path"),
        ("/f", b"good", "unsafe_path"),
        ("link/f", b"good", "unsafe_path"),
    ],
)
def test_a_bad_download_changes_no_file(connect, web, tmp_path, path, sent, code):
    path = path.replace("/f", f"{tmp_path}/f") if path == "/f" else path
    (folder := tmp_path / "folder").mkdir()
    (folder / "link").symlink_to(tmp_path)
    (folder / "f").write_text("old")
    archive = tarfile.TarInfo(path).tobuf(tarfile.GNU_FORMAT) + sent
    output = {"path": path, "size": 4, "sha256": hashlib.sha256(b"good").hexdigest()}
    serve_output(web, output, Answer(body=archive))
    jobs = connect(web.url).jobs
    assert failure(jobs.download, "j", folder).code == code
    assert failure(jobs.read, "j", path).code in ("corrupt", "invalid")
    assert files_in(tmp_path) == {"folder/f": b"old"}


# Webhooks.


@pytest.fixture
def verify(client):
    return client.verify_webhook if isinstance(client, NodeFace) else mayfly.verify_webhook


def test_a_real_delivery_is_verified(verify, api, web, tag):
    there = api.apply_project(tag, allow_private=[web.address])
    secret = there.get("/v1/webhooks/secret").json()["secret"]
    result = there.run("echo é", webhook=web.at("/hook"))
    [sent] = web.wait("/hook")
    event = verify(secret, sent.body, sent.headers)
    assert (event["type"], event["data"]) == ("job.succeeded", result)
    assert event["id"] == sent.headers["webhook-id"]


def test_a_webhook_is_judged_as_standardwebhooks_signs_it(verify):
    secret, other, body = (
        "whsec_" + "Ab+/" * 8,
        "whsec_" + "A" * 43 + "=",
        json.dumps({"type": "t"}),
    )

    def signed(key=secret, age=0):
        when = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=age)
        return {
            "Webhook-Id": "m",
            "Webhook-Timestamp": str(int(when.timestamp())),
            "Webhook-Signature": "v2,x v1,é " + Webhook(key).sign("m", when, body),
        }

    assert verify(secret, body, signed()) == verify(other, body, signed(other))
    assert verify(secret, body, signed(age=100)) == {"type": "t", "id": "m"}
    assert failure(verify, secret, body + " ", signed()).code == "bad_signature"
    assert failure(verify, "", body, signed()).code == "invalid"
    changes = [{name: value} for name in signed() for value in ("", "nan", "1")]
    for headers in [{}, signed(other), signed(age=400), signed(age=-400)]:
        assert failure(verify, secret, body, headers).code == "bad_signature"
    for change in changes:
        assert failure(verify, secret, body, signed() | change).code == "bad_signature"
