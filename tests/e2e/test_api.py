"""Keys, ids, batches, listing and bad requests."""

import dataclasses
import secrets

import pytest


@pytest.fixture
def name():
    return secrets.token_hex(6)


@pytest.mark.parametrize("key", [None, "not-the-key"])
@pytest.mark.parametrize(
    "route",
    [
        "POST /v1/jobs",
        "GET /v1/jobs",
        "POST /v1/jobs/batch",
        "GET /v1/jobs/x",
        "GET /v1/jobs/x/logs",
        "GET /v1/jobs/x/outputs",
        "GET /v1/jobs/x/outputs/f",
        "GET /v1/batches/x",
        "PUT /v1/blobs",
    ],
)
def test_every_route_needs_the_key(api, route, key):
    stranger = dataclasses.replace(api, key=key)
    assert stranger.request(*route.split()).error(401)["code"] == "unauthorized"


def test_the_same_id_and_document_is_the_same_job(api, name):
    first = api.run("date +%N", id=name, env={"A": "1", "B": "2"})
    spelled_out = {"env": {"B": "2", "A": "1"}, "limits": {"memory": "512MiB"}, "id": name}
    again = api.post("/v1/jobs", {"command": "date +%N", **spelled_out}, wait="5s")
    assert again.expect(200).json() == first
    assert name in api.post("/v1/jobs", {"command": "true", "id": name}).error(409)["message"]


@pytest.mark.parametrize(
    ("job", "field", "words"),
    [
        ({"comand": "ls"}, "comand", '"command"'),
        ({}, "command", "required"),
        ({"command": "ls", "limits": {"memroy": 1}}, "limits.memroy", '"memory"'),
        ({"command": ["ls", 1]}, "command[1]", "must be text"),
        ({"command": "ls", "id": "a b"}, "id", "is not an id"),
        ({"command": "ls", "inputs": {"../x": {"text": ""}}}, "inputs.../x", "relative path"),
        ({"command": "ls", "limits": {"memory": "1TiB"}}, "limits.memory", "largest has 4096MiB"),
        ({"command": "ls", "limits": {"cpu": 64}}, "limits.cpu", "largest has 2 cores"),
        ({"command": "ls", "limits": {"disk": "1TiB"}}, "limits.disk", "more than any worker"),
    ],
)
def test_a_bad_job_is_refused_by_field(api, job, field, words):
    error = api.post("/v1/jobs", job).error(400)
    assert error["field"] == field
    assert words in error["message"]


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("POST /v1/jobs", b"", 400, "line 1"),
        ("POST /v1/jobs", b'{\n"command": }', 400, "line 2"),
        ("POST /v1/jobs", b"[]", 400, "a job must be"),
        ("POST /v1/jobs", b"[" * 100_000, 400, "line 1"),
        ("POST /v1/jobs", b" " * (2 << 20), 413, "1MiB"),
        ("POST /v1/jobs?wiat=1s", b"{}", 400, '"wait"'),
        ("POST /v1/jobs?wait=soon", b"{}", 400, "wait: "),
        ("POST /v1/jobs?wait=1h", b"{}", 400, "and 10m"),
        ("POST /v1/jobs/batch", b'{"jobs": []}', 400, "jobs: is empty"),
        ("POST /v1/jobs/batch", b'{"jobs": [' + b"{}," * 10_000 + b"{}]}", 413, "10000 jobs"),
        ("GET /v1/jobs?state=done", None, 400, "succeeded"),
        ("GET /v1/jobs?limit=0", None, 400, "between 1 and 1000"),
        ("GET /v1/jobs?cursor=x", None, 400, "cursor"),
        ("GET /v1/jobs?label=x", None, 400, "KEY=VALUE"),
        ("GET /v1/jobs/absent", None, 404, 'no job "absent"'),
        ("GET /v1/jobs/absent/logs", None, 404, 'no job "absent"'),
        ("GET /v1/jobs/%ff%0a", None, 404, "not an id"),
        ("GET /v1/batches/absent", None, 404, 'no batch "absent"'),
        ("GET /v2", None, 404, "no route"),
        ("DELETE /v1/jobs", None, 405, "POST, GET"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_names_its_cause(api, route, body, status, words):
    assert words in api.request(*route.split(), body).error(status)["message"]


def test_a_batch_counts_its_jobs(api, name):
    jobs = [{"command": "true", "id": f"{name}-ok"}, {"command": "false"}]
    batch = api.submit_batch(jobs)
    assert batch["jobs"][0]["id"] == f"{name}-ok"
    assert api.wait_batch(batch["id"]) == {
        "id": batch["id"],
        "state": "failed",
        "total": 2,
        "intake": "closed",
        "counts": {"queued": 0, "running": 0, "succeeded": 1, "failed": 1, "cancelled": 0},
    }
    assert api.wait_batch(api.submit_batch(jobs[:1])["id"])["state"] == "succeeded"
    api.submit_batch([jobs[0], {"command": "true"}], id=batch["id"])
    assert api.wait_batch(batch["id"])["total"] == 3


def test_one_conflict_keeps_a_whole_batch_out(api, name):
    api.run("true", id=f"{name}-450")
    jobs = [{"command": "echo", "id": f"{name}-{n}"} for n in range(500)]
    assert api.post("/v1/jobs/batch", {"jobs": jobs}).error(409)["field"] == "jobs[450].id"
    for n in (0, 399, 449, 499):
        api.get(f"/v1/jobs/{name}-{n}").expect(404)
    twins = [jobs[0], {**jobs[0], "command": "other"}]
    assert api.post("/v1/jobs/batch", {"jobs": twins}).error(409)["field"] == "jobs[1].id"


def test_a_listing_filters_and_pages(api, name):
    labels = [{"run": name, "odd": f"is={n % 2}"} for n in range(7)]
    jobs = [{"command": f"exit {n % 2}", "labels": labels[n]} for n in range(7)]
    batch = api.submit_batch(jobs)
    api.wait_batch(batch["id"])
    ids = [job["id"] for job in batch["jobs"]]

    def listed(**query):
        found, cursor = [], ""
        while cursor is not None:
            page = api.get("/v1/jobs", limit=2, cursor=cursor, **query).expect(200).json()
            found += [job["id"] for job in page["jobs"]]
            cursor = page["cursor"]
        return sorted(found)

    assert listed(label=f"run={name}") == listed(batch=batch["id"]) == sorted(ids)
    assert listed(label=[f"run={name}", "odd=is=1"]) == sorted(ids[1::2])
    assert listed(batch=batch["id"], state="succeeded") == sorted(ids[::2])
    assert listed(batch=batch["id"], queue="other") == []
    newest = api.submit("true")
    assert api.get("/v1/jobs", limit=1).json()["jobs"][0]["id"] == newest


def test_a_jobs_document_is_shown_until_it_succeeds_and_its_outline_for_good(api, tag):
    owner = api.apply_project(f"p{tag}")
    owner.set_secret("TOKEN", "the-secrets-value")
    job = {"secrets": ["TOKEN"], "env": {"A": "b"}, "limits": {"cpu": 0.5, "memory": "64MiB"}}
    command = ["sh", "-c", 'test "$MAYFLY_ATTEMPT" = 2', "é" * 200]
    owner.wait_batch(owner.submit_batch([{"id": "j", "command": command, **job}], id="b")["id"])
    outline = {
        "command": f"sh -c 'test \"$MAYFLY_ATTEMPT\" = 2' {'é' * 82}…",
        "template": "base",
        "limits": {"cpu": 0.5, "memory_bytes": 64 << 20, "timeout_ms": 600_000},
        "lanes": [],
        "batches": ["b"],
        "document": None,
    }
    whole = owner.get("/v1/jobs/j/document").expect(200)
    assert whole.json()["document"]["env"] == {"A": "b"} and b"secrets-value" not in whole.body
    watched = owner.with_new_key("read").get("/v1/jobs/j/document").json()
    assert watched == outline | {"command": None}
    assert owner.retry("j", wait="60s")["state"] == "succeeded"
    assert owner.get("/v1/jobs/j/document").json() == outline
