"""The ways in which users reach a fleet."""

import contextlib
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import expect

import mayfly
from bench.bounds.rig import Rig
from bench.system import BenchError
from harness.browser import open_browser
from harness.clients import install_npm_package
from harness.console import open_console
from services.fleet import client_env
from services.paths import RELEASE_BIN

_PIECE = 1 << 20


class Faces:
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self.rig = Rig(folder / "fleet", stack)
        self.api = self.rig.api
        self.python = stack.enter_context(mayfly.Client(self.api.url, self.rig.api_key))
        self.times: dict[str, float] = {}
        self._folder = folder / "scratch"
        self._env = client_env(self.api.url, self.rig.api_key)
        self._project = install_npm_package(folder / "npm")
        shutil.copy(Path(__file__).with_name("client.mjs"), self._project)
        self._browser = stack.enter_context(open_browser())

    @contextlib.contextmanager
    def timed(self, step: str) -> Iterator[None]:
        begin = time.perf_counter()
        yield
        self.times[step] = time.perf_counter() - begin

    def new_folder(self) -> Path:
        """In place of the last one."""
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        return self._folder

    def http_bytes(self, path: str) -> int:
        with self.api.stream("GET", path) as response:
            check(response.status, 200, f"the status of {path}")
            return sum(map(len, iter(lambda: response.read(_PIECE), b"")))

    def cli(self, *arguments: str | Path) -> tuple[int, int]:
        """Returns how many bytes and lines it printed."""
        argv = [RELEASE_BIN / "mayfly", *arguments]
        with (
            tempfile.TemporaryFile() as notes,
            subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=notes, env=self._env) as child,
        ):
            out = child.stdout
            assert out
            counts = [
                (len(each), each.count(b"\n")) for each in iter(lambda: out.read(_PIECE), b"")
            ]
            if child.wait():
                notes.seek(0)
                raise BenchError(f"mayfly {arguments[0]} failed: {notes.read()[-2000:]!r}")
        return sum(size for size, _ in counts), sum(lines for _, lines in counts)

    def node(self, step: str, *arguments: str | Path) -> int:
        """Times one of client.mjs's calls, without Node's start, and returns its count."""
        argv = [shutil.which("node") or "node", "client.mjs", *arguments]
        count, elapsed_ms = subprocess.check_output(argv, cwd=self._project, env=self._env).split()
        self.times[step] = float(elapsed_ms) / 1000
        return int(count)

    def console(self, step: str, route: str, text: str) -> None:
        """Times a page until it shows the text."""
        with open_console(self._browser, self.api) as console:
            console.visit("/workers")
            with self.timed(step):
                expect(console.visit(route).locator("main")).to_contain_text(text)


def check(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise BenchError(f"{what} is {found}, and not {wanted}")
