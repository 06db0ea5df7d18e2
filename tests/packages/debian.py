"""Roots of a Debian release: one to build in, and a guest with the package under systemd."""

import os
import shlex
import shutil
import urllib.parse
from pathlib import Path

from harness.checkout import clone, output_of
from probe import roots
from probe.guest import INIT, OUTSIDE, Guest
from services.backends import Services
from services.paths import BUILD
from services.ports import HOST

_SHELL_UNIT = "[Service]\nExecStart=/bin/sh /shell\n[Install]\nWantedBy=multi-user.target\n"


def _bootstrap(release: str, root: Path, *options: str) -> None:
    output_of("mmdebstrap", "--mode=root", "--variant=apt", *options, release, root)


class Builder:
    """Has a fresh clone in /src/mayfly. The rest is kept in build/packages/ for the next run."""

    def __init__(self, release: str) -> None:
        self.release = release
        self.root = BUILD / "packages" / release
        if not (self.root / "src").exists():
            shutil.rmtree(self.root, ignore_errors=True)
            self.root.parent.mkdir(exist_ok=True)
            _bootstrap(release, self.root, "--include=ccache,lintian,make,mount")
        shutil.rmtree(self.root / "src", ignore_errors=True)
        self.source = clone(self.root / "src")
        shutil.copy(os.environ["MAYFLY_TEST_BASE_TAR"], self.root / "src/base.tar.zst")

    def sh(self, script: str) -> str:
        """In the clone, with warnings as errors."""
        setup = "export PATH=/usr/lib/ccache:/usr/sbin:/usr/bin CI=true; cd /src/mayfly"
        enter = Path(__file__).with_name("enter.sh")
        return output_of("unshare", "--mount", enter, self.root, f"{setup}\n{script}")


class SystemdGuest(Guest):
    """The package is installed with what it recommends, and `alice` may use sudo."""

    def __init__(self, folder: Path, release: str, package: Path, services: Services) -> None:
        root = folder / "root"
        folder.mkdir()
        _bootstrap(
            release,
            root,
            "--include=dbus,iproute2,socat,sudo,systemd-sysv",
            f"--customize-hook=upload {package} /srv/mayfly.deb",
            '--customize-hook=chroot "$1" apt-get install -y --install-recommends /srv/mayfly.deb',
        )
        (root / "init").symlink_to("sbin/init")
        shutil.copy(INIT, root / "shell")
        shutil.copy(roots.BUSYBOX, root / "bin")
        for file in [roots.make_probe_tar(folder), *roots.KERNEL.rglob("tun.ko")]:
            shutil.copy(file, root / "srv")
        (root / "etc/systemd/system/shell.service").write_text(_SHELL_UNIT)
        (root / "etc/sudoers.d/alice").write_text("alice ALL=NOPASSWD: ALL\n")
        (root / "etc/hostname").write_text("localhost\n")
        (root / "etc/hosts").write_text(f"{HOST} localhost\n")
        (root / "etc/resolv.conf").write_text("")
        output_of("useradd", "--root", root, "--create-home", "alice")
        output_of("systemctl", "--root", root, "enable", "shell")
        output_of("systemctl", "--root", root, "mask", "getty.target", "timers.target")
        urls = [f"//{services.kafka_brokers}", services.redis_url, services.s3_endpoint]
        self._ports = [urllib.parse.urlsplit(url).port or 0 for url in urls]
        super().__init__(folder, root, self._ports, timeout_s=600)

    def run(self, script: str) -> tuple[int, str]:
        """Not on the serial port, where mayfly would draw its progress."""
        quoted = shlex.quote(script)
        return super().run(f"trap 'cat /run/said' EXIT; sh -ec {quoted} >/run/said 2>&1")

    def sh(self, script: str) -> str:
        """What it prints, as root. It must succeed."""
        status, output = self.run(script)
        journal = "journalctl --lines=15 --unit='mayfly*'"
        assert status == 0, f"{script}\n{output}\n{self.run(journal)[1]}"
        return output.strip()

    def reach_services(self) -> None:
        """Under the addresses that they have here, since Kafka tells its clients its own."""
        for port in self._ports:
            self.sh(f"systemd-run socat TCP-LISTEN:{port},bind={HOST},fork TCP:{OUTSIDE}:{port}")
