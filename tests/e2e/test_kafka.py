"""Backends that produce straight to Kafka, and read results from the events topic."""

import json
import secrets
import subprocess

import jsonschema
import msgpack
import pytest

from harness.waiting import wait_until
from services.paths import ROOT

EVENT_SCHEMA = json.loads((ROOT / "schemas/event.schema.json").read_text())


def as_json(job):
    return json.dumps(job).encode()


@pytest.fixture
def name():
    return secrets.token_hex(6)


@pytest.mark.parametrize("encode", [as_json, msgpack.packb])
def test_a_produced_job_runs_and_its_result_is_an_event(api, topics, name, encode):
    topics.produce(encode({"id": name, "command": ["cat"], "stdin": "é"}))
    event = topics.wait_finished(name)
    jsonschema.validate(event, EVENT_SCHEMA)
    assert event["stdout"] == "é"
    assert event == {"type": "finished", **api.job(name)}


def kcat(topics, *arguments, stdin=b""):
    command = ["kcat", "-q", "-b", topics.brokers, *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, check=True, timeout=60).stdout


def test_kcat_is_client_enough_and_a_job_needs_no_id(topics, name):
    kcat(
        topics, "-P", "-t", topics.jobs_topic(), stdin=as_json({"command": f"echo {name}"}) + b"\n"
    )
    event = topics.wait_event(lambda event: event.get("stdout") == f"{name}\n")
    assert as_json(event["id"]) in kcat(topics, "-C", "-e", "-t", topics.events_topic)


def test_a_repeat_runs_once_and_the_first_document_wins(api, topics, name):
    job = {"id": name, "command": "echo first"}
    *_, other = topics.produce(as_json(job), msgpack.packb(job), as_json({**job, "command": "ls"}))
    assert "another document" in topics.wait_rejected(other)["message"]
    assert topics.wait_finished(name)["stdout"] == "first\n"
    assert api.post("/v1/jobs", job).expect(200).json()["attempt"] == 1


def test_unreadable_messages_are_set_aside_and_block_nothing(topics, name):
    bad = {
        b"\x00\xffgarbage" + name.encode(): "line 1",
        None: "empty",
        b"\x81\xa7command\xdd\xff\xff\xff\xff": "msgpack",
        b'{"comand": "ls"}': 'comand: unknown field; did you mean "command"?',
        b'{"command": "ls", "limits": {"memory": "1TiB"}}': "limits.memory: is more than any",
        as_json({"command": "ls", "stdin": "x" * (3 << 19)}): "larger than 1MiB",
    }
    *origins, _ = topics.produce(*bad, as_json({"id": name, "command": "true"}))
    assert topics.wait_finished(name)["state"] == "succeeded"
    for origin, words in zip(origins, bad.values(), strict=True):
        event = topics.wait_rejected(origin)
        jsonschema.validate(event, EVENT_SCHEMA)
        assert words in event["message"]
    aside = kcat(topics, "-C", "-e", "-t", f"{topics.prefix}.rejected.default", "-f", "%h %s\n")
    assert any(
        b"mayfly-cause=line 1" in line and line.endswith(next(iter(bad)))
        for line in aside.split(b"\n")
    )


def test_a_rejected_job_can_be_looked_up_and_then_mended(api, topics, name):
    topics.wait_rejected(topics.produce(as_json({"id": name, "command": 5}))[0])
    job = api.job(name)
    assert (job["state"], job["reason"]) == ("failed", "invalid")
    assert job["message"].startswith("command: must be")
    topics.produce(as_json({"id": name, "command": "true"}))
    assert topics.wait_finished(name)["state"] == "succeeded"


def test_a_rejected_message_fails_its_batch(api, topics, name):
    lines = b'{"command": "true"}\n{"comand": "true"}\n'
    kcat(topics, "-P", "-t", topics.jobs_topic(), "-H", f"mayfly-batch={name}", stdin=lines)
    wait_until(lambda: api.get(f"/v1/batches/{name}").json().get("total") == 2, "both messages")
    assert api.wait_batch(name)["state"] == "failed"


def test_the_topic_decides_the_queue(api, topics, name):
    api.run("true", queue="direct")
    topics.produce(as_json({"id": name, "command": "true"}), queue="direct")
    assert topics.wait_finished(name)["queue"] == "direct"


@pytest.mark.parametrize(
    ("subject", "path"),
    [
        ("job", "schemas/job.schema.json"),
        ("result", "schemas/result.schema.json"),
        ("event", "schemas/event.schema.json"),
        ("settings", "config/mayfly.example.yaml"),
    ],
)
def test_published_files_are_current(bare_cli, subject, path):
    assert bare_cli("schema", subject).expect().stdout == (ROOT / path).read_bytes(), "make schemas"


def test_the_job_schema_tells_good_from_bad():
    schema = json.loads((ROOT / "schemas/job.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    validator.check_schema(schema)
    assert validator.is_valid({"command": ["ls"], "limits": {"memory": "1GiB", "cpu": 0.5}})
    assert not validator.is_valid({"command": "ls", "limit": {}})
    assert not validator.is_valid({"env": {}})
