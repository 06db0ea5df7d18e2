"""Schedules on a fleet and under `mayfly serve`. test_cron.py has their times and their files."""

import itertools
import json
import os
import shutil
import signal
import time

import msgpack
import pytest
import yaml

from harness.api import most_at_once, seconds
from harness.waiting import wait_until
from harness.web import Web
from services.paths import ROOT
from services.programs import Dispatcher
from services.redis import Redis

NEVER = "0 0 29 2 *"
TELL = "echo $MAYFLY_SCHEDULE $MAYFLY_SCHEDULED_AT"


def put(api, name, cron="@every 1s", job=None, **fields):
    document = {"cron": cron, "job": job or {"command": TELL}, **fields}
    api.put(f"/v1/schedules/{name}", document).expect(200, 201)


def show(api, name):
    return api.get(f"/v1/schedules/{name}").expect(200).json()


def history(api, name, *outcomes):
    """Oldest first."""
    entries = reversed(show(api, name)["history"])
    return [entry for entry in entries if entry["outcome"] in outcomes or not outcomes]


def wait_for(api, name, outcome, count=1):
    wait_until(
        lambda: len(history(api, name, outcome)) >= count, f"{name} to have {count} {outcome}"
    )
    return history(api, name, outcome)


def stop(api, name):
    """Pauses it, and returns its runs once they have ended."""
    api.post(f"/v1/schedules/{name}/pause").expect(200)
    return [api.wait(entry["id"]) for entry in history(api, name, "fired")]


def assert_accounts_for_each_second(entries):
    for entry, following in itertools.pairwise(entries):
        first, last = seconds(entry["scheduled_at"]), seconds(entry["last_scheduled_at"])
        assert (entry["count"], seconds(following["scheduled_at"])) == (last - first + 1, last + 1)


@pytest.fixture(scope="module")
def store(site):
    server = Redis(site.new_folder("redis"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def own(store, make_module_fleet):
    return make_module_fleet(redis_url=store.url, worker_cpu=8, worker_memory="8GiB")


@pytest.fixture
def api(own):
    yield own.api
    for schedule in own.api.get("/v1/schedules").json()["schedules"]:
        own.api.delete(f"/v1/schedules/{schedule['name']}").expect(200)


@pytest.fixture
def cli(bare_cli, own):
    return bare_cli.at(own.url, own.api_key)


def test_each_overlap_policy_does_what_it_says(api):
    policies = ["skip", "allow", "queue", "replace"]
    for policy in policies:
        put(api, policy, job={"command": ["sleep", "1.3"]}, overlap=policy)
    wait_for(api, "queue", "fired", 3)
    for policy in policies:
        api.post(f"/v1/schedules/{policy}/pause").expect(200)
    runs = {policy: stop(api, policy) for policy in policies}
    started = {policy: [run for run in runs[policy] if run["started_at"]] for policy in policies}
    assert [min(most_at_once(started[policy]), 2) for policy in policies] == [1, 2, 1, 1]
    skipped = history(api, "skip", "skipped")[0]
    assert skipped["message"] == f"{runs['skip'][0]['id']} had not finished"
    assert {run["state"] for run in runs["queue"]} == {"succeeded"}
    assert runs["replace"][0]["state"] == "cancelled"
    for policy in policies:
        assert_accounts_for_each_second(history(api, policy))
        assert bool(history(api, policy, "skipped")) == (policy == "skip")


def test_a_pipeline_is_told_its_tick_and_can_be_replaced(api, cli):
    steps = {"tell": {"command": TELL}, "rest": {"needs": ["tell"], "command": "exec sleep $NAP"}}
    pipeline = {"params": {"NAP": 60}, "defaults": {"limits": {"cpu": 0.5}}, "steps": steps}
    document = {"name": "flow", "cron": "@every 1s", "overlap": "replace", "pipeline": pipeline}
    cli("schedule", "apply", "-", stdin=yaml.dump(document).encode()).expect()
    assert wait_for(api, "flow", "fired", 2)[0]["state"] == "cancelled"
    document |= {"paused": True, "pipeline": {**pipeline, "params": {"NAP": 0}}}
    cli("schedule", "apply", "-", stdin=yaml.dump(document).encode()).expect()
    api.post(f"/v1/pipelines/{history(api, 'flow', 'fired')[-1]['id']}/cancel").expect(200)
    run = api.post("/v1/schedules/flow/run", at="2020-01-01T00:00:00Z", wait="30s").json()
    assert (run["id"], run["state"]) == ("flow-1577836800", "succeeded")
    assert api.logs(run["steps"]["tell"]["jobs"][0]) == b"flow 2020-01-01T00:00:00Z\n"


def test_ticks_that_do_not_fire_are_on_record_and_reported(own, tag):
    with Web() as web:
        hook = {"url": web.at("/"), "events": ["schedule.skipped", "schedule.missed"]}
        settings = {"allow_private": [web.address], "webhook": hook}
        api = own.api.apply_project(tag, quotas={"waiting": 1}, **settings)
        blocker = api.submit("true", delay="1h")
        put(api, "crowded", catch_up="all")
        put(api, "hasty", catch_up="none")
        assert "quotas.waiting" in wait_for(api, "hasty", "missed")[0]["message"]
        assert "quotas.waiting" in show(api, "crowded")["problem"]
        stop(api, "hasty")
        api.apply_project(tag, **settings)
        api.cancel(blocker)
        put(api, "lost", job={"command": "true", "template": "gone"})
        put(api, "slow", job={"command": "true", "delay": "1h"})
        assert 'no template "gone"' in wait_for(api, "lost", "refused")[0]["message"]
        wait_for(api, "crowded", "fired", 3)

        def told():
            events = [json.loads(request.body) for request in web.seen("/")]
            return {(e["type"], e["data"]["id"], e["data"]["outcome"]) for e in events}

        wanted = {
            ("schedule.missed", "hasty", "missed"),
            ("schedule.missed", "lost", "refused"),
            ("schedule.skipped", "slow", "skipped"),
        }
        wait_until(lambda: told() >= wanted, "the webhooks")
    assert not history(api, "crowded", "missed", "refused")
    assert_accounts_for_each_second(history(api, "crowded"))

    def delete_project():
        api.post("/v1/jobs/cancel", state="queued").expect(200)
        return own.api.delete(f"/v1/projects/{tag}").expect(200, 409).status == 200

    api.delete("/v1/schedules/slow").expect(200)
    wait_until(delete_project, "the project to have no job")
    wait_until(
        lambda: own.redis.zscore(f"mf:schedules-due:{tag}", "crowded") is None, "its ticks to stop"
    )
    assert not own.redis.exists(f"mf:schedules:{tag}", f"mf:schedule-history:{tag}:crowded")


def test_a_key_schedules_only_what_it_may_submit(own, tag):
    api = own.api.apply_project(tag, limits={"max": {"cpu": 1}})
    api.set_secret("TOKEN", "hush")
    narrow, reader = api.with_new_key("submit", secrets=[]), api.with_new_key("read")
    secretive = {"cron": NEVER, "job": {"command": "true", "secrets": ["TOKEN"]}}
    large = {"cron": NEVER, "job": {"command": "true", "limits": {"cpu": 2}}}
    assert narrow.put("/v1/schedules/a", secretive).error(403)["field"] == "job.secrets"
    assert narrow.put("/v1/schedules/a", large).error(403)["field"] == "job.limits.cpu"
    api.post("/v1/schedules", {"name": "a", **secretive}).expect(201)
    api.post("/v1/schedules", {"name": "a", **secretive}).expect(409)
    for verb, status in [("run", 403), ("pause", 200), ("resume", 403)]:
        narrow.post(f"/v1/schedules/a/{verb}").expect(status)
        reader.post(f"/v1/schedules/a/{verb}").expect(403)
    assert show(narrow, "a")["job"] == secretive["job"]
    assert "job" not in show(reader, "a")
    own.api.get("/v1/schedules/a").expect(404)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"cron": "0 3 * *"}, "cron"),
        ({"timezone": "../../../etc/localtime"}, "timezone"),
        ({"name": "other"}, "name"),
        ({"job": None}, "job"),
        ({"job": {"command": "true", "run_at": "2030-01-01T00:00:00Z"}}, "job.run_at"),
    ],
)
def test_a_bad_schedule_is_refused(api, change, field):
    document = {"cron": NEVER, "job": {"command": "true"}, **change}
    assert api.put("/v1/schedules/a", document).error(400)["field"] == field


def test_the_command_line_manages_a_folder_of_schedules(api, cli, tmp_path):
    def apply(*paths):
        answer = cli("schedule", "apply", "--json", *paths).expect().json()
        return {one["name"]: one["change"] for one in answer["schedules"]}

    def write(name, **fields):
        document = {"name": name, "cron": NEVER, "job": {"command": "exit 3"}, **fields}
        (tmp_path / f"{name}.yaml").write_text(yaml.dump(document))

    write("a")
    write("b")
    (tmp_path / "README.md").write_text("These are ours.")
    assert apply(".") == {"a": "created", "b": "created"}
    assert "paused" in cli("schedule", "pause", "b").expect().out
    write("b", timezone="Asia/Tokyo")
    assert apply(".") == {"a": "unchanged", "b": "updated"}
    listed = cli("schedule", "list", "--json").expect().json()["schedules"]
    assert [one["paused"] for one in listed] == [False, True]
    assert "-02-28T15:00:00Z" in cli("schedule", "resume", "b").expect().out
    assert cli("schedule", "show", "b").expect().out.count("-02-28T15:00:00Z") == 6
    cli("schedule", "run", "--wait", "a").expect(3)
    assert "failed (exit)" in cli("schedule", "history", "a").expect().out
    cli("schedule", "rm", "a").expect()
    assert 'no schedule "a"' in cli("schedule", "history", "a").expect(1).err


def test_a_schedules_file_is_json_whatever_the_case_of_its_extension(bare_cli, tmp_path):
    # As YAML, the number would pass for text.
    job = '{"command": "true", "env": {"A": 1}}'
    (tmp_path / "A.JSON").write_text(f'{{"name": "a", "cron": "{NEVER}", "job": {job}}}')
    assert "job.env.A: must be text" in bare_cli("schedule", "apply", ".").expect(1).err


def test_an_imported_crontab_runs_and_can_be_imported_again(api, cli):
    def load(text):
        outcome = cli("schedule", "import", "--json", "--prune", "-", stdin=text.encode())
        return {one["change"]: one["name"] for one in outcome.expect().json()["schedules"]}

    put(api, "cron-mine", NEVER)
    line = r"echo $WHO 100\% $(cat)%fed"
    name = load(f"WHO=me\n{NEVER} {line}\n")["created"]
    assert cli("schedule", "run", "--wait", "--json", name).json()["stdout"] == "me 100% fed\n"
    assert load(f"@yearly {line}") == {"updated": name}
    assert load("@yearly true")["deleted"] == name
    show(api, "cron-mine")


def test_the_nightly_report_is_on_the_day_before_its_tick(api, cli):
    cli("schedule", "apply", ROOT / "examples/nightly-report.yaml").expect()
    run = ["schedule", "run", "nightly-report", "--at", "2027-03-14T03:00:00+01:00"]
    [job_id] = {cli(*run).expect().out.strip() for _ in range(2)}
    assert api.wait(job_id)["result"] == {"day": "2027-03-13", "cents": 12650}
    assert api.output(job_id, "2027-03-13.txt").startswith(b"waders         89.00\n")
    assert [entry["id"] for entry in history(api, "nightly-report")] == [job_id]


def test_ticks_fire_once_while_dispatchers_are_killed(own, api, site):
    names = [f"s{number}" for number in range(5)]
    for name in names:
        put(api, name, overlap="allow", catch_up="all")
    other = Dispatcher(own.folder / "other", own.bin_dir, own.env)
    site.sanitizers.watch(other.log_path)
    other.start()
    try:
        for late_ms, victim in zip(
            [1, 3, 6], itertools.cycle([own.dispatcher, other]), strict=False
        ):
            time.sleep(1 - time.time() % 1 + late_ms / 1000)
            victim.kill()
            victim.start()
    finally:
        other.stop()
    for name in names:
        wait_for(api, name, "fired", 3)
        runs, entries = stop(api, name), history(api, name)
        assert_accounts_for_each_second(entries)
        told = [(f"{name} {entry['scheduled_at']}\n", 1) for entry in entries[: len(runs)]]
        assert [(run["stdout"], run["attempt"]) for run in runs] == told


def backdate(fleet, name, by_s):
    """As if its last tick had been that long ago."""
    state = msgpack.unpackb(fleet.redis.hget("mf:schedules:default", name))
    done_ms = (int(time.time()) - by_s) * 1000
    state |= {"done_ms": done_ms, "next_ms": done_ms + 1000}
    for field in ("retimed_ms", "holder", "sending_ms"):
        state.pop(field, None)
    fleet.redis.hset("mf:schedules:default", name, msgpack.packb(state))
    fleet.redis.zadd("mf:schedules-due:default", {name: done_ms + 1000})
    fleet.redis.zadd("mf:schedules-turns", {"default": done_ms + 1000})
    fleet.redis.delete(f"mf:schedule-history:default:{name}", "mf:schedules-awake")
    return done_ms // 1000


def test_after_150_missed_ticks_a_schedule_follows_its_policy_and_goes_on(own, api):
    job = {"command": "true", "delay": "1h"}  # These cost no sandbox.
    policies = ["latest", "none", "all"]
    for policy in policies:
        put(api, policy, job=job, overlap="allow", catch_up=policy)
    put(api, "in-turn", job={"command": ["sleep", "0.05"]}, catch_up="all")
    own.dispatcher.stop()
    since = {policy: backdate(own, policy, 150) for policy in policies}
    backdate(own, "in-turn", 8)
    own.dispatcher.start()
    for policy in ["latest", "none"]:
        wait_for(api, policy, "fired", 2)
        missed, following, *_ = entries = history(api, policy)
        assert (missed["outcome"], seconds(missed["scheduled_at"])) == ("missed", since[policy] + 1)
        assert missed["count"] >= 148
        assert following["outcome"] == "fired"
        assert_accounts_for_each_second(entries)
    wait_until(lambda: api.get(f"/v1/jobs/all-{since['all'] + 151}").status == 200, "the backlog")
    jobs = api.get("/v1/jobs", label="schedule=all", limit=1000).json()["jobs"]
    assert {job["id"] for job in jobs} >= {f"all-{since['all'] + n}" for n in range(1, 152)}
    wait_for(api, "in-turn", "fired", 8)
    assert most_at_once(stop(api, "in-turn")) == 1
    assert {entry["outcome"] for entry in history(api, "in-turn")[:8]} == {"fired"}


def results(api, name, count):
    """Of its first runs, by id. A second run under one id would change a result."""
    return {entry["id"]: api.wait(entry["id"]) for entry in wait_for(api, name, "fired", count)}


def answers(api, name):
    return api.get(f"/v1/schedules/{name}").expect(200, 404, 503).status == 200


def test_a_redis_that_lost_its_last_seconds_repeats_no_tick_and_keeps_a_pause(own, api, store):
    put(api, "steady", job={"command": "date +%N"}, overlap="allow")
    put(api, "halted", catch_up="all")
    data, copy = store.folder / "appendonlydir", store.folder / "older"
    store.send_signal(signal.SIGSTOP)
    shutil.copytree(data, copy)
    store.send_signal(signal.SIGCONT)
    stop(api, "halted")
    paused_s = time.time()
    before = results(api, "steady", 2)
    store.kill()
    shutil.rmtree(data)
    copy.rename(data)
    store.start()

    wait_until(lambda: answers(api, "steady"), "the refill")
    after = results(api, "steady", len(before) + 1)
    assert [after[run]["stdout"] for run in before] == [run["stdout"] for run in before.values()]
    assert_accounts_for_each_second(history(api, "steady"))
    assert show(api, "halted")["paused"]
    jobs = api.get("/v1/jobs", label="schedule=halted").json()["jobs"]
    assert all(seconds(job["created_at"]) < paused_s for job in jobs)


def test_a_recovered_fleet_catches_up_from_its_last_run(own, api, bare_cli):
    put(api, "all-along", job={"command": "date +%N"}, overlap="allow", catch_up="all")
    put(api, "off", paused=True)
    before = results(api, "all-along", 1)
    for run in before:
        own.topics.wait_finished(run)
    own.redis.flushdb()
    bare_cli.with_env(**own.env)("recover").expect()

    after = results(api, "all-along", 3)
    assert {run: api.job(run) for run in before} == before
    ticks = sorted(int(run.rpartition("-")[2]) for run in {*before, *after})
    # A run that ended between the reading and the loss is in neither history.
    for tick in range(ticks[0], ticks[-1]):
        path = f"/v1/jobs/all-along-{tick}"
        wait_until(lambda path=path: api.get(path).json().get("state") == "succeeded", path)
    assert (show(api, "off")["paused"], history(api, "off")) == (True, [])


def test_serve_fires_ticks_and_keeps_the_blobs_that_they_need(make_serve):
    serve = make_serve(sweep="1s", worker_lease="2s", blob_retention="1h")
    api = serve.api
    needed, idle = api.put_blob(b"needed"), api.put_blob(b"idle")
    put(api, "tick", job={"command": "cat in", "inputs": {"in": {"blob": needed}}})
    blobs = serve.data / "private/objects/v1/projects/default/blobs"
    for blob in (needed, idle):
        [copy] = (blobs / blob.replace(":", "/")).iterdir()
        os.utime(copy, (time.time() - 7200,) * 2)
    wait_until(lambda: not copy.exists(), "a sweep")
    assert api.wait(wait_for(api, "tick", "fired")[0]["id"])["stdout"] == "needed"
    assert api.post("/v1/schedules/tick/run", wait="30s").expect(201).json()["stdout"] == "needed"
