"""Reading the kernel's ring buffer through /dev/kmsg."""

import os
import re
import time
from pathlib import Path

from remediator.node.tally import Cursor, Message

RECORD_BYTES = 8192  # The kernel refuses a read that is too small for the next record.
BATCH = 1000
KERNEL_PRIORITIES = range(8)  # Facility 0, which the kernel does not let a program write with.

# Lines that start with a space are a record's key=value pairs. A newline within a message comes escaped.
_RECORD = re.compile(rb"(\d{1,4}),(\d{1,20}),(\d{1,20}),[^;]*;(.*)")


class Kmsg:
    def __init__(self, path: Path, cursor: Cursor, booted_at: float | None) -> None:
        self.caught_up = False
        self._cursor = cursor
        self._booted_at = time.time() - time.monotonic() if booted_at is None else booted_at
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._pending = b""

    def close(self) -> None:
        os.close(self._descriptor)

    def read(self) -> list[Message] | None:
        """The next messages, or None when there is nothing more to read for now."""
        messages: list[Message] = []
        for count in range(BATCH):
            try:
                chunk = os.read(self._descriptor, RECORD_BYTES)
            except BrokenPipeError:
                continue  # The buffer overtook us. The next record's number shows the gap.
            except BlockingIOError:
                chunk = b""
            if not chunk:
                self.caught_up = True
                return messages if count else None
            *lines, rest = (self._pending + chunk).split(b"\n")
            self._pending = rest[:RECORD_BYTES]
            messages += filter(None, map(self._message, lines))
        return messages

    def _message(self, line: bytes) -> Message | None:
        record = _RECORD.match(line)
        if not record:
            return None
        sequence, last = int(record[2]), self._cursor.sequence
        if last is not None and sequence <= last:
            return None
        if last is not None and sequence > last + 1:
            self._cursor.overruns += 1
        self._cursor.sequence = sequence
        if int(record[1]) not in KERNEL_PRIORITIES:
            return None
        clock = int(record[3]) / 1e6
        # The log's clock drifts by minutes over a long uptime, so it dates only what we were not there to see.
        at = time.time() if self.caught_up else min(self._booted_at + clock, time.time())
        return Message(record[4].decode(errors="replace"), at, clock)
