"""The fleet under test: its services, two dispatchers, and three workers on hosts of their own."""

import glob
import secrets
from collections.abc import Mapping
from pathlib import Path

from chaos.cgroups import Cgroup
from chaos.disk import Disk
from chaos.network import Network
from chaos.plan import DISPATCHERS, WORKERS, Plan
from harness.api import Api
from harness.sanitizers import Sanitizers
from services.backends import Backends
from services.fleet import settings_env
from services.process import start_all
from services.programs import Dispatcher, Program, Worker


class HostedWorker(Worker):
    """A worker with a network, a disk and a cgroup that are its alone."""

    def __init__(
        self, folder: Path, bin_dir: Path, env: Mapping[str, str], number: int, parent: Cgroup
    ) -> None:
        self.disk = Disk(folder)
        self.network = Network(folder, number)
        self._cgroup = parent.child(folder.name)
        data = {"MAYFLY_WORKER_DATA": str(self.disk.point / "data")}
        super().__init__(folder, bin_dir, {**env, **data})
        self.command[:0] = [*self._cgroup.entry_command(), *self.network.entry_command]

    def spawn(self) -> None:
        self._cgroup.make()
        super().spawn()

    def launcher_pid(self) -> int:
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        names = {Path(f"/proc/{pid}/comm").read_text().strip(): int(pid) for pid in children}
        return names["mayfly-launcher"]


class Cluster:
    def __init__(
        self, folder: Path, cgroup: Cgroup, bin_dir: Path, base_tar: Path, plan: Plan
    ) -> None:
        self.cgroup = cgroup
        self.backends = Backends(folder)
        # Workers come over their links, and nothing else can reach the run's network.
        self.backends.redis.command += ["--protected-mode", "no"]
        # A killed broker cannot come back until its session has ended.
        self.backends.kafka.command += ["--override", "broker.session.timeout.ms=3000"]
        self.sanitizers = Sanitizers(folder / "sanitizers")
        key = secrets.token_hex(16)
        settings = {
            "api_key": key,
            "sweep": f"{plan.lease_s / 2}s",
            "worker_base_tar": base_tar,
            "worker_lease": f"{plan.lease_s}s",
            "worker_drain": "60s",
            "worker_cpu": 4,
            "worker_memory": "2GiB",
            "worker_disk": "1GiB",
        }
        env = self.backends.services.env() | settings_env(settings) | self.sanitizers.env
        self.dispatchers = [
            Dispatcher(folder / f"dispatcher-{n + 1}", bin_dir, env) for n in range(DISPATCHERS)
        ]
        self.workers = [
            HostedWorker(folder / f"worker-{n + 1}", bin_dir, env, n, cgroup)
            for n in range(WORKERS)
        ]
        self.programs: list[Program] = [*self.workers, *self.dispatchers]
        self.apis = [Api(dispatcher.url, key) for dispatcher in self.dispatchers]
        for program in self.programs:
            self.sanitizers.watch(program.log_path)

    def start(self) -> None:
        start_all(self.backends.processes)
        start_all(self.programs)

    def unfinished_uploads(self) -> list[str]:
        """From MinIO's own folder, so as not to rely on the listing that the sweeper uses."""
        folder = self.backends.minio.folder / "data" / ".minio.sys" / "multipart"
        return glob.glob("*/*/xl.meta", root_dir=folder)
