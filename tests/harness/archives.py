"""Tar archives whose members may be as odd as a test likes."""

import io
import tarfile
from collections.abc import Mapping
from typing import Any


def tar_of(*parts: Mapping[str, bytes | Mapping[str, Any]]) -> bytes:
    """A member is a file's bytes, or TarInfo's attributes with `data`. A folder ends with "/".

    A later part may repeat a name.
    """
    made = io.BytesIO()
    with tarfile.open(fileobj=made, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, member in (pair for part in parts for pair in part.items()):
            attributes = {"data": member} if isinstance(member, bytes) else dict(member)
            data = attributes.pop("data", b"")
            info = tarfile.TarInfo(name)
            info.size = len(data)
            if name.endswith("/"):
                info.type, info.mode = tarfile.DIRTYPE, 0o755
            for attribute, value in attributes.items():
                setattr(info, attribute, value)
            archive.addfile(info, io.BytesIO(data))
    return made.getvalue()


def link_to(target: str, kind: bytes = tarfile.SYMTYPE) -> dict[str, Any]:
    return {"type": kind, "linkname": target}
