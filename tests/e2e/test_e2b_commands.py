"""envd's processes, through E2B's unmodified PyPI package, and the Connect protocol beneath."""

import hashlib
import json
import random
import struct

import pytest
from e2b import (
    CommandExitException,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxException,
    TimeoutException,
)

from harness.api import Api
from harness.waiting import wait_until

STREAM = {"Content-Type": "application/connect+json"}
UNARY = {"Content-Type": "application/json"}


@pytest.fixture
def envd(api):
    return Api(api.url, None)


def token_of(sandbox):
    return {"X-Access-Token": sandbox.connection_config.sandbox_headers["X-Access-Token"]}


def envelope(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def next_message(response):
    flags, size = struct.unpack(">BI", response.read(5))
    return flags, json.loads(response.read(size))


def test_a_command_gives_its_output_and_its_status(e2b):
    with pytest.raises(CommandExitException) as raised:
        e2b.commands.run("echo out; echo err >&2; exit 3")
    failure = raised.value
    assert (failure.exit_code, failure.stdout, failure.stderr) == (3, "out\n", "err\n")
    assert failure.error == "exit status 3"


def test_a_command_has_its_own_user_folder_and_variables(e2b):
    ran = e2b.commands.run("echo $(id -un) $PWD $A", user="root", cwd="/tmp", envs={"A": "b"})
    assert ran.stdout == "root /tmp b\n"
    assert e2b.commands.run("echo $(id -un) $A").stdout == "user\n"
    for wrong in ({"user": "stranger"}, {"cwd": "/stranger"}):
        with pytest.raises(SandboxException, match="stranger"):
            e2b.commands.run("true", **wrong)


def test_long_output_arrives_whole(e2b):
    assert e2b.commands.run("seq 3000000").stdout.split() == [str(n + 1) for n in range(3000000)]


def test_the_deadline_kills_a_command(e2b):
    with pytest.raises(TimeoutException):
        e2b.commands.run("sleep 600", timeout=0.5)
    wait_until(lambda: e2b.commands.list() == [], "the command to be killed")


def test_a_command_outlives_its_stream_and_is_listed_joined_and_killed(e2b):
    started = e2b.commands.run("cat", background=True, stdin=True, envs={"A": "b"}, timeout=0)
    started.disconnect()
    (listed,) = e2b.commands.list()
    assert (listed.pid, listed.cmd, listed.args) == (started.pid, "/bin/bash", ["-l", "-c", "cat"])
    assert listed.envs == {"A": "b"}
    joined = e2b.commands.connect(started.pid)
    joined.send_stdin("hello")
    assert next(iter(joined))[0] == "hello"
    assert joined.kill()
    with pytest.raises(CommandExitException) as raised:
        joined.wait()
    assert (raised.value.exit_code, raised.value.error) == (-1, "signal: killed")
    assert not joined.kill()
    with pytest.raises(NotFoundException):
        e2b.commands.connect(999999)


def test_input_arrives_whole_and_in_order_however_it_is_sent(e2b):
    chance = random.Random(1)
    pieces = [chance.randbytes(chance.choice([1, 2, 3, 1000, 700000])) for _ in range(24)]
    summer = e2b.commands.run("sha256sum", background=True, stdin=True)
    for piece in pieces[:8]:
        summer.send_stdin(piece)
    e2b.commands.stream_input(summer.pid, pieces[8:])
    summer.close_stdin()
    assert summer.wait().stdout.split()[0] == hashlib.sha256(b"".join(pieces)).hexdigest()
    with pytest.raises(NotFoundException):
        e2b.commands.stream_input(999999, ["lost"])


def test_input_that_nobody_reads_holds_up_only_its_sender(e2b):
    sleeper = e2b.commands.run("sleep 600", background=True, stdin=True)
    with pytest.raises(TimeoutException):
        sleeper.send_stdin(bytes(8 << 20), request_timeout=1)
    assert e2b.commands.run("echo alive").stdout == "alive\n"
    assert sleeper.kill()


def test_a_terminal_is_resized_and_typed_at(e2b):
    terminal = e2b.pty.create(PtySize(rows=24, cols=80))
    e2b.pty.resize(terminal.pid, PtySize(rows=43, cols=132))
    e2b.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    seen = []
    assert terminal.wait(on_pty=seen.append).exit_code == 0
    assert b"43 132" in b"".join(seen)


def test_a_command_ends_with_its_sandbox(e2b):
    sleeper = e2b.commands.run("sleep 600", background=True)
    e2b.kill()
    with pytest.raises(SandboxException, match="was killed or reached its end of life"):
        sleeper.wait()


def test_a_command_outlives_the_dispatcher_that_started_it(e2b, fleet):
    with fleet.another_dispatcher() as other:
        there = Sandbox.connect(e2b.sandbox_id, api_url=other.url, sandbox_url=other.url)
        cat = there.commands.run("cat", background=True, stdin=True, timeout=0)
    with pytest.raises(SandboxException):
        cat.wait()
    joined = e2b.commands.connect(cat.pid)
    joined.send_stdin("still here")
    joined.close_stdin()
    assert joined.wait().stdout == "still here"


def test_a_quiet_stream_is_kept_alive_and_a_tag_names_its_process(e2b, envd):
    order = envelope({"process": {"cmd": "sleep", "args": ["600"]}, "tag": "nap"})
    headers = STREAM | token_of(e2b) | {"Keepalive-Ping-Interval": "1"}
    with envd.stream("POST", "/process.Process/Start", order, headers) as response:
        assert "start" in next_message(response)[1]["event"]
        assert next_message(response) == (0, {"event": {"keepalive": {}}})
        signal = {"process": {"tag": "nap"}, "signal": "SIGNAL_SIGTERM"}
        path = "/process.Process/SendSignal"
        envd.request("POST", path, signal, UNARY | token_of(e2b)).expect(200)
        while "keepalive" in (event := next_message(response)[1]["event"]):
            pass
        assert event["end"]["status"] == "signal: terminated"
        assert next_message(response) == (2, {})


def test_a_token_opens_one_sandbox_and_nothing_else_does(make_e2b, envd, api):
    mine, other = make_e2b(), make_e2b()
    named = UNARY | {"E2b-Sandbox-Id": mine.sandbox_id}
    for wrong in ({}, token_of(other), {"X-Access-Token": api.key}, {"X-API-KEY": api.key}):
        refusal = envd.request("POST", "/process.Process/List", {}, named | wrong).expect(401)
        assert refusal.json()["code"] == "unauthenticated"
    envd.request("POST", "/process.Process/List", {}, named | token_of(mine)).expect(200)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "ends inside"),
        (b"\1\0\0\0\2{}", "uncompressed"),
        (b"\0\xff\xff\xff\xff", "at most 16MiB"),
        (envelope([]), "an object"),
        (envelope({}), "command"),
        (envelope({"process": {"cmd": "true", "envs": 7}}), "env"),
    ],
    ids=["empty", "compressed", "huge", "list", "no-command", "bad-field"],
)
def test_a_bad_stream_ends_with_its_cause(e2b, envd, body, cause):
    with envd.stream("POST", "/process.Process/Start", body, STREAM | token_of(e2b)) as response:
        flags, ending = next_message(response)
    assert (flags, ending["error"]["code"]) == (2, "invalid_argument")
    assert cause in ending["error"]["message"]


def test_bad_base64_a_bad_deadline_and_protobuf_are_refused(e2b, envd):
    path = "/process.Process/SendInput"
    message = {"process": {"pid": 1}, "input": {"stdin": "!"}}
    assert b"base64" in envd.request("POST", path, message, UNARY | token_of(e2b)).expect(400).body
    soon = UNARY | token_of(e2b) | {"Connect-Timeout-Ms": "soon"}
    assert b"Connect-Timeout-Ms" in envd.request("POST", path, {}, soon).expect(400).body
    binary = {"Content-Type": "application/proto"}
    envd.request("POST", path, b"\n\2\b\1", binary | token_of(e2b)).expect(415)


def test_pages_of_any_origin_may_call_envd_and_nothing_else(envd):
    def allowed(method, path):
        return envd.request(method, path).headers["Access-Control-Allow-Origin"]

    assert allowed("OPTIONS", "/process.Process/Start") == allowed("GET", "/health") == "*"
    for path in ("/v2/sandboxes", "/v1/sandboxes"):
        assert allowed("OPTIONS", path) is allowed("GET", path) is None
