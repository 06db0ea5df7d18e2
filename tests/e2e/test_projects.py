"""Projects: their settings, keys, secrets, quotas and shares of the fleet."""

import base64
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import Api, ending, most_at_once
from harness.bucket import Bucket
from harness.waiting import wait_until

SMALL = {"cpu": 0.1, "memory": "32MiB", "disk": "16MiB"}
MEMORY_OF = "python3 -c 'bytearray(b\"x\") * (%d << 20)'"


@pytest.fixture(scope="module")
def own(make_module_fleet):
    return make_module_fleet(workers=1)


@pytest.fixture
def acme(own):
    """The operator in a project with the usual settings. It is shared: topics take time."""
    return own.api.apply_project("acme")


def test_default_limits_apply_and_the_maximum_is_refused_by_name(own, acme):
    own.api.apply_project("acme", limits={"default": {"memory": "48MiB"}, "max": {"cpu": 0.5}})
    assert "48MiB" in acme.run(MEMORY_OF % 100)["message"]
    assert acme.run(MEMORY_OF % 100, limits={"memory": "256MiB"})["state"] == "succeeded"
    error = acme.post("/v1/jobs", {"command": "true", "limits": {"cpu": 1}}).error(403)
    assert error["field"] == "limits.cpu"
    assert "limits.max.cpu, 0.5" in error["message"]


def test_a_repeat_is_the_same_job_after_the_defaults_have_changed(own, acme, tag):
    own.api.apply_project("acme", limits={"default": {"memory": "48MiB"}})
    assert acme.run(MEMORY_OF % 100, id=tag)["reason"] == "out_of_memory"
    own.api.apply_project("acme", limits={"default": {"memory": "1GiB"}})
    acme.post("/v1/jobs", {"id": tag, "command": MEMORY_OF % 100}).expect(200)
    assert ending(acme.retry(tag, wait="60s")) == ("failed", "out_of_memory", 2)


def test_a_job_may_not_ask_for_more_network_than_its_project_has(own, acme):
    own.api.apply_project("acme", network={"allow": ["*.example.com:443", "192.0.2.0/24"]})
    for wanted in ("internet", {"allow": ["a.example.com"]}, {"allow": ["192.0.0.0/16"]}):
        error = acme.post("/v1/jobs", {"command": "true", "network": wanted}).error(403)
        assert error["field"] == "network"
    within = {"allow": ["A.example.com:443", "192.0.2.7:80"]}
    acme.cancel(acme.submit("true", network=within, delay="1h"))


def test_a_queued_job_is_held_to_its_project_as_it_stands_at_the_start(own, acme):
    acme.post("/v1/queues/default/pause").expect(200)
    job_id = acme.submit("true", limits={"memory": "1GiB"})
    own.api.apply_project("acme", limits={"max": {"memory": "64MiB"}})
    acme.post("/v1/queues/default/resume").expect(200)
    result = acme.wait(job_id)
    assert result["reason"] == "invalid"
    assert "limits.max.memory" in result["message"]


def test_the_topic_decides_the_project_of_a_job_from_kafka(own, acme, tag):
    own.api.apply_project("acme", limits={"default": {"memory": "48MiB"}, "max": {"cpu": 1}})
    topics = own.topics_of("acme")
    topics.produce(json.dumps({"id": tag, "command": MEMORY_OF % 100}).encode())
    topics.produce(
        json.dumps({"id": f"{tag}-big", "command": "true", "limits": {"cpu": 2}}).encode()
    )
    assert topics.wait_finished(tag)["reason"] == "out_of_memory"
    assert "limits.max.cpu" in acme.wait(f"{tag}-big")["message"]
    own.api.get(f"/v1/jobs/{tag}").expect(404)


def test_a_key_is_stored_as_a_hash_and_stops_working_once_revoked(own, acme, tag):
    client = acme.with_new_key("submit", name=tag)
    assert client.run("true")["state"] == "succeeded"
    acme.post("/v1/keys", {"name": tag}).expect(409)
    assert client.key.encode() not in acme.get("/v1/keys").body + stored_bytes(own)
    Api(own.url, client.key[:-1] + "!").get("/v1/jobs").expect(401)
    acme.delete(f"/v1/keys/{tag}").expect(200)
    client.get("/v1/jobs").expect(401)


def test_of_keys_that_are_made_at_once_under_one_name_only_one_is_given_out(own, acme, tag):
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: acme.post("/v1/keys", {"name": tag}), range(8)))
    (made,) = [answer for answer in answers if answer.expect(201, 409).status == 201]
    Api(own.url, made.json()["key"]).get("/v1/jobs").expect(200)


def stored_bytes(fleet):
    """All that Redis and the catalog's objects hold."""
    bucket = Bucket(fleet.env)
    objects = [bucket.get(key) for key in bucket.keys("v1/catalog/")]
    assert objects
    values = []
    for key in fleet.redis.scan_iter():
        kind = fleet.redis.type(key)
        values += [fleet.redis.get(key) or b""] if kind == b"string" else []
        values += fleet.redis.hvals(key) if kind == b"hash" else []
    return b"".join(objects + values)


def test_a_secret_reaches_its_job_and_nothing_else(own, acme, tag):
    value = f"hunter2-{tag}\nü"
    acme.set_secret("TOKEN", value)
    result = acme.run('printf %s "$TOKEN" | sha256sum; exit 1', id=tag, secrets=["TOKEN"])
    assert result["stdout"].split()[0] == hashlib.sha256(value.encode()).hexdigest()
    assert acme.run("echo ${TOKEN-unset}")["stdout"] == "unset\n"

    topics = own.topics_of("acme")
    topics.wait_finished(tag)
    broken = acme.put("/v1/secrets/TOKEN", f'{{"value": "hunter2-{tag}'.encode()).expect(400)
    seen = [
        stored_bytes(own),
        broken.body,
        acme.get("/v1/secrets").body,
        acme.get("/v1/secrets/TOKEN").expect(200).body,
        *(program.log_path.read_bytes() for program in own.programs),
        *topics.all_bytes(),
    ]
    assert any(tag.encode() in each for each in topics.all_bytes())
    assert not any(b"hunter2" in each for each in seen)


def test_a_secret_of_any_bytes_can_be_a_private_file(acme):
    value = bytes(range(256))
    acme.put("/v1/secrets/DER", {"base64": base64.b64encode(value).decode()}).expect(200, 201)
    result = acme.run("stat -c %a key; base64 -w0 key", inputs={"key": {"secret": "DER"}})
    assert result["stdout"] == "600\n" + base64.b64encode(value).decode()
    assert "holds a NUL" in acme.run("true", secrets=["DER"])["message"]


def test_a_missing_secret_is_named_at_submit_or_at_the_start(acme):
    error = acme.post("/v1/jobs", {"command": "true", "secrets": ["NOPE"]}).error(400)
    assert 'no secret "NOPE"' in error["message"]
    acme.set_secret("BRIEF", "x")
    acme.post("/v1/queues/default/pause").expect(200)
    job_id = acme.submit("true", secrets=["BRIEF"])
    acme.delete("/v1/secrets/BRIEF").expect(200)
    acme.post("/v1/queues/default/resume").expect(200)
    assert ending(acme.wait(job_id)) == ("failed", "input_failed", 1)


def test_a_key_can_be_limited_to_some_secrets(acme):
    acme.set_secret("MINE", "1")
    acme.set_secret("THEIRS", "2")
    client = acme.with_new_key("submit", secrets=["MINE"])
    assert client.run("echo $MINE", secrets=["MINE"])["stdout"] == "1\n"
    for fields in ({"secrets": ["THEIRS"]}, {"inputs": {"f": {"secret": "THEIRS"}}}):
        job = {"command": "true", **fields}
        assert "THEIRS" in client.post("/v1/jobs", job).error(403)["message"]
        client.post("/v1/jobs/batch", {"jobs": [job]}).expect(403)
    failed = acme.run("false", secrets=["THEIRS"])
    client.post(f"/v1/jobs/{failed['id']}/retry").expect(403)
    acme.post("/v1/keys", {"scope": "admin", "secrets": ["MINE"]}).expect(400)


def test_no_more_jobs_run_at_once_than_the_quota(own, acme):
    own.api.apply_project("acme", quotas={"running": 2})
    results = acme.run_all({"command": "sleep 0.2", "limits": SMALL} for _ in range(8))
    assert most_at_once(results) == 2


def test_the_quota_of_waiting_jobs_holds_against_submits_side_by_side(own, acme, tag):
    own.api.apply_project("acme", quotas={"waiting": 10})
    job = {"command": "true", "delay": "1h", "labels": {"of": tag}}
    acme.post("/v1/jobs/batch", {"jobs": [job] * 11}).expect(429)
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda _: acme.post("/v1/jobs", job), range(32)))
    assert sorted(answer.status for answer in answers) == [201] * 10 + [429] * 22
    assert "quotas.waiting" in acme.post("/v1/jobs", job).error(429)["message"]
    acme.post("/v1/jobs/cancel", label=f"of={tag}").expect(200)
    assert acme.run("true")["state"] == "succeeded"


def test_a_backlog_of_urgent_jobs_in_many_queues_does_not_hold_up_another_project(own, acme):
    whole = {"memory": "4GiB"}  # One at a time, so that the order of starts is the order of turns.
    queues = [f"q{number}" for number in range(3)]
    backlog = [
        {"command": "sleep 0.05", "limits": whole, "queue": queue, "priority": "high"}
        for queue in queues * 300
    ]
    batch = own.api.submit_batch(backlog)["id"]
    wait_until(
        lambda: own.api.get("/v1/jobs", batch=batch, state="succeeded").json()["jobs"], "one"
    )
    single = acme.run("true", limits=whole, priority="low")
    assert own.api.get(f"/v1/batches/{batch}").json()["counts"]["queued"] > 100
    own.api.post("/v1/jobs/cancel", batch=batch).expect(200)
    assert single["state"] == "succeeded"


def test_a_deleted_project_takes_its_keys_along_and_its_name_is_not_given_again(own, acme):
    doomed = own.api.apply_project("doomed")
    client = doomed.with_new_key()
    job_id = client.submit("true", delay="1h")
    assert "unfinished" in own.api.delete("/v1/projects/doomed").error(409)["message"]
    client.cancel(job_id)
    own.api.delete("/v1/projects/doomed").expect(200)
    client.get("/v1/jobs").expect(401)
    doomed.get("/v1/jobs").expect(404)
    own.api.put("/v1/projects/doomed", {}).expect(409)
    own.api.delete("/v1/projects/default").expect(400)
    names = [each["name"] for each in own.api.get("/v1/projects").json()["projects"]]
    assert names == ["acme", "default"]


def test_a_redis_that_forgot_a_revocation_is_put_right_from_the_store(own, acme, tag):
    revoked = acme.with_new_key(name=tag)
    shelves = [f"mf:{kind}:key:acme" for kind in ("catalog", "catalog-names")]
    before = {shelf: own.redis.dump(shelf) for shelf in shelves}
    acme.delete(f"/v1/keys/{tag}").expect(200)
    newer = acme.with_new_key()
    with own.redis.pipeline() as rollback:
        for shelf, dump in before.items():
            rollback.restore(shelf, 0, dump, replace=True)
        rollback.set("mf:run", "0:0").execute()

    def status():
        answer = revoked.get("/v1/jobs").expect(401, 503)
        return answer.status == 401

    wait_until(status, "the refill")
    newer.get("/v1/jobs").expect(200)


def test_the_command_line_makes_a_project_its_key_and_its_secret(own, bare_cli, tmp_path):
    cli = bare_cli.at(own.url, own.api_key)
    file = tmp_path / "acme.yaml"
    file.write_bytes(b"\xef\xbb\xbfname: acme\r\nquotas:\r\n  running: 3\r\n")
    cli("project", "apply", file.name).expect(0)
    shown = json.loads(cli("project", "show", "acme", "--json").expect(0).stdout)
    assert shown["quotas"] == {"running": 3}
    cli("project", "apply", "-", stdin=json.dumps(shown).encode()).expect(0)
    cli("secret", "set", "--project", "acme", "WORD", stdin=b"ephemera\r\n").expect(0)
    key = (
        cli("key", "create", "--project", "acme", "--secret", "WORD")
        .expect(0)
        .stdout.decode()
        .strip()
    )

    tenant = bare_cli.at(own.url, key)
    assert (
        tenant("run", "--secret", "WORD", "--", "printenv", "WORD").expect(0).stdout
        == b"ephemera\n"
    )
    assert b"default" in tenant("fleet").expect(0).stdout
    assert b"scope admin" in tenant("secret", "list").expect(1).stderr

    file.write_text("name: acme\nlimits:\n  max:\n    memroy: 1GiB\n")
    refusal = cli("project", "apply", file.name).expect(1).stderr
    assert b'line 4: limits.max.memroy: unknown field; did you mean "memory"' in refusal
