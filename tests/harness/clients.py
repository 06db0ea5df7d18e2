"""The asyncio client and the npm package with the face of `mayfly.Client`, for shared tests."""

import asyncio
import base64
import contextlib
import inspect
import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import mayfly
from harness.web import Answer, Web
from services.fleet import Fleet
from services.paths import ROOT

_JS_NAMES = {"api_key": "apiKey", "log_bytes": "logBytes", "verify_webhook": "verifyWebhook"}
_JS_TIMES = {"timeout": "timeoutMs", "retry_for": "retryForMs", "read_timeout": "readTimeoutMs"}


def run(*command: str | Path, cwd: Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_npm_package(folder: Path) -> Path:
    """Packs a copy of clients/js, and returns a new project that has installed it."""
    source, project = folder / "source", folder / "project"
    shutil.copytree(ROOT / "clients/js", source, ignore=lambda *_: ["node_modules", "dist"])
    (source / "node_modules").symlink_to(ROOT / "clients/js/node_modules")
    shutil.copytree(ROOT / "tests/clients", project)
    (project / "package.json").write_text('{"type": "module"}')
    npm = ["npm", "--offline", "--no-audit", "--no-update-notifier", f"--cache={folder}/cache"]
    run(*npm, "pack", cwd=source)
    run(*npm, "install", *source.glob("*.tgz"), cwd=project)
    return project


def serve_output(web: Web, output: dict[str, object], *answers: Answer) -> None:
    """Has `web` play a server whose job `j` left that output, and give these answers for it."""
    job = {"id": "j", "state": "succeeded", "outputs": [output]}
    web.at("/v1/jobs/j", Answer(body=json.dumps(job).encode()))
    web.at("/v1/jobs/j/outputs", *answers)
    web.at(f"/v1/jobs/j/outputs/{output['path']}", *answers)


class _Method:
    def __init__(self, call: Callable[..., Any], *path: str) -> None:
        self._call, self._path = call, path

    def __getattr__(self, name: str) -> "_Method":
        return _Method(self._call, *self._path, name)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._call(self._path, args, options)


class AsyncioFace:
    def __init__(self, url: str, api_key: str, **options: Any) -> None:
        self._client = mayfly.AsyncClient(url, api_key, **options)
        self._runner = asyncio.Runner()

    def __getattr__(self, name: str) -> _Method:
        return _Method(self._call, name)

    def _call(self, path: tuple[str, ...], args: tuple[Any], options: dict[str, Any]) -> Any:
        owner = getattr(self._client, path[0]) if path[1:] else self._client
        begun = getattr(owner, path[-1])(*args, **options)
        return self._iterate(begun) if inspect.isasyncgen(begun) else self._runner.run(begun)

    def _iterate(self, items: Any) -> Iterator[Any]:
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield self._runner.get_loop().run_until_complete(anext(items))

    def close(self) -> None:
        self._runner.run(self._client.close())
        self._runner.close()


class NodeFace:
    """Talks to tests/clients/bridge.mjs."""

    def __init__(self, project: Path) -> None:
        pipe = subprocess.PIPE
        self._node = subprocess.Popen(["node", "bridge.mjs"], cwd=project, stdin=pipe, stdout=pipe)

    def __getattr__(self, name: str) -> _Method:
        return _Method(self._call, name)

    def __repr__(self) -> str:
        return str(self.inspect())

    def _call(self, path: tuple[str, ...], args: tuple[Any], options: dict[str, Any]) -> Any:
        assert self._node.stdin and self._node.stdout
        renamed = {
            (_JS_NAMES | _JS_TIMES).get(name, name): value * 1000 if name in _JS_TIMES else value
            for name, value in options.items()
        }
        call = {"path": [_JS_NAMES.get(name, name) for name in path], "args": [*args, renamed]}
        self._node.stdin.write(json.dumps(call, default=self._encode).encode() + b"\n")
        self._node.stdin.flush()
        outcome = json.loads(self._node.stdout.readline(), object_hook=self._decode)
        if "error" in outcome:
            error = mayfly.MayflyError(**outcome["error"]) if outcome["error"] else OSError()
            raise error from Exception(outcome["shown"])
        return outcome.get("value")

    def _encode(self, value: object) -> object:
        if isinstance(value, bytes):
            return {"$bytes": base64.b64encode(value).decode()}
        return str(value)

    def _decode(self, value: dict[str, Any]) -> object:
        if "$generator" in value:
            return self._iterate(value["$generator"])
        return base64.b64decode(value["$bytes"]) if "$bytes" in value else value

    def _iterate(self, index: int) -> Iterator[Any]:
        while not (step := self.next(index))["done"]:
            yield step["value"]

    def close(self) -> None:
        self._node.kill()
        self._node.communicate()


@pytest.fixture(scope="session")
def npm_project(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return install_npm_package(tmp_path_factory.mktemp("npm"))


@pytest.fixture(params=["blocking", "asyncio", "node"])
def connect(request: pytest.FixtureRequest, fleet: Fleet) -> Iterator[Callable[..., Any]]:
    """`connect(url, retry_for=0)`: each of the three clients, by default of the shared fleet."""
    with contextlib.ExitStack() as stack:

        def make(url: str = fleet.url, api_key: str = fleet.api_key, **options: Any) -> Any:
            if request.param == "node":
                node = NodeFace(request.getfixturevalue("npm_project"))
                stack.callback(node.close)
                node.open(url=url, api_key=api_key, **options)
                return node
            kind = AsyncioFace if request.param == "asyncio" else mayfly.Client
            return stack.enter_context(contextlib.closing(kind(url, api_key, **options)))

        yield make
