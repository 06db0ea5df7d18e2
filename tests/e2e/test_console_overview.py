"""The console's overview, queues, workers and schedules."""

import re

import pytest
from playwright.sync_api import expect

from harness.console import press

HOSTILE = "<img src=x onerror=alert(1)>"
YEARLY = {"cron": "0 3 29 2 *", "timezone": "Europe/Berlin"}


@pytest.fixture
def console(make_serve, make_console):
    return make_console(make_serve().api)


def figure(page, title):
    return page.locator(".figure", has_text=title).locator("strong")


def row(page, table, text):
    return page.get_by_role("table", name=table).get_by_role("row").filter(has_text=text)


def test_the_overview_welcomes_a_new_project_and_then_follows_its_work(console):
    page = console.visit("/?range=1h")
    expect(page.get_by_text("Run your first job")).to_be_visible()
    console.api.run("true")
    console.api.run("exit 3", id="broken")
    console.api.submit("sleep 600", id="long")
    for title in ("Running", "Succeeded", "Failed"):
        expect(figure(page, title)).to_have_text("1")
    expect(page.locator(".figure", has_text="Failed")).to_contain_text("50% in the last 1h")
    expect(page.locator(".card", has_text="Failures").locator(".legend")).to_have_text("Exit")

    page.get_by_role("link", name="7d").click()
    expect(page.get_by_role("heading", name="Throughput")).to_contain_text("per 2h")
    expect(figure(page, "Succeeded")).to_have_text("1")
    row(page, "Recent failures", "exit 3").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("broken")
    console.api.cancel("long")


def known_stats(route):
    """The server's answer, with known figures in its first two buckets."""
    stats = route.fetch().json()
    stats["buckets"][0] |= {"succeeded": 1500, "failed": 500}
    stats["buckets"][1] |= {"succeeded": 1000}
    route.fulfill(json=stats)


def test_a_chart_is_to_scale_and_is_read_by_pointer_and_by_keyboard(console):
    console.api.run("true")
    console.page.route("**/v1/stats?*", known_stats)
    page = console.visit("/?range=7d")
    chart = page.get_by_role("slider", name="Throughput")
    expect(chart.locator(".level")).to_have_text(["0", "500", "1K", "1.5K", "2K"])
    whole = chart.bounding_box()
    good, bad = (chart.locator(f"g.{tone} path").bounding_box() for tone in ("good", "bad"))
    assert good["height"] == pytest.approx(whole["height"] * 0.75, abs=1)
    assert (bad["y"], bad["y"] + bad["height"]) == pytest.approx((whole["y"], good["y"]), abs=1)

    chart.hover(position={"x": 2, "y": 20})
    expect(chart.locator(".read-out")).to_contain_text("Succeeded1,500Failed500")
    page.mouse.move(0, 0)
    expect(chart.locator(".read-out")).to_have_count(0)

    chart.focus()
    for key in ("Home", "ArrowLeft", "ArrowRight"):
        page.keyboard.press(key)
    expect(chart).to_have_attribute("aria-valuetext", re.compile("Succeeded 1,000, Failed 0"))
    console.api.run("true")
    expect(figure(page, "Succeeded")).to_have_text("2")
    expect(chart.locator(".read-out")).to_be_visible()
    expect(chart).to_be_focused()
    page.unroute_all(behavior="ignoreErrors")


def test_a_queue_is_paused_and_resumed_and_a_reader_is_offered_neither(console, make_console):
    page = console.visit("/queues")
    queue = row(page, "Queues", "default")
    press(queue, "Pause")
    expect(queue).to_contain_text("paused")
    job = console.api.submit("true")
    expect(queue.get_by_role("cell").nth(2)).to_have_text("1")

    reading = make_console(console.api.with_new_key("read")).visit("/")
    expect(row(reading, "Queues", "default")).to_contain_text("paused")
    expect(reading.locator("main").get_by_role("button")).to_have_count(0)
    expect(reading.get_by_role("table", name="Workers")).to_have_count(0)

    press(queue, "Resume")
    assert console.api.wait(job)["state"] == "succeeded"


def test_a_workers_bars_show_what_its_jobs_hold(console):
    job = console.api.submit("sleep 600", limits={"cpu": 2, "memory": "1GiB"})
    page = console.visit("/workers")
    expect(row(page, "Workers", "ready")).to_contain_text("2 of 8")
    expect(page.get_by_role("meter", name="Memory")).to_have_attribute("aria-valuenow", "25")
    console.api.cancel(job)


def test_a_schedule_is_run_paused_and_deleted(console):
    page = console.visit("/schedules")
    expect(page.get_by_text("Make your first schedule")).to_be_visible()
    job = {"command": "exit 4", "env": {"TEXT": HOSTILE}}
    console.api.put("/v1/schedules/leap", {**YEARLY, "job": job}).expect(201)
    listed = row(page, "Schedules", "leap")
    press(listed, "Run now")
    expect(listed).to_contain_text("failed")

    listed.get_by_role("link").click()
    expect(page.locator("pre")).to_contain_text(HOSTILE)
    coming = page.locator(".card", has_text="Next runs").locator("time")
    expect(coming).to_have_count(5)
    press(page, "Pause")
    expect(coming).to_have_count(0)
    press(page, "Resume")
    expect(coming).to_have_count(5)
    row(page, "Past runs", "by hand").get_by_role("link").click()
    expect(page).to_have_url(re.compile(r"#/jobs/leap-[\d.]+$"))

    page.go_back()
    press(page, "Delete")
    press(page, "Delete the schedule")
    expect(page.get_by_text("Make your first schedule")).to_be_visible()
    console.api.get("/v1/schedules/leap").expect(404)


def test_a_reader_follows_a_schedule_to_its_pipeline_and_sees_no_document(console, make_console):
    pipeline = {"steps": {"only": {"command": "true # hidden"}}}
    console.api.put("/v1/schedules/flow", {**YEARLY, "pipeline": pipeline}).expect(201)
    run = console.api.post("/v1/schedules/flow/run", wait="60s").expect(201).json()
    page = make_console(console.api.with_new_key("read")).visit("/schedules/flow")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    expect(page.locator("main")).not_to_contain_text("hidden")
    row(page, "Past runs", "succeeded").get_by_role("link").click()
    expect(page).to_have_url(re.compile(f"#/pipelines/{run['id']}$"))


def test_a_narrow_window_does_not_scroll_sideways(console):
    name = "n" * 64
    console.api.put(f"/v1/schedules/{name}", {**YEARLY, "job": {"command": "false"}}).expect(201)
    console.api.post(f"/v1/schedules/{name}/run", wait="60s").expect(201)
    console.page.set_viewport_size({"width": 375, "height": 700})
    for route in ("/", "/queues", "/workers", "/schedules", f"/schedules/{name}"):
        page = console.visit(route)
        expect(page.get_by_role("table").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, route
