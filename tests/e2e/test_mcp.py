"""`mayfly mcp`, driven by the protocol's official client, and by hand where that cannot go."""

import base64
import contextlib
import functools
import json

import anyio.from_thread
import httpx
import jsonschema
import mcp
import pytest

from harness.waiting import wait_until
from services.process import inherited_env

SMALL = {"memory": "128MiB", "disk": "256MiB", "cpu": 0.5}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(100))).decode()
LONG = "10m"


class Agent:
    """The official client, for tests that are not async."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def start(self, tool, **arguments):
        return self.portal.start_task_soon(
            functools.partial(self.client.call_tool, tool, arguments)
        )

    def call(self, tool, **arguments):
        """The facts, and the text or the image of each later block."""
        result = self.start(tool, **arguments).result(120)
        assert not result.is_error, result.content
        facts, *rest = [block.text if block.type == "text" else block for block in result.content]
        return json.loads(facts), rest

    def facts(self, tool, **arguments):
        return self.call(tool, **arguments)[0]

    def fail(self, tool, **arguments):
        result = self.start(tool, **arguments).result(120)
        assert result.is_error
        return result.content[0].text


@contextlib.contextmanager
def connect(cli, mode="auto"):
    env = inherited_env() | dict(cli.env)
    server = mcp.StdioServerParameters(command=str(cli.program), args=["mcp"], env=env)
    log = cli.folder / "mcp.log"
    with log.open("w") as errors, anyio.from_thread.start_blocking_portal() as portal:
        client = mcp.Client(mcp.stdio_client(server, errors), mode=mode)
        with portal.wrap_async_context_manager(client):
            yield Agent(portal, client)
    cli.sanitizers.search("mayfly mcp", log.read_bytes())


@pytest.fixture
def agent(cli):
    with connect(cli) as connected:
        yield connected


@pytest.fixture
def box(agent, tag):
    made = agent.facts("create_sandbox", limits=SMALL, workdir="/tmp", labels={"test": tag})
    yield made["id"]
    agent.facts("kill_sandbox", sandbox=made["id"])


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client_lists_the_tools_and_runs_a_job(cli, mode, version):
    with connect(cli, mode) as agent:
        assert agent.client.protocol_version == version
        tools = {tool.name: tool for tool in agent.portal.call(agent.client.list_tools).tools}
        for tool in tools.values():
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert "memory" in tools["run_job"].input_schema["properties"]["limits"]["properties"]
        assert tools["run_command"].input_schema["required"] == ["sandbox", "command"]
        assert tools["read_file"].annotations.read_only_hint
        assert agent.call("run_job", command="echo hi", wait=LONG)[1] == ["stdout:\nhi\n"]


def test_a_job_gives_its_result_logs_and_pictures(agent):
    script = (
        f"echo {PNG} | base64 -d > out/plot.png; echo no picture > out/fake.png; cp in.txt out/;"
        "echo '[123456789012345678901234567890]' > result.json; echo oops >&2; exit 3"
    )
    inputs = {"in.txt": {"text": "grüße"}}
    job, (result, stderr, name, image) = agent.call(
        "run_job", command=script, inputs=inputs, wait=LONG
    )
    assert (job["state"], job["exit_code"], len(job["outputs"])) == ("failed", 3, 3)
    assert "[123456789012345678901234567890]" in result
    assert (stderr, name) == ("stderr:\noops\n", "plot.png:")
    assert (image.mime_type, image.data) == ("image/png", PNG)
    assert agent.call("read_job_output", job=job["id"], path="in.txt")[1] == ["grüße"]
    assert agent.call("read_job_output", job=job["id"], path="in.txt", offset=4)[1] == ["ße"]


def test_long_output_keeps_its_ends_and_says_what_is_cut(agent):
    whole = "".join(f"{number}\n" for number in range(1, 200_001))
    _, [text] = agent.call("run_job", command="seq 200000", wait=LONG)
    mark = f"\n[{len(whole) - 32768} bytes are left out here]\n"
    assert text == "stdout:\n" + whole[:8192] + mark + whole[-24576:]


def test_a_job_that_outlasts_the_wait_is_followed_and_cancelled(agent):
    job = agent.facts("run_job", command="sleep 600", wait=0)
    assert job["state"] in ("queued", "running")
    agent.facts("cancel_job", job=job["id"])
    assert agent.facts("get_job", job=job["id"], wait=LONG)["state"] == "cancelled"


def test_errors_name_their_cause(agent):
    assert 'did you mean "command"?' in agent.fail("run_job", comand="ls")
    assert "limits.memory: " in agent.fail("run_job", command="ls", limits={"memory": "lots"})
    assert "no-such" in agent.fail("create_sandbox", template="no-such")
    assert "sandbox: is required" in agent.fail("kill_sandbox")
    assert "sandbox: " in agent.fail("kill_sandbox", sandbox="../jobs")
    assert "no-such" in agent.fail("get_job", job="no-such")
    with pytest.raises(mcp.MCPError, match="no such tool"):
        agent.start("make_coffee").result(60)


def test_a_wrong_key_is_a_tool_error_that_names_the_variable(cli):
    with connect(cli.with_env(MAYFLY_API_KEY="wrong")) as agent:
        assert "MAYFLY_API_KEY" in agent.fail("list_sandboxes")


def test_a_command_gives_its_exit_code_and_output(agent, box):
    script = "cat; echo $A $(id -un); printf 'a\\0\\377' >&2; exit 3"
    options = {"env": {"A": "b"}, "user": "root", "stdin": "in\n", "wait": LONG}
    facts, blocks = agent.call("run_command", sandbox=box, command=script, **options)
    assert (facts["state"], facts["exit_code"]) == ("ended", 3)
    assert blocks == ["stdout:\nin\nb root\n", "stderr:\na\ufffd\ufffd"]
    late = agent.facts("run_command", sandbox=box, command="sleep 600", timeout="50ms", wait=LONG)
    assert late["reason"] == "timeout"
    assert "no-such" in agent.fail("run_command", sandbox=box, command=["no-such"])


def test_a_background_command_is_read_later_and_stopped(agent, box):
    script = "echo one; until [ -e go ]; do sleep 0.1; done; echo two >&2; sleep 600"
    number = agent.facts("run_command", sandbox=box, command=script, background=True)["command_id"]

    def news(offset):
        facts, blocks = agent.call(
            "read_command", sandbox=box, command_id=number, wait=0, offset=offset
        )
        return blocks and (facts["next_offset"], blocks)

    assert wait_until(lambda: news(0), "its first line") == (4, ["stdout:\none\n"])
    agent.facts("write_file", sandbox=box, path="go", content="")
    assert wait_until(lambda: news(4), "its second line") == (8, ["stderr:\ntwo\n"])
    agent.facts("signal_command", sandbox=box, command_id=number, signal="KILL")
    assert agent.facts("read_command", sandbox=box, command_id=number, wait=LONG)["signal"] == 9


def test_files_are_written_listed_and_read_in_pages(agent, box):
    text = "a" + "€😀" * 20_000
    agent.facts("write_file", sandbox=box, path="d/long.txt", content=text)
    pages, facts = [], {"cut": True, "next_offset": 0}
    while facts["cut"]:
        offset = facts["next_offset"]
        facts, [page] = agent.call("read_file", sandbox=box, path="d/long.txt", offset=offset)
        pages.append(page)
    assert (len(pages), "".join(pages)) == (3, text)
    agent.facts("write_file", sandbox=box, path="d/picture", content=PNG, base64=True)
    assert agent.call("read_file", sandbox=box, path="d/picture")[1][0].data == PNG
    agent.facts("write_file", sandbox=box, path="d/nul", content="a\0b")
    facts, [page] = agent.call("read_file", sandbox=box, path="d/nul")
    assert (facts["encoding"], base64.b64decode(page)) == ("base64", b"a\0b")
    entries = agent.facts("list_files", sandbox=box, path="d")["entries"]
    assert sorted(entry["name"] for entry in entries) == ["long.txt", "nul", "picture"]
    assert "missing" in agent.fail("read_file", sandbox=box, path="missing")
    for bad in ("not base64!", "YQ"):
        assert "base64" in agent.fail("write_file", sandbox=box, path="x", content=bad, base64=True)


def test_a_long_list_says_how_much_is_left_out(agent, box):
    agent.facts(
        "run_command", sandbox=box, command="mkdir d; cd d; seq 900 | xargs touch", wait=LONG
    )
    facts = agent.facts("list_files", sandbox=box, path="d")
    assert facts["left_out"] == 900 - len(facts["entries"]) > 0


def test_a_sandbox_is_extended_paused_resumed_and_snapshotted(agent, box, tag):
    [listed] = [one for one in agent.facts("list_sandboxes")["sandboxes"] if one["id"] == box]
    extended = agent.facts("extend_sandbox", sandbox=box, lifetime="2h")
    assert extended["expires_at"] > listed["expires_at"]
    agent.facts("write_file", sandbox=box, path="/home/user/note", content="kept")
    assert agent.facts("pause_sandbox", sandbox=box)["state"] == "paused"
    assert "paused" in agent.fail("run_command", sandbox=box, command="true")
    assert agent.facts("resume_sandbox", sandbox=box)["state"] == "running"
    name = agent.facts("snapshot_sandbox", sandbox=box, name=f"s{tag}")["name"]
    blocks = agent.call("run_job", template=name, command="cat /home/user/note", wait=LONG)[1]
    assert blocks == ["stdout:\nkept"]
    link = agent.facts("preview_port", sandbox=box, port=8000)["url"]
    assert httpx.URL(link).host.startswith(f"8000-{box}.")


@pytest.mark.filterwarnings("ignore:.*ping")
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_long_calls_hold_up_no_other_and_a_cancel_ends_their_work(cli, api, box, tag, mode):
    def jobs():
        return api.get("/v1/jobs", label=f"test={tag}").json()["jobs"]

    def commands():
        return api.get(f"/v1/sandboxes/{box}/commands").json()["commands"]

    with connect(cli, mode) as agent:
        calls = [
            agent.start("run_job", command="sleep 600", labels={"test": tag}, wait=LONG),
            agent.start("run_command", sandbox=box, command="sleep 600", wait=LONG),
        ]
        wait_until(lambda: jobs() and commands(), "both to start")
        if mode == "legacy":
            agent.portal.call(agent.client.send_ping)
        assert agent.facts("list_files", sandbox=box)["path"] == "/tmp"
        for call in calls:
            assert call.cancel()
        wait_until(lambda: jobs()[0]["state"] == "cancelled", "the job's cancel")
        wait_until(lambda: commands()[0]["signal"] == 9, "the command's end")


def request(method, number=1, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})


def exchange(cli, *lines):
    printed = cli("mcp", stdin="\n".join(lines).encode()).expect().stdout
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.parametrize(
    ("offered", "agreed"),
    [("2024-11-05",) * 2, ("2025-03-26",) * 2, ("2025-06-18",) * 2, ("2099-01-01", "2025-11-25")],
)
def test_an_older_client_gets_its_own_version(bare_cli, offered, agreed):
    done = '{"jsonrpc": "2.0", "method": "notifications/initialized"}'
    hello = request("initialize", protocolVersion=offered, capabilities={})
    first, pong, listing = exchange(bare_cli, hello, done, request("ping"), request("tools/list"))
    assert mcp.types.InitializeResult.model_validate(first["result"]).protocol_version == agreed
    assert (pong["result"], list(listing["result"])) == ({}, ["tools"])


def test_a_bad_message_is_refused_and_the_next_is_served(bare_cli):
    future = {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    answers = exchange(
        bare_cli,
        "not json",
        '{"id": "torn", "method": ',
        f"[{request('ping')}]",
        request("resources/list", 2),
        request("tools/list", 3, _meta=future),
        request("ping", 4, padding="x" * (16 << 20)),
        request("ping", 5),
    )
    assert [(one["id"], one.get("error", {}).get("code")) for one in answers] == [
        *((None, -32700), ("torn", -32700), (None, -32600)),
        *((2, -32601), (3, -32022), (4, -32600), (5, None)),
    ]
    assert "larger than 16MiB" in answers[5]["error"]["message"]


def test_a_message_without_end_stops_the_server(bare_cli):
    assert "has not ended after 64MiB" in bare_cli("mcp", stdin=b"x" * (65 << 20)).expect(1).err


def test_calls_are_bounded_and_end_with_the_input(cli, api):
    job = api.submit("true", delay="1h")
    arguments = {"job": job, "wait": LONG}
    calls = [request("tools/call", n, name="get_job", arguments=arguments) for n in range(33)]
    [answer] = exchange(cli, *calls)
    api.cancel(job)
    assert (answer["id"], answer["result"]["isError"]) == (32, True)
    assert "32 calls are under way" in answer["result"]["content"][0]["text"]
