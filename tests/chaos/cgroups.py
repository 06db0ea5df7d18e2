"""Cgroups beneath the caller's, so that a run can tell its sandboxes from any others."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")
_IS_V2 = (_MOUNT / "cgroup.controllers").exists()
_CONTROLLERS = ("",) if _IS_V2 else ("memory", "cpu", "cpuacct", "pids")


@dataclasses.dataclass(frozen=True)
class Cgroup:
    """One folder on v2, and one in each controller's tree on v1."""

    folders: frozenset[Path]

    def child(self, name: str) -> "Cgroup":
        return Cgroup(frozenset(folder / name for folder in self.folders))

    def make(self) -> None:
        # On v2 a killed launcher leaves it closed to processes: do as a service manager would.
        if _IS_V2:
            self.remove()
        for folder in self.folders:
            folder.mkdir(exist_ok=True)

    def delegate(self) -> None:
        if _IS_V2:
            for folder in self.folders:
                (folder / "cgroup.subtree_control").write_text("+memory +cpu +pids")

    def remove(self) -> None:
        for folder in self.folders:
            for path, _, _ in os.walk(folder, topdown=False):
                os.rmdir(path)

    def entry_command(self) -> list[str]:
        """The words to put before a command for it to run in here."""
        joins = "".join(f"echo 0 >'{folder}/cgroup.procs' && " for folder in self.folders)
        return ["sh", "-c", joins + 'exec "$@"', "sh"]

    def sandboxes(self) -> list[Path]:
        return [path for folder in self.folders for path in folder.glob("*/**/mayfly-slot-*")]


@contextlib.contextmanager
def private_cgroup() -> Iterator[Cgroup]:
    own = Cgroup(frozenset(map(_own_folder, _CONTROLLERS)))
    for folder in own.folders:
        # Below v2's root, a cgroup holds either processes or limited children.
        if (folder / "cgroup.type").exists():
            (folder / "driver").mkdir(exist_ok=True)
            (folder / "driver" / "cgroup.procs").write_text("0")
    own.delegate()
    cgroup = own.child(f"mayfly-chaos-{os.getpid()}")
    cgroup.make()
    try:
        cgroup.delegate()
        yield cgroup
    finally:
        cgroup.remove()


def _own_folder(controller: str) -> Path:
    memberships = (line.split(":", 2) for line in _lines("/proc/self/cgroup"))
    path = next(path for _, names, path in memberships if controller in names.split(","))
    point = (_MOUNT / controller).resolve()
    # In a container, the mount may show only a part of the tree.
    mounts = map(str.split, _lines("/proc/self/mountinfo"))
    shown = [fields[3] for fields in mounts if fields[4] == str(point)][-1]
    return point / path.removeprefix(shown).lstrip("/")


def _lines(path: str) -> list[str]:
    return Path(path).read_text().splitlines()
