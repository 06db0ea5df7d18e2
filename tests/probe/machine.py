"""A `mayfly serve` among canaries, driven by a shell so that it may be here or in a guest."""

import contextlib
import dataclasses
import re
import secrets
import shlex
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.api import Api
from harness.deployments import Site
from harness.waiting import wait_until
from probe import roots
from probe.guest import Guest, make_small_root
from services.fleet import settings_env
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import inherited_env

# The guest has little memory, and no test fills all that it asks for.
_SETTINGS = {
    "worker_cpu": 2,
    "worker_memory": "4GiB",
    "worker_disk": "12GiB",
    "worker_warm": 1,
    "worker_cancel_grace": "0s",
    "worker_drain": "0s",
}


@dataclasses.dataclass
class Machine:
    run: Callable[[str], tuple[int, str]]
    folder: Path
    program: Path
    probe: Path
    base_tar: Path
    listen: str
    address: str
    # Run by the shell that then becomes the server.
    preamble: str = ":"
    # It is in the name of the data folder, and in a file, a descriptor, a variable and a process.
    canary: str = dataclasses.field(default_factory=lambda: f"canary{secrets.token_hex(8)}")
    key: str = dataclasses.field(default_factory=lambda: secrets.token_hex(16))
    pid: int = 0

    @property
    def api(self) -> Api:
        return Api(f"http://{self.address}", self.key)

    def sh(self, script: str) -> str:
        """What it prints, as the machine's root. It must succeed."""
        status, output = self.run(f"cd {self.folder}\n{script}")
        assert status == 0, f"{script}\nexited with {status}: {output}"
        return output.strip()

    def start(self) -> None:
        settings = _SETTINGS | {"worker_base_tar": self.base_tar, "api_key": self.key}
        variables = settings_env(settings) | {"CANARY": self.canary}
        words = ["env", *(f"{name}={value}" for name, value in variables.items())]
        words += [str(self.program), "serve", "--listen", self.listen]
        words += ["--data", f"{self.folder}/{self.canary}"]
        server = f"{self.preamble}; echo $$ >pid; trap '' USR1; exec {shlex.join(words)}"
        self.sh(
            f"rm -f status; echo {self.canary} >secret\n"
            f"(set +e; sh -ec {shlex.quote(server)} 7<secret; echo $? >status) >>log 2>&1 &"
        )
        wait_until(self._is_ready, "the server", 120)
        self.pid = int(self.sh("cat pid"))

    def _is_ready(self) -> bool:
        self.sh("test ! -s status || ! cat log")
        with contextlib.suppress(OSError):
            # After a restart, keys are answered with a 503 until Redis has them again.
            return (
                answers_ok(self.address, "/readyz")
                and self.api.get("/v1/projects/default").status == 200
            )
        return False

    def descendants(self) -> dict[int, str]:
        """The server's, with their names, the eldest first."""
        table = self.sh("cat /proc/[0-9]*/stat 2>/dev/null || :")
        rows = re.findall(r"^(\d+) \((.*)\) \S (\d+) ", table, re.MULTILINE)
        found: dict[int, str] = {}
        parents = {self.pid}
        while children := {int(pid): name for pid, name, parent in rows if int(parent) in parents}:
            found |= children
            parents = set(children)
        return found

    def end(self, signal: str, pid: int) -> int:
        """Signals one of the server's processes, and returns the server's exit status."""
        self.sh(f"kill -{signal} {pid}")
        return int(wait_until(lambda: self.sh("cat status 2>/dev/null || :"), "the server's end"))


def _run_here(script: str) -> tuple[int, str]:
    done = subprocess.run(
        [roots.BUSYBOX, "sh", "-ec", f"exec 2>&1 </dev/null\n{script}"],
        env=inherited_env(),
        stdout=subprocess.PIPE,
        check=False,
    )
    return done.returncode, done.stdout.decode(errors="replace")


@contextlib.contextmanager
def _serving(machine: Machine) -> Iterator[Machine]:
    machine.start()
    try:
        yield machine
    finally:
        assert machine.end("TERM", machine.pid) == 0, machine.sh("cat log")


@contextlib.contextmanager
def this_machine(site: Site) -> Iterator[Machine]:
    folder = site.new_folder("host")
    base_tar = roots.make_probe_tar(folder)
    site.sanitizers.watch(folder / "log")
    address = f"{HOST}:{free_port()}"
    machine = Machine(
        _run_here, folder, site.bin_dir / "mayfly", roots.PROBE, base_tar, address, address
    )
    with _serving(machine):
        yield machine


@contextlib.contextmanager
def guest_machine(site: Site) -> Iterator[Machine]:
    folder = site.new_folder("guest")
    files = [roots.make_probe_tar(folder), *roots.KERNEL.rglob("tun.ko")]
    guest = Guest(folder, make_small_root(folder, files))
    # A new cgroup for each start, with a bound on its tasks, as systemd gives a service.
    own = "/sys/fs/cgroup/$$"
    preamble = f"mkdir {own}; echo 4915 >{own}/pids.max; echo 0 >{own}/cgroup.procs"
    srv = Path("/srv")
    programs = Path("/usr/bin")
    with contextlib.ExitStack() as stack:
        stack.callback(guest.kill)
        guest.start()
        machine = Machine(
            guest.run,
            srv,
            programs / "mayfly",
            programs / "probe",
            srv / "probe.tar.zst",
            "0.0.0.0:7700",
            guest.address,
            preamble,
        )
        yield stack.enter_context(_serving(machine))
