"""mayfly's own servers: a dispatcher, a worker, and `mayfly serve`."""

from collections.abc import Mapping
from pathlib import Path

from services.paths import BASE_TAR
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import Process

# Long enough for mmdebstrap to make the base template over a slow link.
_FIRST_START_TIMEOUT_S = 900


class Program(Process):
    """A mayfly server. Changes to `env` apply from its next start."""

    def wait_ready(self, timeout_s: float = 120) -> None:
        base_tar = Path(self.env.get("MAYFLY_WORKER_BASE_TAR", BASE_TAR))
        super().wait_ready(timeout_s if base_tar.exists() else _FIRST_START_TIMEOUT_S)

    def stop(self, timeout_s: float = 30) -> None:
        """As Process.stop, and it is an error too if the exit status is not 0."""
        if self.running:
            super().stop(timeout_s)
            if self.returncode != 0:
                raise self.failure(f"exited with status {self.returncode} on SIGTERM")


class Worker(Program):
    def __init__(self, folder: Path, bin_dir: Path, env: Mapping[str, str]) -> None:
        self.data = folder / "data"
        env = {"MAYFLY_WORKER_DATA": str(self.data), **env}
        super().__init__(folder, [bin_dir / "mayfly", "worker"], env)

    def is_ready(self) -> bool:
        return "worker ready" in self.log()


class Dispatcher(Program):
    def __init__(self, folder: Path, bin_dir: Path, env: Mapping[str, str]) -> None:
        env = {"MAYFLY_LISTEN": f"{HOST}:{free_port()}", **env}
        self.address = env["MAYFLY_LISTEN"]
        self.url = f"http://{self.address}"
        super().__init__(folder, [bin_dir / "mayfly", "dispatcher"], env)

    def is_ready(self) -> bool:
        return answers_ok(self.address, "/readyz")

    def wait_listening(self, timeout_s: float = 60) -> None:
        """For a fleet that has had no worker yet, and so is not ready."""
        self._wait_for(lambda: answers_ok(self.address, "/healthz"), "listen", timeout_s)


class Serve(Program):
    def __init__(self, folder: Path, bin_dir: Path, env: Mapping[str, str]) -> None:
        self.data = folder / "data"
        self.address = f"{HOST}:{free_port()}"
        self.url = f"http://{self.address}"
        options = ["--data", str(self.data), "--listen", self.address]
        super().__init__(folder, [bin_dir / "mayfly", "serve", *options], env)

    def is_ready(self) -> bool:
        return (self.data / "client.env").exists() and answers_ok(self.address, "/readyz")

    @property
    def api_key(self) -> str:
        lines = (self.data / "client.env").read_text().splitlines()
        return dict(line.split("=", 1) for line in lines if "=" in line)["MAYFLY_API_KEY"]
