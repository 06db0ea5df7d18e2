"""Apache Kafka as one KRaft node, run from its jars."""

import base64
import hashlib
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from services.paths import DOWNLOADS
from services.ports import HOST, free_port
from services.process import Process, ServiceError

_POM = Path(__file__).with_name("kafka.pom.xml")
_SETTINGS = Path(__file__).with_name("kafka.properties")

# The optimising compiler and a parallel collector would compete with mayfly for a small machine.
_JVM_OPTIONS = (
    "-Xms256m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
)


def fetch_kafka() -> Path:
    """The folder of the broker's jars, which Maven fills the first time."""
    jars = DOWNLOADS / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        print("Fetching Kafka with Maven", file=sys.stderr)
        partial = jars.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        maven = ["mvn", "--batch-mode", "--quiet", "--strict-checksums", f"--file={_POM}"]
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
        _run([*maven, *goal, f"-DoutputDirectory={partial}"], "fetch Kafka")
        partial.rename(jars)
    return jars


def java_command() -> list[str]:
    """Put before one of Kafka's classes, this runs it."""
    return ["java", *_JVM_OPTIONS, "-cp", f"{fetch_kafka()}/*"]


def _run(command: list[str], purpose: str) -> None:
    if shutil.which(command[0]) is None:
        raise ServiceError(f"{purpose}: no {command[0]}; run `scripts/install-packages fleet`")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ServiceError(f"{purpose}:\n{done.stdout}{done.stderr}")


class Kafka(Process):
    def __init__(self, folder: Path) -> None:
        self._java = java_command()
        self._settings = folder / "server.properties"
        self._controller = f"{HOST}:{free_port()}"
        self.brokers = f"{HOST}:{free_port()}"
        self.listeners = {"PLAINTEXT": self.brokers, "CONTROLLER": self._controller}
        self.properties: dict[str, str] = {}
        self.format_options: list[str] = []
        super().__init__(folder, [*self._java, "kafka.Kafka", self._settings])

    def spawn(self) -> None:
        data = self.folder / "data"
        data.mkdir(parents=True, exist_ok=True)
        listeners = ",".join(f"{name}://{address}" for name, address in self.listeners.items())
        self._settings.write_text(
            _SETTINGS.read_text()
            + f"log.dirs={data}\n"
            + f"listeners={listeners}\n"
            + f"controller.quorum.voters=1@{self._controller}\n"
            + "".join(f"{name}={value}\n" for name, value in self.properties.items())
        )
        if not (data / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            tool = [*self._java, "kafka.tools.StorageTool", "format", *self.format_options]
            _run([*tool, f"--cluster-id={cluster}", f"--config={self._settings}"], "format Kafka")
        super().spawn()

    def is_ready(self) -> bool:
        return "Kafka Server started" in self.log()
