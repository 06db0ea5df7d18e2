"""A reader of GET /v1/events."""

import contextlib
import http.client
import json
from collections.abc import Iterator

from harness.api import Api, Json


class Listener:
    def __init__(self, response: http.client.HTTPResponse) -> None:
        assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
        self.response = response
        self.last_id: str | None = None

    def block(self) -> dict[str, str]:
        lines = iter(lambda: self.response.readline().decode().rstrip("\n"), "")
        fields = dict(line.split(": ", 1) for line in lines if line != ":")
        self.last_id = fields.get("id", self.last_id)
        return fields

    def take(self, count: int) -> list[Json]:
        events: list[Json] = []
        while len(events) < count:
            assert not self.response.isclosed()
            if "data" in (fields := self.block()):
                events.append(json.loads(fields["data"]))
                assert events[-1]["type"] == fields["event"]
        return events

    def subjects(self, count: int) -> list[str]:
        return [event["data"]["id"] for event in self.take(count)]


@contextlib.contextmanager
def listen(api: Api, after: str | None = None) -> Iterator[Listener]:
    with api.stream("GET", "/v1/events", None, {"Last-Event-ID": after} if after else {}) as stream:
        yield Listener(stream)
