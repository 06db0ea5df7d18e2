"""The life of a live sandbox: placing, lifetimes, pauses, and what becomes of it when things die."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.waiting import wait_until

SMALL = {"memory": "64MiB", "disk": "64MiB"}


def wait_for_state(sandbox, state):
    return wait_until(
        lambda: (now := sandbox.status())["state"] == state and now, f"it to be {state}"
    )


def listed(api, **query):
    return [
        each["id"] for each in api.get("/v1/sandboxes", **query).expect(200).json()["sandboxes"]
    ]


def test_a_sandbox_runs_until_it_is_killed(api, make_sandbox):
    sandbox = make_sandbox(labels={"team": "a"}, env={"HIDDEN": "1"}, lifetime=None)
    made = sandbox.record
    assert (made["state"], made["template"], made["lifetime"]) == ("running", "base", "1m")
    assert made["labels"] == {"team": "a"}
    assert "env" not in made
    assert sandbox.call("GET", "/usage")["limits"]["memory_bytes"] == 512 << 20
    for _ in range(2):
        killed = sandbox.kill()
        assert (killed["state"], killed["reason"]) == ("ended", "killed")
    for route in ("pause", "resume", "snapshots"):
        assert "was killed" in api.post(f"{sandbox.path}/{route}").error(409)["message"]
