"""A Node.js that is new enough for E2B's npm package."""

import shutil
import subprocess
from pathlib import Path

from services.conda import fetch_program

_OLDEST = (22, 19)


def fetch_node() -> Path:
    """The `node` on PATH if it will do, or else conda-forge's."""
    if on_path := shutil.which("node"):
        version = subprocess.check_output([on_path, "--version"], text=True)
        if tuple(map(int, version.removeprefix("v").split(".")[:2])) >= _OLDEST:
            return Path(on_path)
    return fetch_program("node", "nodejs>=22.19,<23")
