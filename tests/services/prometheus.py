"""Prometheus and promtool, unpacked from the distribution: installing them would start a daemon."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from services.paths import DOWNLOADS
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import Process


def fetch_prometheus() -> Path:
    """The folder that has `prometheus` and `promtool`, which is filled the first time."""
    programs = DOWNLOADS / "prometheus"
    if programs.exists():
        return programs
    print("Fetching Prometheus with apt", file=sys.stderr)
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
        unpacked = Path(scratch, "usr/bin")
        # Debian 12 has both in the first package.
        for name in ("prometheus", "promtool"):
            if not (unpacked / name).exists():
                download = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", name]
                subprocess.run(download, cwd=scratch, check=True)
                package = next(Path(scratch).glob(f"{name}_*.deb"))
                subprocess.run(["dpkg-deb", "--extract", package, scratch], check=True)
        shutil.move(unpacked, programs)
    return programs


class Prometheus(Process):
    """Scrapes each job's addresses every second."""

    def __init__(self, folder: Path, jobs: Mapping[str, list[str]], key: str, rules: Path) -> None:
        self._address = f"{HOST}:{free_port()}"
        self.url = f"http://{self._address}"
        scrapes = [
            {
                "job_name": name,
                "authorization": {"credentials": key},
                "static_configs": [{"targets": targets}],
            }
            for name, targets in jobs.items()
        ]
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": scrapes,
        }
        folder.mkdir(parents=True)
        (folder / "settings.json").write_text(json.dumps(settings))
        options = ["--config.file=settings.json", "--storage.tsdb.path=data"]
        listen = f"--web.listen-address={self._address}"
        super().__init__(folder, [fetch_prometheus() / "prometheus", *options, listen])

    def is_ready(self) -> bool:
        return answers_ok(self._address, "/-/ready")
