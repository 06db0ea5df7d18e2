"""/metrics of each role, and the dashboard and the alerts that read it."""

import concurrent.futures
import json
import re
import subprocess
import time
import types

import pytest

from harness.api import Api, seconds
from harness.archives import tar_of
from harness.metrics import Scrape
from harness.sandboxes import LiveSandbox
from harness.waiting import wait_until
from harness.web import Web
from services.paths import ROOT
from services.ports import HOST, free_port
from services.prometheus import Prometheus, fetch_prometheus

KEY = "a-key-for-prometheus"
ALERTS = ROOT / "deploy/prometheus/alerts.yaml"
DASHBOARD = ROOT / "deploy/grafana/mayfly.json"
YEARLY = "0 0 1 1 *"
PHASES = ("waiting", "sandbox", "inputs", "command", "outputs", "finish", "teardown")


def promtool(*arguments, text=None):
    command = [fetch_prometheus() / "promtool", *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def own(make_module_fleet):
    address = f"{HOST}:{free_port()}"
    fleet = make_module_fleet(metrics_key=KEY, metrics_schedules=400, worker_listen=address)
    return types.SimpleNamespace(
        fleet=fleet,
        api=fleet.api,
        dispatcher=Api(fleet.url, KEY),
        worker=Api(f"http://{address}", KEY),
    )


def run_schedule(api, name, **work):
    api.put(f"/v1/schedules/{name}", {"cron": YEARLY, **work}).expect(200, 201)
    return api.post(f"/v1/schedules/{name}/run", wait="60s").expect(201).json()


def do_some_of_everything(api):
    with Web() as web:
        api = api.apply_project("busy", allow_private=[web.address])
        api.run("true", webhook=web.at("/told"))
        web.wait("/told")
    layer = api.put_blob(tar_of({"marker": b"1"}))
    template = api.post("/v1/templates", {"from": "base", "layers": [layer]}).expect(201).json()
    api.run("true", template=template["id"])
    run_schedule(api, "sound", job={"command": "true"})
    run_schedule(api, "broken", job={"command": "false"})
    LiveSandbox(api).kill()


def test_only_the_metrics_key_and_the_operators_open_it(own):
    tenant = own.api.apply_project("tenant").with_new_key().key
    for url, refusal in ((own.dispatcher.url, 403), (own.worker.url, 401)):
        Api(url, None).get("/metrics").expect(401)
        Api(url, KEY + "x").get("/metrics").expect(401)
        Api(url, tenant).get("/metrics").expect(refusal)
        for key in (KEY, own.api.key):
            answer = Api(url, key).get("/metrics").expect(200)
            assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    own.dispatcher.get("/v1/workers").expect(401)
    own.dispatcher.get("/v1/jobs").expect(401)
    own.worker.get("/v1/jobs").expect(404)


def test_a_worker_counts_outcomes_and_times_each_phase(own):
    before = Scrape(own.worker)
    own.api.run("sleep 0.3")
    own.api.run("exit 3", retry={"attempts": 2, "backoff": "1ms"})
    own.api.run("sleep 60", limits={"timeout": "100ms"})

    def rise(name, **labels):
        return Scrape(own.worker)(name, **labels) - sum(before.values(name, **labels))

    assert rise("mayfly_attempts_total", outcome="succeeded") == 1
    assert rise("mayfly_attempts_total", outcome="failed", reason="exit") == 2
    assert rise("mayfly_attempts_total", outcome="failed", reason="timeout") == 1
    assert rise("mayfly_sandbox_takes_total") == 4
    assert rise("mayfly_job_phase_seconds_sum", phase="command") >= 0.3
    counts = [sum(before.values("mayfly_job_phase_seconds_count", phase=each)) for each in PHASES]

    def has_timed_all():
        now = Scrape(own.worker)
        timed = [sum(now.values("mayfly_job_phase_seconds_count", phase=each)) for each in PHASES]
        return timed == [count + 4 for count in counts]

    wait_until(has_timed_all, "four attempts in each phase")


def test_queues_and_room_are_as_they_stand(own):
    api = own.api.apply_project("standing")
    running = api.submit("sleep 600", queue="slow", limits={"memory": "256MiB"})
    api.wait_running(running)
    api.post("/v1/queues/slow/pause").expect(200)
    waiting = [api.submit("true", queue="slow") for _ in range(3)]
    delayed = api.submit("true", queue="slow", delay="1h")
    wait_until(lambda: api.queue("slow")["delayed"] == 1, "the delayed job to be admitted")
    wait_until(lambda: api.queue("slow")["oldest_ms"], "a job to have waited")

    fleet, worker = Scrape(own.dispatcher), Scrape(own.worker)
    names = ("waiting_jobs", "delayed_jobs", "running_jobs", "paused", "workers", "oldest_seconds")
    figures = [fleet(f"mayfly_queue_{name}", project="standing", queue="slow") for name in names]
    assert figures[:-1] == [3, 1, 1, 1, 1]
    assert 0 < figures[-1] <= api.queue("slow")["oldest_ms"] / 1000
    assert (fleet("mayfly_workers"), worker("mayfly_worker_running_jobs")) == (1, 1)
    assert worker("mayfly_worker_memory_bytes", state="used") == 256 << 20
    assert worker("mayfly_worker_memory_bytes") == 4 << 30

    for job in (running, delayed, *waiting):
        api.cancel(job, wait="60s")
    api.wait(api.submit("true", queue="slow", expires="50ms"))
    fleet = Scrape(own.dispatcher)
    assert fleet("mayfly_jobs_finished_total", project="standing", state="cancelled") == 5
    assert fleet("mayfly_jobs_finished_total", project="standing", reason="expired") == 1
    assert fleet("mayfly_jobs_finished_total", project="standing") == 6


def test_a_schedule_shows_its_last_success_and_failure_and_its_next_tick(own):
    api = own.api.apply_project("timely")

    def times(name):
        scrape = Scrape(own.dispatcher)
        return [
            scrape.values(f"mayfly_schedule_{what}_timestamp_seconds", schedule=name)
            for what in ("last_success", "last_failure", "next_tick")
        ]

    failed = seconds(run_schedule(api, "report", job={"command": "false"})["finished_at"])
    assert times("report")[:2] == [[0], [failed]]
    flow = {"steps": {"only": {"command": "true"}}}
    succeeded = seconds(run_schedule(api, "report", pipeline=flow)["finished_at"])
    api.run("true", labels={"schedule": "report"})
    assert times("report")[:2] == [[succeeded], [failed]]
    (tick,) = wait_until(lambda: times("report")[2], "the next tick")
    assert tick > time.time()
    assert time.gmtime(tick)[1:6] == (1, 1, 0, 0, 0)

    api.post("/v1/schedules/report/pause").expect(200)
    assert times("report") == [[succeeded], [failed], []]
    api.delete("/v1/schedules/report").expect(200)
    assert times("report") == [[], [], []]
    api.put("/v1/schedules/report", {"cron": YEARLY, "pipeline": flow}).expect(201)
    assert times("report")[:2] == [[0], []]

    api.put("/v1/schedules/often", {"cron": "@every 1s", "job": {"command": "true"}}).expect(201)
    wait_until(lambda: times("often")[0] != [0], "a tick's run to succeed")
    api.delete("/v1/schedules/often").expect(200)


def test_no_tenant_can_add_series_without_bound(own):
    api = own.api.apply_project("crowd")
    schedule = {"cron": YEARLY, "job": {"command": "true"}}
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        made = threads.map(lambda n: api.put(f"/v1/schedules/s{n}", schedule).status, range(403))
        assert set(made) == {201}
    for number in range(3):
        api.get(f"/v1/jobs/nobody-{number}").expect(404)
        api.request(f"NOBODY{number}", f'/nobody"{number}').expect(404)

    scrape = Scrape(own.dispatcher)
    shown = scrape.values("mayfly_schedule_last_success_timestamp_seconds", project="crowd")
    assert (len(shown), scrape("mayfly_schedules_omitted", project="crowd")) == (400, 3)
    assert scrape("mayfly_http_requests_total", route="/v1/jobs/{id}", code="404") == 3
    assert scrape("mayfly_http_requests_total", route="other", code="4xx") == 3
    assert "nobody" not in scrape.text.lower()
    series = [line.rpartition(" ")[0] for line in scrape.text.splitlines() if line[0] != "#"]
    assert len(set(series)) == len(series)


def test_serve_exports_all_that_the_manual_lists_and_promtool_passes_it(make_serve, bare_cli):
    page = bare_cli("schema", "metrics").expect(0).out
    assert page == (ROOT / "docs/metrics.md").read_text(), "run `make schemas`"
    listed = dict(re.findall(r"^\| `(\w+)` \| (\w+) \|", page, re.MULTILINE))
    serve = make_serve()
    prometheus = Api(serve.url, (serve.data / "private/metrics_key").read_text())
    do_some_of_everything(serve.api)
    wait_until(lambda: Scrape(prometheus).types == listed, "every metric")
    scrape = Scrape(prometheus)
    promtool("check", "metrics", text=scrape.text)
    assert scrape("mayfly_build_info", role="serve") == 1
    assert scrape("mayfly_live_sandboxes_stopped_total", state="ended") == 1
    assert scrape("mayfly_cache_lookups_total", cache="layer", result="miss") == 1
    assert 0 < time.time() - scrape("process_start_time_seconds") < 600


def test_each_alert_fires_in_its_own_test():
    tests = ALERTS.with_name("alerts_test.yaml")
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tests)
    fired = re.findall(r"alertname: (\w+)\n +exp_alerts:", tests.read_text())
    assert set(fired) == set(re.findall(r"alert: (\w+)", ALERTS.read_text()))


def test_the_dashboard_and_the_alerts_find_their_data_in_prometheus(own, site):
    dashboard = json.loads(DASHBOARD.read_text())
    queries = [
        target["expr"].replace("$project", ".*").replace("$__rate_interval", "10m")
        for panel in dashboard["panels"]
        for target in panel.get("targets", [])
    ]
    named = re.findall(r"\b(?:mayfly|process)_\w+", DASHBOARD.read_text() + ALERTS.read_text())
    unanswered = {*queries, *named}
    jobs = {
        f"mayfly-{role}": [getattr(own, role).url.removeprefix("http://")]
        for role in ("dispatcher", "worker")
    }
    prometheus = Prometheus(site.new_folder("prometheus"), jobs, KEY, ALERTS)
    api = Api(prometheus.url, None)

    def ask(query):
        return api.get("/api/v1/query", query=query).expect(200).json()["data"]["result"]

    prometheus.start()
    try:
        wait_until(lambda: len(ask("mayfly_build_info")) == 2, "both to be scraped", 120)
        do_some_of_everything(own.api)
        deadline = time.monotonic() + 120
        while unanswered := {query for query in unanswered if not ask(query)}:
            assert time.monotonic() < deadline, f"no data for {unanswered}"
            own.api.run("sleep 0.3; false")
        failing = 'ALERTS{alertname="MayflyScheduleFailing", schedule="broken"}'
        wait_until(lambda: ask(failing), "an alert", 120)
    finally:
        prometheus.stop()
    for role in (own.dispatcher, own.worker):
        scrape = Scrape(role)
        promtool("check", "metrics", text=scrape.text)
        for service in ("kafka", "redis", "s3"):
            assert scrape("mayfly_service_call_seconds_count", service=service) > 0
