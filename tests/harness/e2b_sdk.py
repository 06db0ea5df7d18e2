"""Fixtures for E2B's SDK. It defaults to E2B's cloud, so every test of it must use one of these."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from e2b import Sandbox

from harness.api import Api
from services.fleet import client_env


def point_sdk(patch: pytest.MonkeyPatch, api: Api) -> None:
    """Points the SDK at this server with this key, in this process and in its children."""
    for name in [name for name in os.environ if name.startswith("E2B_")]:
        patch.delenv(name)
    for name, value in client_env(api.url, api.key or "").items():
        if name.startswith("E2B_"):
            patch.setenv(name, value)
    patch.setenv("E2B_DOMAIN", "localhost")


@pytest.fixture
def e2b_env(monkeypatch: pytest.MonkeyPatch, api: Api) -> None:
    """The SDK talks to the shared fleet."""
    point_sdk(monkeypatch, api)


@pytest.fixture
def make_e2b(e2b_env: None) -> Iterator[Callable[..., Sandbox]]:
    """`Sandbox.create`, for sandboxes that have no network unless asked, and end with the test."""
    with contextlib.ExitStack() as stack:

        def make(template: str = "base", **options: Any) -> Sandbox:
            defaults: dict[str, Any] = {"timeout": 600, "allow_internet_access": False}
            sandbox = Sandbox.create(template, **defaults | options)
            stack.callback(sandbox.kill)
            return sandbox

        yield make


@pytest.fixture
def e2b(make_e2b: Callable[..., Sandbox]) -> Sandbox:
    return make_e2b()
