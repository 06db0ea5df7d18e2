"""Builds the images with buildah, and runs them with podman and runc, in a store of their own."""

import json
import secrets
import zlib
from collections.abc import Sequence
from pathlib import Path

from chaos.commands import run, succeeds
from harness.api import Json
from services.paths import BUILD, ROOT
from services.process import Process

_HOME = (BUILD / "containers").resolve()
# podman takes no long path for this.
_STATE = f"/run/mayfly-podman-{zlib.crc32(bytes(_HOME)):x}"
_STORE = [f"--root={_HOME}/store", f"--runroot={_STATE}", "--storage-driver=overlay"]
_SETTINGS = Path(__file__).with_name("containers.conf")
_PODMAN = ["env", f"CONTAINERS_CONF={_SETTINGS}", "podman", *_STORE, f"--tmpdir={_STATE}/tmp"]
_BASE = "localhost/debian"


def podman(*words: str | Path) -> str:
    return run(*_PODMAN, *words)


def build(target: str) -> str:
    """The image's name. Its base is made by mmdebstrap, so no registry is needed."""
    if not podman("images", "--quiet", "--filter", f"reference={_BASE}"):
        archive = _HOME / "base.tar"
        run("mmdebstrap", "--mode=root", "--variant=minbase", "bookworm", archive)
        podman("import", "--change=ENV PATH=/usr/sbin:/usr/bin", archive, _BASE)
        archive.unlink()
    image = f"localhost/mayfly-{target}"
    run(
        *("nice", "buildah", *_STORE, "build", "--isolation=chroot", "--layers", "--pull-never"),
        *("--format=docker", f"--build-arg=BASE={_BASE}", f"--target={target}", f"--tag={image}"),
        *("--file", ROOT / "docker" / "Dockerfile", ROOT),
    )
    return image


def options_of(service: Json) -> list[str]:
    """What a service of a Compose file asks for, other than a network and an image."""
    options = [f"--env={name}={value}" for name, value in service["environment"].items()]
    for volume in service.get("volumes", []):
        source = f"{volume['source']}:" if "source" in volume else ""
        options.append(f"--volume={source}{volume['target']}")
    for key in ("cap_drop", "security_opt", "tmpfs"):
        options += [f"--{key.replace('_', '-')}={value}" for value in service.get(key, [])]
    if service.get("privileged"):
        options.append("--privileged")
    if service.get("read_only"):
        options += ["--read-only", "--read-only-tmpfs=false"]
    if "mem_limit" in service:
        options.append(f"--memory={service['mem_limit']}")
    if "user" in service:
        options.append(f"--user={service['user']}")
    if service.get("entrypoint"):
        options.append(f"--entrypoint={json.dumps(service['entrypoint'])}")
    return options


class Container(Process):
    """`podman run`, which passes on signals, output and the exit status."""

    def __init__(self, folder: Path, options: Sequence[str], *image_and_words: str) -> None:
        self._name = f"{folder.name}-{secrets.token_hex(4)}"
        # A relative parent is beneath the cgroup that we are in.
        words = ["run", "--rm", f"--name={self._name}", "--cgroup-parent=.", "--cgroups=no-conmon"]
        super().__init__(folder, [*_PODMAN, *words, *options, *image_and_words])

    def is_ready(self) -> bool:
        """By the image's own health check."""
        return succeeds(*_PODMAN, "healthcheck", "run", self._name)

    def execute(self, *command: str) -> str:
        return podman("exec", self._name, *command)

    def kill(self) -> None:
        podman("rm", "--force", "--ignore", "--volumes", "--time=0", self._name)
        super().kill()
