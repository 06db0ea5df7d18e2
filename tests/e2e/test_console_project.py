"""The console's pages of a project: templates, keys, secrets, webhooks and settings."""

import dataclasses

from playwright.sync_api import expect

from harness.archives import tar_of
from harness.console import press, submit
from harness.web import Answer, Web

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_template_is_shown_and_removed(console):
    layers = [console.api.put_blob(tar_of({"f": b""}))]
    order = {"name": "tools", "from": "base", "layers": layers, "env": {"A": MARKUP}}
    console.api.post("/v1/templates", order).expect(201)
    page = console.visit("/templates")
    expect(page.locator(".row-link")).to_have_text(["base", "tools"])
    expect(page.get_by_role("button", name="Remove base")).to_have_count(0)
    page.get_by_role("link", name="tools").click()
    expect(page.get_by_role("table", name="Layers")).to_contain_text(layers[0])
    expect(page.get_by_text(f"A={MARKUP}")).to_be_visible()
    press(page, "New sandbox")
    expect(page.get_by_role("dialog").get_by_label("Template")).to_have_value("tools")
    page = console.visit("/templates")
    press(page, "Remove tools")
    submit(page, "Remove")
    expect(page.locator(".row-link")).to_have_text(["base"])
    console.api.get("/v1/templates/tools").expect(404)


def test_a_key_is_shown_once_and_revoked(console):
    page = console.visit("/keys")
    press(page, "New key")
    page.get_by_label("Scope").select_option("read")
    page.get_by_label("Secrets that it may use").select_option("some")
    submit(page, "Create", Name="ci")
    key = page.get_by_role("dialog", name="Your new key").locator("pre").inner_text()
    holder = dataclasses.replace(console.api, key=key)
    holder.get("/v1/jobs").expect(200)
    stored = console.api.get("/v1/keys/ci").json()
    assert (stored["scope"], stored["secrets"]) == ("read", [])
    submit(page, "Close")
    expect(page.locator("dialog")).to_have_count(0)
    assert key not in page.content()
    press(page, "Revoke ci")
    submit(page, "Revoke")
    expect(page.get_by_role("heading", name="No keys yet")).to_be_visible()
    holder.get("/v1/jobs").expect(401)


def test_a_secret_is_set_replaced_and_deleted_and_never_shown(console):
    def value():
        return console.api.run('printf %s "$TOKEN"', secrets=["TOKEN"])["stdout"]

    page = console.visit("/secrets")
    press(page, "New secret")
    submit(page, "Save", Name="TOKEN", Value="first\n second é")
    expect(page.get_by_role("row", name="TOKEN")).to_be_visible()
    press(page, "New secret")
    submit(page, "Save", Name="TOKEN", Value="by mistake")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("TOKEN")
    submit(page, "Cancel")
    assert value() == "first\n second é"
    press(page, "Replace")
    submit(page, "Save", Value="another")
    expect(page.locator("dialog")).to_have_count(0)
    assert value() == "another"
    assert "another" not in page.content()
    press(page, "Delete TOKEN")
    submit(page, "Delete")
    expect(page.get_by_role("heading", name="No secrets yet")).to_be_visible()


def test_settings_and_deliveries_can_be_read(console):
    with Web() as web:
        settings = {"allow_private": [web.address], "limits": {"max": {"memory": "1GiB"}}}
        console.api.apply_project(console.api.project, quotas={"running": 1234}, **settings)
        page = console.visit("/settings")
        expect(page.get_by_role("row", name="memory")).to_contain_text("1GiB")
        expect(page.locator(".facts", has_text="Running jobs")).to_contain_text("1,234")
        expect(page.locator(".facts", has_text="Internal hosts")).to_contain_text(web.address)

        console.api.run("true", id="taken", webhook=web.at("/ok"))
        console.api.run("true", id="refused", webhook=web.at("/gone", Answer(410)))
        page = console.visit("/webhooks")
        expect(page.get_by_role("row", name="taken")).to_contain_text("delivered")
        page.get_by_role("link", name="Failed").click()
        expect(page.locator("tbody tr")).to_contain_text(["refused"])
        expect(page.locator("tbody tr")).to_have_count(1)
        press(page, "Details")
        expect(page.get_by_role("dialog")).to_contain_text("410")
