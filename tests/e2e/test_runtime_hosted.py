"""The `e2b` runtime, with a second mayfly on loopback as the hosted service."""

import base64
import email
import hashlib
import itertools
import json
import pwd
import random
import shutil
import signal
import struct
import tempfile
from pathlib import Path

import pytest
from e2b import Sandbox

from harness.api import Api, ending
from harness.e2b_sdk import point_sdk
from harness.waiting import wait_until
from harness.web import Answer, Web
from services.ports import free_port

KEY = "e2b_" + "5ec2e7" * 6


def hosted_at(url, key, **more):
    settings = {"e2b_url": url, "e2b_sandbox_url": url, "e2b_key": key, "runtimes": "e2b"}
    return {f"worker_{name}": value for name, value in (settings | more).items()}


@pytest.fixture(scope="module")
def service(site):
    serve = site.serve(worker_warm=0)
    serve.start()
    yield serve
    serve.stop()


@pytest.fixture(scope="module")
def hosted(make_module_fleet, service):
    """A fleet that has only ever had a worker with no sandbox of its own."""
    return make_module_fleet(1, **hosted_at(service.url, service.api_key, cancel_grace="5m"))


@pytest.fixture
def api(hosted, tag):
    project = hosted.api.apply_project(f"p{tag[:20]}", runtime="e2b")
    yield project
    for job in project.get("/v1/jobs", state="running").json()["jobs"]:
        project.cancel(job["id"])


def open_account(service, tag, **settings):
    return service.api.apply_project(f"a{tag[:20]}", **settings).with_new_key()


@pytest.fixture
def account(service, tag):
    """An account at the service that no other test uses."""
    return open_account(service, tag)


def rented(account):
    return [each["id"] for each in account.get("/v1/sandboxes").expect(200).json()["sandboxes"]]


def await_none_rented(account):
    wait_until(lambda: not rented(account), "the hosted sandboxes to go", 60)


def test_a_job_has_its_files_streams_and_secrets_and_leaves_no_sandbox(api, service, hosted):
    content = random.Random(1).randbytes(3 << 20)
    api.set_secret("TOKEN", "hunter2")
    result = api.run(
        "cp big out/copy; cat note; sha256sum; echo $TOKEN $WORD $(id -u) $(id -G) $PWD >&2;"
        "echo 0.5 >/dev/progress && echo 7 >result.json",
        inputs={"big": {"blob": api.put_blob(content)}, "note": {"text": "hello\n"}},
        stdin={"blob": api.put_blob(content)},
        secrets=["TOKEN"],
        env={"WORD": "plain"},
    )
    assert ending(result) == ("succeeded", None, 1), result
    assert api.logs(result["id"]).decode() == f"hello\n{hashlib.sha256(content).hexdigest()}  -\n"
    assert api.logs(result["id"], "stderr") == b"hunter2 plain 1000 1000 /job\n"
    assert api.output(result["id"], "copy") == content
    assert result["result"] == 7
    assert result["usage"]["peak_memory_bytes"] > 0
    await_none_rented(service.api)
    assert not hosted.workers[0].data.exists()


@pytest.mark.parametrize(
    ("command", "fields", "expected"),
    [
        ("exit 3", {}, {"reason": "exit", "exit_code": 3}),
        ("kill -SEGV $$", {}, {"reason": "signal", "signal": 11}),
        (["nowhere"], {}, {"reason": "start_failed"}),
        ("setsid sleep 600 & sleep 600", {"limits": {"timeout": "1s"}}, {"reason": "timeout"}),
        ("(setsid sleep 600 &); exit 0", {}, {"state": "succeeded"}),
        ("exec <&-; sleep 1", {"stdin": "x" * 500_000}, {"state": "succeeded"}),
        ("yes | head -1; kill -PIPE $$", {}, {"reason": "signal", "signal": 13}),
        ("sudo -n true", {}, {"reason": "exit"}),
        (
            ["python3", "-c", "b'x' * (200 << 20)"],
            {"limits": {"memory": "64MiB"}},
            {"reason": "out_of_memory"},
        ),
        ("fallocate -l 1000M a; cat /dev/zero >b", {}, {"reason": "disk_full"}),
    ],
)
def test_a_job_ends_as_it_would_anywhere(api, command, fields, expected):
    result = api.run(command, **fields)
    assert {name: result[name] for name in expected} == expected, result
    assert result["attempt"] == 1


def test_a_job_is_held_to_its_processes(api):
    forks = """
import os, time
for count in range(100):
    try:
        os.fork() or time.sleep(600)
    except BlockingIOError:
        break
print(count)"""
    assert api.run(["python3", "-c", forks], limits={"processes": 8})["stdout"] == "7\n"


@pytest.mark.parametrize("network", ["none", "internet"])
def test_the_sandbox_is_made_to_the_jobs_measure_and_never_sees_the_key(api, service, network):
    await_none_rented(service.api)
    job = api.submit("echo up; sleep 600", limits={"cpu": 2, "memory": "96MiB"}, network=network)
    api.wait_log(job, "up")
    [name] = rented(service.api)
    sandbox = service.api.get(f"/v1/sandboxes/{name}").json()
    assert (sandbox["limits"]["cpu"], sandbox["limits"]["memory"]) == (2, "96MiB")
    assert sandbox["network"] == network
    commands = service.api.get(f"/v1/sandboxes/{name}/commands").body
    assert b"mayfly-init" in commands
    assert service.api_key.encode() not in commands + json.dumps(sandbox).encode()
    api.cancel(job)
    assert api.wait(job)["state"] == "cancelled"


def test_a_cancel_reaches_the_jobs_processes_and_no_others(api, service):
    await_none_rented(service.api)
    job = api.submit(
        "trap 'echo told; until [ -e /tmp/go ]; do sleep 0.1; done; exit' TERM; echo up;"
        "while :; do sleep 0.1; done"
    )
    api.wait_log(job, "up")
    commands = f"/v1/sandboxes/{rented(service.api)[0]}/commands"
    stranger = service.api.post(commands, {"command": "sleep 600"}).expect(201).json()
    api.cancel(job)
    api.wait_log(job, "told")
    service.api.post(commands, {"command": "true"}, wait="30s").expect(201)
    assert service.api.get(f"{commands}/{stranger['id']}").json()["state"] == "running"
    service.api.post(commands, {"command": "touch /tmp/go"})
    assert api.wait(job)["state"] == "cancelled"


def test_what_cannot_be_given_or_enforced_is_refused_by_name(api, service):
    mounted = {"data": {"blob": api.put_blob(b"x"), "mount": True}}
    refusals = [
        ("limits.cpu: ", "ask for 1", {"limits": {"cpu": 0.5}}),
        ("limits.memory: ", "ask for 65MiB", {"limits": {"memory": (64 << 20) + 1}}),
        ("limits.disk: ", "ask for 1GiB", {"limits": {"disk": "2GiB"}}),
        ("limits.disk: ", "ask for 1GiB", {"limits": {"disk": "64MiB"}}),
        ("user: ", "limits.processes", {"user": "root"}),
        ("network: ", "none or internet", {"network": {"allow": ["192.0.2.1:80"]}}),
        ("template: ", "account", {"template": "sha256:" + "1" * 64}),
        ("inputs: ", "cannot mount data", {"inputs": mounted}),
        ("save_layer: ", "changed", {"save_layer": True}),
        ("lanes: ", "a job for each", {"command": None, "lanes": {"a": {"command": "true"}}}),
    ]
    results = api.run_all({"command": "true"} | fields for _, _, fields in refusals)
    for (field, remedy, _), result in zip(refusals, results, strict=True):
        assert (result["state"], result["reason"]) == ("failed", "invalid"), result
        assert result["message"].startswith(field + "the runtime e2b")
        assert remedy in result["message"]
    refusal = api.post("/v1/sandboxes", {}).error(400)
    assert refusal["message"] == "runtime: e2b runs jobs, and has no live sandboxes"


def test_what_the_account_does_not_allow_is_refused_by_name(make_fleet, service, tag):
    account = open_account(service, tag, network="none", limits={"max": {"memory": "512MiB"}})
    api = make_fleet(1, **hosted_at(service.url, account.key)).api
    large = api.run("true", runtime="e2b", limits={"memory": "1GiB"})
    assert large["reason"] == "invalid"
    assert large["message"].startswith("limits.memory: ")
    assert "cpu 1 and memory 512MiB" in large["message"]
    for _ in range(4):
        connected = api.run("true", runtime="e2b", network="internet")
        assert connected["reason"] == "invalid"
        assert connected["message"].startswith("network: ")
    await_none_rented(account)
    # The trial's, one for the four, and another if the worker's memory of it has lapsed.
    assert len(account.get("/v1/sandboxes", past="true").json()["sandboxes"]) <= 3


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_sandbox_lives_by_the_lease_and_dies_with_it(make_fleet, service, account, fate):
    fleet = make_fleet(1, **hosted_at(service.url, account.key, lease="12s"))
    worker = fleet.workers[0]
    job = fleet.api.submit(
        "[ $MAYFLY_ATTEMPT = 2 ] || { sleep 13; echo outlived; sleep 600; }", runtime="e2b"
    )
    wait_until(lambda: b"outlived" in fleet.api.logs(job), "it to outlive its first lease", 60)
    [name] = rented(account)
    worker.send_signal(fate)
    try:
        await_none_rented(account)
    finally:
        if fate == signal.SIGSTOP:
            worker.send_signal(signal.SIGCONT)
    assert account.get(f"/v1/sandboxes/{name}").json()["reason"] == "expired"
    if fate == signal.SIGKILL:
        worker.wait()
        worker.start()
    assert ending(fleet.api.wait(job)) == ("succeeded", None, 2)


def test_a_sandbox_that_the_service_loses_is_not_the_jobs_failure(api, service):
    await_none_rented(service.api)
    job = api.submit("[ $MAYFLY_ATTEMPT = 2 ] || { echo up; sleep 600; }")
    api.wait_log(job, "up")
    service.api.delete(f"/v1/sandboxes/{rented(service.api)[0]}").expect(200, 204)
    assert ending(api.wait(job)) == ("succeeded", None, 2)


def test_a_job_waits_out_the_accounts_quota_and_spends_no_attempt(make_fleet, service, tag):
    account = open_account(service, tag, quotas={"sandboxes": 1})
    fleet = make_fleet(1, **hosted_at(service.url, account.key))
    other = account.post("/v1/sandboxes", {"lifetime": "10m"}).expect(201).json()["id"]
    job = fleet.api.submit("true", runtime="e2b")
    fleet.workers[0].wait_for_log("the service answers 429")
    account.delete(f"/v1/sandboxes/{other}").expect(200, 204)
    result = fleet.api.wait(job)
    assert result["state"] == "succeeded"
    assert len(fleet.api.attempts(job)) == 1


def test_sandboxes_are_kept_warm_only_for_a_pool_and_go_with_the_worker(
    make_fleet, service, account
):
    fleet = make_fleet(1, **hosted_at(service.url, account.key, warm=4))
    assert fleet.api.run("true", runtime="e2b")["state"] == "succeeded"
    await_none_rented(account)
    api = fleet.api.apply_project("eager", runtime="e2b", warm=[{"template": "base", "size": 1}])
    [warm] = wait_until(lambda: rented(account), "a warm sandbox")
    mark = {"command": "echo warm >/tmp/mark"}
    commands = f"/v1/sandboxes/{warm}/commands"
    wait_until(lambda: account.post(commands, mark, wait="30s").status == 201, "it to run")
    assert api.run("cat /tmp/mark")["stdout"] == "warm\n"
    wait_until(lambda: set(rented(account)) - {warm}, "another to take its place")
    smaller = api.run("head -1 /proc/meminfo", limits={"memory": "64MiB"})
    assert smaller["stdout"].split()[1] == "65536"
    fleet.workers[0].stop()
    assert rented(account) == []


def test_a_worker_needs_no_root_and_leaves_other_runtimes_jobs_to_others(
    make_fleet, service, account, bin_dir
):
    fleet = make_fleet(0)
    worker = fleet.new_worker(**hosted_at(service.url, account.key))
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        for program in ("mayfly", "mayfly-init"):
            shutil.copy(bin_dir / program, folder)
        ids = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
        worker.command = ["setpriv", *ids, Path(folder) / "mayfly", "worker"]
        worker.start()
        local = fleet.api.submit("true")
        assert fleet.api.run("echo far", runtime="e2b")["stdout"] == "far\n"
        assert fleet.api.job(local)["state"] == "queued"
        fleet.new_worker().start()
        assert fleet.api.wait(local)["state"] == "succeeded"
        worker.stop()


def test_serve_can_rent_its_sandboxes_too(make_serve, service, account):
    serve = make_serve(**hosted_at(service.url, account.key))
    assert serve.api.run("echo far", runtime="e2b")["stdout"] == "far\n"


def examine(cli, settings):
    """The row for the runtime in `mayfly doctor`."""
    env = {f"MAYFLY_{name.upper()}": value for name, value in settings.items()}
    outcome = cli.with_env(**env)("doctor", "--json")
    assert settings["worker_e2b_key"] not in outcome.out + outcome.err
    [row] = [check for check in outcome.json()["checks"] if check["name"] == "e2b"]
    assert outcome.returncode == (0 if row["ok"] else 1), outcome.out
    return row


def test_doctor_launches_one_and_says_what_to_ask_for(bare_cli, service, account):
    row = examine(bare_cli, hosted_at(service.url, account.key))
    assert row["ok"]
    assert "cpu 1, memory 512MiB and disk 1GiB" in row["message"]
    assert rented(account) == []
    assert len(account.get("/v1/sandboxes", past="true").json()["sandboxes"]) == 1


def test_a_worker_that_cannot_use_its_account_stops_with_the_remedy(make_fleet, service):
    fleet = make_fleet(0)
    good = hosted_at(service.url, service.api_key)
    closed = f"http://127.0.0.1:{free_port()}"
    for change, remedy in [
        ({"worker_e2b_key": KEY}, "mend worker.e2b.key"),
        ({"worker_e2b_url": ""}, "worker.e2b.url is not set"),
        ({"worker_e2b_sandbox_url": ""}, "worker.e2b.sandbox_url is not set"),
        ({"worker_e2b_url": closed}, "at worker.e2b.url"),
        ({"worker_e2b_sandbox_url": closed}, "at worker.e2b.sandbox_url"),
        ({"worker_e2b_template": "missing"}, 'no template "missing"'),
        ({"worker_runtimes": "namespace,e2b"}, "stands alone"),
        ({"worker_lease": "2s"}, "needs 5s or more"),
    ]:
        worker = fleet.new_worker(**good | change)
        worker.spawn()
        assert worker.wait(60) != 0
        assert remedy in worker.log()
        assert KEY not in worker.log()
        assert service.api_key not in worker.log()
    await_none_rented(service.api)


# A scripted service, for the requests themselves, and for replies that ours would never give.

CREATED = {"templateID": "base", "sandboxID": "box1", "clientID": "c", "envdVersion": "0.6.4"}
CREATED |= {"envdAccessToken": "token1", "domain": "localhost"}
DETAIL = CREATED | {"cpuCount": 1, "memoryMB": 512, "diskSizeMB": 1024, "state": "running"}
DETAIL |= {"startedAt": "2027-01-01T00:00:00Z", "endAt": "2027-01-01T00:01:00Z"}
DETAIL |= {"allowInternetAccess": False, "pausedRetentionSeconds": None, "expiresAt": None}
START, INPUT = "/process.Process/Start", "/process.Process/SendInput"


def as_json(document, status=200):
    return Answer(status, json.dumps(document).encode(), {"Content-Type": "application/json"})


def event(**members):
    text = json.dumps({"event": members}).encode()
    return struct.pack(">BI", 0, len(text)) + text


def as_stream(pieces):
    return Answer(200, pieces, {"Content-Type": "application/connect+json"})


def output(stream, content):
    return event(data={stream: base64.b64encode(content).decode()})


STARTED = event(start={"pid": 7})
GREETING = output("stdout", struct.pack(">BBHII17x", 1, 19, 0, 0, 17))


@pytest.fixture
def scripted():
    with Web() as web:

        def stay():
            yield STARTED + GREETING
            web.released.wait()

        web.at("/v2/sandboxes", as_json(CREATED, 201))
        web.at("/sandboxes/box1", as_json(DETAIL), Answer(204))
        web.at("/sandboxes/box1/timeout", Answer(204))
        web.at("/files", as_json([{"name": "a", "type": "file", "path": "/a"}]))
        web.at(START, lambda: as_stream(stay()))
        web.at(INPUT, as_json({"code": "internal", "message": "enough"}, 500))
        yield web
        web.shutdown()


def essence(request):
    """What a server acts on, without what differs from one call to the next."""
    names = ["x-api-key", "x-access-token", "e2b-sandbox-id", "e2b-sandbox-port", "authorization"]
    names += ["connect-protocol-version", "keepalive-ping-interval"]
    kind = request.headers.get("content-type", "")
    body = request.body
    if kind.startswith("multipart/form-data"):
        form = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
        body = [(p["Content-Disposition"], p.get_payload(decode=True)) for p in form.get_payload()]
    elif kind == "application/connect+json":
        assert struct.unpack(">BI", body[:5]) == (0, len(body) - 5)
        body = json.loads(body[5:])
    elif kind == "application/json":
        body = json.loads(body)
    headers = {name: request.headers.get(name) for name in names}
    return request.method, request.target, headers, kind.partition(";")[0], body


def test_each_request_is_as_the_sdk_sends_it(bare_cli, scripted, monkeypatch, bin_dir):
    assert "enough" in examine(bare_cli, hosted_at(scripted.url, KEY))["message"]
    ours = [essence(request) for request in scripted.requests]
    _, _, _, start, timeout, sent, _ = (body for *_, body in ours)
    assert "connect-timeout-ms" not in scripted.seen(START)[0].headers
    scripted.requests.clear()
    scripted.at("/sandboxes/box1", as_json(DETAIL), Answer(204))
    scripted.at(INPUT, as_json({}))

    point_sdk(monkeypatch, Api(scripted.url, KEY))
    monkeypatch.setenv("E2B_API_KEY", KEY)
    sandbox = Sandbox.create(
        "base",
        timeout=60,
        metadata={"mayfly": "job"},
        allow_internet_access=False,
        network={"allow_public_traffic": False},
        lifecycle={"on_timeout": "kill"},
    )
    sandbox.get_info()
    sandbox.files.write("/mayfly-init", (bin_dir / "mayfly-init").read_bytes(), user="root")
    script = start["process"]["args"][1]
    process = sandbox.commands.run(
        script, background=True, user="root", stdin=True, timeout=0, shell=["/bin/sh", "-c"]
    )
    sandbox.set_timeout(timeout["timeout"])
    sandbox.commands.send_stdin(process.pid, base64.b64decode(sent["input"]["stdin"]))
    sandbox.kill()
    process.disconnect()
    for one, other in zip(ours, map(essence, scripted.requests), strict=True):
        assert one == other


def test_a_busy_service_is_asked_again_and_hears_of_no_job_before_its_lease(bare_cli, scripted):
    timeout = "/sandboxes/box1/timeout"
    scripted.at(timeout, Answer(503), Answer(429, b"", {"Retry-After": "1"}), Answer(204))
    scripted.at(INPUT, Answer(429), Answer(502))
    scripted.at("/sandboxes/box1", as_json(DETAIL), Answer(500), Answer(204))
    assert "answers 502" in examine(bare_cli, hosted_at(scripted.url, KEY))["message"]
    after_start = [request.target for request in scripted.requests[4:]]
    assert after_start == [timeout] * 3 + [INPUT] * 2 + ["/sandboxes/box1"] * 2
    assert len({request.body for request in scripted.seen(INPUT)}) == 1


@pytest.mark.parametrize(
    ("path", "answer", "words"),
    [
        ("/v2/sandboxes", as_json({"message": f"no {KEY}\x1b[2J"}, 401), "no ***\\033[2J"),
        ("/v2/sandboxes", Answer(201, itertools.repeat(b" " * 65536)), "no sound sandboxID"),
        ("/v2/sandboxes", as_json(CREATED | {"sandboxID": "../x"}), "no sound sandboxID"),
        ("/v2/sandboxes", as_json(CREATED | {"envdAccessToken": "a\r\nb"}), "no sound envd"),
        ("/v2/sandboxes", Answer(307, b"", {"Location": "/elsewhere"}), "answers 307"),
        ("/sandboxes/box1", as_json(DETAIL | {"memoryMB": 1 << 62}), "no sound memoryMB"),
        (START, as_stream([b"\0\xff\xff\xff\xff"]), "malformed event"),
        (START, as_stream([STARTED, output("stdout", b"Welcome to it!")]), "a frame has version"),
        (START, as_stream([STARTED]), "hung up"),
        (
            START,
            as_stream(
                [STARTED, output("stderr", b"Exec format error\n"), event(end={"status": "2"})]
            ),
            "2: Exec format error",
        ),
    ],
)
def test_a_hostile_reply_is_only_an_error(bare_cli, scripted, path, answer, words):
    scripted.at(path, answer)
    row = examine(bare_cli, hosted_at(scripted.url, KEY))
    assert not row["ok"]
    assert words in row["message"]
    assert not scripted.seen("/elsewhere")
    if path != "/v2/sandboxes":
        assert scripted.requests[-1].method == "DELETE"
