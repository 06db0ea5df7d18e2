"""`mayfly submit` with batches: streaming, bad lines, interruptions and quotas."""

import json
import random
import subprocess

import pytest

from harness.terminal import Terminal
from harness.waiting import wait_until


def lines(names, **fields):
    return b"".join(
        json.dumps({"command": ["echo", str(name)], **fields}).encode() + b"\n" for name in names
    )


def batch_of(api, batch_id):
    return api.get(f"/v1/batches/{batch_id}").expect(200).json()


def wait_for_total(api, batch_id, total):
    wait_until(lambda: batch_of(api, batch_id)["total"] == total, f"{total} jobs")


def printed(api, batch_id):
    api.wait_batch(batch_id)
    jobs = api.get("/v1/jobs", batch=batch_id).json()["jobs"]
    return sorted(api.job(job["id"])["stdout"].strip() for job in jobs)


def feed(child, text):
    child.stdin.write(text)
    child.stdin.flush()


def first_line(child):
    return child.stdout.readline().decode().strip()


def test_a_files_bad_lines_are_all_named_and_nothing_is_sent(bare_cli, tmp_path):
    good = lines("a")
    bad = [b'{"command": "ls",\n', b'{"comand": "ls"}\r\n', b'{"command": "caf\xe9"}\r', b"[1]"]
    (tmp_path / "jobs").write_bytes(bad[0] + good + bad[1] + b"\n" + bad[2] + good + bad[3])
    assert [line.split(";")[0] for line in bare_cli("submit", "jobs").expect(1).err.split("\n")][
        1:
    ] == [
        "mayfly: jobs: line 3: comand: unknown field",
        "mayfly: jobs: line 5: not UTF-8 text",
        'mayfly: jobs: line 7: a job must be a mapping of fields, such as {"command": "ls"}, '
        "not a list",
        "mayfly: jobs: nothing was submitted",
        "",
    ]


def test_an_id_is_known_again_after_many_others(bare_cli, tmp_path):
    ids = [*range(5000), *random.Random(1).sample(range(5000), 50)]
    (tmp_path / "a.jsonl").write_text("".join(f'{{"id":"j{n}","command":"ls"}}\n' for n in ids))
    assert bare_cli("submit", "a.jsonl").expect(1).err.splitlines()[:-1] == [
        f'mayfly: a.jsonl: line {line}: id: "j{n}" is already the id of the job at line {n + 1}'
        for line, n in enumerate(ids[5000:], 5001)
    ]


def test_an_endless_line_is_refused(bare_cli):
    assert "larger than 64MiB" in bare_cli("submit", "/dev/zero").expect(1).err


def test_a_pipe_that_was_killed_is_continued_by_the_same_command(cli, api):
    with cli.start("submit", "-", stdin=subprocess.PIPE) as child:
        feed(child, lines("aab"))
        batch_id = first_line(child)
        wait_until(lambda: batch_of(api, batch_id)["counts"]["succeeded"] == 3, "the first jobs")
        assert batch_of(api, batch_id)["state"] == "running"
    assert "still being submitted" in cli("wait", "--timeout", "1ms", batch_id).expect(124).err

    other = cli("submit", "-", stdin=lines("xyz")).expect(0)
    assert other.out.strip() != batch_id
    respelled = b'{ "command" : [ "echo", "b" ] }\r\n'
    again = cli("submit", "-", stdin=lines("ca") + respelled + lines("aa")).expect(0)
    assert again.out.strip() == batch_id
    assert f"continuing batch {batch_id}" in again.err
    assert printed(api, batch_id) == list("aaabc")

    on_purpose = cli("submit", "-", stdin=lines("aab")).expect(0).out.strip()
    assert on_purpose != batch_id
    assert printed(api, on_purpose) == list("aab")


def test_a_pipes_good_lines_run_and_mending_the_rest_adds_only_those(cli, api):
    huge = lines("d", limits={"memory": "900GiB"})
    broken = lines("a") + b"oops\n" + lines("c") + huge + lines("e")
    first = cli("submit", "--json", "-", stdin=broken).expect(1)
    assert "standard input: line 2: not valid JSON" in first.err
    assert "standard input: line 4: limits.memory: " in first.err
    assert [job["line"] for job in first.json()["jobs"]] == [1, 3, 5]
    batch_id = first.json()["id"]
    assert printed(api, batch_id) == list("ace")
    assert cli("submit", "-", stdin=lines("abcde")).expect(0).out.strip() == batch_id
    assert printed(api, batch_id) == list("abcde")


def test_a_submit_that_was_interrupted_while_it_waited_is_continued(cli, api, tag):
    (cli.folder / "a.jsonl").write_bytes(lines("ab", delay="1h", labels={"t": tag}))

    def count():
        return len(api.get("/v1/jobs", label=f"t={tag}").json()["jobs"])

    with Terminal() as terminal, cli.start("submit", "-w", "a.jsonl", stderr=terminal.fd):
        terminal.wait_for(b"] 0 of 2 done")
    cli("submit", "--new", "a.jsonl").expect(0)
    assert count() == 4
    assert "continuing batch" in cli("submit", "a.jsonl").expect(0).err
    assert count() == 4
    cli("cancel", "--label", f"t={tag}").expect(0)


def test_cancelling_a_batch_stops_its_submit(cli, api):
    with cli.start("submit", "-", stdin=subprocess.PIPE) as child:
        feed(child, lines("ab", delay="1h"))
        batch_id = first_line(child)
        wait_for_total(api, batch_id, 2)
        assert cli("cancel", batch_id).expect(0).out == "cancelled 2 jobs\n"
        feed(child, lines("c"))
        assert child.wait(30) == 1
        assert b"has been cancelled" in child.stderr.read()
    assert (batch_of(api, batch_id)["state"], batch_of(api, batch_id)["total"]) == ("cancelled", 2)
    afresh = cli("submit", "-", stdin=lines("ab", delay="1h")).expect(0).out.strip()
    assert cli("cancel", afresh).expect(0).out == "cancelled 2 jobs\n"


@pytest.fixture
def tight(api):
    """A project that may have three jobs waiting."""
    return api.apply_project("tight", quotas={"waiting": 3})


def test_a_file_waits_for_its_quota_and_is_continued_after_it_was_edited(cli, tight, tmp_path):
    cli = cli.with_env(MAYFLY_PROJECT="tight")
    tight.post("/v1/queues/default/pause").expect(200)
    (tmp_path / "a.jsonl").write_bytes(lines([0, 1, 1, *range(2, 10)]))
    with Terminal() as terminal, cli.start("submit", "a.jsonl", stderr=terminal.fd) as child:
        batch_id = first_line(child)
        terminal.wait_for(b"quotas.waiting")
        terminal.wait_for(b"submitting a.jsonl: [===         ] 3 of 11 jobs")
    tight.post("/v1/queues/default/resume").expect(200)

    edited = [*range(11, 0, -1), 1, 0]
    (tmp_path / "a.jsonl").write_bytes(lines(edited))
    batch = cli("submit", "--wait", "--json", "a.jsonl").expect(0).json()
    assert (batch["id"], batch["intake"]) == (batch_id, "closed")
    assert printed(tight, batch_id) == sorted(map(str, edited))


def test_a_bookmark_and_an_intake_belong_to_their_project(api, tight, tag):
    api.put(f"/v1/batches/{tag}", {"intake": "open", "source": tag, "sample": "s"}).expect(200)
    assert api.get("/v1/batches", source=tag).json() == {"batches": [{"id": tag, "sample": "s"}]}
    assert tight.get("/v1/batches", source=tag).json() == {"batches": []}
    tight.put(f"/v1/batches/{tag}", {"intake": "stopped"}).expect(404)
    assert batch_of(api, tag)["intake"] == "open"
    assert api.put(f"/v1/batches/{tag}", {"intake": "ajar"}).error(400)["field"] == "intake"


@pytest.mark.parametrize(("before", "refused", "after"), [(1, 3, 0), (0, 70, 2), (2, 101, 0)])
def test_mending_what_the_server_refused_runs_no_other_job_twice(cli, tag, before, refused, after):
    def submit(**fields):
        text = (
            lines(f"{tag}-a{n}" for n in range(before))
            + lines((f"{tag}-b{n}" for n in range(refused)), delay="1h", **fields)
            + lines(f"{tag}-c{n}" for n in range(after))
        )
        (cli.folder / "jobs.jsonl").write_bytes(text)
        return cli("submit", "jobs.jsonl")

    first = submit(template="no-such").expect(1).out
    again = submit().expect(0).out
    cli("cancel", again.strip()).expect()
    assert again == first
