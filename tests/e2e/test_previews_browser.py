"""Previews in a real browser, and over HTTPS on a domain whose hosts are all one site."""

import io
import json
import os
import socket
import ssl
import tarfile
import types

import pytest

from harness.api import Api
from harness.browser import TIMEOUT_MS
from harness.previews import Preview, serve_in
from harness.sandboxes import LiveSandbox
from probe import roots
from services.certificates import root_authority
from services.fleet import settings_env
from services.paths import ROOT
from services.programs import Dispatcher

HEADING = "document.querySelector('h1')?.textContent"
ECHO = """new Promise((resolve) => {
    const socket = new WebSocket(%s);
    socket.onopen = () => socket.send("hello");
    socket.onmessage = (event) => resolve(event.data);
    socket.onerror = () => resolve("refused");
})"""


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(ignore_https_errors=True)
    page.set_default_timeout(TIMEOUT_MS)
    return page


@pytest.fixture(scope="module")
def https(site, make_module_fleet):
    """Both ports of a sandbox, through a second dispatcher that speaks HTTPS."""
    fleet = make_module_fleet()
    plain = serve_in(LiveSandbox(fleet.api))
    authority = root_authority(site.new_folder("certificates"), "ca")
    identity = authority.issue("server", "DNS:*.previews.test")
    settings = {"tls_cert_file": identity.cert, "tls_key_file": identity.key}
    env = fleet.env | settings_env(settings | {"preview_domain": "previews.test"})
    dispatcher = Dispatcher(site.new_folder("dispatcher"), site.bin_dir, env)
    site.sanitizers.watch(dispatcher.log_path)

    def moved(preview):
        preview = preview.through(Api(dispatcher.url, None))
        label, port = preview.host.partition(".")[0], dispatcher.address.partition(":")[2]
        preview.host = f"{label}.previews.test:{port}"
        preview.origin = f"https://{preview.host}"
        return preview

    try:
        dispatcher.spawn()
        dispatcher.wait_for_log("dispatcher listening", timeout_s=120)
        yield types.SimpleNamespace(
            plain=plain,
            first=moved(plain),
            second=moved(Preview(plain.sandbox, 8001)),
            trust=ssl.create_default_context(cafile=authority.cert),
        )
    finally:
        dispatcher.stop()
        plain.sandbox.kill()


def link(preview, path="/page"):
    return f"{preview.origin}{path}?mayfly_preview={preview.token}"


def test_vite_reloads_a_module_in_the_open_page(make_serve, tab):
    roots.fetch()
    api = make_serve(worker_base_tar=roots.PROGRAMS_TAR).api
    sandbox = LiveSandbox(api, network="none")
    project = io.BytesIO()
    with tarfile.open(fileobj=project, mode="w") as archive:
        archive.add(ROOT / "tests/previews/vite", ".")
    sandbox.sh("mkdir /tmp/app")
    api.put(f"{sandbox.path}/archive?path=/tmp/app", project.getvalue()).expect(200, 201, 204)
    order = {"command": "node node_modules/vite/bin/vite.js", "workdir": "/tmp/app"}
    sandbox.call("POST", "/commands", order)
    preview = Preview(sandbox, 5173)
    preview.wait_open()

    tab.goto(preview.link["url"])
    tab.wait_for_function(f"{HEADING} == 'before the edit'")
    assert tab.evaluate("[location.href, document.cookie]") == [f"{preview.origin}/", ""]
    tab.wait_for_function("window.isConnected")
    sandbox.sh("sed -i s/before/after/ /tmp/app/greeting.js")
    tab.wait_for_function(f"{HEADING} == 'after the edit'")
    assert tab.evaluate("window.greetings") == ["before the edit", "after the edit"]
    sandbox.kill()


def test_a_websocket_and_its_end_pass_through_tls(https, tag):
    with https.first.websocket(tag, https.trust) as websocket:
        for message in ("hello", os.urandom(3 << 20), "again"):
            websocket.send(message)
            assert websocket.recv(60) == message
    with https.first.websocket(f"{tag}-cut", https.trust) as websocket:
        socket.socket.shutdown(websocket.socket, socket.SHUT_RDWR)
        https.plain.wait_note(f"{tag}-cut", "gone")


def test_one_previews_page_cannot_use_anothers_cookie(https, tab, tag):
    socket_url = json.dumps(f"wss://{https.first.host}/socket")
    tab.goto(link(https.first))
    assert tab.evaluate(ECHO % socket_url) == "hello"
    seen = tab.evaluate("fetch('/', {method: 'POST'}).then((reply) => reply.json())")
    assert seen["headers"]["x-forwarded-proto"] == "https"
    assert https.first.token not in json.dumps(seen)

    tab.goto(link(https.second))
    assert tab.evaluate(ECHO % socket_url) == "refused"
    target = json.dumps(f"{https.first.origin}/?{tag}")
    attempts = f"""Promise.allSettled([
        fetch({target}, {{credentials: "include"}}),
        fetch({target}, {{credentials: "include", mode: "no-cors", method: "POST"}}),
        ...["script", "img", "iframe"].map((kind) => new Promise((resolve) => {{
            const traits = {{src: {target}, onload: resolve, onerror: resolve}};
            document.body.append(Object.assign(document.createElement(kind), traits));
        }})),
    ]).then((outcomes) => outcomes.length)"""
    assert tab.evaluate(attempts) == 5
    assert https.plain.note(tag) is None

    with tab.expect_navigation():
        tab.evaluate(f"setTimeout(() => location = {target})")
    https.plain.wait_note(tag, "seen")


def test_another_site_can_frame_a_link(https, tab, tag):
    tab.goto(link(https.plain))
    source = json.dumps(f"{link(https.first, '/')}&{tag}")
    tab.evaluate(f"document.body.appendChild(document.createElement('iframe')).src = {source}")
    https.plain.wait_note(tag, "seen")


def test_a_script_cannot_set_a_cookie_for_the_default_domain(https, tab):
    tab.goto(link(https.plain))
    tab.evaluate("document.cookie = 'wide=1; Domain=localhost'; document.cookie = 'own=1'")
    assert tab.evaluate("document.cookie") == "own=1"
