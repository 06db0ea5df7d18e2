"""The console's frame: how it is served, signing in, and getting about."""

import dataclasses
import re

import pytest
from playwright.sync_api import Error, expect

from harness.console import press, served_api  # noqa: F401


def test_the_files_are_served_without_a_key_under_a_strict_policy(api):
    anyone = dataclasses.replace(api, key=None)
    for path, kind in {"/": "text/html", "/console/main.js": "text/javascript"}.items():
        answer = anyone.get(path).expect(200)
        assert answer.headers.get_content_type() == kind
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert anyone.get(path, {"If-None-Match": answer.headers["ETag"]}).expect(304).body == b""
        anyone.get(path, {"If-None-Match": '"another"'}).expect(200)
    for path in ("/console/", "/console/none.js", "/console/../console.c", "/main.js"):
        anyone.get(path).expect(404)


def test_a_wrong_key_is_refused_and_a_right_one_leads_to_the_deep_link(console):
    page = console.page
    page.goto(console.url("/nowhere"))
    console.sign_in("not-the-key")
    expect(page.get_by_role("alert")).to_have_text("This key is wrong, or was revoked.")
    console.sign_in(console.api.key)
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()
    assert page.context.cookies() == []
    assert page.evaluate("localStorage.length") == 0

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert console.api.key not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_key_outlives_its_tab_only_if_asked_to(console):
    console.page.goto(console.url("/jobs"))
    console.page.get_by_label("Stay signed in").check()
    console.sign_in(console.api.key)
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Jobs")
    later = console.page.context.new_page()
    console.page.close()
    later.goto(console.url("/jobs"))
    later.get_by_role("button", name="Sign out").click()
    expect(later.get_by_label("API key")).to_be_visible()
    assert later.evaluate("localStorage.length") == 0


def test_a_revoked_key_is_signed_out_with_the_reason(console, make_console):
    guest = make_console(console.api.with_new_key("read", name="guest"))
    page = guest.visit("/jobs")
    console.api.delete("/v1/keys/guest").expect(200)
    expect(page.get_by_role("alert").filter(has_text="revoked")).to_be_visible()
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_key_is_offered_only_what_it_may_do(console, make_console):
    job_id = console.api.submit("true", delay="1h", env={"TOKEN": "not-for-readers"})
    reader = make_console(console.api.with_new_key("read"))
    page = reader.visit(f"/jobs/{job_id}?tab=document")
    expect(page.get_by_text("takes a key with the scope submit")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    expect(page.get_by_role("link", name=re.compile("Workers|Keys|Secrets"))).to_have_count(0)
    expect(page.get_by_role("combobox", name="Project")).to_have_count(0)
    expect(reader.visit("/keys").get_by_text("the scope admin, and yours has read")).to_be_visible()

    page = console.visit(f"/jobs/{job_id}?tab=document")
    expect(page.get_by_text("not-for-readers")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()


def test_a_new_tab_shares_the_session_and_its_end(console):
    first = console.visit("/jobs")
    second = first.context.new_page()
    second.goto(console.url("/pipelines"))
    second.get_by_role("button", name="Sign out").click()
    expect(first.get_by_label("API key")).to_be_visible()


def test_the_operator_switches_projects_and_the_back_button_returns(console, tag):
    console.api.submit("true", id="here", delay="1h")
    other = console.api.apply_project(f"q{tag[:16]}")
    page = console.visit("/jobs")
    page.get_by_role("combobox", name="Project").select_option(other.project)
    expect(page.get_by_role("heading", name="Run your first job")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("link", name="here")).to_be_visible()
    expect(page.get_by_role("combobox", name="Project")).to_have_value(console.api.project)


def test_the_keyboard_reaches_a_job(console):
    for name in ("first", "second"):
        console.api.submit("true", id=name, delay="1h")
    page = console.visit("/pipelines")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.type("gj")
    expect(page.locator(".row-link")).to_have_text(["second", "first"])
    page.keyboard.type("jjk")
    # Its focus outlasts the list's updates.
    console.api.submit("true", id="third", delay="1h")
    expect(page.get_by_role("link", name="third")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("second")

    page.go_back()
    expect(page.get_by_role("searchbox")).to_be_visible()
    page.keyboard.type("/first\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("first")


def test_the_theme_is_the_systems_until_it_is_switched(api, make_console):
    console = make_console(api, color_scheme="dark")
    body = console.visit("/pipelines").locator("body")
    dark = body.evaluate("(body) => getComputedStyle(body).backgroundColor")
    console.page.get_by_role("button", name="Switch between light and dark").click()
    expect(body).not_to_have_css("background-color", dark)
    console.visit("/pipelines")
    expect(body).not_to_have_css("background-color", dark)


def test_every_page_fits_a_narrow_window(console):
    job_id = console.api.run("echo done | tee out/file", id="x" * 128, labels={"l": "y" * 900})[
        "id"
    ]
    steps = {"a": {"command": "true"}, "b": {"needs": ["a"], "for_each": [1], "command": "false"}}
    console.api.post("/v1/pipelines", {"id": "flow", "steps": steps}, wait="60s").expect(201)
    page = console.visit("/jobs")
    menu = page.get_by_role("complementary").get_by_role("navigation").get_by_role("link")
    routes = [link.get_attribute("href")[1:] for link in menu.all()]
    assert "/pipelines" in routes
    page.set_viewport_size({"width": 360, "height": 720})
    for route in [*routes, f"/jobs/{job_id}", f"/jobs/{job_id}?tab=outputs", "/pipelines/flow"]:
        console.visit(route)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, route
    page.get_by_role("button", name="Menu").click()
    menu.filter(has_text="Jobs").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")


def test_a_hidden_tab_asks_for_nothing_and_catches_up(console):
    hide = """(hidden) => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    console.page.clock.install()
    page = console.visit("/jobs")
    page.evaluate(hide, True)
    page.evaluate("""() => {
        const real = fetch;
        window.calls = 0;
        window.fetch = (...words) => (window.calls++, real(...words));
    }""")
    console.api.submit("true", id="meanwhile", delay="1h")
    page.clock.run_for("10:00")
    assert page.evaluate("calls") == 0
    page.evaluate(hide, False)
    expect(page.get_by_role("link", name="meanwhile")).to_be_visible()


def test_an_outage_is_shown_and_the_page_recovers(console):
    page = console.visit("/jobs")
    page.route("**/v1/jobs?*", lambda route: route.abort())
    expect(page.locator(".trouble")).to_contain_text("The dispatcher does not answer")
    console.api.submit("true", id="meanwhile", delay="1h")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.get_by_role("link", name="meanwhile")).to_be_visible()
    expect(page.locator(".trouble")).to_be_empty()


def test_an_old_filter_takes_no_action_while_the_new_one_loads(console):
    console.api.submit("true", id="waiting", delay="1h")
    page = console.visit("/jobs?queue=default")
    page.route("**/v1/jobs?state=running*", lambda route: None)
    page.get_by_role("link", name="Running").click()
    expect(page.locator("main[inert] .row-link")).to_have_text(["waiting"])
    page.go_back()
    expect(page.locator("main:not([inert]) .row-link")).to_have_text(["waiting"])
    expect(page.get_by_role("link", name="Running")).to_be_focused()


def test_a_button_works_once_it_has_changed_though_its_last_press_is_unanswered(console):
    schedule = {"cron": "0 3 29 2 *", "job": {"command": "true"}}
    console.api.put("/v1/schedules/leap", schedule).expect(201)
    page = console.visit("/schedules/leap")
    page.route("**/pause", lambda route: None)
    press(page, "Pause")
    console.api.post("/v1/schedules/leap/pause").expect(200)
    press(page, "Resume")
    expect(page.locator(".heading .badge")).to_have_text("active")


def test_no_string_can_become_markup(console):
    page = console.visit("/jobs")
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>text</b>'")
    console.page.close()
    console.problems.clear()
