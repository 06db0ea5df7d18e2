"""Runs in a sandbox: `change SEED` alters files at random, and `list` describes them all."""

import contextlib
import hashlib
import os
import random
import shutil
import stat
import struct
import sys
from collections.abc import Callable, Iterator

# The last three have a template's files to delete, replace and copy up.
_ROOTS = [b"/tmp", b"/job", b"/home", b"/usr/share/doc", b"/var/lib/dpkg/info", b"/etc/apt"]
_NAMES = [b"a", b"-x", b".wh.a", b".wh..wh..opq", b"\xff\xfe", b"new\nline", "é ü".encode(), b"\\"]
ACL = struct.pack("<I" + "HHi" * 5, 2, 1, 7, -1, 2, 5, 1234, 4, 5, -1, 16, 7, -1, 32, 0, -1)


def _walk(path: bytes) -> Iterator[bytes]:
    yield path
    if stat.S_ISDIR(os.lstat(path).st_mode):
        for name in sorted(os.listdir(path)):
            yield from _walk(os.path.join(path, name))


def _write(path: bytes, dice: random.Random) -> None:
    with open(path, "xb") as file:
        for _ in range(dice.randrange(3)):
            file.write(dice.randbytes(dice.randrange(20000)))
            file.seek(dice.choice([0, 0, 1 << 20, 1 << 33]), os.SEEK_CUR)
        file.truncate()


def _remove(path: bytes) -> None:
    (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)


def _empty(path: bytes) -> None:
    _remove(path)
    os.mkdir(path)
    os.setxattr(path, "user.emptied", b"yes")


def _change_one(dice: random.Random, paths: list[bytes], folders: list[bytes]) -> None:
    old = dice.choice(paths[1:] or paths)
    name = dice.choice([*_NAMES, b"long" * 60]) + dice.choice([b"", b"1", b"2"])
    new = os.path.join(dice.choice([folders[0], dice.choice(folders)]), name)
    makes: list[Callable[[], object]] = [
        lambda: _write(new, dice),
        lambda: _write(new, dice),
        lambda: os.mkdir(new),
        lambda: os.mkfifo(new),
        lambda: os.symlink(dice.choice([b"/etc/passwd", b"../..", name]), new),
    ]
    alters: list[Callable[[], object]] = [
        lambda: os.link(old, new, follow_symlinks=False),
        lambda: os.rename(old, new),
        lambda: _remove(old),
        lambda: _empty(dice.choice(folders[1:] or [new])),
        lambda: os.lchown(old, dice.randrange(65536), dice.randrange(65536)),
        lambda: None if os.path.islink(old) else os.chmod(old, dice.randrange(0o10000)),
        lambda: os.utime(old, ns=(0, dice.randrange(1 << 61)), follow_symlinks=False),
        lambda: os.setxattr(old, "user.k= é%", dice.randbytes(40), follow_symlinks=False),
        lambda: os.setxattr(old, "system.posix_acl_access", ACL, follow_symlinks=False),
    ]
    dice.choice(makes if old in _ROOTS or old == b"/job/out" else makes + alters)()


def _change(seed: int) -> None:
    dice = random.Random(seed)
    for root in _ROOTS:
        for _ in range(4):
            paths = list(_walk(root))
            folders = [path for path in paths if stat.S_ISDIR(os.lstat(path).st_mode)]
            for _ in range(10):
                with contextlib.suppress(OSError):
                    _change_one(dice, paths, folders)


def _contents(path: bytes) -> str:
    """A digest of the blocks that are not zero, and their places."""
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            offset = file.seek(file.tell(), os.SEEK_DATA)
            if (block := file.read(4096)).strip(b"\0"):
                digest.update(b"%d %s" % (offset, block))
    return digest.hexdigest()


def _describe(path: bytes) -> list[object]:
    status = os.lstat(path)
    names = sorted(os.listxattr(path, follow_symlinks=False))
    facts: list[object] = [path, oct(status.st_mode), status.st_uid, status.st_gid]
    facts += [(name, os.getxattr(path, name, follow_symlinks=False)) for name in names]
    if stat.S_ISLNK(status.st_mode):
        facts.append(os.readlink(path))
    elif stat.S_ISREG(status.st_mode):
        is_sparse = status.st_blocks * 512 < status.st_size // 2
        facts += [status.st_size, is_sparse, status.st_nlink, _contents(path)]
    # Every sandbox makes these three anew.
    return facts if path in (b"/tmp", b"/job", b"/job/out") else [*facts, status.st_mtime_ns]


def main() -> None:
    if sys.argv[1] == "change":
        _change(int(sys.argv[2]))
        return
    for root in _ROOTS:
        for path in _walk(root):
            print(*_describe(path))


if __name__ == "__main__":
    main()
