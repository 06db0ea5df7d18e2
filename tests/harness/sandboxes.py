"""A client for one live sandbox."""

from typing import Any

from harness.api import Api, Body


class LiveSandbox:
    """`path` is the start of its routes, and `record` what the create answered."""

    def __init__(self, api: Api, **order: object) -> None:
        self.api = api
        reply = api.post("/v1/sandboxes", {"lifetime": "10m", **order})
        assert reply.status == 201, reply.body
        self.record: dict[str, Any] = reply.json()
        self.id: str = self.record["id"]
        self.path = f"/v1/sandboxes/{self.id}"

    def status(self) -> Any:
        return self.call("GET", "")

    def call(self, method: str, route: str, body: Body = None) -> Any:
        """The JSON of an answer that must be a success."""
        reply = self.api.request(method, self.path + route, body)
        assert reply.status in (200, 201), reply.body
        return reply.json()

    def run(self, command: object, **order: object) -> Any:
        """The record of a command once it has ended, with its `stdout` and `stderr`."""
        record = self.call("POST", "/commands?wait=2m", {"command": command, **order})
        assert record["state"] == "ended", record
        return record

    def sh(self, command: str, **order: object) -> str:
        """The output of a command that must succeed."""
        record = self.run(command, **order)
        assert record["exit_code"] == 0, record
        return str(record["stdout"])

    def kill(self) -> Any:
        return self.call("DELETE", "")
