"""The project's server-sent events."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypedDict

from mayfly._session import Request, Session


class Event(TypedDict):
    """One of the type `gap` has only its `id`, its `type` and a `message`."""

    id: str  # to resume after, or to tell a webhook's repeats by
    type: str
    timestamp: str
    project: str
    data: dict[str, Any]


async def listen(session: Session, after: str | None) -> AsyncGenerator[Event, None]:
    rest = b""

    def resume(_offset: int) -> Request:
        nonlocal rest
        rest = b""
        return Request("GET", "events", query={"after": after})

    # A dispatcher that stops ends its streams in good order.
    while True:
        async with aclosing(session.stream(resume, may_be_quiet=True)) as chunks:
            async for chunk in chunks:
                *blocks, rest = (rest + chunk).split(b"\n\n")
                for block in blocks:
                    fields = dict(line.partition(": ")[::2] for line in block.decode().split("\n"))
                    after = fields.get("id", after)
                    if "data" in fields:
                        yield json.loads(fields["data"]) | {"id": after}
        await session.driver.sleep(1)
