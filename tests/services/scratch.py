"""A temporary folder for one run of the tests or the benchmark."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from services.paths import BUILD


@contextlib.contextmanager
def scratch_folder(name: str) -> Iterator[Path]:
    """Yields a folder, and on leaving keeps only its servers' logs, in build/logs/NAME.

    /tmp is often in memory, and a checkout is often closed to the user that workers become.
    """
    folder = Path(tempfile.mkdtemp(prefix=f"mayfly-{name}-", dir="/var/tmp"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        _keep_logs(folder, BUILD / "logs" / name)
        shutil.rmtree(folder, onerror=lambda _, path, __: print(f"left {path}", file=sys.stderr))


def _keep_logs(folder: Path, destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir(parents=True, exist_ok=True)
    for log in [*folder.glob("*/log"), *folder.glob("*/*/log")]:
        name = ".".join(log.relative_to(folder).parts)
        shutil.copyfile(log, destination / name)
