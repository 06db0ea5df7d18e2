"""What the benchmark needs from each system that it measures."""

import abc
import contextlib
import shutil
from pathlib import Path
from typing import TypeVar

from services.process import Process

P = TypeVar("P", bound=Process)

TIMEOUT_S = 300

# A job's output files, by name.
Outputs = dict[str, bytes]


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
    def add_input(self, data: bytes) -> None:
        """Stores the file that run_with_files() gives each job."""

    @abc.abstractmethod
    def run_with_files(self, command: list[str], count: int) -> float:
        """As run_many(), for jobs that find `input` in their folder, and whose `out` is stored."""

    @abc.abstractmethod
    def fetch_outputs(self) -> list[Outputs]:
        """What the store has for each job of the last run_with_files(). Not timed."""

    @abc.abstractmethod
    def count_succeeded(self) -> int:
        """How many jobs of the last burst or pipeline are on record with exit code 0. Not timed."""


class Server(System):
    """A system that also takes jobs over HTTP, by mayfly's routes."""

    url: str
    api_key: str

    @abc.abstractmethod
    def only_take_submits(self) -> None:
        """From now on, `url` takes jobs from whoever has `api_key`, and none of them runs."""

    @abc.abstractmethod
    def count_waiting(self) -> int:
        """How many jobs the queue has."""
