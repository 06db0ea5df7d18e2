"""The project as a user gets it."""

import subprocess
from pathlib import Path

from services.paths import ROOT
from services.process import inherited_env


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    """Both of its streams. It must succeed."""
    env = {name: value for name, value in inherited_env().items() if name != "MAKEFLAGS"}
    done = subprocess.run(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    text = done.stdout.decode(errors="replace")
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{text[-8000:]}"
    return text


def clone(folder: Path) -> Path:
    """A clone, by URL, of a repository that has this checkout's files, committed or not."""
    origin = folder / "origin.git"
    output_of("git", "init", "--bare", origin)
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}"]
    output_of(*git, "add", "--all")
    output_of(*git, "-c", "user.name=test", "-c", "user.email=test", "commit", "--message=test")
    output_of("git", "clone", origin.as_uri(), folder / "mayfly")
    return folder / "mayfly"
