"""Asks an HTTP server whether it is up."""

import contextlib
import http.client


def answers_ok(address: str, path: str) -> bool:
    """Whether GET answers 200. Unlike urllib, this never goes through a proxy."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=5)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status == http.HTTPStatus.OK
