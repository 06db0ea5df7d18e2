"""OCI images, made in memory; and a registry for them on loopback."""

import gzip
import hashlib
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.archives import tar_of
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import Process

_OCI = "application/vnd.oci.image"


def shell_members() -> dict[str, dict[str, Any]]:
    """Those of a root filesystem that has little but /bin/sh."""
    needed = subprocess.check_output(["ldd", "/bin/sh"], text=True).split()
    paths = ["/bin/sh", *(word for word in needed if word.startswith("/"))]
    return {path[1:]: {"data": Path(path).read_bytes(), "mode": 0o755} for path in paths}


def zstd(data: bytes) -> bytes:
    return subprocess.check_output(["zstd", "-q"], input=data)


def oci_archive(layers: Sequence[bytes], **settings: object) -> bytes:
    """An image of plain tar archives, the lowest first, with `settings` such as Env and User."""
    files: dict[str, bytes] = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def add(kind: str, content: bytes | dict[str, object]) -> dict[str, object]:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        files[f"blobs/{_digest(data).replace(':', '/')}"] = data
        return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(data), "size": len(data)}

    rootfs = {"type": "layers", "diff_ids": [_digest(layer) for layer in layers]}
    config: dict[str, object] = {
        "os": "linux",
        "architecture": "amd64",
        "config": settings,
        "rootfs": rootfs,
    }
    manifest: dict[str, object] = {
        "schemaVersion": 2,
        "config": add("config.v1+json", config),
        "layers": [add("layer.v1.tar+gzip", gzip.compress(layer, 1)) for layer in layers],
    }
    index = {"schemaVersion": 2, "manifests": [add("manifest.v1+json", manifest)]}
    return tar_of(files | {"index.json": json.dumps(index).encode()})


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry(Process):
    """Debian's docker-registry, over plain HTTP."""

    def __init__(self, folder: Path) -> None:
        self.address = f"{HOST}:{free_port()}"
        settings = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
            "http": {"addr": self.address},
        }
        folder.mkdir(parents=True)
        (folder / "config.yml").write_text(json.dumps(settings))
        super().__init__(folder, ["docker-registry", "serve", "config.yml"])

    def is_ready(self) -> bool:
        return answers_ok(self.address, "/v2/")
