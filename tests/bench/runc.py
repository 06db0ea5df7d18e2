"""The peers of sandboxes: runc or its like, on the root filesystem of mayfly's base template."""

import contextlib
import json
import secrets
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.bubblewrap import unpack_base
from bench.system import BenchError


def _first_line_s(argv: list[str]) -> float:
    """The clock stops at the output, so runc's teardown is not held against it."""
    start = time.perf_counter()
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout
        line = process.stdout.readline()
        elapsed_s = time.perf_counter() - start
    if line != b"hello\n" or process.returncode != 0:
        raise BenchError(f"{argv[0]} printed {line!r}, and exited with {process.returncode}")
    return elapsed_s


class Runc:
    """Containers have the namespaces, cgroups and mounts of `runc spec`."""

    def __init__(self, folder: Path, program: Sequence[str] = ("runc",)) -> None:
        self._folder = folder
        self._root = unpack_base(folder)
        self._runc = [*program, "--root", str(folder / "state")]
        self._echo = self._bundle("echo", "hello")
        self._true = self._bundle("true")

    def run_s(self) -> float:
        return _first_line_s([*self._runc, "run", "--bundle", self._echo, _new_name()])

    def run_true(self) -> None:
        """Returns once runc has removed the container, and exited."""
        argv = [*self._runc, "run", "--bundle", self._true, _new_name()]
        if status := subprocess.call(argv, stdin=subprocess.DEVNULL):
            raise BenchError(f"{argv[0]} exited with {status}")

    def exec_s(self, name: str) -> float:
        return _first_line_s([*self._runc, "exec", name, "echo", "hello"])

    @contextlib.contextmanager
    def running(self) -> Iterator[str]:
        name = _new_name()
        run = [*self._runc, "run", "--detach", "--bundle", self._bundle("sleep", "1d"), name]
        subprocess.run(run, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
        try:
            yield name
        finally:
            subprocess.run([*self._runc, "delete", "--force", name], check=True)

    def _bundle(self, *command: str) -> str:
        bundle = self._folder / command[0]
        bundle.mkdir()
        subprocess.run(["runc", "spec", "--bundle", bundle], check=True)
        config = json.loads((bundle / "config.json").read_text())
        config["root"]["path"] = str(self._root)
        config["process"] |= {"terminal": False, "args": command}
        (bundle / "config.json").write_text(json.dumps(config))
        return str(bundle)


def _new_name() -> str:
    return f"mayfly-bench-{secrets.token_hex(6)}"
