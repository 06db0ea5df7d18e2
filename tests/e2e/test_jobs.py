"""What a job can do, and how each way of ending is reported."""

import json
import time

import jsonschema
import pytest

from services.paths import ROOT


def test_a_result_has_everything_and_matches_its_schema(api):
    result = api.run(
        "echo out; echo err >&2; echo '{\"n\": 12345678901234567890}' > result.json; echo x >out/f",
        labels={"team": "é"},
        queue="art",
    )
    jsonschema.validate(result, json.loads((ROOT / "schemas/result.schema.json").read_text()))
    assert (result["state"], result["reason"], result["exit_code"]) == ("succeeded", None, 0)
    assert (result["stdout"], result["stderr"]) == ("out\n", "err\n")
    assert result["result"] == {"n": 12345678901234567890}
    assert (result["attempt"], result["queue"], result["labels"]) == (1, "art", {"team": "é"})
    assert [(o["path"], o["size"]) for o in result["outputs"]] == [("f", 2)]
    assert result["created_at"] <= result["started_at"] <= result["finished_at"]
    assert result["usage"]["peak_memory_bytes"] > 0


def test_a_list_is_run_as_it_is_and_text_goes_to_a_shell(api):
    assert api.run(["echo", "$HOME; ls", "*"])["stdout"] == "$HOME; ls *\n"
    assert api.run("echo $HOME; pwd; id -un")["stdout"] == "/home/user\n/job\nuser\n"


def test_the_environment_is_the_jobs_and_none_of_the_workers(api):
    result = api.run(["env"], env={"A": "1 2", "HOME": "/tmp"})
    variables = dict(line.split("=", 1) for line in result["stdout"].splitlines())
    assert variables.pop("PATH").endswith(":/bin")
    assert variables == {
        "A": "1 2",
        "HOME": "/tmp",
        "USER": "user",
        "LANG": "C.UTF-8",
        "MAYFLY_JOB_ID": result["id"],
        "MAYFLY_ATTEMPT": "1",
        "MAYFLY_PROGRESS": "/dev/progress",
    }


def test_the_base_template_has_its_tools(api):
    script = "bash -c true && python3 -c 'import ssl' && curl -V && git --version"
    assert api.run(f"{script} && test -s /etc/ssl/certs/ca-certificates.crt")["exit_code"] == 0


def test_stdin_is_text_or_a_blob_or_empty(api):
    assert api.run(["cat"], stdin="a\0é")["logs"]["stdout"]["size"] == 4
    assert api.run(["cat"])["stdout"] == ""
    blob = api.put_blob(bytes(3 << 20))
    assert api.run(["wc", "-c"], stdin={"blob": blob})["stdout"] == f"{3 << 20}\n"
    assert api.run(["true"], stdin={"blob": blob})["state"] == "succeeded"


HOG = "python3 -c 'x = bytearray(200 << 20)'"


@pytest.mark.parametrize(
    ("command", "limits", "reason", "exit_code", "words"),
    [
        ("exit 3", {}, "exit", 3, "status 3"),
        ("kill -SEGV $$", {}, "signal", None, "signal 11"),
        ("kill -KILL $$", {}, "signal", None, "signal 9"),
        (["no-such-program"], {}, "start_failed", None, "no-such-program: No such file"),
        (["/etc/passwd"], {}, "start_failed", None, "Permission denied"),
        (f"{HOG}; exit 0", {"memory": "64MiB"}, "out_of_memory", None, "limits.memory"),
        ("echo '{' > result.json", {}, "output_failed", 0, "result.json: line 2"),
        ("seq 99999 > result.json", {}, "output_failed", 0, "larger than 64KiB"),
    ],
)
def test_a_failure_says_why(api, command, limits, reason, exit_code, words):
    result = api.run(command, limits=limits)
    assert (result["state"], result["reason"], result["exit_code"]) == ("failed", reason, exit_code)
    assert words in result["message"]


def test_a_job_that_fails_keeps_its_output(api):
    result = api.run("echo so far; echo part > out/f; sleep 60", limits={"timeout": "1s"})
    assert (result["reason"], result["stdout"]) == ("timeout", "so far\n")
    assert api.output(result["id"], "f") == b"part\n"


def test_a_wait_that_runs_out_gives_the_job_as_it_stands(api):
    started = time.monotonic()
    job = api.post("/v1/jobs", {"command": "sleep 2"}, wait="300ms").expect(201).json()
    assert time.monotonic() - started >= 0.29
    assert job["state"] in ("queued", "running")
    assert api.wait(job["id"])["state"] == "succeeded"
