"""A submitter's trace context, and the log lines that name a job."""

import json
import re
import secrets

import pytest

from harness.events import listen
from harness.sandboxes import LiveSandbox
from harness.web import Web

STATE = "vendor=a b,other=2"
SHOW = 'echo "${TRACEPARENT-none}|${TRACESTATE-none}"'


def new_parent():
    return f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"


@pytest.fixture
def trace():
    return {"traceparent": new_parent(), "tracestate": STATE}


def shown(trace):
    return f"{trace['traceparent']}|{trace['tracestate']}\n"


def has(document, trace):
    return trace.items() <= document.items()


def post(api, path, body, headers, *statuses):
    return api.request("POST", path, body, headers, wait="60s").expect(*statuses or [201]).json()


def test_it_reaches_the_job_and_each_of_its_events(fleet, tag, trace):
    with Web() as web:
        api = fleet.api.apply_project(f"p{tag}", allow_private=[web.address])
        with listen(api) as events:
            job = post(api, "/v1/jobs", {"command": SHOW, "webhook": web.at("/end")}, trace)
            assert has(events.take(1)[0]["data"], trace)
        (told,) = web.wait("/end")
    assert job["stdout"] == shown(trace)
    assert has(job, trace)
    assert has(told.headers, trace)
    assert has(json.loads(told.body)["data"], trace)
    topics = fleet.topics_of(api.project)
    assert has(topics.wait_finished(job["id"]), trace)
    header = repr(("traceparent", trace["traceparent"].encode())).encode()
    assert sum(header in message for message in topics.all_bytes()) == 2


def test_retries_keep_it_and_a_repeat_with_another_is_the_same_job(api, tag, trace):
    job = {"id": tag, "command": f"{SHOW}; false", "retry": {"attempts": 2, "backoff": "1ms"}}
    other = {"traceparent": new_parent()}
    post(api, "/v1/jobs", job, trace)
    assert has(post(api, "/v1/jobs", job, other, 200), trace)
    post(api, f"/v1/jobs/{tag}/retry", None, other, 200)
    assert [each["stdout"] for each in api.attempts(tag)] == [shown(trace)] * 4


def test_it_reaches_a_batch_a_pipeline_and_a_schedules_run(fleet, tag, trace):
    with Web() as web:
        api = fleet.api.apply_project(f"p{tag}", allow_private=[web.address])
        steps = {"one": {"command": SHOW}, "two": {"command": SHOW, "for_each": [1, 2]}}
        flow = post(api, "/v1/pipelines", {"steps": steps, "webhook": web.at("/end")}, trace)
        (told,) = web.wait("/end")
    assert has(told.headers, trace)
    assert has(json.loads(told.body)["data"], trace)
    assert has(fleet.topics_of(api.project).wait_event(lambda e: e["type"] == "pipeline"), trace)
    batch = api.request("POST", "/v1/jobs/batch", {"jobs": [{"command": SHOW}] * 2}, trace).json()
    api.put("/v1/schedules/s", {"cron": "0 0 1 1 *", "job": {"command": SHOW}}).expect(201)
    jobs = [
        *(job for step in flow["steps"].values() for job in step["jobs"]),
        *(job["id"] for job in batch["jobs"]),
        post(api, "/v1/schedules/s/run", None, trace)["id"],
    ]
    assert [api.wait(job)["stdout"] for job in jobs] == [shown(trace)] * 6


def test_a_direct_producer_sends_it_as_headers(topics, tag, trace):
    job = json.dumps({"id": tag, "command": SHOW}).encode()
    _, origin = topics.produce(job, b"no job", headers=trace)
    assert topics.wait_finished(tag)["stdout"] == shown(trace)
    assert has(topics.wait_rejected(origin), trace)


def test_the_command_line_takes_it_from_its_variables(cli, trace):
    traced = cli.with_env(TRACEPARENT=trace["traceparent"], TRACESTATE=STATE)
    assert traced("run", "--", "sh", "-c", SHOW).expect(0).out == shown(trace)
    forged = cli.with_env(TRACEPARENT=new_parent() + "\r\nMayfly-Project: other")
    assert forged("run", "--", "sh", "-c", SHOW).expect(0).out == "none|none\n"


def test_what_is_malformed_is_ignored_and_a_jobs_own_variable_wins(api, topics, tag, trace):
    parent = trace["traceparent"]
    for headers in (
        {},
        {"tracestate": STATE},
        trace | {"traceparent": "00-" + "0" * 32 + parent[35:]},
        trace | {"TraceParent": new_parent()},
    ):
        job = post(api, "/v1/jobs", {"command": SHOW}, headers)
        assert (job["stdout"], "traceparent" in job) == ("none|none\n", False)
    own = {"command": SHOW, "env": {"TRACEPARENT": "mine"}}
    assert post(api, "/v1/jobs", own, trace)["stdout"] == f"mine|{STATE}\n"
    headers = {"traceparent": parent, "tracestate": b"a=\xff\r\nx: y"}
    topics.produce(json.dumps({"id": tag, "command": SHOW}).encode(), headers=headers)
    assert topics.wait_finished(tag)["stdout"] == f"{parent}|none\n"


def test_each_attempt_ends_with_a_line_of_json_that_names_it(make_serve, trace):
    serve = make_serve(log_format="json", log_level="debug")
    api = serve.api
    api.set_secret("TOKEN", "hunter2-hunter2")
    step = {"command": "echo $TOKEN; exit 3", "secrets": ["TOKEN"], "retry": {"attempts": 2}}
    api.put("/v1/schedules/s", {"cron": "0 0 1 1 *", "pipeline": {"steps": {"a": step}}})
    flow = post(api, "/v1/schedules/s/run", None, trace)["id"]
    sandbox = LiveSandbox(api)
    sandbox.kill()
    forgery = 'x","level":"error"}\n{"msg":"forged\x1b[2J'
    api.post("/v1/jobs", {"command": "true", forgery: 1}).expect(400)
    api.request("GET", "/v1/jobs/nobody", None, trace).expect(404)
    serve.stop()

    lines = [json.loads(line) for line in serve.log().splitlines()]
    assert {line["role"] for line in lines} == {"serve"}
    assert "error" not in {line["level"] for line in lines}
    assert sum("forged" in line["msg"] for line in lines) == 1
    trace_id = trace["traceparent"].split("-")[1]
    named = {"project": "default", "job": f"{flow}~a", "pipeline": flow, "trace_id": trace_id}
    failed = {"level": "info", "outcome": "failed", "reason": "exit", "exit_code": 3}
    assert [line["attempt"] for line in lines if has(line, named | failed)] == [1, 2]
    assert any(has(line, {"sandbox": sandbox.id, "outcome": "ended"}) for line in lines)
    assert any(has(line, {"job": "nobody", "trace_id": trace_id}) for line in lines)
    assert not re.search(f"hunter2|{api.key}|\x1b", serve.log())


def test_the_log_is_text_by_default(fleet, tag):
    fleet.api.put(f"/v1/schedules/s{tag}", {"cron": "0 0 1 1 *", "job": {"command": "true"}})
    job = post(fleet.api, f"/v1/schedules/s{tag}/run", None, {})["id"]
    fleet.api.delete(f"/v1/schedules/s{tag}").expect(200)
    line = (
        r'^time=\S+Z level=info role=worker msg="attempt ended" project=default '
        rf"job={job} attempt=1 schedule=s{tag} outcome=succeeded "
    )
    logs = "".join(worker.log() for worker in fleet.workers)
    assert len(re.findall(line, logs, re.MULTILINE)) == 1


def test_a_failure_to_start_is_json_too(make_fleet):
    worker = make_fleet(0, start=False).new_worker(log_format="json", worker_listen="nowhere")
    worker.spawn()
    assert worker.wait() == 1
    last = json.loads(worker.log().splitlines()[-1])
    assert (last["level"], last["msg"].startswith("worker.listen: ")) == ("error", True)
