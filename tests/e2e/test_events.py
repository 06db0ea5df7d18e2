"""Webhooks, to receivers that the tests start on loopback, and GET /v1/events."""

import base64
import contextlib
import json

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from harness.events import listen
from harness.waiting import wait_until
from harness.web import Answer, Web


@pytest.fixture(scope="module")
def own(make_module_fleet):
    return make_module_fleet(egress_timeout="2s", egress_webhook_retry="6s")


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture
def api(own, web):
    return own.api.apply_project("default", allow_private=[web.address])


@pytest.fixture(scope="module")
def neighbour(own):
    return own.api.apply_project("neighbour").with_new_key()


def secret_of(api):
    return api.get("/v1/webhooks/secret").expect(200).json()["secret"]


def verify(secret, request):
    return Webhook(secret).verify(request.body, request.headers)


def deliveries(api, **query):
    return api.get("/v1/webhooks", **query).expect(200).json()["deliveries"]


def settled(api, subject):
    def look():
        return [one for one in deliveries(api, subject=subject) if one["state"] != "pending"]

    return wait_until(look, f"the webhook of {subject}")[0]


def end_unrun(api, jobs):
    """Cancelled jobs have events too, and cost no sandbox."""
    batch = api.submit_batch({"command": "true", "delay": "1h", **job} for job in jobs)
    api.post("/v1/jobs/cancel", batch=batch["id"]).expect(200)
    return [job["id"] for job in batch["jobs"]]


def test_a_webhook_is_signed_and_carries_the_result(api, neighbour, web):
    command = "echo hé; echo 12345678901234567890 >result.json; :>out/f"
    result = api.run(command, webhook=web.at("/done") + "?token=hunter2")
    [request] = web.wait("/done")
    event = verify(secret_of(api), request)
    assert (event["type"], event["project"]) == ("job.succeeded", "default")
    assert event["data"] == result
    assert (request.target, request.headers["content-type"]) == (
        "/done?token=hunter2",
        "application/json",
    )
    with pytest.raises(WebhookVerificationError):
        verify(secret_of(neighbour), request)

    record = settled(api, result["id"])
    assert (record["id"], record["url"]) == (request.headers["webhook-id"], web.url + "/done")
    assert [(one["status"], one["error"]) for one in record["attempts"]] == [(200, None)]
    assert deliveries(neighbour) == deliveries(neighbour, subject=result["id"]) == []


def test_an_admin_sets_and_rotates_the_secret(own, api, web, bare_cli):
    cli = bare_cli.at(own.url, own.api_key)
    chosen = "whsec_" + base64.b64encode(bytes(range(24))).decode()
    assert cli("webhook", "secret", "--set", stdin=f"\ufeff{chosen}\r\n".encode()).out.split() == [
        chosen
    ]
    api.run("true", webhook=web.at("/done"))
    verify(chosen, web.wait("/done")[0])
    assert cli("webhook", "secret", "--rotate").expect(0).out.strip() == secret_of(api) != chosen
    for bad in ("hunter2", "whsec_aHVudGVyMg==", chosen + "!"):
        assert api.put("/v1/webhooks/secret", {"secret": bad}).error(400)["field"] == "secret"
    api.with_new_key("submit").get("/v1/webhooks/secret").expect(403)


def test_a_delivery_is_tried_again_with_backoff_and_is_on_record(own, api, web, bare_cli):
    moved = Answer(302, headers={"Location": web.at("/elsewhere")})
    flaky = api.submit("false", webhook=web.at("/flaky", Answer(500), moved, Answer(204)))
    gone = api.submit("true", webhook=web.at("/gone", Answer(410)))
    api.submit("true", webhook=web.at("/busy", Answer(429, headers={"Retry-After": "2"}), Answer()))
    api.submit("true", webhook=web.at("/silent", web.stall, Answer()))
    hopeless = api.submit(
        "true", webhook=web.at("/late", Answer(503, headers={"Retry-After": "99"}))
    )

    first, second, third = web.wait("/flaky", 3)
    assert second.time - first.time > 0.79
    assert third.time - second.time > 2.39
    assert len({(one.headers["webhook-id"], one.body) for one in (first, second, third)}) == 1
    assert verify(secret_of(api), third)["type"] == "job.failed"
    assert [one["status"] for one in settled(api, flaky)["attempts"]] == [500, 302, 204]
    assert (len(web.seen("/gone")), web.seen("/elsewhere")) == (1, [])
    first, second = web.wait("/busy", 2)
    assert second.time - first.time > 1.99
    web.wait("/silent", 2)
    record = settled(api, hopeless)
    assert (record["state"], len(record["attempts"])) == ("failed", 2)

    table = bare_cli.at(own.url, own.api_key)("webhook", "list", gone, "--state", "failed")
    assert f"{web.url}/gone: the receiver answered 410" in table.expect(0).out


def test_the_projects_webhook_gets_only_the_events_that_it_wants(api, web):
    wanted = {"url": web.at("/alerts"), "events": ["job.failed", "schedule.missed"]}
    api.apply_project("default", allow_private=[web.address], webhook=wanted)
    jobs = [
        {"command": "true"},
        {"command": "false"},
        {"command": "false", "webhook": web.at("/own")},
    ]
    good, bad, _ = api.run_all(jobs)
    web.wait("/own")
    assert [json.loads(one.body)["data"]["id"] for one in web.wait("/alerts")] == [bad["id"]]
    assert deliveries(api, subject=good["id"]) == []

    api.apply_project("default", allow_private=[web.address], webhook=web.at("/all"))
    end_unrun(api, [{}])
    assert json.loads(web.wait("/all")[0].body)["type"] == "job.cancelled"
    mistaken = {"webhook": {**wanted, "events": ["job.fialed"]}}
    assert "job.failed" in api.put("/v1/projects/default", mistaken).error(400)["message"]


def test_a_webhook_passes_the_guard(api):
    with Web() as forbidden:
        record = settled(api, api.submit("true", webhook=forbidden.at("/done")))
        assert (record["state"], forbidden.connections) == ("failed", 0)
    assert "`allow_private`" in record["attempts"][0]["error"]
    assert api.post("/v1/jobs", {"command": "true", "webhook": "ftp://x/"}).error(400)


def test_a_slow_receiver_delays_nobody_else(make_serve, web):
    serve = make_serve(egress_timeout="5m")
    with Web() as crowded:
        api = serve.api.apply_project("default", allow_private=[web.address, crowded.address])
        end_unrun(api, [{"webhook": web.at("/slow", web.stall)}] * 50)
        end_unrun(api, [{"webhook": crowded.at(f"/{n}", crowded.stall)} for n in range(50)])
        wait_until(lambda: len(crowded.requests) == 48, "the host's share to be taken")
        end_unrun(api, [{"webhook": web.at("/fast")}] * 20)
        web.wait("/fast", 20)
        assert (len(web.seen("/slow")), len(crowded.requests)) == (16, 48)

        # A dispatcher that stops hands back what it holds.
        with listen(api) as listener:
            listener.block()
            serve.stop()
            assert listener.response.read() == b""
        web.released.set()
        crowded.released.set()
        serve.start()
        web.wait("/slow", 66)
        wait_until(lambda: not deliveries(api, state="pending"), "every delivery")
    assert len({one.headers["webhook-id"] for one in web.requests + crowded.requests}) == 120
    assert len(deliveries(api, state="delivered", limit=1000)) == 120


def test_listeners_get_their_own_projects_events_and_resume(own, api, neighbour):
    api.run("true")
    assert not own.redis.keys("mf:event*")
    with listen(api) as mine, listen(neighbour) as theirs:
        mine.block()
        start = mine.last_id
        failed = api.run("exit 3", labels={"a": "line\nbreak"})
        other = neighbour.run("true")
        [event] = mine.take(1)
        assert event["type"] == "job.failed"
        assert event["data"]["exit_code"] == 3
        assert event["data"].items() <= failed.items()
        assert theirs.subjects(1) == [other["id"]]
    missed = end_unrun(api, [{}] * 450)
    with own.another_dispatcher() as other, listen(other, mine.last_id) as again:
        live = api.run("true")["id"]
        seen = again.subjects(451)
    assert (sorted(seen[:-1]), seen[-1]) == (sorted(missed), live)
    with listen(api, start) as whole:
        assert whole.subjects(452) == [failed["id"], *seen]
    api.get("/v1/events", {"Last-Event-ID": "yesterday"}).expect(400)


def test_many_listeners_see_the_same_events(api):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(listen(api)) for _ in range(100)]
        ids = [*end_unrun(api, [{}] * 20), api.run("true")["id"]]
        assert all(sorted(listener.subjects(21)) == sorted(ids) for listener in listeners)


def test_a_listener_is_told_of_a_gap(own, api):
    with listen(api) as early:
        early.block()
    ids = []
    for _ in range(3):
        own.redis.hincrby("mf:event-window:default", "bytes", 4 << 20)
        ids += end_unrun(api, [{}])
    with listen(api, early.last_id) as late:
        assert late.take(1)[0]["type"] == "gap"
        assert late.subjects(1) == ids[-1:]
    assert own.redis.xlen("mf:events:default") == 2
    with listen(api, "999999999999999-0") as ahead:
        assert ahead.take(1)[0]["type"] == "gap"


def test_a_receiver_that_is_down_fills_only_its_own_share_of_redis(own, api, web):
    down = {"webhook": web.at("/down", Answer(503))}
    end_unrun(api, [down])
    gates = own.redis.hscan_iter("mf:hooks:gates", "bytes *")
    for gate, _ in list(gates):
        own.redis.hincrby("mf:hooks:gates", gate, 32 << 20)
    dropped, other = end_unrun(api, [down, {"webhook": web.at("/other")}])
    assert "too many deliveries" in settled(api, dropped)["attempts"][0]["error"]
    assert settled(api, other)["state"] == "delivered"


def test_a_stream_ends_with_its_key(api, tag):
    with listen(api.with_new_key("read", name=tag)) as doomed:
        doomed.block()
        api.delete(f"/v1/keys/{tag}").expect(200)
        wait_until(lambda: end_unrun(api, [{}]) and not doomed.block(), "the stream to end")


def test_a_delivery_and_the_events_command_outlive_a_dispatcher(own, api, web, bare_cli):
    with listen(api) as marker:
        marker.block()
    cli = bare_cli.at(own.url, own.api_key)
    with cli.start("events", "--json", "--after", marker.last_id) as command:
        before = api.run("true", webhook=web.at("/done", web.stall, Answer()))["id"]
        assert json.loads(command.stdout.readline())["data"]["id"] == before
        web.wait("/done")
        own.dispatcher.kill()
        own.dispatcher.start()
        after = api.run("true")["id"]
        assert json.loads(command.stdout.readline())["data"]["id"] == after
    errors = [one["error"] for one in settled(api, before)["attempts"]]
    assert errors == ["its dispatcher was lost", None]
    assert len({one.headers["webhook-id"] for one in web.seen("/done")}) == 1
