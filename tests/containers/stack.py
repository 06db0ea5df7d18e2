"""The Compose file's fleet, on an island. The worker is on its host, and the rest in its world.

mayfly's services are containers. Those whose images would need a registry are this machine's
programs, with the file's commands and variables, and with a folder in place of each volume.
"""

import contextlib
import itertools
from pathlib import Path

from chaos.commands import run, succeeds
from containers.compose import Compose
from containers.podman import Container, build, options_of
from harness.api import Api, Json
from island.land import NAME_SERVER, SERVICES, Land, Namespace
from services.conda import fetch_program
from services.kafka import java_command
from services.process import Process, start_all, stop_all

# The image has a default for this.
_KAFKA_CLUSTER = "bWF5Zmx5LXRlc3RzLTAwMA"


class _Service(Process):
    def __init__(self, folder: Path, service: Json, command: list[str | Path]) -> None:
        super().__init__(folder, command, service["environment"])
        self._check = service.get("healthcheck", {}).get("test", ["CMD", "true"])

    def is_ready(self) -> bool:
        kind, *words = self._check
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return succeeds("env", *variables, *(["sh", "-c"] if kind == "CMD-SHELL" else []), *words)


def _kafka(folder: Path, service: Json) -> Process:
    """The image makes its settings from the variables with this same class of Kafka's."""
    assert service["environment"]["KAFKA_LOG_DIRS"] == service["volumes"][0]["target"]
    kafka = _Service(folder, service, [*java_command(), "kafka.Kafka", "server.properties"])
    kafka.env["KAFKA_LOG_DIRS"] = str(folder / "data")
    defaults = folder / "defaults"
    defaults.mkdir(parents=True)
    for name in ("server.properties", "log4j2.yaml", "tools-log4j2.yaml"):
        (defaults / name).write_text("")
    run(
        *("env", f"CLUSTER_ID={_KAFKA_CLUSTER}", *(f"{k}={v}" for k, v in kafka.env.items())),
        *(*java_command(), "kafka.docker.KafkaDockerWrapper", "setup"),
        *("--default-configs-dir", defaults, "--mounted-configs-dir", folder / "none"),
        *("--final-configs-dir", folder),
    )
    return kafka


def _from_conda(folder: Path, service: Json) -> Process:
    """The program that the command names, in the version of the image's tag."""
    path, *words = service["command"]
    name, version = Path(path).name, service["image"].rpartition(":")[2].removeprefix("v")
    return _Service(folder, service, [fetch_program(name, f"{name}={version}"), *words])


def _garage(folder: Path, service: Json) -> Process:
    settings, data = service["volumes"]
    garage = _from_conda(folder, service)
    assert garage.env["GARAGE_CONFIG_FILE"] == settings["target"]
    garage.env["GARAGE_CONFIG_FILE"] = "garage.toml"
    folder.mkdir()
    text = Path(settings["source"]).read_text()
    (folder / "garage.toml").write_text(text.replace(data["target"], str(folder)))
    return garage


class Stack:
    """The calling thread stays in the world until `exits` closes."""

    def __init__(self, folder: Path, exits: contextlib.ExitStack) -> None:
        compose = Compose(folder)
        compose.make_secrets()
        self._folder, self._exits = folder, exits
        self._numbers = itertools.count(1)
        self._services = compose.services(FLEET_SLOTS="/run/mayfly", FLEET_WORKER_MEMORY="2g")
        self.images = {target: build(target) for target in ("dispatcher", "worker", "serve")}
        self.backends = [
            _kafka(folder / "kafka", self._services["kafka"]),
            _from_conda(folder / "redis", self._services["redis"]),
            _garage(folder / "s3", self._services["s3"]),
        ]
        # Nothing can be fetched from here on.
        self.land = Land(folder / "land", exits)
        exits.enter_context(self.land.world.entered())
        key = self._services["dispatcher"]["environment"]["MAYFLY_API_KEY"]
        self.api = Api("http://127.0.0.1:7700", key)
        exits.callback(stop_all, self.backends)
        self.start_backends()
        self.dispatcher = self.container("dispatcher", self.land.world)
        self.worker = self.container("worker", self.land.host)
        start_all([self.dispatcher, self.worker])

    def start_backends(self) -> None:
        start_all(self.backends)
        setup = self.container("s3-setup", self.land.world)
        setup.spawn()
        if setup.wait(180) != 0:
            raise setup.failure("failed")

    def container(self, name: str, place: Namespace, **changes: object) -> Container:
        """Not started. `changes` replace keys of the service."""
        service: Json = self._services[name] | changes
        options = [f"--network=ns:{place.path}", f"--dns={NAME_SERVER}", *options_of(service)]
        options += [f"--add-host={host}:{SERVICES}" for host in self._services]
        container = Container(
            self._folder / f"{name}-{next(self._numbers)}",
            options,
            self.images[service["build"]["target"]],
        )
        self._exits.callback(container.kill)
        return container
