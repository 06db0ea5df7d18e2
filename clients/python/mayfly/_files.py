"""Files on their way to the server, and outputs on their way to a folder."""

import contextlib
import hashlib
import os
import secrets
import stat
import tarfile
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from pathlib import Path

from mayfly._errors import MayflyError
from mayfly.types import Output

CHUNK_BYTES = 256 << 10
BLOCK_BYTES = 512
LONGEST_NAME_BYTES = 4096


def size_of(path: Path) -> int:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise MayflyError("invalid", f"{path} is not a regular file, so it could not be sent again")
    return status.st_size


def read_chunks(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while (chunk := file.read(CHUNK_BYTES)) and (size := size - len(chunk)) >= 0:
            yield chunk
    if size != 0:
        raise MayflyError("invalid", f"{path} changed while it was sent")


def check_output(id: str, output: Output, sha256: str) -> None:
    if sha256 != output["sha256"]:
        message = f"{output['path']!r} does not match its SHA-256; has the job run again?"
        raise MayflyError("corrupt", message, id=id)


class Folder:
    """Where a job's outputs land: whole or not at all, and never through a link."""

    def __init__(self, root: Path, id: str) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self.id = id

    def _make_way(self, path: str) -> Path:
        steps = path.split("/")
        # On Windows, a step could also hold a drive or a backslash.
        if any(step in ("", ".", "..") or os.path.basename(step) != step for step in steps):
            raise MayflyError("unsafe_path", f"{path!r} leads out of the folder", id=self.id)
        parent = self.root
        for step in steps[:-1]:
            parent /= step
            if parent.is_symlink():
                raise MayflyError("unsafe_path", f"{parent} is a link", id=self.id)
            parent.mkdir(exist_ok=True)
        return parent / steps[-1]

    async def save(self, output: Output, chunks: AsyncIterable[bytes]) -> None:
        place = self._make_way(output["path"])
        partial = place.with_name(f".mayfly-{secrets.token_hex(8)}")
        mode = 0o777 if output.get("executable") else 0o666
        digest = hashlib.sha256()
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                async for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
            check_output(self.id, output, digest.hexdigest())
            partial.replace(place)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise


class Reader:
    """Takes a stream by counts of bytes. It gives fewer only at the end."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    async def pieces(self, size: int) -> AsyncIterator[bytes]:
        while size and (rest := self._rest or memoryview(await anext(self._chunks, b""))):
            piece, self._rest = bytes(rest[:size]), rest[size:]
            size -= len(piece)
            yield piece

    async def take(self, size: int) -> bytes:
        return b"".join([piece async for piece in self.pieces(size)])


async def _next_name(archive: Reader) -> str | None:
    """Reads up to a member's data, in GNU's format. tarfile itself can only pull from a file."""
    with contextlib.suppress(tarfile.HeaderError):
        header = tarfile.TarInfo.frombuf(await archive.take(BLOCK_BYTES), "utf-8", "replace")
        if header.type != tarfile.GNUTYPE_LONGNAME:
            return header.name
        if 0 < header.size <= LONGEST_NAME_BYTES:
            blocks = await archive.take(header.size + -header.size % BLOCK_BYTES + BLOCK_BYTES)
            return blocks.partition(b"\0")[0].decode(errors="replace")
    return None


async def unpack(archive: Reader, outputs: list[Output], folder: Folder) -> None:
    """The result says what the files are. The archive only gives their order and their bytes."""
    missing = {output["path"]: output for output in outputs}
    while missing:
        if not (output := missing.pop(await _next_name(archive) or "", None)):
            message = "the archive does not match the result; has the job run again?"
            raise MayflyError("corrupt", message, id=folder.id)
        await folder.save(output, archive.pieces(output["size"]))
        await archive.take(-output["size"] % BLOCK_BYTES)
    if outputs:
        await archive.take(3 * BLOCK_BYTES)  # past its end, so that the connection can be kept
