"""Following a kernel log that is a text file, as dmesg, syslog or Talos write it, across rotation."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from remediator.node.tally import Cursor, Message

LONGEST_LINE = 8192
BATCH = 1000
DIGESTED_BYTES = 256

_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_DAY = r"[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d"
# Only these prefixes mark a line as the kernel's. Searching the line instead would trust any program that can log.
_LINE = re.compile(
    r"(?:<[0-7]>)?"  # dmesg --raw
    rf"(?:(?:(?P<syslog>{_ISO}|{_DAY})(?:\.\d+)? [\w.-]+ )?kernel: "  # syslog, journalctl -k
    r"|(?:[\w.:-]+: )?kern *: *\w+ *: )?"  # dmesg --decode, talosctl dmesg
    rf"(?:\[ *(?P<uptime>\d{{1,10}}\.\d{{1,9}})\] ?|\[?(?P<iso>{_ISO})\]?:? |\[\w{{3}} (?P<ctime>{_DAY} \d{{4}})\] )?"
    r"(?:\[ *[TC]\d+\] )?"  # the calling thread or CPU
    r" *(?P<text>(?:NVRM|nvidia-nvswitch\d+): .*)",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    written_at: float | None
    uptime: float | None


def parse_line(line: str, not_after: float) -> Line | None:
    """The driver's message in a line, with such times as the line gives."""
    match = _LINE.match(line.removeprefix("\ufeff"))
    if not match:
        return None
    stamp = match["syslog"] or match["iso"] or match["ctime"]
    uptime = float(match["uptime"]) if match["uptime"] else None
    return Line(match["text"], _unix_time(stamp, not_after) if stamp else None, uptime)


def _unix_time(stamp: str, not_after: float) -> float | None:
    """A stamp without a zone is in local time. One without a year is in the latest year that fits."""
    with suppress(ValueError, OverflowError, OSError):
        if stamp[0].isdigit():
            return datetime.fromisoformat(stamp).timestamp()
        year = datetime.fromtimestamp(not_after).astimezone().year
        for dated in [stamp] if stamp[-4:].isdigit() else [f"{stamp} {year}", f"{stamp} {year - 1}"]:
            if (moment := datetime.strptime(dated, "%b %d %H:%M:%S %Y").astimezone().timestamp()) < not_after + 86400:
                return moment
    return None


class TextLog:
    def __init__(self, path: Path, cursor: Cursor, booted_at: float | None) -> None:
        self.caught_up = False
        self._path = path
        self._cursor = cursor
        self._booted_at = booted_at
        self._file: BinaryIO | None = None

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def read(self) -> list[Message] | None:
        """The next messages, or None when there is nothing more to read for now."""
        file = self._file = self._file or self._open()
        cursor = self._cursor
        status = os.fstat(file.fileno())
        if status.st_ino != cursor.inode or self._digest(file) != cursor.digest:  # Another file, or truncated.
            cursor.inode, cursor.offset = status.st_ino, 0
        offset = cursor.offset
        lines = self._lines(file)
        cursor.digest = self._digest(file)
        if cursor.offset > offset:
            modified = os.fstat(file.fileno()).st_mtime
            return [message for line in lines if (message := self._message(line, modified))]
        current = self._path.stat()
        # A logger writes on to the renamed file until it reopens, so stay with that while its successor is empty.
        if current.st_ino != status.st_ino and current.st_size:
            self.close()
            cursor.inode = None
            return []
        self.caught_up = True
        return None

    def _open(self) -> BinaryIO:
        """The file that we were reading, even if it was renamed meanwhile, or else the current one."""
        for sibling in self._path.parent.iterdir():
            with suppress(FileNotFoundError):
                if sibling.name.startswith(self._path.name) and sibling.stat().st_ino == self._cursor.inode:
                    return sibling.open("rb")
        return self._path.open("rb")

    def _lines(self, file: BinaryIO) -> list[bytes]:
        """Whole lines only, each cut to the limit. The rest of a long line must not pass for a line of its own."""
        lines: list[bytes] = []
        file.seek(0, os.SEEK_END)  # Drops what is buffered, which may predate a truncation.
        file.seek(self._cursor.offset)
        while len(lines) < BATCH:
            line = rest = file.readline(LONGEST_LINE)
            while rest and not rest.endswith(b"\n"):
                rest = file.readline(LONGEST_LINE)
            if not rest:
                break
            self._cursor.offset = file.tell()
            lines.append(line)
        return lines

    def _digest(self, file: BinaryIO) -> str:
        length = min(self._cursor.offset, DIGESTED_BYTES)
        return hashlib.sha256(os.pread(file.fileno(), length, self._cursor.offset - length)).hexdigest()

    def _message(self, raw: bytes, modified: float) -> Message | None:
        line = parse_line(raw.decode(errors="replace"), modified)
        if not line:
            return None
        written_at = line.written_at
        if written_at is None and line.uptime is not None and self._booted_at is not None:
            written_at = self._booted_at + line.uptime
        # A stamp may be in an unknown zone, so it dates only what we were not there to see.
        at = modified if self.caught_up or written_at is None else min(written_at, modified)
        if not self.caught_up and self._booted_at is not None and at < self._booted_at:
            return None
        return Message(line.text, at, line.uptime or line.written_at or at)
