"""Signatures, as Standard Webhooks defines them."""

import base64
import hmac
import json
import re
import time
from collections.abc import Mapping
from typing import cast

from mayfly._errors import MayflyError
from mayfly._events import Event

SECRET = re.compile(r"(?:whsec_)?([A-Za-z0-9+/]{32,})={0,2}")


def verify_webhook(
    secret: str, body: bytes | str, headers: Mapping[str, str], *, tolerance: float = 300
) -> Event:
    """The event, if mayfly signed exactly this body within `tolerance` seconds of now."""
    if not (encoded := SECRET.fullmatch(secret.strip())):
        raise MayflyError("invalid", "the secret must be what `mayfly webhook secret` prints")
    sent = {name.lower(): value for name, value in headers.items()}
    id, timestamp, signatures = (
        sent.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature")
    )
    if not re.fullmatch("[0-9]{1,12}", timestamp) or abs(time.time() - int(timestamp)) > tolerance:
        raise MayflyError("bad_signature", "webhook-timestamp is missing, or too far from now")
    content = body.encode() if isinstance(body, str) else body
    signed = f"{id}.{timestamp}.".encode(errors="replace") + content
    digest = hmac.digest(base64.b64decode(encoded[1] + "=="), signed, "sha256")
    wanted = b"v1," + base64.b64encode(digest)
    if not any(
        hmac.compare_digest(wanted, one) for one in signatures.encode(errors="replace").split()
    ):
        raise MayflyError("bad_signature", "no signature matches this body and secret")
    return cast(Event, json.loads(content) | {"id": id})
