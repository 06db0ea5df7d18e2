"""Stops the fleet, and finds what it has left on the machine and in the object store."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from chaos.checker import Violation
from chaos.cluster import Cluster
from chaos.stage import Stage

_PATIENCE_S = 20


def mount_points() -> set[str]:
    return {line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()}


def await_sweep(stage: Stage) -> list[Violation]:
    return _lasting(
        "unfinished upload",
        lambda: sorted(set(stage.cluster.unfinished_uploads()) - stage.forgotten_uploads),
        2 * stage.plan.lease_s + _PATIENCE_S,
    )


def stop_fleet(cluster: Cluster, mounts_before: set[str]) -> list[Violation]:
    for program in cluster.programs:
        program.stop()
    for service in cluster.backends.processes:
        service.kill()
    found = _lasting("process", _processes)
    found += _lasting("cgroup", lambda: list(map(str, cluster.cgroup.sandboxes())))
    for worker in cluster.workers:
        worker.network.remove()
    disks = {str(worker.disk.point) for worker in cluster.workers}
    found += _lasting("mount", lambda: sorted(mount_points() - mounts_before - disks))
    for worker in cluster.workers:
        worker.disk.unmount()
    return found + _lasting(
        "loop device or mount",
        lambda: [
            f"on the disk of {each.name}" for each in cluster.workers if each.disk.is_attached()
        ],
    )


def _processes() -> list[str]:
    """The run has a pid namespace, where nothing else should be but this and its init."""
    found = []
    for path in Path("/proc").glob("[0-9]*/comm"):
        if int(path.parent.name) not in (1, os.getpid()):
            with contextlib.suppress(OSError):
                found.append(f"{path.parent.name} {path.read_text().strip()}")
    return found


def _lasting(
    kind: str, find: Callable[[], list[str]], wait_s: float = _PATIENCE_S
) -> list[Violation]:
    deadline = time.monotonic() + wait_s
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return [Violation("left behind", kind, each) for each in found]
