"""docker/compose.yaml, as Compose itself reads it."""

import json
import os
import shutil
from pathlib import Path

from chaos.commands import run
from harness.api import Json
from services.paths import ROOT
from services.tools import fetch_tool

# What docker/up would ask of an engine. The rest of Compose needs none.
_DOCKER = """#!/bin/sh
case $2 in
up) exec "$COMPOSE" config --quiet ;;
port) echo 127.0.0.1:7700 ;;
exec) sed -n 's/^FLEET_API_KEY=//p' .env ;;
esac
"""


class Compose:
    """A copy of docker/ in `folder`, so that a user's secrets are neither read nor replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "docker"
        self.program = fetch_tool("docker-compose")
        shutil.copytree(ROOT / "docker", self.folder, ignore=shutil.ignore_patterns("*.env"))

    def make_secrets(self) -> None:
        """Runs docker/up, with a stand-in for `docker`."""
        docker = self.folder.with_name("bin") / "docker"
        docker.parent.mkdir(exist_ok=True)
        docker.write_text(_DOCKER)
        docker.chmod(0o755)
        path = f"PATH={docker.parent}:{os.environ['PATH']}"
        run("env", path, f"COMPOSE={self.program}", self.folder / "up")

    def services(self, **variables: str) -> dict[str, Json]:
        words = [f"{name}={value}" for name, value in variables.items()]
        config = ["--project-directory", str(self.folder), "config", "--format=json"]
        return dict(json.loads(run("env", *words, self.program, *config))["services"])
