"""Fixtures that run the built programs on real services. `scripts/test` sets what they need."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness.api import Api
from harness.cli import Cli
from harness.clients import connect, npm_project  # noqa: F401
from harness.console import browser, console, make_console  # noqa: F401
from harness.contract import Contract
from harness.deployments import Site, WatchedFleet, WatchedServe
from harness.e2b_sdk import e2b, e2b_env, make_e2b  # noqa: F401
from harness.sandboxes import LiveSandbox
from harness.topics import Topics
from services.backends import Services
from services.scratch import scratch_folder


def _existing_path(variable: str) -> Path:
    if variable not in os.environ:
        pytest.fail(f"{variable} is not set; run the tests with scripts/test", pytrace=False)
    return Path(os.environ[variable]).resolve(strict=True)


def _fail_on_reports(site: Site) -> None:
    if reports := site.sanitizers.take_reports():
        pytest.fail("\n\n".join(reports), pytrace=False)


@pytest.fixture(scope="session")
def bin_dir() -> Path:
    return _existing_path("MAYFLY_TEST_BIN")


@pytest.fixture(scope="session", autouse=True)
def contract(bin_dir: Path) -> Contract:
    """The API's description, to which every `Api` holds its answers."""
    Api.contract = Contract(bin_dir)
    return Api.contract


@pytest.fixture(scope="session")
def services() -> Services:
    return Services.from_env("MAYFLY_TEST_")


@pytest.fixture(scope="session")
def site(bin_dir: Path, services: Services) -> Iterator[Site]:
    base_tar = _existing_path("MAYFLY_TEST_BASE_TAR")
    name = "e2e" + os.environ.get("PYTEST_XDIST_WORKER", "").replace("gw", "-")
    with scratch_folder(name) as folder, pytest.MonkeyPatch.context() as patch:
        site = Site(folder, bin_dir, base_tar, services)
        for variable, value in site.sanitizers.env.items():
            patch.setenv(variable, value)
        yield site
        # Leaks are reported at exit, which for the shared fleet is after the last test.
        _fail_on_reports(site)


@pytest.fixture(autouse=True)
def _no_sanitizer_reports(site: Site) -> Iterator[None]:
    yield
    _fail_on_reports(site)


@pytest.fixture(scope="session")
def _shared_fleet(site: Site) -> Iterator[WatchedFleet]:
    with contextlib.ExitStack() as stack:
        fleet = site.fleet(workers=2)
        stack.callback(fleet.stop)
        fleet.start()
        yield fleet


@pytest.fixture
def fleet(_shared_fleet: WatchedFleet) -> Iterator[WatchedFleet]:
    """A dispatcher and two workers that all tests share. To stop or kill one, use `make_fleet`."""
    yield _shared_fleet
    if dead := [program for program in _shared_fleet.programs if not program.running]:
        failure = dead[0].failure(f"exited with status {dead[0].returncode}")
        for program in dead:
            program.start()  # One crash fails one test.
        raise failure


@pytest.fixture
def api(fleet: WatchedFleet) -> Api:
    return fleet.api


@pytest.fixture
def topics(fleet: WatchedFleet) -> Topics:
    return fleet.topics


@pytest.fixture
def tag() -> str:
    """A unique id, label or queue name, so that tests on one fleet do not meet each other."""
    return uuid.uuid4().hex


@pytest.fixture
def bare_cli(site: Site, tmp_path: Path) -> Cli:
    """`mayfly` in the test's tmp_path, knowing of no server: see Cli.at()."""
    return Cli(site.bin_dir / "mayfly", tmp_path, site.sanitizers)


@pytest.fixture
def cli(bare_cli: Cli, fleet: WatchedFleet) -> Cli:
    """`mayfly` in the test's tmp_path, pointed at the shared fleet."""
    return bare_cli.at(fleet.url, fleet.api_key)


def _remove_data(folder: Path, pattern: str) -> None:
    """Each worker unpacks the base template, and all of them together are slow to remove."""
    for data in folder.glob(pattern):
        shutil.rmtree(data, ignore_errors=True)


def _fleet_maker(site: Site) -> Iterator[Callable[..., WatchedFleet]]:
    with contextlib.ExitStack() as stack:

        def make(workers: int = 1, *, start: bool = True, **settings: object) -> WatchedFleet:
            fleet = site.fleet(workers, **settings)
            stack.callback(_remove_data, fleet.folder, "worker-*/data")
            stack.callback(fleet.stop)
            if start:
                fleet.start()
            return fleet

        yield make


@pytest.fixture
def make_fleet(site: Site) -> Iterator[Callable[..., WatchedFleet]]:
    """`make_fleet(workers=1, worker_lease="2s")`: own topics, bucket and Redis database."""
    yield from _fleet_maker(site)


@pytest.fixture(scope="module")
def make_module_fleet(site: Site) -> Iterator[Callable[..., WatchedFleet]]:
    """As `make_fleet`, for a fleet that one file's tests share."""
    yield from _fleet_maker(site)


@pytest.fixture
def make_serve(site: Site) -> Iterator[Callable[..., WatchedServe]]:
    """`make_serve(retention="1h")`: a `mayfly serve` on a new data folder."""
    with contextlib.ExitStack() as stack:

        def make(*, start: bool = True, **settings: object) -> WatchedServe:
            serve = site.serve(**settings)
            stack.callback(_remove_data, serve.folder, "data")
            stack.callback(serve.stop)
            if start:
                serve.start()
            return serve

        yield make


@pytest.fixture
def make_sandbox(request: pytest.FixtureRequest) -> Iterator[Callable[..., LiveSandbox]]:
    """`make_sandbox(env={"A": "1"})`, on the shared fleet unless an Api comes first."""
    made: list[LiveSandbox] = []

    def make(api: Api | None = None, /, **order: object) -> LiveSandbox:
        made.append(LiveSandbox(api or request.getfixturevalue("api"), **order))
        return made[-1]

    yield make
    for each in made:
        # A private fleet may have been stopped.
        with contextlib.suppress(ConnectionError):
            each.api.delete(each.path)


@pytest.fixture
def sandbox(make_sandbox: Callable[..., LiveSandbox]) -> LiveSandbox:
    return make_sandbox()
