"""The console's pages of live sandboxes: their life, files, previews and commands."""

import io
import re
import tarfile
import wave
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from harness.api import seconds
from harness.console import press, submit
from harness.waiting import wait_until

MARKUP = "<img src=x onerror=alert(1)>"
GIF = b"GIF89a\2\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\2\0\1\0\0\2\2\x44\x0a\0;"


@pytest.fixture
def sandbox(console, make_sandbox):
    return make_sandbox(console.api)


def state_of(page):
    return page.locator(".heading .badge")


def test_a_sandbox_is_created_extended_saved_paused_resumed_and_discarded(console):
    page = console.visit("/sandboxes")
    expect(page.get_by_role("heading", name="No live sandboxes")).to_be_visible()
    press(page, "New sandbox")
    submit(page, "Create", Memory="lots")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("limits.memory")
    submit(page, "Create", Memory="128MiB", Cores="0.5", Labels="team=a=b")
    expect(page.get_by_role("link", name="Shell 1")).to_be_visible()
    [made] = console.api.get("/v1/sandboxes").json()["sandboxes"]
    assert (made["limits"]["memory"], made["limits"]["cpu"]) == ("128MiB", 0.5)
    assert (made["labels"], made["on_expiry"]) == ({"team": "a=b"}, "pause")
    route = f"/v1/sandboxes/{made['id']}"

    press(page, "Extend")
    submit(page, "Extend", Lifetime="150m")
    expect(page.get_by_text("Pauses in 2h")).to_be_visible()
    assert seconds(console.api.get(route).json()["expires_at"]) > seconds(made["expires_at"])
    press(page, "Snapshot")
    submit(page, "Save", Name="saved")
    expect(page.locator("dialog")).to_have_count(0)
    assert console.api.get("/v1/templates/saved").json()["sandbox"] == made["id"]

    press(page, "Pause")
    expect(page.get_by_role("heading", name="This sandbox is paused")).to_be_visible()
    press(page, "Resume")
    expect(page.get_by_role("link", name="Shell 1000000001")).to_be_visible()
    press(page, "Discard")
    submit(page, "Cancel")
    assert console.api.get(route).json()["state"] == "running"
    press(page, "Discard")
    submit(page, "Discard")
    expect(state_of(page)).to_have_text("ended")
    assert console.api.get(route).json()["reason"] == "killed"


def test_the_list_is_filtered_by_state_and_label(console, make_sandbox):
    running, paused, ended = (make_sandbox(console.api, labels={"n": n}) for n in ("1", "2", "3"))
    paused.call("POST", "/pause")
    ended.kill()
    page = console.visit("/sandboxes")
    ids = page.locator(".row-link")
    expect(ids).to_have_text([paused.id, running.id])
    for view, sandbox in {"Running": running, "Paused": paused, "Past": ended}.items():
        page.get_by_role("link", name=view).click()
        expect(ids).to_have_text([sandbox.id])
    page = console.visit("/sandboxes")
    page.get_by_role("link", name="n=1").click()
    expect(ids).to_have_text([running.id])
    page.get_by_role("searchbox").fill(ended.id)
    page.keyboard.press("Enter")
    expect(state_of(page)).to_have_text("ended")


def test_a_reader_sees_usage_and_output_and_is_offered_no_change(
    console, make_console, make_sandbox
):
    sandbox = make_sandbox(console.api, metadata={MARKUP: MARKUP}, limits={"disk": "64MiB"})
    sandbox.sh("head -c 32M /dev/zero >half; sync; echo $((6 * 7))")
    page = make_console(console.api.with_new_key("read")).visit(f"/sandboxes/{sandbox.id}")
    expect(page.get_by_role("meter", name="Disk")).to_have_attribute(
        "aria-valuenow", re.compile(r"5\d")
    )
    expect(page.get_by_text(MARKUP)).to_have_count(2)
    views = page.get_by_role("navigation", name="Views").get_by_role("link")
    expect(views).to_have_text(["Overview", "Commands"])
    views.last.click()
    page.get_by_role("link", name="head -c").click()
    expect(page.get_by_role("log")).to_have_text("42")
    expect(page.get_by_role("button", name=re.compile("Run|Pause|Discard|Extend"))).to_have_count(0)


def test_files_of_any_name_are_shown_downloaded_and_deleted(console, sandbox):
    names = {
        MARKUP.encode(): MARKUP,
        b"100% a+b &c=#d?%41": "100% a+b &c=#d?%41",
        b"two\nlines": r"two\u{a}lines",
        "gnp.\u202eexe".encode(): r"gnp.\u{202e}exe",
        b"odd\xff": "odd\ufffd",
    }
    for number, name in enumerate(names):
        sandbox.call("PUT", f"/files?path=d%FE/{quote(name)}", f"{MARKUP} {number}".encode())
    page = console.visit(f"/sandboxes/{sandbox.id}?tab=files")
    page.get_by_role("link", name="d\ufffd").click()
    for number, shown in enumerate(names.values()):
        page.get_by_role("link", name=shown, exact=True).click()
        expect(page.get_by_label("Contents")).to_contain_text(f"{MARKUP} {number}")
        with page.expect_download() as download:
            press(page, "Download")
        assert download.value.path().read_text() == f"{MARKUP} {number}"
        page.get_by_label("Path").get_by_role("link", name="d\ufffd", exact=True).click()
        press(page, f"Delete {shown}")
        submit(page, "Delete")
        expect(page.locator(".row-link")).to_have_count(len(names) - number - 1)
    assert sandbox.sh("ls -A d*") == ""


def test_a_file_is_shown_as_media_that_cannot_act_or_else_as_text(console, sandbox):
    sound = io.BytesIO()
    with wave.open(sound, "w") as writer:
        writer.setparams((1, 1, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(8000))
    script = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
    files = {"a.gif": GIF, "a.wav": sound.getvalue(), "a.svg": script, "a.html": script}
    for name, data in (files | {"false.png": script}).items():
        sandbox.call("PUT", f"/files?path={name}", data)
    sandbox.sh("mkfifo pipe; : >empty; seq 200000 >long; ln -s long link; ln -s none dangling")

    def show(name):
        return console.visit(f"/sandboxes/{sandbox.id}?tab=files&path={name}").locator(".card")

    expect(show("a.gif").get_by_role("img", name="a.gif")).to_have_js_property("naturalWidth", 2)
    expect(show("a.wav").locator("audio")).to_have_js_property("duration", 1)
    for name, words in {
        "a.svg": script.decode(),
        "a.html": script.decode(),
        "false.png": "cannot read it",
        "pipe": "not a regular file",
        "dangling": "not a regular file",
        "empty": "is empty",
        "link": "The first 256 KiB",
        "/bin/sh": "not text",
        "/proc/meminfo": "MemTotal",
    }.items():
        expect(show(name)).to_contain_text(words)
    page = console.visit(f"/sandboxes/{sandbox.id}?tab=files&path=/root")
    expect(page.locator("main .notice")).to_contain_text("denied")


def test_an_upload_asks_before_it_replaces_and_a_folder_comes_as_an_archive(console, sandbox):
    page = console.visit(f"/sandboxes/{sandbox.id}?tab=files")
    press(page, "New folder")
    submit(page, "Create", Name="in 100%")
    page.get_by_role("link", name="in 100%").click()
    expect(page.get_by_role("heading", name="This folder is empty")).to_be_visible()

    def upload(**files):
        with page.expect_file_chooser() as chooser:
            press(page, "Upload")
        chooser.value.set_files(
            [{"name": name, "mimeType": "a/b", "buffer": data} for name, data in files.items()]
        )

    upload(a=b"old", b=bytes(range(256)) * 8192)
    expect(page.locator(".row-link")).to_have_text(["a", "b"])
    upload(a=b"unwanted")
    submit(page, "Cancel")
    assert sandbox.sh("cat in*/a") == "old"
    upload(a=b"new")
    submit(page, "Replace")
    wait_until(lambda: sandbox.sh("cat in*/a") == "new", "the new file", 120)
    page.get_by_label("Path").get_by_role("link", name="user").click()
    with page.expect_download() as download:
        press(page, "Download in 100%")
    with tarfile.open(download.value.path()) as archive:
        found = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    assert found == {"a": b"new", "b": bytes(range(256)) * 8192}


def test_a_large_folder_is_cut_short_and_can_be_searched(console, sandbox):
    sandbox.sh("mkdir many; cd many; seq 5000 | xargs touch")
    page = console.visit(f"/sandboxes/{sandbox.id}?tab=files&path=many")
    expect(page.get_by_text("The first 200 of 5,000")).to_be_visible()
    page.get_by_role("searchbox").fill("4999")
    expect(page.locator(".row-link")).to_have_text(["4999"])


def test_an_open_tab_does_not_wake_a_sandbox_that_is_paused(console, make_sandbox):
    sandbox = make_sandbox(console.api, wake=True)
    page = console.visit(f"/sandboxes/{sandbox.id}?tab=files")
    expect(page.get_by_role("link", name=".bashrc")).to_be_visible()
    held = []

    def hold(route):
        held.append(route)

    page.route("**/entries?*", hold)
    # Playwright runs its handlers only during a call.
    wait_until(lambda: page.title() and held, "a listing for the pause to overtake", 120)
    sandbox.call("POST", "/pause")
    held[0].continue_()
    expect(state_of(page)).to_have_text("paused")
    for tab in ("Terminal", "Previews"):
        page.get_by_role("link", name=tab).click()
        expect(page.get_by_role("link", name=tab)).to_have_attribute("aria-current", "true")
        expect(page.get_by_role("heading", name="This sandbox is paused")).to_have_count(1)
    assert sandbox.status()["state"] == "paused"


def test_a_listening_port_opens_at_an_origin_that_has_nothing_of_the_console(console, sandbox):
    page = console.visit(f"/sandboxes/{sandbox.id}?tab=previews")
    expect(page.get_by_role("heading", name="Nothing is listening")).to_be_visible()
    sandbox.sh("echo '<link rel=icon href=data:,><h1>inside</h1>' >index.html")
    sandbox.call("POST", "/commands", {"command": "python3 -m http.server 8123"})
    with page.context.expect_page() as opened:
        page.get_by_role("row", name="8123").get_by_role("link", name="Open").click()
    preview = opened.value
    expect(preview.get_by_role("heading")).to_have_text("inside")
    assert urlsplit(preview.url).hostname == f"8123-{sandbox.id}.localhost"
    reach = preview.evaluate(
        "[opener, sessionStorage.length, localStorage.length, document.referrer]"
    )
    assert reach == [None, 0, 0, ""]
    preview.close()
    press(page, "Link to a port")
    submit(page, "Make the link", Port="9000")
    expect(page.get_by_role("dialog", name="The link")).to_contain_text(f"//9000-{sandbox.id}.")


def test_a_command_is_run_followed_and_killed(console, sandbox):
    page = console.visit(f"/sandboxes/{sandbox.id}?tab=commands")
    page.get_by_role("textbox", name="Command").fill(f"echo '{MARKUP}' >&2; sleep 900")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_have_text(MARKUP)
    press(page, "Kill")
    submit(page, "Kill")
    expect(page.get_by_role("row", name="sleep 900")).to_contain_text("signal")
    assert sandbox.call("GET", "/commands/1")["reason"] == "signal"
