"""The client commands, as a person at a shell uses them."""

import base64
import contextlib
import json
import os
import pty
import random
import signal
import subprocess
import time

import pytest

from services.ports import free_port

NOISE = random.Random(7).randbytes(300_000)
ECHO_LINE = b'{"command": "echo hi"}'


def submit(cli, text, *options, name="job.yaml"):
    (cli.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return cli("submit", *options, name)


def json_lines(jobs):
    return "".join(json.dumps(job) + "\n" for job in jobs)


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def listed(cli, *options):
    return [job["id"] for job in cli("jobs", "--json", *options).expect(0).json()["jobs"]]


def test_version_and_help_need_no_server(bare_cli):
    assert bare_cli("--version").expect(0).out == "mayfly 0.1.0\n"
    assert "submit" in bare_cli("--help").expect(0).out
    assert "--memory SIZE" in bare_cli("help", "run").expect(0).out


@pytest.mark.parametrize(
    "command",
    [
        *("run", "submit", "jobs", "status", "logs", "wait", "get", "cancel", "retry", "fleet"),
        *("queue list", "project apply", "key create", "secret list"),
    ],
)
def test_every_client_command_has_json(bare_cli, command):
    assert "--json" in bare_cli(*command.split(), "--help").expect(0).out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["staus", "x"], 'did you mean "status"?'),
        (["run", "--memroy=1g", "true"], "did you mean --memory?"),
        (["run"], "run needs -- COMMAND"),
        (["status", "a", "b"], 'unexpected argument "b"'),
        (["run", "--memory", "lots", "true"], "--memory: "),
        (["run", "--label", "plain", "true"], "write plain=VALUE"),
        (["run", "-i", "a/x", "-i", "b/x", "true"], "two inputs would be /job/x"),
        (["run", "-i", "../up=x", "true"], "is not a relative path"),
        (["run", "--attempts", "0", "true"], "--attempts: "),
        (["run", "--run-at", "noon", "true"], "--run-at: "),
        (["logs", "--attempt", "0", "x"], "--attempt must be"),
        (["cancel"], "cancel needs an ID, or --label"),
        (["retry", "--wait", "--queue", "q"], "--wait needs an ID"),
        (["queue", "puase", "q"], 'did you mean "pause"?'),
        (["queue", "pause"], "queue pause needs NAME"),
        (["queue", "list", "q"], 'unexpected argument "q"'),
        (["queue", "show", "../jobs"], "a queue's name"),
        (["wait", "--timeout", "soon", "x"], "--timeout: "),
    ],
)
def test_a_wrong_command_line_is_explained(bare_cli, arguments, complaint):
    assert complaint in bare_cli(*arguments).expect(2).err


def test_a_server_that_is_not_there_is_named_quickly(bare_cli):
    url = f"http://127.0.0.1:{free_port()}"
    assert url in bare_cli.at(url, "key")("run", "true", timeout_s=15).expect(125).err


def test_a_wrong_key_names_the_variable(cli):
    assert "MAYFLY_API_KEY" in cli.with_env(MAYFLY_API_KEY="wrong")("jobs").expect(1).err


@pytest.mark.parametrize("pause", ["0", "0.5"], ids=["quick", "followed"])
def test_run_keeps_the_streams_apart_and_exact(cli, pause):
    script = rf"printf 'a\000\377\r\n'; sleep {pause}; printf 'b\303' >&2; printf end"
    outcome = cli("run", "--", "sh", "-c", script).expect(0)
    assert (outcome.stdout, outcome.stderr) == (b"a\0\xff\r\nend", b"b\xc3")


def test_run_shows_output_before_the_job_ends(cli):
    with cli.start("run", "--", "sh", "-c", "echo one; echo two >&2; sleep 4") as child:
        assert (child.stdout.readline(), child.stderr.readline()) == (b"one\n", b"two\n")
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(1)
        assert child.wait(30) == 0


def test_run_leaves_the_commands_own_options_alone(cli):
    assert cli("run", "echo", "--json", "--", "-e").expect(0).out == "--json -- -e\n"
    assert cli("run", "--", "echo", "--json", "--", "é").expect(0).out == "--json -- é\n"


@pytest.mark.parametrize(
    "content",
    [b"", "grüß\r\n".encode(), b"\0\xff", b"\1" * 65536, b"x" * 65537, NOISE],
    ids=["empty", "text", "binary", "largest inline", "smallest blob", "large"],
)
def test_run_pipes_stdin(cli, content):
    assert cli("run", "cat", stdin=content).expect(0).stdout == content


def test_run_does_not_wait_for_stdin_with_n(cli):
    with cli.start("run", "-n", "cat", stdin=subprocess.PIPE) as child:
        assert child.wait(30) == 0


def test_run_does_not_read_a_terminal(cli):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal, cli.start("run", "cat", stdin=terminal) as child:
        assert child.wait(30) == 0


def test_run_sets_variables_labels_and_the_id(cli, api, tag):
    options = ["-e", "A=1=2", "-e", "B", "--label", "k=v", "--id", tag, "--queue", "cli"]
    outcome = cli.with_env(B="passed")("run", *options, "sh", "-c", "echo $A $B")
    assert outcome.expect(0).out == "1=2 passed\n"
    assert (api.job(tag)["labels"], api.job(tag)["queue"]) == ({"k": "v"}, "cli")


def test_run_with_the_same_id_runs_once(cli, tag):
    command = ["run", "--id", tag, "cat", "/proc/sys/kernel/random/uuid"]
    assert cli(*command).expect(0).out == cli(*command).expect(0).out
    assert tag in cli("run", "--id", tag, "true").expect(125).err


def test_run_takes_files_and_keeps_the_executable_bit(cli, tmp_path):
    (tmp_path / "noise").write_bytes(NOISE)
    (tmp_path / "show").write_text("#!/bin/sh\ntest ! -x data/in && cat data/in\n")
    (tmp_path / "show").chmod(0o755)
    outcome = cli("run", "-i", tmp_path / "show", "-i", "data/in=noise", "./show")
    assert outcome.expect(0).stdout == NOISE


def test_a_folder_makes_the_round_trip(cli, tmp_path):
    source = tmp_path / "project"
    (source / "deep/empty").mkdir(parents=True)
    for name in [".hidden", "a b%20#?.txt", "deep/größe", "deep/" + "n" * 200, *"12345678"]:
        (source / name).write_text(name)
    (source / "noise").write_bytes(NOISE)
    (source / "nothing").touch(0o755)
    (source / "link").symlink_to("noise")
    script = "test -d project/deep/empty -a -L project/link && cp -RL project/. out"
    cli("run", "-i", "project/", "-o", "a/copy", "sh", "-c", script).expect(0)
    assert tree(tmp_path / "a/copy") == tree(source)
    assert os.access(tmp_path / "a/copy/nothing", os.X_OK)
    assert not os.access(tmp_path / "a/copy/noise", os.X_OK)


def test_run_names_a_missing_input(cli):
    assert "absent.txt: No such file" in cli("run", "-i", "absent.txt", "true").expect(125).err


def test_run_makes_no_folder_without_outputs(cli, tmp_path):
    outcome = cli("run", "true").expect(0)
    assert (outcome.stdout, outcome.stderr) == (b"", b"")
    assert not (tmp_path / "out").exists()


def test_run_fetches_a_failed_jobs_outputs(cli, tmp_path):
    cli("run", "sh", "-c", "echo half > 'out/a b%#?'; exit 3").expect(3)
    assert tree(tmp_path / "out") == {"a b%#?": b"half\n"}


def test_outputs_do_not_pass_through_a_link(cli, tmp_path):
    for name in ["out", "elsewhere"]:
        (tmp_path / name).mkdir()
    (tmp_path / "out/sub").symlink_to("../elsewhere")
    outcome = cli("run", "sh", "-c", "mkdir out/sub; echo x > out/sub/file").expect(125)
    assert "links are not followed" in outcome.err
    assert tree(tmp_path / "elsewhere") == {}


def test_an_output_that_cannot_be_saved_leaves_nothing_behind(cli, tmp_path):
    (tmp_path / "out/taken").mkdir(parents=True)
    assert "fetch taken" in cli("run", "sh", "-c", "echo x > out/taken").expect(125).err
    assert tree(tmp_path / "out") == {}


@pytest.mark.parametrize(
    ("arguments", "status", "note"),
    [
        (["sh", "-c", "kill -TERM $$"], 143, "signal 15"),
        (["--timeout", "300ms", "sleep", "30"], 124, "limits.timeout"),
        (["--memory", "32MiB", "python3", "-c", "b'x' * 2**28"], 137, "limits.memory"),
        (["no-such-program"], 127, "no-such-program"),
        (["/etc/passwd"], 126, "/etc/passwd"),
    ],
    ids=["signal", "timeout", "memory", "missing", "not executable"],
)
def test_run_reports_how_a_job_ended(cli, arguments, status, note):
    assert note in cli("run", *arguments).expect(status).err


def test_run_adds_nothing_to_a_plain_failure(cli):
    assert cli("run", "sh", "-c", "echo bad >&2; exit 42").expect(42).err == "bad\n"


def test_json_keeps_a_results_numbers_exact(cli, tag):
    value = '{"n": 123456789012345678901234567890, "result": "},\\""}'
    script = f"echo hi; printf %s '{value}' > result.json"
    job = cli("run", "--json", "--id", tag, "-l", "result=x", "sh", "-c", script).expect(0).json()
    assert (job["stdout"], job["result"]) == ("hi\n", json.loads(value))
    assert value in cli("status", tag).expect(0).out


def test_run_ends_quietly_when_its_reader_goes(cli):
    with cli.start("run", "seq", "1000000") as child:
        assert child.stdout.readline() == b"1\n"
        child.stdout.close()
        assert child.wait(30) == -signal.SIGPIPE
        assert child.stderr.read() == b""


def test_a_slow_upload_shows_progress_on_a_terminal(cli):
    ours, theirs = pty.openpty()
    with cli.start("run", "wc", "-c", stdin=subprocess.PIPE, stderr=theirs) as child:
        os.close(theirs)
        child.stdin.write(NOISE)
        time.sleep(1)
        assert child.communicate(NOISE, 30)[0] == b"600000\n"
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while piece := terminal.read(4096):
            shown += piece
    assert b"uploading stdin" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_submit_prints_an_id_that_the_other_commands_take(cli, tmp_path):
    job = (
        "command: echo $N; echo oops >&2; echo file > out/f\nenv: {N: 010}\nlimits: {processes: 9}"
    )
    job_id = submit(cli, job).expect(0).out.strip()
    assert "succeeded" in cli("wait", job_id).expect(0).out
    assert cli("status", "--json", job_id).expect(0).json()["stdout"] == "010\n"
    logs = cli("logs", job_id).expect(0)
    assert (logs.out, logs.err) == ("010\n", "oops\n")
    assert cli("logs", "--stream", "stderr", job_id).expect(0).out == "oops\n"
    assert cli("get", job_id).expect(0).out == "out/f\n"
    assert tree(tmp_path / "out") == {"f": b"file\n"}


def test_submit_waits_and_exits_with_the_jobs_status(cli):
    outcome = cli("submit", "--wait", "--json", "-", stdin=b'{"command": "exit 7"}')
    assert outcome.expect(7).json()["exit_code"] == 7


@pytest.mark.parametrize(
    ("name", "text", "total"),
    [
        ("a.jsonl", ECHO_LINE, 1),
        ("a.jsonl", b"\xef\xbb\xbf" + ECHO_LINE + b"\r\n \r\n\r\n" + ECHO_LINE, 2),
        ("a.txt", b"\n" + ECHO_LINE + b"\n" + ECHO_LINE + b"\n\n", 2),
        ("a.json", b"[\n\t" + ECHO_LINE + b",\n\t" + ECHO_LINE + b"\n]", 2),
        ("a.jsonl", b"[\n" + ECHO_LINE + b"\n]", 1),
        ("a.yaml", b"\xef\xbb\xbf- command: echo hi\r\n- command: [echo, hi]", 2),
    ],
)
def test_submit_reads_batches_as_people_save_them(cli, name, text, total):
    batch = submit(cli, text, "--wait", "--json", name=name).expect(0).json()
    assert batch["counts"]["succeeded"] == batch["total"] == total


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        (
            "a.yaml",
            "command: ls\nlimits:\n  memroy: 1g\n",
            'a.yaml: line 3: limits.memroy: unknown field; did you mean "memory"?',
        ),
        ("a.json", '{\n\t"command": "ls",\n\t"env": {"N": 1}\n}', "a.json: line 3: env.N: must be"),
        ("a.yaml", "- command: ls\n- command: ls\n  lables: {}", "a.yaml: line 3: lables: unknown"),
        ("a.jsonl", '{"command": "ls"}\n\n{"comand": "ls"}', "a.jsonl: line 3: comand: unknown"),
        ("a.jsonl", '{"command": "ls"}\n{"command": "ls"', "a.jsonl: line 2: not valid JSON"),
        ("a.jsonl", '{"id": "a", "command": "ls"}\n' * 2, 'line 2: id: "a" is already the id'),
        ("a.jsonl", ECHO_LINE.decode().encode("utf-16"), "save the file as UTF-8"),
        ("a.yaml", "# nothing yet\n", "a.yaml: holds no job"),
    ],
)
def test_submit_names_a_files_mistake(bare_cli, name, text, complaint):
    assert complaint in submit(bare_cli, text, name=name).expect(1).err


def test_a_mistake_late_in_a_long_batch_submits_nothing(cli, tag):
    text = json_lines([{"command": "true"}] * 10_500 + [{"command": 5}])
    assert "line 10501" in submit(cli, text, "--batch", tag, name="a.jsonl").expect(1).err
    assert "no job or batch" in cli("status", tag).expect(1).err


def test_a_batch_beyond_one_request_is_still_one_batch(cli):
    jobs = [{"command": "wc -c", "stdin": "x" * 900_000}] * 20
    batch = submit(cli, json_lines(jobs), "--json", name="a.jsonl").expect(0).json()
    assert cli("wait", "--json", batch["id"]).expect(0).json()["total"] == len(batch["jobs"]) == 20
    assert cli("logs", batch["jobs"][-1]["id"]).expect(0).out == "900000\n"


def test_a_named_batch_can_be_sent_again(cli, tag):
    text = json_lines({"command": f"echo {n} > out/n; exit {n}"} for n in range(2))
    for _ in range(2):
        batch = submit(cli, text, "--batch", tag, "--wait", "--json", name="a.jsonl").expect(1)
        assert (batch.json()["total"], batch.json()["counts"]["failed"]) == (2, 1)
    assert len(cli("get", "--json", tag).expect(0).json()["files"]) == 2
    jobs = submit(cli, text, "--batch", tag, "--json", name="a.jsonl").expect(0).json()["jobs"]
    assert tree(cli.folder / "out") == {f"{job['id']}/n": b"%d\n" % n for n, job in enumerate(jobs)}
    assert f"mayfly jobs --batch {tag}" in cli("logs", tag).expect(1).err


def test_the_servers_refusal_of_a_job_names_its_line(cli, api, tag):
    api.submit("true", id=tag)
    text = json_lines([{"command": "true"}, {"id": tag, "command": "false"}])
    assert "a.jsonl: line 2: " in submit(cli, text, name="a.jsonl").expect(1).err


def test_an_unfinished_job_can_be_followed_but_not_fetched(cli, api):
    job_id = api.submit("echo one; sleep 3; echo two")
    assert "has not finished" in cli("wait", "--timeout", "100ms", job_id).expect(124).err
    assert f"mayfly wait {job_id}" in cli("get", job_id).expect(1).err
    assert cli("logs", "-f", job_id).expect(0).out == "one\ntwo\n"


def test_logs_as_json_hold_the_exact_bytes(cli, api):
    job = api.run(r"printf '\377\000'")
    piece = cli("logs", "--json", job["id"]).expect(0).json()
    assert (piece["stream"], base64.b64decode(piece["base64"])) == ("stdout", b"\xff\0")


def test_get_fetches_only_the_paths_asked_for(cli, api, tmp_path):
    job = api.run("cd out; mkdir a; touch a/1 ab c")
    cli("get", "-o", "some", job["id"], "a", "c").expect(0)
    assert tree(tmp_path / "some") == {"a/1": b"", "c": b""}
    assert 'no output "d"' in cli("get", job["id"], "d").expect(1).err


def test_jobs_filters_and_limits(cli, api, tag):
    labels = {"tag": tag, "odd": "a&b=c é"}
    good = api.run("true", labels=labels)["id"]
    bad = api.run("exit 3", labels={"tag": tag})["id"]
    mine = ["--label", f"tag={tag}"]
    assert listed(cli, *mine) == [bad, good]
    assert listed(cli, *mine, "--limit", "1") == [bad]
    assert listed(cli, *mine, "--state", "succeeded") == [good]
    assert listed(cli, *mine, "--label", "odd=a&b=c é") == [good]
    assert "failed (exit 3)" in cli("jobs", *mine).expect(0).out


def test_users_text_cannot_steer_the_terminal(cli, api, tag):
    job = api.run(r"printf '\033[2J'", labels={"tag": tag, "note": "\x1b[31m\r\n\x9b\u202e"})
    table = cli("jobs", "--label", f"tag={tag}").expect(0).out
    assert len(table.splitlines()) == 2
    for shown in [table, cli("status", job["id"]).expect(0).out]:
        assert "?[31m" in shown
        assert shown.replace("\n", "").isprintable()
