"""Fixtures for the console. An error in a page, or a breach of its policy, fails a test."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect

from harness.api import Api
from harness.browser import TIMEOUT_MS, open_browser
from harness.deployments import Site

# Chromium logs each 4xx and 5xx, though the page expects it and shows it.
_ANSWERED = "Failed to load resource"


@dataclasses.dataclass
class Console:
    page: Page
    api: Api
    problems: list[str] = dataclasses.field(default_factory=list)

    def watch(self, page: Page) -> None:
        page.on("console", self._note)
        page.on("pageerror", lambda error: self.problems.append(error.stack or error.message))

    def _note(self, message: ConsoleMessage) -> None:
        is_answer = message.text.startswith(_ANSWERED) and "/v1/" in message.location["url"]
        if message.type == "error" and not is_answer:
            self.problems.append(f"{message.text} at {message.location['url']}")

    def url(self, route: str) -> str:
        project = f"?project={self.api.project}" if self.api.project else ""
        return f"{self.api.url}/{project}#{route}"

    def sign_in(self, key: str) -> None:
        self.page.get_by_label("API key").fill(key)
        self.page.get_by_role("button", name="Sign in").click()

    def visit(self, route: str) -> Page:
        """Loads a page such as "/jobs?state=failed", signed in with the client's key."""
        is_new = self.page.url == "about:blank"
        self.page.goto("about:blank")
        self.page.goto(self.url(route))
        if is_new:
            self.sign_in(self.api.key or "")
        expect(self.page.locator("main[aria-busy=false]")).to_be_attached()
        return self.page


def press(within: Page | Locator, name: str) -> None:
    within.get_by_role("button", name=name, exact=True).click()


def submit(page: Page, button: str, **fields: str) -> None:
    """Fills the open dialog's fields by their labels, and presses one of its buttons."""
    dialog = page.get_by_role("dialog")
    for label, value in fields.items():
        dialog.get_by_label(label, exact=True).fill(value)
    press(dialog, button)


@contextlib.contextmanager
def open_console(browser: Browser, api: Api, **options: Any) -> Iterator[Console]:
    """The options are those of Playwright's new_context(), such as color_scheme and viewport."""
    with browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        console = Console(context.new_page(), api)
        console.watch(console.page)
        context.on("page", console.watch)
        yield console
        assert not console.problems, "\n".join(console.problems)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    """Of a module, since Playwright's event loop would get in the way of other tests' own."""
    with open_browser() as opened:
        yield opened


@pytest.fixture
def make_console(browser: Browser) -> Iterator[Callable[..., Console]]:
    """`make_console(api, color_scheme="dark")`: a browser profile of its own, not yet at a page."""
    with contextlib.ExitStack() as stack:
        yield lambda api, **options: stack.enter_context(open_console(browser, api, **options))


@pytest.fixture
def console(make_console: Callable[..., Console], api: Api, tag: str) -> Console:
    """As the operator, in a new project. `console.api` is a client for it."""
    return make_console(api.apply_project(f"p{tag[:16]}"))


@pytest.fixture(scope="module", name="api")
def served_api(site: Site) -> Iterator[Api]:
    """A file that imports this runs on a `mayfly serve`, where a new project costs no topics."""
    serve = site.serve(worker_drain="1s")
    serve.start()
    yield serve.api
    serve.stop()
