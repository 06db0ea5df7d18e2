"""What the benchmark needs from each system that it measures."""

import abc
import contextlib
import shutil
from pathlib import Path
from typing import TypeVar

from services.process import Process

P = TypeVar("P", bound=Process)

TIMEOUT_S = 300


class BenchError(Exception):
    """A system gave a wrong answer, or none."""


class System(abc.ABC):
    """Starts when made, with its files beneath `folder`, and stops when `stack` closes."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self.folder = folder
        self.stack = stack

    def keep_running(self, process: P) -> P:
        self.stack.callback(process.stop)
        process.start()
        return process

    def add_python(self, tree: Path, modules: list[str]) -> None:
        """From now on, run_one() has these files in its root. Its jobs import those modules."""
        shutil.copytree(tree, self.folder / "root", dirs_exist_ok=True)

    @abc.abstractmethod
    def run_one(self, command: list[str]) -> tuple[float, int | None]:
        """Runs one job. Returns the seconds from submit to result, and the exit code."""

    @abc.abstractmethod
    def run_many(self, command: list[str], count: int) -> float:
        """Submits the jobs in bulk. Returns the seconds until the last is known to be final."""

    @abc.abstractmethod
    def run_chain(self, command: list[str], length: int) -> float:
        """Submits steps that each wait for the one before. Returns the seconds until the end."""

    @abc.abstractmethod
    def run_fan_out(self, command: list[str], width: int) -> float:
        """As run_chain(), for `width` jobs side by side and one more that waits for them all."""

    @abc.abstractmethod
    def count_succeeded(self) -> int:
        """How many jobs of the last of those three are on record with exit code 0. Not timed."""
