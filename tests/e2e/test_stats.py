"""A project's history. tests/unit/stats_test.c has the passing of time."""

import time

import pytest

from harness.api import seconds
from harness.waiting import wait_until

RANGES = {"15m": 15 * 60, "1h": 3600, "24h": 24 * 3600, "7d": 7 * 24 * 3600}
NOTHING = {"p50": None, "p95": None, "p99": None}


@pytest.fixture
def project(api, tag):
    return api.apply_project(tag).with_new_key()


def total(api, **query):
    return api.get("/v1/stats", **query).expect(200).json()["total"]


def test_every_range_counts_what_the_projects_own_jobs_did(api, project):
    api.run("true")
    project.post("/v1/queues/held/pause").expect(200)
    held = [project.submit("true", queue="held") for _ in range(5)]
    wait_until(lambda: total(project)["waiting"] == 5, "all five to be admitted")
    project.cancel(held[0])
    project.run("sleep 1")
    project.run("false", retry={"attempts": 3, "backoff": "1ms"})
    project.run("sleep 60", limits={"timeout": "100ms"})
    pipeline = {"steps": {"only": {"command": "true"}}}
    assert project.post("/v1/pipelines", pipeline, wait="60s").json()["state"] == "succeeded"

    reader = project.with_new_key("read")
    for name, length_s in RANGES.items():
        stats = reader.get("/v1/stats", range=name).expect(200).json()
        whole, buckets = stats["total"], stats["buckets"]
        assert len(buckets) * stats["step_ms"] == length_s * 1000
        assert seconds(buckets[0]["at"]) < seconds(buckets[-1]["at"]) <= time.time()
        counts = {"succeeded": 2, "failed": 2, "cancelled": 1, "retried": 2}
        assert {what: whole[what] for what in counts} == counts
        assert {what: sum(each[what] for each in buckets) for what in counts} == counts
        assert whole["reasons"] == {"exit": 1, "timeout": 1}
        assert (whole["waiting"], whole["running"], buckets[0]["waiting"]) == (5, 1, 0)
        assert whole["run_ms"]["p99"] >= 900
        assert buckets[0]["run_ms"] == NOTHING != whole["wait_ms"]


def test_a_wait_is_counted_from_when_the_job_was_due(project):
    due = project.run("true", delay="2s")
    waited_ms = (seconds(due["started_at"]) - seconds(due["created_at"])) * 1000 - 2001
    assert total(project)["wait_ms"]["p50"] == pytest.approx(waited_ms, rel=0.12, abs=3)


def test_a_new_project_has_an_empty_history_and_a_strange_range_is_refused(project):
    assert total(project)["reasons"] == {}
    assert total(project)["wait_ms"] == NOTHING
    assert project.get("/v1/stats", range="1y").error(400)["field"] == "range"
