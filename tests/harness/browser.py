"""A headless Chromium that reaches nothing but loopback, driven by Playwright."""

import contextlib
import shutil
from collections.abc import Iterator

from playwright.sync_api import Browser, expect, sync_playwright

TIMEOUT_MS = 120_000

_LOOPBACK_NAMES = ("localhost", "*.localhost", "*.test", "127.0.0.1")
_RULES = ", ".join([*(f"MAP {name} 127.0.0.1" for name in _LOOPBACK_NAMES), "MAP * ~NOTFOUND"])
_FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server", f"--host-resolver-rules={_RULES}"]


@contextlib.contextmanager
def open_browser() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not installed"
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS, timeout=TIMEOUT_MS)
