"""A small filesystem for one worker, on a loop device."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from chaos.commands import run

_BYTES = 2 << 30
_BLOCK_BYTES = 4096


class Disk:
    def __init__(self, folder: Path) -> None:
        self.point = folder / "disk"
        self._image = folder / "disk.img"
        self.point.mkdir(parents=True)
        with self._image.open("wb") as image:
            image.truncate(_BYTES)
        run("mkfs.ext4", "-q", "-m", "0", "-O", "^has_journal", self._image)
        run("mount", "-o", "loop,nobarrier,noinit_itable", self._image, self.point)

    @contextlib.contextmanager
    def full(self) -> Iterator[None]:
        """Leaves not one block free."""
        path = self.point / "filler"
        try:
            with path.open("wb") as filler:
                step = _BYTES
                while step >= _BLOCK_BYTES:
                    if not _grow(filler.fileno(), step):
                        step //= 2
            yield
        finally:
            path.unlink()

    def unmount(self) -> None:
        run("umount", "--lazy", self.point)

    def is_attached(self) -> bool:
        """After unmount(), whether a mount or loop device in any namespace still holds it."""
        for path in Path("/sys/block").glob("loop*/loop/backing_file"):
            with contextlib.suppress(OSError):
                if path.read_text().strip() == str(self._image):
                    return True
        return False


def _grow(fd: int, step: int) -> bool:
    try:
        os.posix_fallocate(fd, os.fstat(fd).st_size, step)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        return False
    return True
