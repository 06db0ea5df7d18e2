"""What the Celery worker runs. The broker and the backend come from its command line."""

import json
import os
import subprocess

from celery import Celery

app = Celery()
app.conf.task_acks_late = True

_SANDBOX = json.loads(os.environ["BENCH_SANDBOX"])


def run(command: list[str]) -> int:
    return subprocess.call([*_SANDBOX, *command])


app.task(name="run")(run)
