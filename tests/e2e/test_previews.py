"""Ports of live sandboxes, through the dispatcher: what gets through, and to whom."""

import contextlib
import hashlib
import http.client
import os
import socket
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed

from harness.api import Api, seconds
from harness.previews import Preview, serve_in
from harness.sandboxes import LiveSandbox
from harness.waiting import wait_until
from previews.server import BLOCK

OK = "HTTP/1.1 200 OK\r\n"
NOT_FOUND = {"code": 502, "message": "The sandbox was not found"}


@pytest.fixture(scope="module")
def own_fleet(make_module_fleet):
    return make_module_fleet()


@pytest.fixture(scope="module")
def preview(own_fleet):
    sandbox = LiveSandbox(own_fleet.api, network="none", limits={"processes": 512})
    yield serve_in(sandbox)
    sandbox.kill()


@pytest.fixture
def fresh(own_fleet):
    sandbox = LiveSandbox(own_fleet.api, limits={"processes": 512})
    yield serve_in(sandbox)
    sandbox.kill()


def raw(reply):
    """The path at which the server sends exactly this."""
    return "/raw?" + urllib.parse.quote(reply, safe="")


def answer_on(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read()


def refusal(response, status=403):
    return response.expect(status).json()["message"]


def test_a_request_arrives_as_it_was_sent(preview):
    target = "/a%2Fb/../c?x=%20+&y&x=&&z=%zz"
    seen = preview.request(target, {"X-Mine": "é", "Range": "bytes=1-"}).expect(200).json()
    assert seen["target"] == target
    assert seen["headers"] == {
        "host": preview.host,
        "x-forwarded-host": preview.host,
        "x-forwarded-proto": "http",
        "accept-encoding": "identity",
        "x-mine": "é",
        "range": "bytes=1-",
        "connection": "close",
    }
    port = urllib.parse.urlsplit(preview.sandbox.api.url).port
    assert preview.origin == f"http://8000-{preview.sandbox.id}.localhost:{port}"


def test_large_bodies_go_both_ways(preview):
    content = os.urandom(24 << 20)
    for body in (content, iter([content[:7], content[7:]])):
        seen = preview.request("/", method="PUT", body=body).expect(200).json()
        assert seen["sha256"] == hashlib.sha256(content).hexdigest()
    download = preview.request("/blocks?400").expect(200)
    assert download.body == BLOCK * 400
    assert download.headers["Content-Length"] == str(400 * len(BLOCK))


def test_an_upload_arrives_while_it_is_being_sent(preview, tag):
    with preview.begin(f"POST /?{tag}", "Transfer-Encoding: chunked") as connection:
        connection.sendall(b"2\r\nhi\r\n")
        preview.wait_note(tag, "began")
        connection.sendall(b"0\r\n\r\n")
        assert hashlib.sha256(b"hi").hexdigest().encode() in answer_on(connection)[1]


def test_an_event_arrives_at_once_and_the_server_sees_its_client_go(preview, tag):
    with preview.stream(f"/events?{tag}") as events:
        assert events.headers["Content-Type"] == "text/event-stream"
        assert events.readline() == b"data: 1\n"
    preview.wait_note(tag, "gone")


def test_the_server_sees_a_client_go_before_any_reply(preview, tag):
    with preview.begin(f"GET /silence?{tag}"):
        preview.wait_note(tag, "began")
    preview.wait_note(tag, "gone")


def test_whoever_does_not_read_holds_back_the_other_side_and_nobody_else(fresh, tag):
    with fresh.begin(f"GET /flood?{tag}"):
        assert wait_until(lambda: fresh.note(tag), "the server to be held back") < 64 << 20
    with fresh.begin("PUT /deaf", f"Content-Length: {1 << 40}") as connection:
        connection.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(1024):
                connection.sendall(BLOCK)
        fresh.request("/").expect(200)


def test_a_reply_may_come_before_the_body_has(preview):
    with preview.begin("PUT /refusal", f"Content-Length: {1 << 30}") as connection:
        assert answer_on(connection) == (413, b'"too much"')
    assert preview.request("/refusal", method="PUT", body=bytes(16 << 20)).status == 413
    long_reply = preview.request("/blocks?4000", method="PUT", body=bytes(16 << 20))
    assert "before it had read" in refusal(long_reply, 502)


def test_a_websocket_carries_messages_and_its_end(preview, tag):
    with preview.websocket(tag) as websocket:
        for message in ("hello", os.urandom(3 << 20), "again"):
            websocket.send(message)
            assert websocket.recv(60) == message
        websocket.socket.shutdown(socket.SHUT_RDWR)
        preview.wait_note(tag, "gone")


def test_a_websockets_last_frame_arrives_though_its_client_does_not_wait(preview, tag):
    for query in (f"{tag}{number}" for number in range(20)):
        with preview.begin(
            f"GET /socket?{query}", "Upgrade: websocket", "Sec-WebSocket-Key: a"
        ) as connection:
            assert answer_on(connection) == (101, b"")
            connection.sendall(b"\x88\x80" + bytes(4))
        assert wait_until(lambda query=query: preview.note(query), "its end") == "closed"


def test_replies_without_a_body_keep_the_connection_in_step(preview):
    head = preview.request(raw(OK + "Content-Length: 5\r\n\r\nextra"), method="HEAD")
    assert (head.status, head.headers["Content-Length"]) == (200, "5")
    second = "HTTP/1.1 418 Smuggled\r\nContent-Length: 0\r\n\r\n"
    address = preview.sandbox.api.url.removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        for first, status in [
            (OK + "Content-Length: 0\r\n\r\n", 200),
            (OK + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 200),
            ("HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 204 None\r\n\r\n", 204),
            (f"HTTP/1.1 304 Same\r\nContent-Length: {len(second)}\r\n\r\n", 304),
            (OK + "Content-Length: 0\r\n\r\n", 200),
        ]:
            headers = {"Host": preview.host, "Mayfly-Preview-Token": preview.token}
            connection.request("GET", raw(first + second), headers=headers)
            response = connection.getresponse()
            assert (response.status, response.read()) == (status, b"")


def test_a_bad_reply_is_a_502_and_a_short_one_is_broken_off(preview):
    for reply, words in [
        ("", "without a reply"),
        ("<script>\r\n", "not HTTP/1"),
        (OK + "A: b\rSet-Cookie: c=d\r\n\r\n", "malformed header"),
        (OK + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "two ways"),
        ("HTTP/1.1 101 Mine\r\nUpgrade: websocket\r\n\r\n", "unasked"),
    ]:
        assert words in refusal(preview.request(raw(reply)), 502)
    assert preview.request(raw("HTTP/1.0 200 OK\r\n\r\nto the end")).body == b"to the end"
    for reply in ("Content-Length: 9\r\n\r\nshort", "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"):
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            preview.request(raw(OK + reply))


def test_a_request_that_could_be_misread_does_not_go_in(preview, tag):
    for line, *headers in [
        (f"POST /?{tag}", "Content-Length: 0", "Transfer-Encoding: chunked"),
        (f"GET /?{tag}", "A: b\rContent-Length: 5"),
        (f"GET /a b?{tag}",),
        (f"GET http://{preview.host}/?{tag}",),
        (f"CONNECT /?{tag}",),
    ]:
        with preview.begin(line, *headers) as connection:
            assert answer_on(connection)[0] == 400, line
    assert preview.note(tag) is None


def test_headers_of_one_connection_stay_on_it(preview):
    hops = {"Connection": "X-Hop, Upgrade", "X-Hop": "1", "Upgrade": "h2c", "Keep-Alive": "max=1"}
    assert not {"x-hop", "upgrade", "keep-alive"} & set(
        preview.request("/", hops).json()["headers"]
    )
    hops |= {"Clear-Site-Data": '"*"', "X-Accel-Redirect": "/v1/jobs", "X-Kept": "1"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in hops.items())
    reply = preview.request(raw(f"{OK}{lines}Content-Length: 0\r\n\r\n"))
    assert set(reply.headers) - {"Date", "Content-Length"} == {"X-Kept"}


def test_the_server_sees_its_own_credentials_and_none_of_mayflys(preview):
    api = preview.sandbox.api
    for key in (api.key, api.with_new_key().key):
        sent = {
            "Authorization": f"bearer {key}",
            "X-API-KEY": "e2b_" + key.encode().hex(),
            "X-Access-Token": f"{preview.sandbox.id}.{'0' * 64}",
            "E2B-Traffic-Access-Token": preview.token,
            "Cookie": f"a=1; mayfly_preview={preview.token}; b=2",
            "Referer": preview.link["url"],
        }
        seen = preview.request(f"/?a=1&mayfly_preview={preview.token}&b", sent).expect(200)
        assert preview.token.encode() not in seen.body
        assert seen.json()["target"] == "/?a=1&b"
        assert seen.json()["headers"]["cookie"] == "a=1; b=2"
        assert {name.lower() for name in sent} & set(seen.json()["headers"]) == {"cookie"}
    own = {"authorization": "Bearer mine", "x-api-key": "mine", "x-access-token": "a.b.c"}
    assert own.items() <= preview.request("/", own).json()["headers"].items()


def test_a_servers_cookies_are_for_its_own_host(preview):
    cookies = ["a=1; dOmain =localhost; Path=/;Domain=x", "domain=2", " mayfly_preview=3"]
    lines = "".join(f"Set-Cookie: {cookie}\r\n" for cookie in cookies)
    reply = preview.request(raw(f"{OK}{lines}\r\n"))
    assert reply.headers.get_all("Set-Cookie") == ["a=1; Path=/", "domain=2"]


def test_a_token_opens_one_port_of_one_sandbox_until_it_expires(preview, fresh):
    assert "private" in refusal(preview.bare("/"))
    assert "private" in refusal(
        preview.bare("/", {"Authorization": f"Bearer {fresh.sandbox.api.key}"})
    )
    expiry, signature = preview.token.split(".")
    others = [Preview(preview.sandbox, 8001).token, fresh.token]
    for token in [*others, f"{int(expiry) + 1}.{signature}", f"0.{signature}", expiry, "<b>"]:
        assert "was changed" in refusal(preview.bare(f"/?mayfly_preview={token}"))
        preview.bare("/", {"Mayfly-Preview-Token": token}).expect(403)
        preview.bare("/", {"Cookie": f"mayfly_preview={token}"}).expect(403)
    brief = Preview(preview.sandbox, expires="1s")
    wait_until(lambda: time.time() > seconds(brief.link["expires_at"]) + 0.001, "its expiry")
    assert "expired" in refusal(brief.request("/"))
    assert "expired" in refusal(brief.bare("/", {"Cookie": f"mayfly_preview={brief.token}"}))


def test_a_browser_trades_the_link_for_a_cookie(preview):
    moved = preview.bare(f"//a.test/?b&mayfly_preview={preview.token}", {"Accept": "text/html"})
    assert moved.expect(303).headers["Location"] == f"//{preview.host}//a.test/?b"
    cookie, *attributes = moved.headers["Set-Cookie"].split("; ")
    assert {"Path=/", "HttpOnly", "SameSite=Lax"} < set(attributes)
    assert not any(attribute.startswith("Domain") for attribute in attributes)
    preview.bare("/", {"Cookie": f"mayfly_preview=planted; {cookie}"}).expect(200)


def test_the_cookie_counts_only_for_the_previews_own_pages_and_for_going_there(preview):
    cookie = {"Cookie": f"mayfly_preview={preview.token}"}
    for status, method, headers in [
        (200, "POST", {"Origin": preview.origin}),
        (403, "POST", {"Origin": preview.origin.replace("8000-", "18000-")}),
        (403, "POST", {"Origin": "null"}),
        (200, "POST", {"Sec-Fetch-Site": "same-origin", "Origin": "null"}),
        (200, "GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}),
        (403, "POST", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}),
        (403, "GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}),
        (403, "GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}),
    ]:
        assert preview.bare("/", cookie | headers, method).status == status, headers
    lax = raw(OK + "Cross-Origin-Resource-Policy: cross-origin\r\n\r\n")
    assert preview.bare(lax, cookie).headers.get_all("Cross-Origin-Resource-Policy") == [
        "same-origin"
    ]


def test_a_public_sandbox_needs_a_token_only_for_the_code_interpreter(own_fleet):
    public = serve_in(LiveSandbox(own_fleet.api, public=True))
    assert public.link == {"url": public.origin + "/", "token": None, "expires_at": None}
    public.bare("/").expect(200)
    interpreter = Preview(public.sandbox, 49999)
    interpreter.bare("/").expect(403)
    assert "not open" in refusal(interpreter.request("/"), 502)
    public.sandbox.kill()
    assert public.bare("/").expect(502).json() == NOT_FOUND


def test_previews_and_the_api_never_share_a_host(preview):
    api = preview.sandbox.api
    key = {"Authorization": f"Bearer {api.key}"}
    for path in ("/v1/jobs", "/healthz", "/health", "/sandboxes"):
        assert preview.request(path, key).json()["target"] == path
        for host in (preview.host.upper(), preview.host.replace(":", ".:")):
            preview.bare(path, key | {"Host": host}).expect(403)
    token = {"Mayfly-Preview-Token": preview.token, "X-Forwarded-Host": preview.host}
    for host in ("localhost", preview.host.replace("localhost", "other.test")):
        assert api.get("/page", token | {"Host": host}).error(404)


def test_a_reply_to_e2bs_clients_on_the_apis_host_is_harmless_to_a_browser(preview):
    client = Api(preview.sandbox.api.url, None)
    naming = {"E2b-Sandbox-Id": preview.sandbox.id, "E2b-Sandbox-Port": "8000"}
    client.get("/", naming).expect(401)
    naming["E2B-Traffic-Access-Token"] = preview.token
    page = "Content-Type: text/html\r\nSet-Cookie: a=b\r\nRefresh: 0\r\n\r\n<script>"
    reply = client.get(raw(OK + page), naming).expect(200)
    assert reply.body == b"<script>"
    assert not {"Set-Cookie", "Refresh"} & set(reply.headers)
    assert reply.headers.get_all("Content-Type") == ["application/octet-stream"]
    assert reply.headers["Content-Disposition"] == "attachment"
    assert reply.headers["Content-Security-Policy"].startswith("sandbox")
    assert "cookie" not in client.get("/", naming | {"Cookie": "apis=own"}).json()["headers"]


def test_e2bs_traffic_token_opens_every_port_of_its_sandbox(make_e2b, api):
    sandbox, other = (make_e2b(network={"allow_public_traffic": False}) for _ in range(2))
    sandbox.commands.run("python3 -m http.server 8080", background=True)
    client, host = Api(api.url, None), {"Host": sandbox.get_host(8080)}
    token = {"E2B-Traffic-Access-Token": sandbox.traffic_access_token}
    wait_until(lambda: client.get("/", host | token).status == 200, "the port to open")
    client.get("/", host).expect(403)
    assert "not open" in refusal(client.get("/", token | {"Host": sandbox.get_host(8081)}), 502)
    client.get("/", token | {"Host": other.get_host(8080)}).expect(403)


def test_a_closed_port_and_a_missing_sandbox_say_which_it_is(preview):
    closed = Preview(preview.sandbox, 8002).request("/")
    assert refusal(closed, 502) == "The sandbox is running but port is not open"
    assert closed.headers["Content-Type"] == "application/json"
    assert closed.headers["X-Content-Type-Options"] == "nosniff"
    for label in ("80-nosuchsandbox", "80-<b>", "80-", f"65536-{preview.sandbox.id}"):
        assert preview.bare("/", {"Host": f"{label}.localhost"}).expect(502).json() == NOT_FOUND


def test_a_link_is_made_only_for_a_good_wish_and_ones_own_sandbox(preview, tag):
    api, path = preview.sandbox.api, preview.sandbox.path + "/previews"
    assert api.post(path, {}).error(400)["field"] == "port"
    assert api.post(path, {"port": 65536}).error(400)["field"] == "port"
    assert api.post(path, {"port": 80, "expires": "31d"}).error(400)["field"] == "expires"
    api.with_new_key("read").post(path, {"port": 80}).expect(403)
    api.apply_project(f"p{tag[:8]}").with_new_key().post(path, {"port": 80}).expect(404)


def test_one_sandbox_cannot_take_every_connection(preview, fresh):
    with contextlib.ExitStack() as stack:
        for _ in range(256):
            assert stack.enter_context(fresh.stream("/events")).readline() == b"data: 1\n"
        assert "256 requests" in refusal(fresh.request("/"), 429)
        preview.request("/").expect(200)
    fresh.wait_open()


@contextlib.contextmanager
def streams_that_must_end(preview):
    with preview.stream("/events") as events, preview.websocket("") as websocket:
        assert events.readline() == b"data: 1\n"
        yield
        with pytest.raises(http.client.IncompleteRead):
            events.read()
        with pytest.raises(ConnectionClosed):
            websocket.recv(60)


def test_streams_end_when_their_sandbox_stops_and_its_link_outlives_a_pause(fresh):
    with streams_that_must_end(fresh):
        fresh.sandbox.call("POST", "/pause")
    assert fresh.request("/").expect(502).json() == NOT_FOUND
    fresh.sandbox.call("POST", "/resume", {})
    serve_in(fresh.sandbox)
    with streams_that_must_end(fresh):
        fresh.sandbox.kill()
    assert fresh.request("/").expect(502).json() == NOT_FOUND


def test_a_visitor_who_may_enter_wakes_a_sandbox_and_nobody_who_only_looks(own_fleet, tag):
    api = own_fleet.api
    server = {"start": "python3 -m http.server -d /etc 8000", "ready": "curl -fs localhost:8000"}
    api.post("/v1/templates", {"name": tag, "from": "base", **server}).expect(201)
    sandbox = LiveSandbox(api, template=tag, wake=True)
    preview = Preview(sandbox)
    sandbox.call("POST", "/pause")
    preview.bare("/passwd").expect(403)
    api.with_new_key("read").get(f"{sandbox.path}/usage").expect(409)
    assert sandbox.status()["state"] == "paused"
    with ThreadPoolExecutor(4) as pool:
        pages = pool.map(preview.request, ["/passwd"] * 4)
        assert {page.expect(200).body[:5] for page in pages} == {b"root:"}
    sandbox.kill()


def test_any_dispatcher_serves_a_preview_and_ends_its_streams_when_it_stops(own_fleet, preview):
    with contextlib.ExitStack() as running:
        other = running.enter_context(own_fleet.another_dispatcher())
        moved = preview.through(other)
        with streams_that_must_end(moved):
            running.close()


def test_a_link_takes_its_scheme_and_port_from_public_url(make_serve):
    serve = make_serve(public_url="https://api.test:8443/x", preview_domain="previews.test")
    preview = Preview(LiveSandbox(serve.api))
    assert preview.origin == f"https://8000-{preview.sandbox.id}.previews.test:8443"
    moved = preview.bare(f"/?mayfly_preview={preview.token}", {"Accept": "text/html"})
    assert moved.headers["Set-Cookie"].startswith("__Host-mayfly_preview=")
    assert moved.headers["Set-Cookie"].endswith("; Secure")
    Api(serve.url, None).get("/healthz", {"Host": "8000-abc.localhost"}).expect(200)
    preview.sandbox.kill()
