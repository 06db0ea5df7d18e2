"""Every route in the table, tried by a project that must not see or touch another's things."""

import dataclasses
import json
import subprocess

import pytest

from harness.api import Api
from harness.web import Answer, Web

THING = "thing"  # The name of each of the owner's things, whatever its kind.
MARK = "owners-own-words"
SCOPES = ["read", "submit", "admin", "operator"]

# For the routes that need a filter: one that finds the owner's things.
QUERIES = {
    "/v1/jobs/cancel": {"queue": THING},
    "/v1/jobs/retry": {"queue": THING},
    "/v1/batches": {"source": "0" * 64},
}


@dataclasses.dataclass(frozen=True)
class Route:
    method: str
    path: str
    scope: str

    def call(self, api):
        name = {"projects": "owner", "pipelines": "flow"}.get(self.path.split("/")[2], THING)
        path = self.path.replace("{id}", name).replace("{path}", "file")
        body = {} if self.method in ("POST", "PUT") else None
        query = QUERIES.get(path, {})
        with api.stream(self.method, path, body, **query) as response:
            is_endless = response.headers.get_content_type() == "text/event-stream"
            return response.status, b"" if is_endless else response.read()


@pytest.fixture(scope="module")
def routes(bin_dir):
    table = subprocess.check_output([bin_dir / "mayfly", "schema", "routes"])
    return [Route(**row) for row in json.loads(table) if row["scope"] != "none"]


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
def stranger(serve):
    return serve.api.apply_project("stranger").with_new_key()


def views(routes, api):
    """All that a project can read of itself, but for what changes with time alone."""
    readable = [route for route in routes if route.method == "GET" and route.scope != "operator"]
    return {route: route.call(api) for route in readable if route.path != "/v1/webhooks"}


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
            assert "{id}" not in route.path or status == 404, route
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
