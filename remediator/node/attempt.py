"""What a reset and a reboot share: they happen at most once, on the intended boot, in time, and leave a record."""

import json
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from remediator.node.files import write_durably
from remediator.node.host import STATE_DIRECTORY, Host, HostError

RESULT_VARIABLE = "REMEDIATOR_RESULT_FILE"
LONGEST_RESULT = 1000


class Outcome(StrEnum):
    DONE = "done"
    REFUSED = "refused"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Result:
    outcome: Outcome
    detail: str
    seconds_ago: float | None = None  # since the action took effect

    def line(self) -> str:
        """One line of JSON that fits a termination message. A long detail keeps its beginning and its end."""
        detail, dated = self.detail, {} if self.seconds_ago is None else {"secondsAgo": self.seconds_ago}
        keep = min(len(detail), LONGEST_RESULT) // 2
        while len(line := json.dumps({"outcome": self.outcome, "detail": detail} | dated)) >= LONGEST_RESULT:
            detail = f"{self.detail[:keep]} ... {self.detail[-keep:]}"
            keep = keep * 9 // 10
        return line

    def write_file(self) -> None:
        """In place, because the kubelet mounts its termination log as a single file."""
        if path := os.environ.get(RESULT_VARIABLE):
            try:
                with Path(path).open("w") as file:
                    print(self.line(), file=file, flush=True)
                    os.fsync(file.fileno())
            except OSError as error:
                print(f"cannot write {path}: {error.strerror}", file=sys.stderr)


class Attempt:
    def __init__(self, host: Host, name: str, boot_id: str, deadline: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,199}", name, re.ASCII):
            raise ValueError(f"--attempt must be up to 200 letters, digits, dots and dashes, not {name[:60]!r}")
        if host.is_own_root:
            raise ValueError("the host root is /; this command acts only on a host that is mounted elsewhere")
        self.host = host
        self.stopping = False
        self._took_effect: float | None = None
        self._boot_id = boot_id
        self._deadline = _parse_deadline(deadline)
        self._marker = host.path(f"{STATE_DIRECTORY}/attempts/{name}.json")
        self._record: dict[str, Any] = {"attempt": name, "bootId": boot_id, "deadline": deadline, "steps": []}

    def perform(self, action: str, act: Callable[["Attempt"], Result]) -> Result:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        if earlier := self._earlier_result() or self.refusal():
            return earlier
        self._record |= {"action": action, "startedAt": _now()}
        try:
            write_durably(self._marker, self._encoded(), exclusive=True)
        except OSError as error:
            unwritable = f"nothing was done: cannot write a marker under {STATE_DIRECTORY} ({error.strerror})"
            return self._earlier_result() or Result(Outcome.FAILED, unwritable)
        try:
            result = act(self)
            if self._took_effect is not None:
                result = replace(result, seconds_ago=round(time.monotonic() - self._took_effect, 3))
        except (HostError, OSError) as error:
            result = Result(Outcome.FAILED, str(error))
        self.conclude(result)
        return result

    def refusal(self) -> Result | None:
        """Ask again just before the disruptive step: what came before it may have been slow."""
        boot_id = self.host.boot_id()
        if boot_id is None:
            return Result(Outcome.REFUSED, "the host's boot ID cannot be read")
        if boot_id != self._boot_id:
            return Result(Outcome.REFUSED, f"the host has boot ID {boot_id}, but this was meant for {self._boot_id}")
        if datetime.now(UTC) >= self._deadline:
            return Result(Outcome.REFUSED, f"the deadline, {self._record['deadline']}, has passed")
        return Result(Outcome.REFUSED, "told to stop before acting") if self.stopping else None

    def took_effect(self) -> None:
        """What is logged from here on shows that it did not help, though the command has yet to clean up."""
        self._took_effect = time.monotonic()

    def note(self, step: str) -> None:
        self._record["steps"].append({"at": _now(), "step": step[:4000]})
        self._save()

    def conclude(self, result: Result) -> None:
        self._record |= {"outcome": result.outcome, "detail": result.detail[:4000], "endedAt": _now()}
        self._save()

    def _save(self) -> None:
        # The marker already exists, so a disk that fills up now must not stop a clean-up half way.
        with suppress(OSError):
            write_durably(self._marker, self._encoded())

    def _encoded(self) -> bytes:
        return json.dumps(self._record, indent=2).encode() + b"\n"

    def _earlier_result(self) -> Result | None:
        try:
            record = json.loads(self._marker.read_bytes())
            return Result(Outcome(record["outcome"]), str(record["detail"]))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, LookupError, TypeError):
            return Result(Outcome.REFUSED, "this attempt was started before and left no result; it is not repeated")

    def _stop(self, *_: object) -> None:
        self.stopping = True


def _parse_deadline(text: str) -> datetime:
    with suppress(ValueError):
        if (deadline := datetime.fromisoformat(text.upper())).tzinfo:
            return deadline
    raise ValueError(f"--deadline must be a time with a zone, like 2030-01-31T12:00:00Z, not {text[:60]!r}")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
