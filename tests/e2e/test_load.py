"""What changes under load: submits travel together, and workers claim jobs ahead."""

import collections
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.api import seconds
from harness.waiting import wait_until

SLOTS = 2


def post_together(api, documents):
    with ThreadPoolExecutor(32) as threads:
        return list(threads.map(lambda each: api.post("/v1/jobs", each), documents))


def test_submits_that_arrive_together_are_each_judged_alone(api, tag):
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    common = {"command": "true", "queue": tag}
    kinds = {
        "made up": common,
        "repeated": {**common, "id": f"{tag}-same"},
        "contested": {**common, "id": f"{tag}-contested"},
        "rival": {**common, "id": f"{tag}-contested", "command": "false"},
        "invalid": {**common, "template": "absent"},
    }
    names = [*kinds] * 60
    answers = post_together(api, [kinds[name] for name in names])
    statuses = collections.defaultdict(set)
    for name, answer in zip(names, answers, strict=True):
        statuses[name].add(answer.status)
    assert (statuses["made up"], statuses["invalid"]) == ({201}, {400})
    assert statuses["repeated"] == {200, 201}
    assert {frozenset(statuses["contested"]), frozenset(statuses["rival"])} == {
        frozenset({200, 201}),
        frozenset({409}),
    }
    accepted = {answer.json()["id"] for answer in answers if answer.status < 300}
    listed = [job["id"] for job in api.get("/v1/jobs", queue=tag, limit=1000).json()["jobs"]]
    assert sorted(listed) == sorted(accepted)
    assert api.queue(tag)["waiting"] == len(accepted) == 62
    api.post("/v1/jobs/cancel", queue=tag).expect(200)


def test_a_quota_holds_for_submits_that_arrive_together(api, tag):
    project = api.apply_project(tag, quotas={"waiting": 25})
    answers = post_together(project, [{"command": "true", "delay": "1h"}] * 100)
    assert collections.Counter(answer.status for answer in answers) == {201: 25, 429: 75}


@pytest.mark.parametrize(
    "fields", [{}, {"delay": "1h", "labels": {"a": 'é"'}}, {"run_at": "2999-01-01T00:00:00Z"}]
)
@pytest.mark.parametrize("has_id", [False, True])
def test_the_answer_to_a_submit_is_what_a_look_then_shows(api, tag, fields, has_id):
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    document = {"command": "true", "queue": tag, **fields, **({"id": tag} if has_id else {})}
    answer = api.post("/v1/jobs", document).expect(201).json()
    assert api.job(answer["id"]) == answer
    api.cancel(answer["id"])


@pytest.fixture
def narrow(make_fleet):
    return make_fleet(
        worker_cpu=1, worker_cpu_overcommit=SLOTS, worker_drain="0s", kafka_partitions=1
    )


def queue_up(api, *parts):
    """Each part is a count and a job. They are all ready, and in that order, before any starts."""
    api.post("/v1/queues/default/pause").expect(200)
    ids = [[job["id"] for job in api.submit_batch([job] * count)["jobs"]] for count, job in parts]
    api.run("sleep 0.3", queue="other")
    api.post("/v1/queues/default/resume").expect(200)
    return ids


def most_claimed(api):
    """The most jobs that were running at once, to Redis."""
    wait_until(lambda: api.queue("default")["waiting"] == 0, "the backlog to go")
    return max(step["running"] for step in api.get("/v1/stats").json()["buckets"])


def test_a_quick_worker_claims_ahead_and_still_runs_only_what_it_has_room_for(narrow):
    job = {"command": "date +%s.%N; date +%s.%N"}
    [ids] = queue_up(narrow.api, (500, job))
    assert most_claimed(narrow.api) > SLOTS
    results = [narrow.api.wait(each) for each in ids]
    assert {(result["state"], result["attempt"]) for result in results} == {("succeeded", 1)}
    spans = [[float(time) for time in result["stdout"].split()] for result in results]
    assert max(sum(a <= start < b for a, b in spans) for start, _ in spans) <= SLOTS
    # Its start is moved from its claim to its turn, and no further.
    leads = sorted(
        span[0] - seconds(result["started_at"]) for span, result in zip(spans, results, strict=True)
    )
    assert leads[0] > -0.01


@pytest.mark.parametrize(
    "fields", [{"at_most_once": True}, {"expires": "1h"}, {"concurrency": {"key": "k", "limit": 9}}]
)
def test_a_job_that_could_suffer_from_it_is_never_claimed_ahead(narrow, fields):
    queue_up(narrow.api, (300, {"command": ["true"], **fields}))
    # A claim can overtake the results of the jobs whose room it takes.
    assert most_claimed(narrow.api) <= 2 * SLOTS


def test_jobs_that_were_claimed_ahead_of_long_ones_go_back_unspent(narrow):
    api, quick, slow = narrow.api, {"command": ["true"]}, {"command": "echo up; sleep 600"}
    # On a busy machine the worker may be too slow, just then, to claim ahead.
    for _ in range(10):
        _, long, rest = queue_up(api, (100, quick), (SLOTS, slow), (100, quick))
        for each in long:
            api.wait_log(each, "up")
        wait_until(lambda: api.queue("default")["running"] == SLOTS, "the others to go back")
        for each in long:
            api.cancel(each)
        assert {api.wait(each)["attempt"] for each in rest} == {1}
        if "claimed ahead" in narrow.workers[0].log():
            return
    pytest.fail("no job was claimed ahead")
