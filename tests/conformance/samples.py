"""For each operation, a request that succeeds: it names things that exist, in the right state."""

import dataclasses
import functools
import urllib.parse
import uuid
from collections.abc import Callable

from harness.api import Api, Json
from harness.sandboxes import LiveSandbox
from harness.waiting import wait_until

JOB = {"command": "echo hello | tee out/file", "template": "base"}
FAILING = {"command": "false"}
SCHEDULE = {"cron": "0 0 1 1 *", "timezone": "UTC", "job": JOB}
SMALL = {"cpu": 0.5, "memory": "64MiB"}


@dataclasses.dataclass
class Sample:
    path: Json = dataclasses.field(default_factory=dict)
    query: Json = dataclasses.field(default_factory=dict)
    body: Json | str | None = None


def fresh() -> str:
    return "n" + uuid.uuid4().hex


class Things:
    """Those that requests use up or change are made anew for each."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self._sandbox: LiveSandbox | None = None
        self._terminal = ""

    def make(self, kind: str, **body: object) -> str:
        made = self.api.post(f"/v1/{kind}", body).expect(201).json()
        return str(made.get("name") or made["id"])

    @functools.cached_property
    def lasting(self) -> dict[str, str]:
        """An id for each kind, by its step in a route."""
        batch = self.api.submit_batch([JOB])
        self.api.wait_batch(batch["id"])
        return {
            "jobs": batch["jobs"][0]["id"],
            "links": batch["jobs"][0]["id"],
            "batches": batch["id"],
            "pipelines": self.pipeline(JOB),
            "schedules": self.make("schedules", name=fresh(), **SCHEDULE),
            "projects": self.make("projects", name=fresh()),
            "keys": self.make("keys"),
            "secrets": self.make("secrets", name=fresh(), value="v"),
            "templates": "base",
            "queues": self.api.post("/v1/queues/idle/pause").expect(200).json()["name"],
        }

    def pipeline(self, step: Json) -> str:
        made = self.api.post("/v1/pipelines", {"steps": {"a": step}}, wait="60s").expect(201)
        return str(made.json()["id"])

    def token(self, **order: object) -> Json:
        link = self.api.post(f"/v1/jobs/{self.lasting['jobs']}/links", order).expect(201).json()
        return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(link["url"]).query))

    @property
    def sandbox(self) -> LiveSandbox:
        """One that runs."""
        if not self._sandbox or self._sandbox.status()["state"] != "running":
            wait_until(self._is_idle, "the generated jobs to end", 300)
            self._sandbox = LiveSandbox(self.api, limits=SMALL, network="internet")
        return self._sandbox

    def _is_idle(self) -> bool:
        return not self.api.get("/v1/jobs", state="running").expect(200).json()["jobs"]

    def paused(self) -> Json:
        return {"id": self.sandbox.call("POST", "/pause")["id"]}

    def file(self) -> str:
        name = fresh()
        self.sandbox.call("PUT", f"/files?path={name}", b"hello")
        return name

    def ended_command(self) -> Json:
        return {"part": self.sandbox.run("echo hello")["id"]}

    def terminal(self) -> Json:
        """A command that runs until the next is asked for."""
        sandbox = self.sandbox
        if self._terminal:
            self.api.post(f"{self._terminal}/signal", {"signal": "KILL"})
        made = sandbox.call("POST", "/commands", {"command": "cat > /dev/null", "terminal": {}})
        self._terminal = f"{sandbox.path}/commands/{made['id']}"
        return {"part": made["id"]}

    def sample(self, operation_id: str, route: str) -> Sample:
        sample = SAMPLES.get(operation_id, lambda _: Sample())(self)
        if "{id}" in route and "id" not in sample.path:
            kind = route.split("/")[2]
            sample.path["id"] = self.sandbox.id if kind == "sandboxes" else self.lasting[kind]
        return sample


def _named(**body: object) -> Sample:
    return Sample(body={"name": fresh(), **body})


def _doomed(kind: str, **body: object) -> Callable[[Things], Sample]:
    return lambda things: Sample({"id": things.make(kind, name=fresh(), **body)})


SAMPLES: dict[str, Callable[[Things], Sample]] = {
    "submitJob": lambda _: Sample(body=JOB),
    "retryJob": lambda things: Sample({"id": things.api.run("false")["id"]}),
    "cancelJobs": lambda _: Sample(query={"queue": "idle"}),
    "retryJobs": lambda _: Sample(query={"queue": "idle"}),
    "submitBatch": lambda _: Sample(body={"jobs": [JOB]}),
    "changeBatch": lambda _: Sample({"id": fresh()}, body={"intake": "open"}),
    "downloadOutput": lambda _: Sample({"path": "file"}),
    "createLink": lambda _: Sample(body={"path": "file"}),
    "downloadSharedOutputs": lambda things: Sample(query=things.token()),
    "downloadSharedOutput": lambda things: Sample({"path": "file"}, things.token(path="file")),
    "submitPipeline": lambda _: Sample(body={"steps": {"a": JOB}}),
    "retryPipeline": lambda things: Sample({"id": things.pipeline(FAILING)}),
    "createSchedule": lambda _: _named(**SCHEDULE),
    "applySchedule": lambda _: Sample({"id": "applied"}, body={"name": "applied", **SCHEDULE}),
    "deleteSchedule": _doomed("schedules", **SCHEDULE),
    "setWebhookSecret": lambda _: Sample(body={}),
    "createSandbox": lambda _: Sample(body={"template": "base", "limits": SMALL}),
    "extendSandbox": lambda _: Sample(body={"lifetime": "10m"}),
    "resumeSandbox": lambda things: Sample(things.paused(), body={}),
    "snapshotSandbox": lambda _: _named(),
    "setSandboxNetwork": lambda _: Sample(body={"network": "internet"}),
    "createPreview": lambda _: Sample(body={"port": 80}),
    "startCommand": lambda _: Sample(body={"command": "echo hello", "user": "user"}),
    "getCommand": lambda things: Sample(things.ended_command()),
    "getCommandOutput": lambda things: Sample(things.ended_command()),
    "sendCommandInput": lambda things: Sample(things.terminal()),
    "signalCommand": lambda things: Sample(things.terminal(), body={"signal": "WINCH"}),
    "resizeCommand": lambda things: Sample(things.terminal(), body={}),
    "readFile": lambda things: Sample(query={"path": things.file(), "user": "user"}),
    "writeFile": lambda _: Sample(query={"path": fresh(), "user": "user"}),
    "removeFile": lambda things: Sample(query={"path": things.file(), "user": "user"}),
    "makeFolder": lambda _: Sample(query={"path": fresh(), "user": "user"}),
    "moveFile": lambda things: Sample(query={"path": things.file(), "to": fresh(), "user": "user"}),
    "unpackArchive": lambda _: Sample(body="\0" * 1024),
    "createTemplate": lambda _: _named(**{"from": "base"}),
    "deleteTemplate": _doomed("templates", **{"from": "base"}),
    "createProject": lambda _: _named(),
    "applyProject": lambda _: Sample({"id": "applied"}, body={"name": "applied"}),
    "deleteProject": _doomed("projects"),
    "createKey": lambda _: _named(),
    "deleteKey": _doomed("keys"),
    "createSecret": lambda _: _named(value="v"),
    "setSecret": lambda _: Sample({"id": "SET"}, body={"name": "SET", "value": "v"}),
    "deleteSecret": _doomed("secrets", value="v"),
}
