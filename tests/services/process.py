"""A server process with a log, and a pid file by which a later program can stop it."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


class ServiceError(Exception):
    """Something could not be fetched, started or stopped. The message is for the user."""


class Process:
    """A program that runs in `folder`, in a session of its own, and appends to `folder/log`."""

    def __init__(
        self, folder: Path, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> None:
        self.folder = folder
        self.name = folder.name
        self.command = list(command)
        self.env = dict(env or {})
        self.log_path = folder / "log"
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    def is_ready(self) -> bool:
        """Whether it serves yet. An OSError counts as no."""
        return True

    def spawn(self) -> None:
        """Starts it without waiting, so that several can come up side by side."""
        if self.running:
            raise ServiceError(f"{self.name} is already running")
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=inherited_env() | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.folder / "pid").write_text(f"{self.pid} {_identity(self.pid)}\n")

    def start(self) -> None:
        """Starts it, or starts it again with the same data and address, and waits until ready."""
        self.spawn()
        self.wait_ready()

    def wait_ready(self, timeout_s: float = 120) -> None:
        self._wait_for(self.is_ready, "become ready", timeout_s)

    def wait_for_log(self, text: str, timeout_s: float = 30) -> None:
        self._wait_for(lambda: text in self.log(), f"log {text!r}", timeout_s)

    def _wait_for(self, condition: Callable[[], bool], what: str, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while True:
            was_running = self.running
            with contextlib.suppress(OSError):
                if condition():
                    return
            if not was_running:
                raise self.failure(f"exited with status {self.returncode} and did not {what}")
            if time.monotonic() > deadline:
                raise self.failure(f"did not {what} in {timeout_s:g} s")
            time.sleep(0.02)

    def failure(self, what: str) -> ServiceError:
        tail = "\n".join(self.log().splitlines()[-40:])
        return ServiceError(f"{self.name} {what}; the end of {self.log_path}:\n{tail}")

    def log(self) -> str:
        """What it has written since it was last started."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def _started(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise ServiceError(f"{self.name} was never started")
        return self._child

    @property
    def pid(self) -> int:
        return self._started.pid

    @property
    def returncode(self) -> int | None:
        return self._child.poll() if self._child else None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def send_signal(self, number: signal.Signals) -> None:
        self._started.send_signal(number)

    def wait(self, timeout_s: float = 30) -> int:
        return self._started.wait(timeout_s)

    def kill(self) -> None:
        if self.running:
            self.send_signal(signal.SIGKILL)
            self.wait()

    def stop(self, timeout_s: float = 30) -> None:
        """Sends SIGTERM and waits. It is an error, and a kill, if that does not end it."""
        if not self.running:
            return
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)
        try:
            self.wait(timeout_s)
        except subprocess.TimeoutExpired:
            self.kill()
            raise self.failure(f"ignored SIGTERM for {timeout_s:g} s") from None


def inherited_env() -> dict[str, str]:
    """This process's variables, without any that would point a child at some other fleet."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("MAYFLY_", "MINIO_"))}


def stop_all(processes: Sequence[Process]) -> None:
    """Stops them last to first, going on past any that fails."""
    with contextlib.ExitStack() as stack:
        for process in processes:
            stack.callback(process.stop)


def start_all(processes: Sequence[Process]) -> None:
    """Starts them side by side. If one fails, none is left running."""
    try:
        for process in processes:
            process.spawn()
        for process in processes:
            process.wait_ready()
    except BaseException:
        stop_all(processes)
        raise


def _identity(pid: int) -> str | None:
    """Boot and start time, which tell a process from a later one with its pid. None once dead."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if fields[0] == "Z" else f"{boot}/{fields[19]}"


def recorded_pid(folder: Path) -> int | None:
    """The pid of the Process that was started in `folder`, if that very process still runs."""
    try:
        pid, identity = (folder / "pid").read_text().split()
    except FileNotFoundError:
        return None
    return int(pid) if _identity(int(pid)) == identity else None


def stop_recorded(folder: Path, timeout_s: float = 30) -> bool:
    """Stops the Process that another program started in `folder`. False if it was not running."""
    pid = recorded_pid(folder)
    if pid is None:
        return False
    with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb") as pidfd:
        # The pid may have changed hands before it was opened, but cannot afterwards.
        if recorded_pid(folder) == pid:
            for number in (signal.SIGTERM, signal.SIGKILL):
                signal.pidfd_send_signal(pidfd.fileno(), number)
                if select.select([pidfd], [], [], timeout_s)[0]:
                    break
    return True
