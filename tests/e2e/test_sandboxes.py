"""The life of a live sandbox: placing, lifetimes, pauses, and what a loss leaves of it."""

import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.bucket import Bucket
from harness.waiting import wait_until

SMALL = {"memory": "64MiB", "disk": "64MiB"}


def wait_for_state(sandbox, state):
    return wait_until(
        lambda: (now := sandbox.status())["state"] == state and now, f"it to be {state}"
    )


def listed(api, **query):
    return [
        each["id"] for each in api.get("/v1/sandboxes", **query).expect(200).json()["sandboxes"]
    ]


def free_memory(fleet):
    return sum(
        each["free"]["memory_bytes"] for each in fleet.api.get("/v1/workers").json()["workers"]
    )


def dump_lives(redis):
    return {key: redis.dump(key) for key in redis.keys("mf:*live*")}


def roll_back(redis, earlier, *also_lost):
    with redis.pipeline() as rollback:
        rollback.delete(*redis.keys("mf:*live*"), *also_lost)
        for key, value in earlier.items():
            rollback.restore(key, 0, value)
        rollback.execute()


def test_a_sandbox_runs_until_it_is_killed(api, make_sandbox):
    sandbox = make_sandbox(labels={"team": "a"}, env={"HIDDEN": "1"}, lifetime=None)
    made = sandbox.record
    assert (made["state"], made["template"], made["lifetime"]) == ("running", "base", "1m")
    assert made["labels"] == {"team": "a"}
    assert "env" not in made
    assert sandbox.call("GET", "/usage")["limits"]["memory_bytes"] == 512 << 20
    for _ in range(2):
        killed = sandbox.kill()
        assert (killed["state"], killed["reason"]) == ("ended", "killed")
    for route in ("pause", "resume", "snapshots"):
        assert "was killed" in api.post(f"{sandbox.path}/{route}").error(409)["message"]
    assert sandbox.id not in listed(api)


@pytest.mark.parametrize(
    ("order", "status", "words"),
    [
        ({"comand": "true"}, 400, "unknown field"),
        ({"lifetime": "25h"}, 400, "lifetime"),
        ({"lifetime": "2m", "limits": {"timeout": "1m"}}, 400, "limits.timeout"),
        ({"template": "missing"}, 400, 'no template "missing"'),
        ({"template": "sha256:" + "0" * 64}, 400, "template sha256:"),
        ({"secrets": ["MISSING"]}, 400, 'no secret "MISSING"'),
        ({"limits": {"memory": "1TiB"}}, 400, "limits.memory: is more than any worker has"),
        ({"git": {"url": "https://example.test/a"}}, 400, "needs a `network`"),
        ({"git": {"url": "https://me:hunter2@example.test/a"}}, 400, "goes in `token`"),
    ],
)
def test_a_bad_order_is_refused_by_name(api, order, status, words):
    message = api.post("/v1/sandboxes", order).error(status)["message"]
    assert words in message
    assert "hunter2" not in message


def test_lists_are_filtered_and_paged(api, make_sandbox, tag):
    project = api.apply_project(f"p{tag[:20]}")
    made = [make_sandbox(project, limits=SMALL, labels={"n": str(n % 2)}) for n in range(5)]
    made[0].kill()
    made[1].call("POST", "/pause")
    ids = [each.id for each in made]
    assert listed(project, state="paused") == [ids[1]]
    assert listed(project, state="ended") == listed(project, past="true") == [ids[0]]
    assert listed(project, label="n=0") == [ids[4], ids[2]]
    first = project.get("/v1/sandboxes", limit=3).json()
    rest = project.get("/v1/sandboxes", limit=3, cursor=first["cursor"]).json()
    assert [each["id"] for each in first["sandboxes"] + rest["sandboxes"]] == ids[:0:-1]
    assert rest["cursor"] is None
    assert "KEY=VALUE" in project.get("/v1/sandboxes", label="n").error(400)["message"]


def test_a_sandbox_is_its_projects_and_counts_against_its_quota(api, make_sandbox, tag):
    name = f"p{tag[:20]}"
    project = api.apply_project(name, quotas={"running": 1}, limits={"max": {"timeout": "20m"}})
    first = make_sandbox(project, limits=SMALL)
    for method, route in (("GET", ""), ("DELETE", ""), ("POST", "/pause"), ("GET", "/usage")):
        api.request(method, first.path + route).expect(404)
    assert "quota" in project.post("/v1/sandboxes", {}).error(429)["message"]
    too_long = project.post(f"{first.path}/extend", {"lifetime": "1h"})
    assert "limits.timeout, 20m" in too_long.error(400)["message"]
    first.call("POST", "/pause")
    second = make_sandbox(project, limits=SMALL)
    project.post(f"{first.path}/resume").expect(429)
    second.kill()
    assert "kill them first" in api.delete(f"/v1/projects/{name}").error(409)["message"]
    api.apply_project(name, limits={"max": {"memory": "32MiB"}})
    assert "limits.memory" in project.post(f"{first.path}/resume").error(403)["message"]
    assert first.status()["state"] == "paused"
    first.kill()
    api.delete(f"/v1/projects/{name}").expect(200)


def test_a_key_reaches_only_the_sandboxes_whose_secrets_it_may_use(api, make_sandbox, tag):
    project = api.apply_project(f"p{tag[:20]}")
    project.set_secret("TOKEN", "s3cret")
    sandbox = make_sandbox(project, secrets=["TOKEN"])
    assert sandbox.sh("echo $TOKEN") == "s3cret\n"
    narrow, reader = project.with_new_key("submit", secrets=[]), project.with_new_key("read")
    for key in (narrow, reader):
        key.post("/v1/sandboxes", {"secrets": ["TOKEN"]}).expect(403)
        key.post(f"{sandbox.path}/commands", {"command": "env"}).expect(403)
        key.get(f"{sandbox.path}/files?path=/etc/hosts").expect(403)
        key.post(f"{sandbox.path}/snapshots").expect(403)
        assert b"s3cret" not in key.get(sandbox.path).expect(200).body


def test_the_lifetime_is_enforced_and_can_be_moved_either_way(make_sandbox):
    sandbox = make_sandbox(limits=SMALL)
    longer = sandbox.call("POST", "/extend", {"lifetime": "24h"})
    assert longer["expires_at"] > sandbox.record["expires_at"]
    sandbox.call("POST", "/extend", {"lifetime": "300ms"})
    assert wait_for_state(sandbox, "ended")["reason"] == "expired"


def test_extensions_stop_at_the_timeout(api, make_sandbox):
    sandbox = make_sandbox(limits=SMALL | {"timeout": "2s"}, lifetime="2s")
    wait_until(
        lambda: api.post(f"{sandbox.path}/extend", {"lifetime": "2s"}).status == 409, "its end"
    )
    assert sandbox.status()["reason"] == "expired"


def test_one_that_pauses_at_its_expiry_is_woken_by_use_and_not_by_a_look(api, make_sandbox):
    sandbox = make_sandbox(limits=SMALL, on_expiry="pause", wake=True)
    sandbox.sh("echo kept > file")
    sandbox.call("POST", "/extend", {"lifetime": "300ms"})
    assert wait_for_state(sandbox, "paused")["reason"] == "expired"
    assert "paused" in api.get(f"{sandbox.path}/usage").error(409)["message"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sandbox.sh, ["cat file"] * 4)) == ["kept\n"] * 4


def test_a_snapshot_takes_no_name_that_stands_for_something_else(api, make_sandbox, tag):
    one, other = make_sandbox(limits=SMALL), make_sandbox(limits=SMALL)
    for _ in range(2):
        assert one.call("POST", "/snapshots", {"name": tag})["name"] == tag
    api.post(f"{other.path}/snapshots", {"name": tag}).expect(409)
    api.post(f"{other.path}/snapshots", {"name": "base"}).expect(400)
    limited = api.with_new_key("submit", secrets=[])
    limited.post(f"{other.path}/snapshots", {"name": f"{tag}-2"}).expect(403)
    limited.post(f"{other.path}/snapshots").expect(201)


def test_seeded_races_of_changes_leave_it_in_one_place_or_none(make_fleet, make_sandbox):
    fleet = make_fleet(workers=2)
    room = free_memory(fleet)
    rng = random.Random(6)
    with fleet.another_dispatcher() as other, ThreadPoolExecutor(4) as pool:
        for round_number in range(8):
            sandbox = make_sandbox(fleet.api, limits=SMALL)
            sandbox.sh(f"echo {round_number} > file")
            routes = rng.choices(["/pause", "/resume", "/resume", "/snapshots"], k=12)
            if is_killed := round_number % 2:
                routes[rng.randrange(len(routes))] = ""

            def change(api, route, sandbox=sandbox):
                api.request("POST" if route else "DELETE", sandbox.path + route).expect(
                    200, 201, 409
                )

            list(pool.map(change, rng.choices([fleet.api, other], k=len(routes)), routes))
            if not is_killed:
                sandbox.call("POST", "/resume")
                assert sandbox.sh("cat file") == f"{round_number}\n"
                sandbox.kill()
            assert sandbox.status()["state"] == "ended"
    wait_until(lambda: free_memory(fleet) == room, "all the room to be free")
    assert listed(fleet.api) == []


def test_a_full_fleet_says_so_and_jobs_share_its_room(make_fleet, make_sandbox):
    fleet = make_fleet(workers=2, worker_memory="600MiB")
    made = [make_sandbox(fleet.api), make_sandbox(fleet.api)]
    message = fleet.api.post("/v1/sandboxes", {}).error(503)["message"]
    assert "the fleet is full" in message
    assert "too little memory" in message
    job = fleet.api.submit("true")
    assert fleet.api.run("true", queue="small", limits=SMALL)["state"] == "succeeded"
    assert fleet.api.job(job)["state"] == "queued"
    made[0].kill()
    assert fleet.api.wait(job)["state"] == "succeeded"


def test_memory_is_overcommitted_down_to_a_floor(make_serve, make_sandbox):
    serve = make_serve(worker_memory="600MiB", worker_live_overcommit=8, worker_live_max=3)
    assert {make_sandbox(serve.api).sh("echo up") for _ in range(3)} == {"up\n"}
    assert "worker.live.max" in serve.api.post("/v1/sandboxes", {}).error(503)["message"]
    starved = make_serve(worker_live_memory_floor="60TiB")
    assert "memory_floor" in starved.api.post("/v1/sandboxes", {}).error(503)["message"]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_worker_ends_its_streams_and_its_last_pause_remains(make_fleet, make_sandbox, blow):
    fleet = make_fleet(worker_lease="4s")
    api = fleet.api
    plain, saved = make_sandbox(api), make_sandbox(api)
    saved.sh("echo old > file")
    saved.call("POST", "/pause")
    saved.call("POST", "/resume")
    saved.sh("echo new > file")
    with api.stream(
        "POST", f"{plain.path}/commands", {"command": "sleep 999"}, follow="true"
    ) as out:
        assert "command" in json.loads(out.readline())
        fleet.workers[0].send_signal(blow)
        assert "worker" in json.loads(out.read().splitlines()[-1])["error"]["message"]
    assert wait_for_state(plain, "lost")["reason"] == "worker_lost"
    assert "last pause" in wait_for_state(saved, "lost")["message"]
    fleet.workers[0].kill()
    fleet.new_worker().start()
    api.post(f"{plain.path}/resume").expect(409)
    saved.call("POST", "/resume")
    assert saved.sh("cat file") == "old\n"
    assert plain.kill()["state"] == "ended"


def test_a_worker_that_wakes_to_dead_sandboxes_lets_go_of_their_tasks(make_fleet, make_sandbox):
    fleet = make_fleet(worker_lease="4s")
    api, room = fleet.api, free_memory(fleet)
    sandbox = make_sandbox(api)
    sandbox.call("POST", "/commands", {"command": "sleep 999"})
    with api.stream("GET", f"{sandbox.path}/watch?path=/tmp") as changes:
        assert "watching" in json.loads(changes.readline())
        fleet.workers[0].send_signal(signal.SIGSTOP)
        wait_for_state(sandbox, "lost")
        fleet.workers[0].send_signal(signal.SIGCONT)
        assert "error" in json.loads(changes.read().splitlines()[-1])
    wait_until(lambda: free_memory(fleet) == room, "its room to be free")
    (command,) = wait_until(lambda: sandbox.call("GET", "/commands")["commands"], "its record")
    assert command["state"] == "lost"


def test_a_redis_that_forgets_is_told_again(make_fleet, make_sandbox):
    fleet = make_fleet(worker_lease="4s", sweep="1s")
    api = fleet.api
    paused, killed = make_sandbox(api), make_sandbox(api)
    paused.sh("echo kept > file")
    earlier = dump_lives(fleet.redis)
    paused.call("POST", "/pause")
    killed.kill()
    fresh = make_sandbox(api)
    roll_back(fleet.redis, earlier, *fleet.redis.keys("mf:catalog*:sandbox:*"))
    wait_until(lambda: api.get(fresh.path).status == 200, "the new one to be reported again")
    assert fresh.sh("echo up") == "up\n"
    wait_for_state(killed, "lost")
    wait_for_state(paused, "paused")
    paused.call("POST", "/resume")
    assert paused.sh("cat file") == "kept\n"


def test_a_resume_that_redis_has_forgotten_is_not_made_twice(make_fleet, make_sandbox):
    fleet = make_fleet(workers=2, worker_lease="10m")
    sandbox = make_sandbox(fleet.api)
    sandbox.call("POST", "/pause")
    earlier = dump_lives(fleet.redis)
    sandbox.call("POST", "/resume")
    sandbox.sh("echo new > file")
    # A new run settles for 3 s, which a busy machine could miss.
    fleet.redis.set("mf:settling", 1, ex=600)
    roll_back(fleet.redis, earlier)
    with ThreadPoolExecutor(1) as pool:
        resuming = pool.submit(sandbox.call, "POST", "/resume")
        fleet.redis.set("mf:run", f"{fleet.redis.get('mf:run').decode()}0")
        assert resuming.result()["state"] == "running"
    assert sandbox.sh("cat file") == "new\n"


def test_a_failed_resume_that_redis_has_forgotten_leaves_it_paused(make_fleet, make_sandbox):
    fleet = make_fleet(worker_lease="10m")
    project = fleet.api.apply_project("narrowed")
    sandbox = make_sandbox(project)
    sandbox.call("POST", "/pause")
    fleet.api.apply_project("narrowed", limits={"max": {"memory": "32MiB"}})
    project.post(f"{sandbox.path}/resume").expect(403)
    earlier = dump_lives(fleet.redis)
    fleet.workers[0].send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(1) as pool:
        resuming = pool.submit(project.post, f"{sandbox.path}/resume")
        wait_until(lambda: resuming.done() or sandbox.status()["state"] == "starting", "its start")
        roll_back(fleet.redis, earlier)
        fleet.workers[0].send_signal(signal.SIGCONT)
        # On a busy machine the link can give up first.
        resuming.result().expect(403, 409, 503)
    assert sandbox.status()["state"] == "paused"


def test_a_pause_outlives_redis(make_fleet, make_sandbox, bare_cli):
    fleet = make_fleet()
    sandbox = make_sandbox(fleet.api, labels={"a": "b"})
    sandbox.sh("echo kept > file")
    sandbox.call("POST", "/pause")
    fleet.workers[0].stop()
    fleet.redis.flushdb()
    bare_cli.with_env(**fleet.env)("recover").expect(0)
    fleet.workers[0].start()
    assert listed(fleet.api, state="paused", label="a=b") == [sandbox.id]
    sandbox.call("POST", "/resume")
    assert sandbox.sh("cat file") == "kept\n"


def test_files_are_kept_for_as_long_as_their_sandbox_and_then_swept(make_fleet, make_sandbox):
    brief = {"sweep": "1s", "retention": "1s", "blob_retention": "1s", "worker_lease": "2s"}
    fleet = make_fleet(**brief)
    bucket = Bucket(fleet.env)
    sandbox = make_sandbox(fleet.api)
    for text in ("first", "second"):
        sandbox.call("POST", "/resume")
        sandbox.sh(f"echo {text} > file")
        sandbox.call("POST", "/pause")
    wait_until(lambda: len(bucket.keys("/blobs/")) == 1, "the first pause to be swept", 120)
    sandbox.call("POST", "/resume")
    assert sandbox.sh("cat file") == "second\n"
    sandbox.call("POST", "/pause")
    fleet.workers[0].stop()
    fleet.new_worker(paused_retention="1s").start()
    wait_until(lambda: not bucket.keys("/blobs/"), "its files to be swept", 120)
    fleet.api.get(sandbox.path).expect(404)
