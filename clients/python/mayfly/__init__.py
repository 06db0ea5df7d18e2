"""A client for mayfly: `Client().jobs.run({"command": "echo hello"})`."""

from mayfly._clients import AsyncClient, Client
from mayfly._errors import MayflyError
from mayfly._events import Event
from mayfly._webhooks import verify_webhook

__all__ = ["AsyncClient", "Client", "Event", "MayflyError", "verify_webhook"]
