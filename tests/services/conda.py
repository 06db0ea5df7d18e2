"""Programs from conda-forge, for those that a distribution lacks or has too old."""

import shutil
import subprocess
import sys
from pathlib import Path

from services.paths import DOWNLOADS
from services.process import ServiceError


def fetch_program(name: str, package: str) -> Path:
    """The package's program `name`, which is installed the first time."""
    prefix = DOWNLOADS / name
    program = prefix / "bin" / name
    if program.exists():
        return program
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        raise ServiceError(
            f"put the `{name}` of {package} on PATH, or install micromamba to get it from "
            "conda-forge"
        )
    print(f"Fetching {package} from conda-forge", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    create = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    source = ["--override-channels", "--channel", "conda-forge", package]
    done = subprocess.run([*create, *source], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ServiceError(f"fetch {package}:\n{done.stdout}{done.stderr}")
    return program
