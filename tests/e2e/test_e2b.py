"""E2B's control plane, through its unmodified PyPI package."""

import asyncio
import dataclasses
import datetime
import subprocess
import sys

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    SandboxState,
)

from harness.api import Api
from harness.e2b_sdk import point_sdk
from harness.waiting import wait_until
from services.fleet import client_env

EVERYWHERE = "0.0.0.0/0"


def control(api, method, path, body=None, **query):
    return Api(api.url, None).request(method, path, body, {"X-API-KEY": api.key}, **query)


def ids(paginator):
    return [info.sandbox_id for info in paginator.next_items()]


def native(api, sandbox):
    return api.get(f"/v1/sandboxes/{sandbox.sandbox_id}").expect(200).json()


def test_a_sandbox_is_what_was_asked_for(make_e2b, api):
    made = make_e2b(envs={"WORD": "ephemera"}, metadata={"a b": "ü"}, cpu_count=1, memory_mb=256)
    sandbox = Sandbox.connect(made.sandbox_id)
    assert sandbox.commands.run("echo $WORD $USER $PWD").stdout == "ephemera user /home/user\n"
    info = sandbox.get_info()
    assert (info.state, info.template_id) == (SandboxState.RUNNING, "base")
    assert (info.cpu_count, info.memory_mb, info.metadata) == (1, 256, {"a b": "ü"})
    assert native(api, sandbox)["state"] == "running"


def test_the_variables_that_serve_writes_are_all_that_a_client_needs(make_serve):
    serve = make_serve()
    lines = (serve.data / "client.env").read_text().splitlines()
    env = dict(line.split("=", 1) for line in lines)
    assert env == client_env(serve.url, serve.api_key)
    code = """if True:
        from e2b import Sandbox
        with Sandbox.create(allow_internet_access=False) as sandbox:
            print(sandbox.commands.run("python -c 'print(6 * 7)'").stdout)
    """
    printed = subprocess.check_output(
        [sys.executable, "-Bc", code], env=env | {"E2B_DOMAIN": "localhost"}
    )
    assert printed.strip() == b"42"


def test_a_create_that_is_repeated_under_one_idempotency_key_makes_one_sandbox(make_e2b, tag):
    first, again, other = (make_e2b(idempotency_key=key) for key in (tag, tag, f"{tag}-2"))
    assert first.sandbox_id == again.sandbox_id != other.sandbox_id


def test_a_killed_sandbox_is_not_found(e2b):
    assert e2b.is_running()
    assert [e2b.kill(), e2b.kill(), Sandbox.kill("nosuchsandbox")] == [True, False, False]
    assert not e2b.is_running()
    for use in (e2b.get_info, e2b.connect, e2b.pause, e2b.fork, e2b.create_snapshot):
        with pytest.raises(SandboxNotFoundException):
            use()
    with pytest.raises(SandboxException, match="sandbox was not found"):
        e2b.commands.run("true")


def test_connect_only_lengthens_a_life_and_set_timeout_also_shortens_it(e2b):
    first = e2b.get_info().end_at
    e2b.connect(timeout=10)
    assert e2b.get_info().end_at == first
    e2b.connect(timeout=3600)
    assert e2b.get_info().end_at > first
    e2b.set_timeout(0)
    wait_until(lambda: not e2b.is_running(), "the sandbox to end")


def test_a_pause_keeps_files_and_tokens_and_ends_processes(e2b):
    e2b.commands.run("echo kept > note")
    e2b.commands.run("sleep 600", background=True).disconnect()
    assert [e2b.pause(), e2b.pause(), e2b.is_running()] == [True, False, False]
    assert (e2b.get_info().state, e2b.get_metrics()) == (SandboxState.PAUSED, [])
    Sandbox.connect(e2b.sandbox_id)
    assert e2b.commands.list() == []
    assert e2b.commands.run("cat note").stdout == "kept\n"


def test_a_sandbox_pauses_at_its_timeout_and_wakes_when_used(make_e2b):
    sandbox = make_e2b(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sandbox.commands.run("echo kept > note")
    sandbox.set_timeout(0)
    wait_until(lambda: sandbox.get_info().state == SandboxState.PAUSED, "the pause")
    assert sandbox.commands.run("cat note").stdout == "kept\n"


def test_a_list_is_filtered_ordered_and_paged(make_e2b, tag):
    metadata = {"a&b": f"{tag} 100%25+="}
    first, second, third = (make_e2b(metadata=metadata, memory_mb=64).sandbox_id for _ in range(3))
    make_e2b(metadata={"a&b": tag}, memory_mb=64)
    Sandbox.pause(second)

    def find(order=None, limit=None, **query):
        return Sandbox.list(SandboxQuery(metadata=metadata, **query), limit, order=order)

    pages = find(limit=2)
    assert [ids(pages), ids(pages), pages.has_next] == [[third, second], [first], False]
    assert ids(find("asc")) == [first, second, third]
    assert ids(find(state=[SandboxState.PAUSED])) == [second]
    assert ids(find(state=[SandboxState.RUNNING], template="base")) == [third, first]
    assert ids(find(template="other")) == []
    assert ids(find(started_after=Sandbox.get_info(third).started_at)) == [third]


def test_metrics_are_those_of_the_time_asked_for(e2b):
    latest = e2b.get_metrics()[-1]
    assert latest.mem_total == e2b.get_info().memory_mb << 20
    assert 0 <= latest.mem_used < latest.mem_total
    assert 0 <= latest.disk_used < latest.disk_total
    assert e2b.get_metrics(end=latest.timestamp - datetime.timedelta(hours=1)) == []


def test_snapshots_are_listed_started_from_and_deleted(e2b, make_e2b, api, tag):
    e2b.commands.run("echo kept > note")
    made = [e2b.create_snapshot(name=tag).snapshot_id, e2b.create_snapshot().snapshot_id]
    pages = e2b.list_snapshots(limit=1)
    listed = [each.snapshot_id for _ in made for each in pages.next_items()]
    assert listed == sorted(made)
    assert [each.names for each in Sandbox.list_snapshots(name=tag).next_items()] == [[tag]]
    e2b.kill()
    assert make_e2b(tag).commands.run("cat note").stdout == "kept\n"
    assert api.run("cat /home/user/note", template=tag)["stdout"] == "kept\n"
    assert [Sandbox.delete_snapshot(each) for each in [*made, tag]] == [True, True, False]
    with pytest.raises(SandboxException, match=tag):
        make_e2b(tag)


def test_forks_start_alike_and_go_their_own_ways(make_e2b, request):
    source = make_e2b(envs={"WORD": "same"})
    source.commands.run("echo kept > note")
    forks = source.fork(count=2)
    for fork in forks:
        request.addfinalizer(fork.kill)
    assert source.list_snapshots().next_items() == []
    forks[0].commands.run("echo changed > note")
    forks[1].pause()
    forks[1].connect()
    seen = [each.commands.run("echo $WORD $(<note)").stdout for each in (source, *forks)]
    assert seen == ["same kept\n", "same changed\n", "same kept\n"]


def test_the_network_is_what_the_project_allows_less_what_is_denied(
    make_e2b, api, tag, monkeypatch
):
    project = api.apply_project(f"p{tag}", network={"allow": ["192.0.2.0/24"]}).with_new_key()
    point_sdk(monkeypatch, project)
    sandbox = make_e2b(allow_internet_access=True)
    assert sandbox.get_info().network["allow_out"] == ["192.0.2.0/24"]
    sandbox.update_network({"deny_out": [EVERYWHERE], "allow_out": ["192.0.2.7"]})
    assert sandbox.get_info().network["allow_out"] == ["192.0.2.7"]
    with pytest.raises(SandboxException, match=r"does not allow 198\.51\.100\.1"):
        sandbox.update_network({"deny_out": [EVERYWHERE], "allow_out": ["198.51.100.1"]})
    assert native(project, make_e2b(allow_internet_access=False))["network"] == "none"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"network": {"denyOut": ["192.0.2.7"]}}, "network.denyOut"),
        ({"network": {"rules": {"example.test": []}}}, "network.rules"),
        ({"network": {"exposeLocalhostPorts": False}}, "network.exposeLocalhostPorts"),
        ({"network": {"denyIn": []}}, "network.denyIn"),
        ({"volumeMounts": [{"name": "a", "path": "/a"}]}, "volumeMounts"),
        ({"timeout": 86401}, "timeout"),
        ({"envVars": {"A": 1}}, "env.A"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(api, fields, named):
    refusal = control(api, "POST", "/v2/sandboxes", fields).expect(400).json()
    assert (refusal["code"], refusal["message"].split(":")[0]) == (400, named)


def test_the_paths_of_older_clients_are_served(api):
    order = {"templateID": "base", "secure": True, "allow_internet_access": False}
    made = control(api, "POST", "/sandboxes", order).expect(201).json()
    path = f"/sandboxes/{made['sandboxID']}"
    assert control(api, "POST", f"{path}/connect", {"timeout": 60}).expect(200).json() == made
    control(api, "DELETE", path).expect(204)
    assert control(api, "GET", "/volumes").expect(404).json()["code"] == 404


def test_a_key_is_taken_as_it_is_or_in_hex_and_sees_only_its_project(e2b, api, tag):
    key = api.apply_project(f"p{tag}").with_new_key().key
    for form in (key, f"e2b_{key.encode().hex()}"):
        assert ids(Sandbox.list(api_key=form)) == []
        assert not Sandbox.kill(e2b.sandbox_id, api_key=form)
        with pytest.raises(SandboxNotFoundException):
            Sandbox.connect(e2b.sandbox_id, api_key=form)
    for wrong in (key[:-1] + "!", "e2b_", "e2b_6", "e2b_00"):
        with pytest.raises(AuthenticationException):
            Sandbox.list(api_key=wrong).next_items()


def test_a_key_that_reads_gets_no_token(e2b, api):
    reader = api.with_new_key("read")
    path = f"/sandboxes/{e2b.sandbox_id}"
    for shown in (path, "/v2/sandboxes", f"{path}/metrics"):
        assert b"AccessToken" not in control(reader, "GET", shown).expect(200).body
    for action in ("connect", "fork", "pause", "snapshots", "timeout"):
        control(reader, "POST", f"{path}/{action}", {}).expect(403)
    control(reader, "POST", "/v2/sandboxes", {}).expect(403)
    control(reader, "DELETE", path).expect(403)


def test_a_key_stays_out_of_a_sandbox_with_secrets_that_it_may_not_use(api, tag, request):
    owner = api.apply_project(f"p{tag}").with_new_key()
    owner.set_secret("THEIRS", "1")
    made = owner.post("/v1/sandboxes", {"secrets": ["THEIRS"], "lifetime": "10m"}).expect(201)
    path = f"/sandboxes/{made.json()['id']}"
    request.addfinalizer(lambda: owner.delete(f"/v1{path}"))
    limited = owner.with_new_key("submit", secrets=[])
    for action in ("connect", "fork", "snapshots"):
        assert b"THEIRS" in control(limited, "POST", f"{path}/{action}", {}).expect(403).body
    control(owner, "POST", f"{path}/connect", {}).expect(200)


def test_only_an_admin_deletes_a_template_that_is_no_snapshot(api, tag):
    api.post("/v1/templates", {"name": tag, "from": "base"}).expect(201)
    control(api.with_new_key("submit"), "DELETE", f"/templates/{tag}").expect(403)
    control(api, "DELETE", f"/templates/{tag}").expect(204)


def test_previews_are_public_unless_asked_and_the_interpreters_port_never_is(make_e2b, api):
    visitor = dataclasses.replace(api, key=None)

    def status(sandbox, port, **headers):
        """502 says that the visitor was let in: nothing listens."""
        return visitor.get("/", {"Host": sandbox.get_host(port), **headers}).status

    public, private = make_e2b(), make_e2b(network={"allow_public_traffic": False})
    assert public.get_host(80).startswith(f"80-{public.sandbox_id}.localhost:")
    assert [status(public, 8000), status(public, 49999), status(private, 8000)] == [502, 403, 403]
    token = {"E2B-Traffic-Access-Token": private.traffic_access_token}
    assert [status(private, 8000, **token), status(public, 49999, **token)] == [502, 403]

    named = {"E2b-Sandbox-Id": private.sandbox_id, "E2b-Sandbox-Port": "49999"}
    assert visitor.get("/contexts", named | token).status == 502
    assert visitor.get("/contexts", named).status == 401
    assert (
        visitor.get("/contexts", named | token | {"E2b-Sandbox-Id": public.sandbox_id}).status
        == 401
    )


def test_the_asynchronous_client_runs_commands_side_by_side(e2b):
    async def work():
        sandbox = await AsyncSandbox.connect(e2b.sandbox_id)
        cat = await sandbox.commands.run("cat", background=True, stdin=True)
        echoes = await asyncio.gather(*(sandbox.commands.run(f"echo {n}") for n in range(8)))
        await cat.send_stdin("".join(echo.stdout for echo in echoes))
        await cat.close_stdin()
        return (await cat.wait()).stdout

    assert asyncio.run(work()).split() == list("01234567")
