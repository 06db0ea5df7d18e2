"""A QEMU guest with Debian's kernel and cgroup v2, and a shell on its second serial port."""

import re
import shlex
import shutil
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from probe import roots
from services.paths import RELEASE_BIN, ROOT
from services.ports import HOST, free_port
from services.process import Process

OUTSIDE = "10.0.2.100"
INIT = Path(__file__).with_name("guest_init.sh")
_MKE2FS = Path("/usr/sbin/mke2fs")
_MODULES = ("virtio_pci", "virtio_blk", "virtio_net", "loop", "overlay")
# These only cost an emulator time.
_HASTE = "cryptomgr.notests mitigations=off init_on_alloc=0"
_END = re.compile(rb"(.*)\x01(\d+)\x02", re.DOTALL)


def _install(root: Path, program: Path, place: str) -> None:
    """With its libraries. It replaces busybox's program of that name."""
    (root / place / program.name).unlink(missing_ok=True)
    shutil.copy(program, root / place)
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    for library in re.findall(r"/(\S+) \(0x", listing):
        if not (root / library).exists():
            (root / library).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(f"/{library}", root / library)


def make_small_root(folder: Path, files: list[Path]) -> Path:
    """busybox and mayfly, with `files` in /srv."""
    root = folder / "root"
    roots.lay_out(root)
    for name in ("dev", "proc", "sys", "run", "tmp", "srv"):
        (root / name).mkdir()
    shutil.copy(INIT, root / "init")
    for file in files:
        shutil.copy(file, root / "srv")
    # Sanitizers would make an emulated worker crawl.
    for program in RELEASE_BIN.iterdir():
        _install(root, program, "usr/bin")
    for name in ("flock", "redis-check-rdb", "tar"):
        _install(root, Path(shutil.which(name) or name), "usr/bin")
    _install(root, _MKE2FS, "usr/sbin")
    return root


def _make_initramfs(folder: Path) -> None:
    early = folder / "early"
    (early / "dev").mkdir(parents=True)
    shutil.copy(INIT, early / "init")
    (early / "bin").mkdir()
    shutil.copy(roots.BUSYBOX, early / "bin")
    command = [ROOT / "scripts" / "make-initramfs", roots.KERNEL, early, folder / "initramfs"]
    subprocess.run([*command, *_MODULES], check=True)


class Guest(Process):
    """Its port 7700 is `address` here. It reaches only `ports` of our loopback, at OUTSIDE."""

    def __init__(
        self, folder: Path, root: Path, ports: Sequence[int] = (), timeout_s: float = 60
    ) -> None:
        self.address = f"{HOST}:{free_port()}"
        subprocess.run([_MKE2FS, "-qt", "ext4", "-d", root, folder / "disk", "4G"], check=True)
        _make_initramfs(folder)
        (kernel,) = roots.KERNEL.glob("boot/vmlinuz-*")
        network = f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:{self.address}-:7700"
        for port in ports:
            network += f",guestfwd=tcp:{OUTSIDE}:{port}-cmd:{roots.BUSYBOX} nc {HOST} {port}"
        options = f"""
            qemu-system-x86_64 -accel tcg -smp 2 -m 1G -nodefaults -display none -no-reboot
            -kernel {shlex.quote(str(kernel))} -initrd initramfs
            -append 'console=ttyS0 loglevel=4 panic=-1 no_timer_check {_HASTE}'
            -drive file=disk,format=raw,if=virtio,cache=unsafe
            -nic {shlex.quote(network)}
            -serial stdio -serial unix:shell,server=on,wait=on
        """
        super().__init__(folder, shlex.split(options))
        self._shell = socket.socket(socket.AF_UNIX)
        self._shell.settimeout(timeout_s)

    def is_ready(self) -> bool:
        self._shell.connect(str(self.folder / "shell"))
        return self._answer() == (0, "ready")

    def run(self, script: str) -> tuple[int, str]:
        line = f"sh -ec {shlex.quote(script)} </dev/null 2>&1; printf '\\1%d\\2' $?\n"
        self._shell.sendall(line.encode())
        return self._answer()

    def _answer(self) -> tuple[int, str]:
        answer = b""
        while not (match := _END.match(answer)):
            if not (more := self._shell.recv(1 << 16)):
                raise self.failure("hung up")
            answer += more
        return int(match[2]), match[1].decode(errors="replace")

    def kill(self) -> None:
        self._shell.close()
        super().kill()
