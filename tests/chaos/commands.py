"""Runs the system's tools."""

import subprocess
from pathlib import Path

from services.process import ServiceError


def run(*command: str | Path, stdin: str = "") -> str:
    """What it prints. It must succeed."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ServiceError(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done.stdout


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
