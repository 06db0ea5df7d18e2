"""What the Celery worker runs. The broker and the backend come from its command line."""

import base64
import functools
import http.client
import json
import os
import subprocess
import tempfile
import urllib.parse
from pathlib import Path
from typing import Any

from celery import Celery

app = Celery()
app.conf.task_acks_late = True

_SANDBOX = json.loads(os.environ["BENCH_SANDBOX"])


def run(command: list[str]) -> int:
    return subprocess.call([*_SANDBOX, *command])


def run_bare(command: list[str]) -> int:
    return subprocess.call(command)


def run_with_files(job: dict[str, Any]) -> int:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        out = Path(folder, "out")
        out.mkdir()
        Path(folder, "input").write_bytes(_transfer("GET", job["source"]))
        exit_code = run(["--bind", folder, "/job", "--chdir", "/job", *job["command"]])
        outputs = {
            each.name: base64.b64encode(each.read_bytes()).decode() for each in out.iterdir()
        }
        _transfer("PUT", job["target"], json.dumps(outputs).encode())
        return exit_code


@functools.cache
def _connection(address: str) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(address)


def _transfer(method: str, url: str, body: bytes | None = None) -> bytes:
    parts = urllib.parse.urlsplit(url)
    connection = _connection(parts.netloc)

    def send() -> http.client.HTTPResponse:
        connection.request(method, parts.path, body)
        return connection.getresponse()

    try:
        response = send()
    except ConnectionError:  # The store closes a connection that has been idle.
        connection.close()
        response = send()
    answer = response.read()
    if response.status != 200:
        raise OSError(f"{method} {url}: {response.status}")
    return answer


for task in (run, run_bare, run_with_files):
    app.task(name=task.__name__)(task)
