"""The console's frame: how it is served, signing in, and getting about."""

import dataclasses

from playwright.sync_api import expect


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
