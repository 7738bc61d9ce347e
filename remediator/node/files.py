"""Writes that survive a power cut whole or not at all."""

import os
from pathlib import Path


def write_durably(path: Path, content: bytes, exclusive: bool = False) -> None:
    """With `exclusive`, raises FileExistsError rather than replace the file."""
    missing = [parent for parent in path.parents if not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if exclusive:
            path.hardlink_to(draft)
        else:
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    for entry in (path, *missing):
        directory = os.open(entry.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
