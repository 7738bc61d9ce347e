"""Text files as people save them: bounded in size, in whichever Unicode form, with any line ending."""

import codecs
import re
from pathlib import Path

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class Unreadable(Exception):
    """The message names the file and the cause."""


def read_unicode(path: Path, largest: int, fallback: str | None = None) -> str:
    """`fallback` is the encoding of a file that is not Unicode. Without one, such a file is refused."""
    try:
        with path.open("rb") as file:
            raw = file.read(largest + 1)
    except OSError as error:
        raise Unreadable(f"{path}: cannot be read: {error.strerror}") from None
    if len(raw) > largest:
        raise Unreadable(f"{path}: is larger than the limit of {largest // 2**20} MiB")
    try:
        text = raw.decode(_encoding(raw))
    except UnicodeDecodeError as error:
        if fallback is None:
            line = error.object[: error.start].count(b"\n") + 1
            raise Unreadable(f"{path}:{line}: is not UTF-8 or UTF-16 text; save the file as UTF-8") from None
        text = raw.decode(fallback, errors="replace")
    return re.sub(r"\r\n?", "\n", text)


def _encoding(raw: bytes) -> str:
    if marked := next((name for mark, name in _MARKS if raw.startswith(mark)), None):
        return marked
    if b"\0" in raw[:2]:  # Without a mark, UTF-16 shows in its first character.
        return "utf-16-le" if raw[0] else "utf-16-be"
    return "utf-8-sig"
