"""What a job says of how far it has come."""

import time

from harness.events import listen
from harness.waiting import wait_until


def wait_for(api, job, fraction, message):
    wanted = {"fraction": fraction, "message": message}
    wait_until(lambda: api.job(job)["progress"] == wanted, f"the progress {wanted}")
    return wanted


def test_the_api_and_the_cli_show_it_as_clean_text_while_the_job_runs(api, cli, tag):
    script = r"printf '42%% caf\303\251\033[2J' > $MAYFLY_PROGRESS; exec sleep 99"
    job = api.submit(script, labels={"tag": tag})
    progress = wait_for(api, job, 0.42, "café [2J")
    listing = api.get("/v1/jobs", label=f"tag={tag}")
    assert listing.json()["jobs"][0]["progress"] == progress
    assert b":0.42," in listing.body
    assert "progress   42% café [2J\n" in cli("status", job).expect().out
    assert "running (42% café [2J)" in cli("jobs", "--label", f"tag={tag}").expect().out
    assert "42% café [2J" in cli("wait", "--timeout", "1ms", job).expect(124).out
    assert api.cancel(job, wait="30s")["progress"] is None


def test_a_flood_never_blocks_and_listeners_get_a_few_reports_and_the_last(api, tag):
    api = api.apply_project(tag)
    script = """exec 5> $MAYFLY_PROGRESS; echo 0 first >&5; sleep 0.1
        head -c 20000000 /dev/urandom >&5; yes 0.5 again | head -n 1000000 >&5
        for n in $(seq 1000); do echo $n/1000 $(printf %0999d 0) > $MAYFLY_PROGRESS; done"""
    with listen(api) as listener:
        listener.block()
        began = time.monotonic()
        job = api.run(script)
        seconds = time.monotonic() - began
        events = listener.take(1)
        while events[-1]["type"] == "job.progress":
            events += listener.take(1)
    assert (job["state"], events.pop()["type"]) == ("succeeded", "job.succeeded")
    assert 2 <= len(events) <= 2 + 2 * seconds
    first = {"fraction": 0, "message": "first"}
    assert events[0]["data"] == {"id": job["id"], "attempt": 1, "progress": first}
    assert events[-1]["data"]["progress"] == {"fraction": 1, "message": "0" * 246}


def test_a_retry_starts_with_none(api):
    script = "test $MAYFLY_ATTEMPT = 2 && echo up && sleep 99; echo 0.9 > $MAYFLY_PROGRESS; exit 1"
    job = api.submit(script, retry={"backoff": "1ms"})
    api.wait_log(job, "up")
    assert (api.job(job)["progress"], api.attempts(job)[0]["progress"]) == (None, None)
    api.cancel(job)


def test_lanes_report_their_mean_and_one_that_has_ended_is_complete(api):
    python = "import os, time; open(os.environ['MAYFLY_PROGRESS'], 'a').write('1/2 mixing')"
    commands = {"mix": f'python3 -c "{python}"; sleep 99', "quiet": "sleep 99", "over": "true"}
    job = api.submit(None, lanes={name: {"command": line} for name, line in commands.items()})
    wait_for(api, job, 0.5, "mix: mixing")
    api.cancel(job)
