"""The examples do what examples/README.md says."""

import json
import os
import subprocess
import sys

from services.paths import ROOT

EXAMPLES = ROOT / "examples"


def test_word_count_turns_a_text_into_a_table(cli, tmp_path):
    folder = EXAMPLES / "word-count"
    inputs = ["-i", folder / "count_words.py", "-i", folder / "mayflies.txt"]
    command = ["python3", "count_words.py", "mayflies.txt", "out/words.csv"]
    cli("run", *inputs, "-o", "words", "--", *command).expect(0)
    assert (tmp_path / "words/words.csv").read_text().startswith("word,count\nriver,4\nmayfly,3\n")


def test_job_document_greets_each_name(cli, api):
    cli("submit", "--wait", EXAMPLES / "job.yaml").expect(0)
    [job] = api.get("/v1/jobs", label="example=greetings").json()["jobs"]
    assert api.job(job["id"])["result"] == {"greeted": 3}
    assert api.output(job["id"], "greetings.txt") == b"Hello, Ada\nHello, Edsger\nHello, Grace\n"


def test_batch_runs_each_line(cli, api):
    cli("submit", "--wait", EXAMPLES / "batch.jsonl").expect(0)
    jobs = api.get("/v1/jobs", label="example=factors").json()["jobs"]
    assert len(jobs) == 3
    assert b"600851475143: 71 839 1471 6857\n" in [api.logs(job["id"]) for job in jobs]


def test_sandbox_counts_words_and_gives_the_table_back(cli):
    box = cli("sandbox", "create", EXAMPLES / "sandbox.yaml").expect(0).out.strip()
    cli("sandbox", "cp", f"{EXAMPLES}/word-count/.", f"{box}:").expect(0)
    cli("sandbox", "exec", box, "python3", "count_words.py", "mayflies.txt", "words.csv").expect(0)
    assert cli("sandbox", "cp", f"{box}:words.csv", "-").out.startswith("word,count\nriver,4\n")
    cli("sandbox", "kill", box).expect(0)


def test_kafka_client_prints_its_jobs_result(fleet):
    program = [sys.executable, EXAMPLES / "kafka_client.py"]
    printed = subprocess.check_output(program, env=os.environ | fleet.env, timeout=90)
    assert json.loads(printed)["stdout"] == "HELLO FROM KAFKA\n"
