"""The serve image under runc, in a guest with cgroup v2."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from chaos.commands import run
from containers.podman import build, podman
from harness.api import Api
from harness.waiting import wait_until
from probe import roots
from probe.guest import Guest
from services.scratch import scratch_folder

pytestmark = pytest.mark.timeout(3600)

KEY = "a-key-for-the-guest"
NAMESPACES = {"docker": ["pid", "mount", "cgroup"], "kubernetes": ["pid", "mount"]}


def specification(image, namespaces):
    """A privileged container of 640 MiB. Its /dev has no loop device."""
    config = json.loads(podman("inspect", image))[0]["Config"]
    settings = [f"MAYFLY_API_KEY={KEY}", "MAYFLY_WORKER_BASE_TAR=/var/lib/mayfly/probe.tar.zst"]
    env = dict(variable.split("=", 1) for variable in config["Env"] + settings)
    names = run("setpriv", "--list-caps").split()
    every = [f"CAP_{name.upper()}" for name in names]
    kinds = {"/proc": "proc", "/dev": "tmpfs", "/sys": "sysfs", "/sys/fs/cgroup": "cgroup2"}
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "/srv/root"},
        "process": {
            "args": config["Entrypoint"] + config["Cmd"],
            "env": [f"{name}={value}" for name, value in env.items()],
            "cwd": "/",
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), every),
        },
        "mounts": [
            *({"destination": path, "type": kind, "source": kind} for path, kind in kinds.items()),
            {"destination": "/var/lib/mayfly", "source": "/srv/volume", "options": ["bind"]},
        ],
        "linux": {
            "cgroupsPath": "/container",
            "namespaces": [{"type": kind} for kind in namespaces],
            "resources": {
                "memory": {"limit": 640 << 20},
                "devices": [{"allow": True, "access": "rwm"}],
            },
        },
    }


@pytest.fixture(scope="module")
def guest():
    roots.fetch()
    image = build("serve")
    with scratch_folder("containers-guest") as folder, contextlib.ExitStack() as exits:
        root = podman("image", "mount", image).strip()
        exits.callback(podman, "image", "unmount", image)
        # An emulator would be slow to unpack it.
        run("mke2fs", "-qt", "ext4", "-d", root, folder / "root.ext4", "800M")
        for engine, namespaces in NAMESPACES.items():
            (folder / f"{engine}.json").write_text(json.dumps(specification(image, namespaces)))
        files = [folder / "root.ext4", *folder.glob("*.json"), roots.make_probe_tar(folder)]
        guest = Guest(folder / "guest", [*files, Path(shutil.which("runc"))])
        exits.callback(guest.kill)
        guest.start()
        sh(guest, "mkdir root volume; mount -o loop root.ext4 root; mv probe.tar.zst volume")
        yield guest


def sh(guest, script):
    status, output = guest.run(f"cd /srv; PATH=$PATH:/srv; {script}")
    assert status == 0, output
    return output


@pytest.mark.parametrize("engine", NAMESPACES)
def test_a_worker_shares_its_cgroup_with_the_containers_init(guest, engine):
    sh(guest, f"cp {engine}.json config.json; rm -f status")
    sh(guest, "(set +e; runc run mayfly; echo $? >status) >log 2>&1 &")
    # A health check is one more process in the container's cgroup.
    check = "runc exec mayfly curl -fs 127.0.0.1:7700/readyz && echo healthy || :"
    alive = "test ! -s status || ! cat log"
    wait_until(lambda: "healthy" in sh(guest, f"{alive}; {check}"), "health", 300)

    api = Api(f"http://{guest.address}", KEY)
    (worker,) = wait_until(lambda: api.get("/v1/workers").json().get("workers"), "the worker")
    assert worker["size"]["memory_bytes"] == 512 << 20
    limits = {"memory": "32MiB", "disk": "16MiB"}
    assert api.run("echo hello", limits=limits)["stdout"] == "hello\n"
    assert api.run("tail /dev/zero", limits=limits)["reason"] == "out_of_memory"

    sh(guest, "runc kill mayfly TERM")
    assert wait_until(lambda: sh(guest, "cat status 2>/dev/null || :"), "its end", 120) == "0\n"
