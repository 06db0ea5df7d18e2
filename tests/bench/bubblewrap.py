"""The peers' sandbox: bubblewrap, on the root filesystem of mayfly's base template."""

import subprocess
from pathlib import Path

from services.paths import BASE_TAR


def unpack_base(folder: Path) -> Path:
    root = folder / "root"
    root.mkdir(parents=True)
    subprocess.run(["tar", "--zstd", "--numeric-owner", "-xf", BASE_TAR, "-C", root], check=True)
    return root


def bubblewrap_prefix(folder: Path) -> list[str]:
    """Unpacks the root beneath `folder`, and returns what goes in front of a job's command."""
    root = unpack_base(folder)
    (root / "job").mkdir()  # Where a job with files binds its folder.
    mounts = ["--ro-bind", str(root), "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    return ["bwrap", "--unshare-all", "--die-with-parent", *mounts]
