"""The client commands that follow attempts, stop and restart jobs, and show the fleet."""

import base64
import contextlib
import re
import signal
import time

import pytest

from harness.api import ending, seconds
from harness.waiting import wait_until

THIRD_TIME_LUCKY = "echo out $MAYFLY_ATTEMPT; echo err $MAYFLY_ATTEMPT >&2; [ $MAYFLY_ATTEMPT = 3 ]"
SECOND_TIME_LUCKY = "[ $MAYFLY_ATTEMPT = 2 ]"
TIDIES_UP = "trap 'sleep 0.3; echo bye; echo saved > out/f; exit 0' TERM; echo up; sleep 60 & wait"


@contextlib.contextmanager
def running(cli, job_id, script, on_interrupt=signal.SIG_DFL):
    """`mayfly run`, once the script has printed "up"."""

    def set_signal():
        signal.signal(signal.SIGINT, on_interrupt)

    with cli.start("run", "--id", job_id, "sh", "-c", script, preexec_fn=set_signal) as child:
        assert child.stdout.readline() == b"up\n"
        yield child


def table(text):
    heading, *rows = (re.split(r"  +", line) for line in text.splitlines())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_run_shows_every_attempt_in_order(cli):
    script = "echo out $MAYFLY_ATTEMPT; echo err $MAYFLY_ATTEMPT >&2; exit $((4 + MAYFLY_ATTEMPT))"
    outcome = cli("run", "--attempts", "2", "sh", "-c", script).expect(6)
    assert outcome.out == "out 1\nout 2\n"
    assert re.fullmatch(
        r"err 1\nmayfly: attempt 1 failed \(exit 5\).*\nmayfly: attempt 2 has started\nerr 2\n",
        outcome.err,
    )


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        (["--priority", "high", "--delay", "1h"], {"priority": "high", "delay": "1h"}),
        (
            ["--run-at", "2099-01-01T02:00:00+02:00", "--expires", "5m", "--at-most-once"],
            {"run_at": "2099-01-01T00:00:00Z", "expires": "5m", "at_most_once": True},
        ),
    ],
    ids=["priority", "run_at"],
)
def test_runs_options_are_the_jobs_fields(cli, api, tag, options, fields):
    with cli.start("run", "--id", tag, *options, "true") as child:
        wait_until(lambda: api.get(f"/v1/jobs/{tag}").status == 200, "the job to be sent")
        # Only the same document is taken as a repeat.
        api.post("/v1/jobs", {"id": tag, "command": ["true"], **fields}).expect(200)
        assert re.search(rf"due +{api.job(tag)['due_at']}", cli("status", tag).expect(0).out)
        child.terminate()
        assert child.wait(30) == 130
        assert child.stderr.read().endswith(b"mayfly: job cancelled\n")
    assert ending(api.job(tag)) == ("cancelled", None, 0)


def test_logs_follow_attempts_and_status_lists_them(cli, api, tag):
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    script = f"echo 1{'0' * 30} > result.json; {THIRD_TIME_LUCKY}"
    job = api.submit(
        f"[ $MAYFLY_ATTEMPT != 1 ] || sleep 2; {script}", queue=tag, retry={"backoff": "10ms"}
    )
    with cli.start("logs", "-f", job) as child:
        api.post(f"/v1/queues/{tag}/resume").expect(200)
        stdout, stderr = child.communicate(timeout=30)
    assert (child.returncode, stdout) == (0, b"out 1\nout 2\nout 3\n")
    assert b"attempt 3 has started\nerr 3\n" in stderr

    assert cli("logs", job).expect(0).out == "out 3\n"
    second = cli("logs", "-f", "--attempt", "2", job).expect(0)
    assert (second.out, second.err) == ("out 2\n", "err 2\n")
    piece = cli("logs", "--json", "--attempt", "1", "--stream", "stderr", job).expect(0).json()
    assert (piece["attempt"], base64.b64decode(piece["base64"])) == (1, b"err 1\n")
    assert "attempt" in cli("logs", "--attempt", "4", job).expect(1).err
    assert re.findall(r"attempt (\d) (.*)", cli("status", job).expect(0).out) == [
        ("1", "failed (exit 1)"),
        ("2", "failed (exit 1)"),
    ]


def test_a_job_that_is_cancelled_between_attempts_keeps_its_log(cli, api):
    job = api.submit("echo first; exit 3", retry={"backoff": "1h", "max_backoff": "1h"})
    wait_until(lambda: api.attempts(job), "the first attempt to end")
    assert seconds(api.job(job)["due_at"]) > time.time()
    assert "cancelled" in cli("cancel", job).expect(0).out
    assert cli("logs", "-f", job).expect(0).out == "first\n"
    assert "attempt 1 failed (exit 3)" in cli("status", job).expect(0).out
    cli("wait", job).expect(130)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_run_which_sees_the_job_out(cli, api, tag, number):
    with running(cli, tag, TIDIES_UP) as child:
        child.send_signal(number)
        stdout, stderr = child.communicate(timeout=30)
    assert (child.returncode, stdout) == (130, b"bye\n")
    assert f"cancelling job {tag}" in stderr.decode()
    assert api.job(tag)["state"] == "cancelled"
    assert (cli.folder / "out/f").read_text() == "saved\n"


def test_a_second_interrupt_leaves_at_once(cli, api, tag):
    with running(cli, tag, "trap 'echo no' TERM; echo up; sleep 60; sleep 60") as child:
        child.send_signal(signal.SIGINT)
        assert b"cancelling" in child.stderr.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == -signal.SIGINT
    assert api.job(tag)["state"] == "running"
    api.cancel(tag)


def test_an_interrupt_that_also_ends_the_reader_still_cancels(cli, api, tag):
    with running(cli, tag, "echo up; while seq 50000; do sleep 0.01; done") as child:
        child.send_signal(signal.SIGINT)
        child.stdout.close()
        assert child.wait(30) == -signal.SIGPIPE
    assert api.wait(tag, "20s")["state"] == "cancelled"


def test_a_run_in_the_background_ignores_interrupts(cli, tag):
    with running(cli, tag, "echo up; sleep 0.5", signal.SIG_IGN) as child:
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 0


def test_a_run_ends_when_someone_else_cancels(cli, tag):
    with running(cli, tag, TIDIES_UP) as child:
        assert cli("cancel", "--wait", "--json", tag).expect(0).json()["state"] == "cancelled"
        stdout, stderr = child.communicate(timeout=30)
    assert (child.returncode, stdout) == (130, b"bye\n")
    assert b"job cancelled" in stderr


def test_retry_takes_one_job(cli, api):
    job = api.run("exit $((MAYFLY_ATTEMPT == 3 ? 0 : 9))")["id"]
    assert "takes no filter" in cli("retry", "--queue", "default", job).expect(1).err
    assert cli("retry", "--wait", "--json", job).expect(9).json()["attempt"] == 2
    assert job in cli("retry", job).expect(0).out
    assert ending(api.wait(job)) == ("succeeded", None, 3)
    assert cli("retry", job).expect(1).err
    assert "no job or batch" in cli("retry", "absent").expect(1).err


def test_retry_takes_a_batchs_failures_or_a_filters(cli, api, tag):
    labelled = {"command": SECOND_TIME_LUCKY, "labels": {"tag": tag}}
    batch = api.submit_batch([labelled, {"command": SECOND_TIME_LUCKY}, {"command": "true"}])["id"]
    api.wait_batch(batch)
    assert cli("retry", "--label", f"tag={tag}").expect(0).out == "retried 1 job\n"
    assert api.wait_batch(batch)["counts"]["failed"] == 1
    assert cli("retry", "--wait", "--json", batch).expect(0).json()["counts"]["succeeded"] == 3


def test_cancel_goes_through_every_page(cli, api, tag):
    later = {"command": "true", "delay": "1h", "queue": tag}
    batch = api.submit_batch([later] * 1100)["id"]
    other = api.submit(**later)
    assert cli("cancel", "--json", batch).expect(0).json() == {"count": 1100}
    assert cli("wait", "--json", batch).expect(130).json()["counts"]["cancelled"] == 1100
    assert api.job(other)["state"] == "queued"
    assert cli("cancel", "--queue", tag, "--state", "queued").expect(0).out == "cancelled 1 job\n"


def test_a_queue_is_paused_shown_and_resumed(cli, api, tag):
    assert cli("queue", "pause", "--json", tag).expect(0).json()["paused"] is True
    job = api.submit("true", queue=tag)
    wait_until(lambda: api.queue(tag)["oldest_ms"] is not None, "the job to be read")
    (row,) = table(cli("queue", "show", tag).expect(0).out)
    assert re.fullmatch(r"\d+\.\ds", row.pop("OLDEST"))
    assert list(row.values()) == [tag, "paused", "1", "0", "0", "2"]
    assert tag in [row["QUEUE"] for row in table(cli("queue", "list").expect(0).out)]
    assert table(cli("queue", "resume", tag).expect(0).out)[0]["STATE"] == "active"
    assert api.wait(job)["state"] == "succeeded"


def test_fleet_shows_workers_and_queues(cli, api):
    api.run("true")
    shown = cli("fleet", "--json").expect(0).json()
    workers, queues = map(table, cli("fleet").expect(0).out.split("\n\n"))
    assert {row["WORKER"] for row in workers} == {worker["id"] for worker in shown["workers"]}
    assert [(row["CPU"], row["QUEUES"]) for row in workers] == [("2", "(all)")] * 2
    assert re.fullmatch(r"\S+ of 4(\.0)?GiB", workers[0]["FREE MEMORY"])
    assert "default" in {row["QUEUE"] for row in queues} & {q["name"] for q in shown["queues"]}


def test_a_long_listing_is_printed_whole_in_either_form(cli, api, tag):
    api.post(f"/v1/queues/{tag}/pause").expect(200)
    batch = api.submit_batch([{"command": "true", "queue": tag}] * 4000)
    newest_first = [job["id"] for job in reversed(batch["jobs"])]
    for limit, wanted in [("0", newest_first), ("2001", newest_first[:2001])]:
        listing = ["jobs", "--queue", tag, "--limit", limit]
        assert [job["id"] for job in cli(*listing, "--json").expect(0).json()["jobs"]] == wanted
        assert [row.split()[0] for row in cli(*listing).out.splitlines()] == ["ID", *wanted]
    cli("cancel", batch["id"]).expect(0)
