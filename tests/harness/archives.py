"""Tar archives whose members may be as odd as a test likes, and may repeat a name."""

import io
import tarfile
from collections.abc import Mapping
from typing import Literal


def tar_of(
    *members: tuple[str, bytes, Mapping[str, object]], mode: Literal["w", "w:gz"] = "w"
) -> bytes:
    """Each member is a name, its bytes, and attributes of a TarInfo."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content, attributes in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            for key, value in attributes.items():
                setattr(info, key, value)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()
