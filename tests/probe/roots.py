"""The root filesystems that the tests of containment use."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from services.paths import BUILD, ROOT

PROBE = BUILD / "probe"
_ROOTS = BUILD / "roots"
KERNEL = _ROOTS / "guest"
BUSYBOX = KERNEL / "bin" / "busybox"
PROGRAMS_TAR = _ROOTS / "programs.tar.zst"


@functools.cache
def fetch() -> None:
    """Makes KERNEL, BUSYBOX and PROGRAMS_TAR, or waits while another process does."""
    subprocess.run(
        [ROOT / "scripts" / "test-roots", os.environ["MAYFLY_TEST_BASE_TAR"], _ROOTS], check=True
    )


def lay_out(root: Path) -> None:
    """A merged /usr with busybox and the probe, and two users."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    shutil.copy(PROBE, root / "usr/bin")
    shutil.copy(BUSYBOX, root / "usr/bin")
    for applet in set(subprocess.check_output([BUSYBOX, "--list"], text=True).split()) - {
        "busybox"
    }:
        (root / "usr/bin" / applet).symlink_to("busybox")
    (root / "etc").mkdir()
    users = {"root": 0, "user": 1000, "nobody": 65534}
    rows = (f"{name}:x:{number}:{number}::/:/bin/sh\n" for name, number in users.items())
    (root / "etc/passwd").write_text("".join(rows))


def make_probe_tar(folder: Path) -> Path:
    """A template that is small enough for an emulator to import in a moment."""
    lay_out(folder / "probe-root")
    archive = folder / "probe.tar.zst"
    subprocess.run(["tar", "-caf", archive, "-C", folder / "probe-root", "."], check=True)
    return archive
