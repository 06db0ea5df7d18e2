"""/openapi.json is valid, whole and true. Every other test's answers are held to it too."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import openapi_spec_validator
import pytest

from island.land import Namespace

TESTS = Path(__file__).parent.parent
ENDLESS = {"listenToEvents", "watchFolder"}


def test_anyone_gets_the_document_and_it_is_valid(api, contract):
    served = dataclasses.replace(api, key=None).get("/openapi.json").expect(200).json()
    assert served == contract.document
    openapi_spec_validator.validate(served, cls=openapi_spec_validator.OpenAPIV31SpecValidator)


def test_every_native_route_is_described_with_its_scope(bare_cli, contract):
    routes = json.loads(bare_cli("schema", "routes").expect().stdout)
    native = {
        (route["method"], route["path"]): route["scope"]
        for route in routes
        if route["header"] == "Authorization" and not route["path"].startswith("/console/")
    }
    del native["GET", "/"]
    assert native == {
        (method.upper(), path): next((each["key"][0] for each in operation["security"]), "none")
        for path, item in contract.document["paths"].items()
        for method, operation in item.items()
    }


def test_an_answer_that_strays_from_the_document_is_caught(api, contract):
    result = api.run("true")

    def check(answer, status=200):
        contract.check("GET", "/v1/jobs/a", status, "application/json", json.dumps(answer).encode())

    check(result)
    strays = [
        result | {"novel": 1},
        result | {"usage": result["usage"] | {"novel": 1}},
        result | {"state": "done"},
        {name: value for name, value in result.items() if name != "exit_code"},
    ]
    for stray in strays:
        with pytest.raises(AssertionError, match="not as"):
            check(stray)
    with pytest.raises(AssertionError, match="does not describe"):
        check(result, 202)


def faults_of_parts(contract, operation_id, parts):
    (content,) = contract.operations[operation_id]["responses"]["200"]["content"].values()
    return [fault for part in parts for fault in contract.faults(content["x-itemSchema"], part)]


def test_events_are_as_described(api, contract, tag):
    project = api.apply_project(tag)
    step = {"command": "echo 0.5 > $MAYFLY_PROGRESS; sleep 600"}
    with project.stream("GET", "/v1/events") as stream:
        coming = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
        events = {}

        def read_until(*types):
            while not set(types) <= set(events):
                event = next(coming)
                events[event["type"]] = event

        stream.readline()
        project.put("/v1/schedules/s", {"cron": "@every 1s", "pipeline": {"steps": {"a": step}}})
        read_until("job.progress", "schedule.skipped")
        project.delete("/v1/schedules/s").expect(200)
        run = events["job.progress"]["data"]["id"].removesuffix("~a")
        project.post(f"/v1/pipelines/{run}/cancel").expect(200)
        read_until("job.cancelled", "pipeline.cancelled")
    assert not faults_of_parts(contract, "listenToEvents", events.values())


def test_a_folders_changes_are_as_described(api, contract, sandbox):
    with api.stream("GET", f"{sandbox.path}/watch") as stream:
        lines = [json.loads(stream.readline())]
        sandbox.sh("touch a; rm a")
        sandbox.kill()
        lines += map(json.loads, stream)
    assert {"watching", "error"} <= {name for line in lines for name in line}
    assert not faults_of_parts(contract, "watchFolder", lines)


@pytest.fixture
def cut_off(site, tmp_path):
    """A server and a test that have only a loopback of their own, and look up no name."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(Namespace(stack).entered())
        (names := tmp_path / "nsswitch.conf").write_text(
            "passwd: files\ngroup: files\nhosts: files\n"
        )
        serve = site.serve()
        script = 'mount --bind "$0" /etc/nsswitch.conf && exec "$@"'
        serve.command[:0] = ["unshare", "--mount", "sh", "-c", script, names]
        stack.callback(serve.stop)
        serve.start()
        yield serve


@pytest.mark.timeout(1800)
def test_schemathesis_finds_no_mismatch(cut_off, contract, tmp_path):
    (tmp_path / "openapi.json").write_text(json.dumps(contract.closed))
    seen = tmp_path / "seen"
    env = {"MAYFLY_URL": cut_off.url, "MAYFLY_API_KEY": cut_off.api_key, "SEEN": str(seen)}
    options = os.environ.get("MAYFLY_TEST_SCHEMATHESIS", "--seed=1 --max-examples=10")
    command = [Path(sys.executable).with_name("schemathesis"), "--no-color"]
    command += ["--config-file", TESTS / "conformance/schemathesis.toml", "run", "openapi.json"]
    command += ["--url", cut_off.url, *options.split()]
    subprocess.run(command, cwd=tmp_path, env=env | {"PYTHONPATH": TESTS}, check=True)
    answers = [line.split() for line in seen.read_text().splitlines()]
    succeeded = {operation for operation, status in answers if status.startswith("2")}
    assert set(contract.operations) - ENDLESS - succeeded == set()
