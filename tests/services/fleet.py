"""A dispatcher and workers on one machine."""

import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from services.backends import Services
from services.paths import BASE_TAR
from services.process import stop_all
from services.programs import Dispatcher, Program, Worker

_MIB = 1 << 20


def settings_env(settings: Mapping[str, object]) -> dict[str, str]:
    """Turns {"worker_lease": "2s"} into {"MAYFLY_WORKER_LEASE": "2s"}."""
    return {f"MAYFLY_{name.upper()}": str(value) for name, value in settings.items()}


def client_env(url: str, key: str) -> dict[str, str]:
    """The variables that point the CLI and E2B's SDKs at a server."""
    return {
        "MAYFLY_URL": url,
        "MAYFLY_API_KEY": key,
        "E2B_API_URL": url,
        "E2B_SANDBOX_URL": url,
        "E2B_API_KEY": f"e2b_{key.encode().hex()}",
    }


def settings_from_env() -> dict[str, str]:
    """The user's MAYFLY_* variables that tune a fleet, without those that say where one is."""
    return {
        name.removeprefix("MAYFLY_").lower(): value
        for name, value in os.environ.items()
        if name.startswith(("MAYFLY_WORKER_", "MAYFLY_LOG_", "MAYFLY_RETENTION"))
        and name != "MAYFLY_WORKER_DATA"
    }


def worker_share(folder: Path, workers: int) -> dict[str, object]:
    """One worker's part of this machine, leaving a quarter of memory and disk to the rest."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        # Never less than a default job asks for, or the fleet would refuse that job.
        "worker_cpu": f"{max(1, len(os.sched_getaffinity(0)) / workers):.2f}",
        "worker_memory": f"{memory * 3 // 4 // workers // _MIB}MiB",
        "worker_disk": f"{shutil.disk_usage(folder).free * 3 // 4 // workers // _MIB}MiB",
    }


class Fleet:
    """Each program has a folder beneath `folder`. `settings` override the defaults for all."""

    def __init__(
        self, folder: Path, bin_dir: Path, services: Services, workers: int, **settings: object
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.bin_dir = bin_dir
        defaults = {
            "api_key": secrets.token_hex(16),
            "secrets_key": secrets.token_hex(16),
            "kafka_prefix": "mayfly",
            "s3_bucket": "mayfly",
            "worker_base_tar": BASE_TAR,
        }
        share = worker_share(folder, max(workers, 1))
        self.env = services.env() | settings_env(defaults | share | settings)
        self.api_key = self.env["MAYFLY_API_KEY"]
        self.kafka_prefix = self.env["MAYFLY_KAFKA_PREFIX"]
        self.dispatcher = Dispatcher(folder / "dispatcher", bin_dir, self.env)
        self.url = self.dispatcher.url
        self.workers: list[Worker] = []
        for _ in range(workers):
            self.new_worker()

    @property
    def programs(self) -> list[Program]:
        return [self.dispatcher, *self.workers]

    def new_worker(self, **settings: object) -> Worker:
        """Adds a worker, which is not started yet."""
        folder = self.folder / f"worker-{len(self.workers) + 1}"
        self.workers.append(Worker(folder, self.bin_dir, self.env | settings_env(settings)))
        return self.workers[-1]

    def start(self) -> None:
        self.dispatcher.spawn()
        for worker in self.workers:
            worker.spawn()
            # One worker makes the base template, and the others find it.
            if not Path(self.env["MAYFLY_WORKER_BASE_TAR"]).exists():
                worker.wait_ready()
        for worker in self.workers:
            worker.wait_ready()
        if self.workers:
            self.dispatcher.wait_ready()
        else:
            self.dispatcher.wait_listening()

    def stop(self) -> None:
        stop_all(self.programs)
