"""Every route in the table, tried by a project that must not see or touch another's things."""

import dataclasses
import json
import re
import subprocess
import urllib.parse

import pytest

from harness.api import Api
from harness.sandboxes import LiveSandbox
from harness.web import Answer, Web

THING = "thing"  # The name of each of the owner's things, whatever its kind.
MARK = "owners-own-words"
SCOPES = ["read", "submit", "admin", "operator"]
UPLOAD_LINK = "/templates/{id}/files/{part}"  # It finds nothing, and makes a link for its caller.

# What a route needs to find the owner's things, by its path or else by its last step.
QUERIES = {
    "/v1/jobs/cancel": {"queue": THING},
    "/v1/jobs/retry": {"queue": THING},
    "/v1/batches": {"source": "0" * 64},
    "files": {"path": f"{THING}/file"},
    "move": {"path": THING, "to": "moved"},
    **{step: {"path": THING} for step in ("entries", "folders", "archive", "watch")},
}
BODIES = {
    "/v1/sandboxes": {"template": THING},
    "sandboxes": {"templateID": THING},
    "archive": bytes(1024),
    "extend": {"lifetime": "1h"},
    "timeout": {"timeout": 3600},
    "/v1/sandboxes/{id}/network": {"network": "none"},
    "commands": {"command": "true"},
    "signal": {"signal": "KILL"},
    "resize": {"cols": 1, "rows": 1},
    "previews": {"port": 80},
    "/templates/tags": {"name": THING, "target": THING, "tags": ["default"]},
}


@dataclasses.dataclass(frozen=True)
class Route:
    method: str
    path: str
    scope: str
    header: str
    target: str  # The path, with the owner's names in it.

    @property
    def last_step(self):
        return self.path.rpartition("/")[2]

    def send(self, api, headers):
        body = BODIES.get(self.path, BODIES.get(self.last_step, {}))
        body = None if self.method == "GET" else body
        query = QUERIES.get(self.path, QUERIES.get(self.last_step, {}))
        url = f"{self.target}?{urllib.parse.urlencode(query)}"
        with api.stream(self.method, url, body, headers) as response:
            is_endless = self.last_step in ("events", "watch") and response.status == 200
            return response.status, b"" if is_endless else response.read()

    def call(self, api):
        if self.header == "Authorization" or not api.key:
            return self.send(api, {})
        return self.send(dataclasses.replace(api, key=None), {self.header: api.key})


def control(api, path, body, headers=None):
    headers = {"X-API-KEY": api.key, **(headers or {})}
    return Api(api.url, None).request("POST", path, body, headers).json()


@pytest.fixture(scope="module")
def table(bin_dir, owner, owned):
    names = {
        "projects/{id}": "owner",
        "pipelines/{id}": "flow",
        "sandboxes/{id}": owned.id,
        "commands/{part}": "1",
        "builds/{part}": control(owner, "/v3/templates", {"name": THING})["buildID"],
        "files/{part}": "0" * 64,
        "outputs/{path}": "file",
        "Filesystem/{part}": "Stat",
    }

    def aim(path):
        return re.sub(r"(\w+)/{\w+}", lambda step: f"{step[1]}/{names.get(step[0], THING)}", path)

    rows = json.loads(subprocess.check_output([bin_dir / "mayfly", "schema", "routes"]))
    return [Route(**row, target=aim(row["path"])) for row in rows]


@pytest.fixture(scope="module")
def routes(table):
    """Those that take a key."""
    return [each for each in table if each.scope != "none" and each.header != "X-Access-Token"]


@pytest.fixture(scope="module")
def serve(site):
    server = site.serve()
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def receiver():
    with Web() as web:
        yield web


@pytest.fixture(scope="module")
def owner(serve, receiver):
    settings = {"allow_private": [MARK, "127.0.0.1"], "webhook": receiver.at(f"/{MARK}", Answer())}
    api = serve.api.apply_project("owner", **settings).with_new_key(name=THING)
    api.set_secret(THING, MARK)
    job = {"command": f"echo {MARK} | tee out/file; false", "labels": {"l": MARK}, "queue": THING}
    api.submit_batch([{"id": THING, **job}], id=THING)
    api.wait(THING)
    api.submit(**job, delay="1h")
    api.post(
        "/v1/pipelines", {"id": "flow", "steps": {"a": job}, "labels": {"l": MARK}}, wait="30s"
    )
    api.post("/v1/templates", {"name": THING, "from": "base", "env": {"V": MARK}}).expect(201)
    api.put(f"/v1/schedules/{THING}", {"cron": "0 0 1 1 *", "job": job}).expect(201)
    return api


@pytest.fixture(scope="module")
def owned(owner):
    sandbox = LiveSandbox(owner, secrets=[THING], metadata={"m": MARK}, lifetime="30m")
    sandbox.sh(f"mkdir {THING}; echo {MARK} | tee {THING}/file")
    sandbox.call("POST", "/snapshots", {"name": f"{THING}-saved"})
    yield sandbox
    sandbox.kill()


@pytest.fixture(scope="module")
def stranger(serve):
    return serve.api.apply_project("stranger").with_new_key()


def views(routes, api):
    """All that a project can read of itself, but for what changes with time alone."""
    readable = [route for route in routes if route.method == "GET" and route.scope != "operator"]
    restless = ("webhooks", "usage", "metrics")
    steady = [route for route in readable if route.last_step not in restless]
    return {route: route.call(api) for route in steady if route.path != UPLOAD_LINK}


def test_the_owner_has_a_thing_for_every_route_to_find(routes, owner):
    missing = [route for route, (status, _) in views(routes, owner).items() if status != 200]
    assert not missing


def test_no_route_shows_or_touches_another_projects_things(routes, owner, stranger):
    before = views(routes, owner)
    for route in sorted(routes, key=lambda route: route.method != "GET"):
        status, body = route.call(stranger)
        assert MARK.encode() not in body, route
        if route.method == "GET":
            assert THING.encode() not in body or status == 404, route
            assert "{" not in route.path or status == 404 or route.path == UPLOAD_LINK, route
        assert "sandboxes/{id}" not in route.path or status == 404, route
    assert views(routes, owner) == before


def test_no_route_lets_a_key_name_another_project(routes, owner, stranger):
    disguised = dataclasses.replace(stranger, project="owner")
    assert {route.call(disguised)[0] for route in routes} == {403}


def test_every_route_refuses_a_lesser_scope_and_no_key(routes, serve, stranger):
    keys = {scope: stranger.with_new_key(scope) for scope in SCOPES[:-1]}
    for route in routes:
        assert route.call(Api(serve.url, None))[0] == 401, route
        for scope in SCOPES[: SCOPES.index(route.scope)]:
            assert route.call(keys[scope])[0] == 403, (route, scope)
        assert route.method == "GET" or route.scope != "read" or "link" in route.path, route


def test_a_key_without_a_sandboxs_secrets_may_only_look_at_it_and_stop_it(routes, owner):
    limited = owner.with_new_key("submit", secrets=[])
    for route in routes:
        if "sandboxes/{id}" in route.path and route.scope != "read":
            is_about_its_life = route.last_step in ("{id}", "extend", "pause", "resume")
            assert is_about_its_life or route.call(limited)[0] == 403, route


def test_only_its_own_access_token_enters_a_sandbox(table, serve, owner, owned, stranger):
    own = control(owner, f"/sandboxes/{owned.id}/connect", {})
    other = control(stranger, "/sandboxes", {"memoryMB": 64, "allow_internet_access": False})
    foreign = other["envdAccessToken"]
    wrong = ["", owner.key, own["trafficAccessToken"], foreign]
    wrong.append(foreign.replace(other["sandboxID"], owned.id))

    def status(route, token):
        headers = {"E2b-Sandbox-Id": owned.id, route.header: token}
        return route.send(Api(serve.url, None), headers)[0]

    entrances = [
        each for each in table if each.header == "X-Access-Token" and each.method != "OPTIONS"
    ]
    assert {status(route, token) for route in entrances for token in wrong} == {401}
    assert status(entrances[0], own["envdAccessToken"]) == 204
    stranger.delete(f"/v1/sandboxes/{other['sandboxID']}").expect(200)


def test_an_idempotency_key_is_one_projects(owner, stranger):
    order = {"memoryMB": 64, "allow_internet_access": False}
    once = {"Idempotency-Key": THING}
    made = {api: control(api, "/sandboxes", order, once)["sandboxID"] for api in (owner, stranger)}
    assert made[owner] != made[stranger]
    for api, sandbox in made.items():
        api.delete(f"/v1/sandboxes/{sandbox}").expect(200)


def test_a_job_cannot_take_another_projects_outputs_blob_secret_or_template(owner, stranger):
    blob = owner.put_blob(MARK.encode())
    digest = owner.get(f"/v1/templates/{THING}").json()["digest"]
    mounted = {"m": {"blob": blob, "mount": True}}
    assert owner.run("cat m", template=f"sha256:{digest}", inputs=mounted)["stdout"] == MARK

    for source in ({"job": THING}, {"job": "flow~a"}, {"blob": blob}, mounted["m"]):
        assert stranger.run("true", inputs={"i": source})["reason"] == "input_failed"
    assert stranger.run("true", template=f"sha256:{digest}")["reason"] == "start_failed"
    for fields in ({"template": THING}, {"secrets": [THING]}):
        stranger.post("/v1/jobs", {"command": "true", **fields}).expect(400)
