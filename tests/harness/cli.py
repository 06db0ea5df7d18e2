"""Runs the `mayfly` command."""

import contextlib
import dataclasses
import json
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.sanitizers import Sanitizers
from services.process import inherited_env


@dataclasses.dataclass(frozen=True)
class Outcome:
    returncode: int
    stdout: bytes
    stderr: bytes

    @property
    def out(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def err(self) -> str:
        return self.stderr.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.stdout)

    def expect(self, returncode: int = 0) -> "Outcome":
        assert self.returncode == returncode, f"exit {self.returncode}:\n{self.err[-4000:]}"
        return self


@dataclasses.dataclass(frozen=True)
class Cli:
    """`cli("run", "--", "true").expect(0)`. Runs in `folder`, which is also its HOME."""

    program: Path
    folder: Path
    sanitizers: Sanitizers
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def with_env(self, **variables: str) -> "Cli":
        return dataclasses.replace(self, env={**self.env, **variables})

    def at(self, url: str, api_key: str) -> "Cli":
        return self.with_env(MAYFLY_URL=url, MAYFLY_API_KEY=api_key)

    def __call__(
        self, *arguments: str | Path, stdin: bytes | None = None, timeout_s: float = 90
    ) -> Outcome:
        source = subprocess.DEVNULL if stdin is None else subprocess.PIPE
        with self.start(*arguments, stdin=source) as child:
            stdout, stderr = child.communicate(stdin, timeout_s)
        self.sanitizers.search(_title(arguments), stderr)
        return Outcome(child.returncode, stdout, stderr)

    @contextlib.contextmanager
    def start(self, *arguments: str | Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Yields it running, with Popen's `options`, and kills it if it outlives the block."""
        defaults: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "cwd": self.folder,
            "env": inherited_env() | {"HOME": str(self.folder), **self.env},
        }
        with subprocess.Popen([self.program, *arguments], **defaults | options) as child:
            try:
                yield child
            finally:
                child.kill()
                if child.stderr and not child.stderr.closed:
                    self.sanitizers.search(_title(arguments), child.stderr.read())


def _title(arguments: tuple[str | Path, ...]) -> str:
    return " ".join(["mayfly", *map(str, arguments)])[:200]
