"""Which job starts next: priorities, concurrency keys, named queues, and a Redis without room."""

import contextlib
import time

import pytest
import redis

from harness.api import ending, most_at_once, seconds
from harness.waiting import wait_until
from services.redis import Redis

SLOTS = 4
MIB = 1 << 20
# With every slot taken, this ends as soon as it is read, and so after the jobs in front of it.
PROBE = {"command": "true", "expires": "1ms"}


@contextlib.contextmanager
def private_redis(site):
    """A Redis that tests may fill or set up badly: its URL, and a client."""
    server = Redis(site.new_folder("redis"))
    server.start()
    try:
        with redis.Redis.from_url(server.url) as client:
            yield server.url, client
    finally:
        server.stop()


@pytest.fixture(scope="module")
def narrow(site):
    """Two workers of two jobs each, one partition, and little of a backlog in Redis."""
    settings = {"kafka_partitions": 1, "worker_ready_jobs": 10, "worker_drain": "0s"}
    with private_redis(site) as (url, client):
        client.config_set("maxmemory", 64 * MIB)
        fleet = site.fleet(2, redis_url=url, worker_cpu=1, worker_cpu_overcommit=2, **settings)
        try:
            fleet.start()
            yield fleet
        finally:
            fleet.stop()


@pytest.fixture
def api(narrow):
    """Each test finds all slots free."""
    yield narrow.api
    wait_until(lambda: not cancel_all(narrow.api), "all jobs to end")
    wait_until(lambda: not any(worker["running"] for worker in workers(narrow.api)), "free slots")


def cancel_all(api):
    """Says whether any job was unfinished. One that was claimed ahead can go back to `queued`."""
    for state in ("queued", "running"):
        page = {}
        while cursor := api.post("/v1/jobs/cancel", state=state, **page).json()["cursor"]:
            page = {"cursor": cursor}
    return any(each["waiting"] + each["running"] for each in api.get("/v1/queues").json()["queues"])


def workers(api):
    return api.get("/v1/workers").expect(200).json()["workers"]


def counts(api, batch):
    return api.get(f"/v1/batches/{batch['id']}").expect(200).json()["counts"]


def fill(api, slots):
    """Takes that many slots until the jobs are cancelled."""
    jobs = [api.submit("sleep 600") for _ in range(slots)]
    for job in jobs:
        api.wait_running(job)
    return jobs


def test_no_worker_idles_though_there_is_one_partition(api):
    fill(api, SLOTS)
    wait_until(lambda: [worker["running"] for worker in workers(api)] == [2, 2], "both to say so")


def test_fifty_short_jobs_behind_a_long_one_finish_first(api):
    batch = api.submit_batch([{"command": "sleep 600"}] + [{"command": "true"}] * 50)
    wait_until(lambda: counts(api, batch)["succeeded"] == 50, "the short jobs")
    assert ending(api.job(batch["jobs"][0]["id"])) == ("running", None, 1)


def test_an_urgent_job_overtakes_a_backlog_that_is_still_in_kafka(api, tag):
    blockers = fill(api, SLOTS)
    # A job that can expire is not claimed ahead.
    backlog = api.submit_batch([{"command": "sleep 600", "queue": tag, "expires": "1h"}] * 2000)
    urgent = api.submit("true", queue=tag, priority="high")
    assert api.queue(tag)["waiting"] == 2001
    # A slot must not come free in the moment before the urgent job is read.
    assert api.run(**PROBE, queue=tag, priority="high")["reason"] == "expired"
    api.cancel(blockers[0])
    assert api.wait(urgent)["state"] == "succeeded"
    assert counts(api, backlog)["queued"] >= 1999


def test_higher_priorities_start_first_across_queues(api, tag):
    blockers = fill(api, SLOTS)
    ranks = ["low", "normal", "high"]
    queues = [tag, "default"]
    jobs = [(rank, api.submit("true", priority=rank, queue=q)) for rank in ranks for q in queues]
    api.run_all({**PROBE, "priority": rank, "queue": q} for rank in ranks for q in queues)
    api.cancel(blockers[0])
    started = sorted((api.wait(job)["started_at"], rank) for rank, job in jobs)
    assert [rank for _, rank in started] == ["high"] * 2 + ["normal"] * 2 + ["low"] * 2


def test_a_concurrency_limit_holds_across_workers_and_queues(api, tag):
    # Three is more than one worker can run, and fewer than the two can.
    job = {"command": "sleep 0.4", "concurrency": {"key": tag, "limit": 3}}
    results = api.run_all({**job, "queue": queue} for queue in [tag, "default"] * 5)
    assert {ending(result) for result in results} == {("succeeded", None, 1)}
    assert most_at_once(results) == 3


def test_jobs_that_wait_for_a_key_hold_up_no_others(api, tag):
    # More of them than Redis would hold of a plain backlog.
    job = {"command": "sleep 600", "concurrency": {"key": tag, "limit": 1}}
    batch = api.submit_batch([job] * 300)
    assert api.run("true", concurrency={"key": f"{tag}-2", "limit": 1})["state"] == "succeeded"
    assert counts(api, batch)["running"] == 1


def test_a_key_is_free_between_a_jobs_attempts(api, tag):
    key = {"key": tag, "limit": 1}
    job = api.submit("false", concurrency=key, retry={"backoff": "1h", "max_backoff": "1h"})
    wait_until(lambda: api.attempts(job), "the first attempt to end")
    assert api.run("true", concurrency=key)["state"] == "succeeded"


def test_a_rate_holds_in_every_window(api, tag):
    results = api.run_all([{"command": "true", "concurrency": {"key": tag, "rate": "5/s"}}] * 12)
    starts = sorted(seconds(result["started_at"]) for result in results)
    assert min(later - earlier for earlier, later in zip(starts, starts[5:], strict=False)) > 0.998


def test_a_paused_queue_shows_its_depth_and_age(api, tag):
    running = api.submit("sleep 600", queue=tag)
    api.wait_running(running)
    assert api.post(f"/v1/queues/{tag}/pause").expect(200).json()["paused"] is True
    began = time.time()
    batch = api.submit_batch([{"command": "true", "queue": tag}] * 3)
    api.submit("true", queue=tag, delay="1h")
    assert api.run("sleep 0.3")["state"] == "succeeded"
    wait_until(lambda: api.queue(tag)["delayed"], "the jobs to be read")
    queue = api.queue(tag)
    assert 300 <= queue.pop("oldest_ms") <= (time.time() - began) * 1000 + 1
    assert queue == {
        "name": tag,
        "paused": True,
        "waiting": 3,
        "delayed": 1,
        "running": 1,
        "workers": 2,
    }
    assert tag in [queue["name"] for queue in api.get("/v1/queues").json()["queues"]]

    assert api.post(f"/v1/queues/{tag}/resume").expect(200).json()["paused"] is False
    assert api.wait_batch(batch["id"])["state"] == "succeeded"
    assert (api.queue(tag)["waiting"], api.queue(tag)["oldest_ms"]) == (0, None)


def test_a_worker_serves_only_the_queues_that_it_is_given(make_fleet):
    fleet = make_fleet(worker_queues="video,audio")
    api = fleet.api
    unserved = api.submit("true", queue="text")
    served = api.run_all({"command": "true", "queue": queue} for queue in ("video", "audio"))
    assert [result["state"] for result in served] == ["succeeded"] * 2
    assert sorted(workers(api)[0]["queues"]) == ["audio", "video"]
    assert (api.queue("text")["waiting"], api.queue("text")["workers"]) == (1, 0)
    fleet.workers[0].stop()
    fleet.workers[0].env["MAYFLY_WORKER_QUEUES"] = "text"
    fleet.workers[0].start()
    assert api.wait(unserved)["state"] == "succeeded"


def test_a_redis_close_to_full_turns_jobs_away_and_lets_running_ones_finish(narrow, api):
    client = narrow.redis
    running = api.submit("sleep 2.5; echo done")
    api.wait_running(running)
    while client.info("memory")["used_memory"] < 61 * MIB:
        client.rpush("ballast", bytes(MIB // 4 - 100))

    def refusal():
        response = api.post("/v1/jobs", {"command": "true"})
        return response if response.status != 201 else None

    response = wait_until(refusal, "a refusal")
    assert response.error(503)["code"] == "unavailable"
    assert int(response.headers["Retry-After"]) > 0
    api.post("/v1/jobs/batch", {"jobs": [{"command": "true"}]}).error(503)
    result = api.wait(running)
    assert (ending(result), result["stdout"]) == (("succeeded", None, 1), "done\n")
    client.delete("ballast")
    wait_until(lambda: not refusal(), "a job to be taken again")


@pytest.mark.parametrize(
    ("setting", "value", "remedy"),
    [("maxmemory-policy", "allkeys-lru", "noeviction"), ("appendonly", "no", "appendonly")],
)
def test_a_redis_that_may_lose_jobs_is_refused(site, make_fleet, setting, value, remedy):
    with private_redis(site) as (url, client):
        client.config_set(setting, value)
        fleet = make_fleet(start=False, redis_url=url)
        for program in fleet.programs:
            program.spawn()
        for program in fleet.programs:
            assert program.wait() == 1
            assert remedy in program.log()
