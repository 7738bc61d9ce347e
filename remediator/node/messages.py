"""What the NVIDIA driver's kernel messages mean.

Every pattern is anchored at the start of the message, and every detail needs more text than the 15 characters of a
process name, so a name that the driver quotes cannot pass for a fault.
"""

import re
from dataclasses import dataclass
from typing import Literal

LOST_GPU = "79"

_ADDRESS = r"(?:PCI:)?(?P<address>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?)"
UUID = r"GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.ASCII)


_XID = _pattern(rf"NVRM: Xid \({_ADDRESS}(?: GPU-C?I:\d+)*\): (?P<code>\d{{1,4}})(?:,(?P<text>.*)|$)")
_SXID = _pattern(rf"nvidia-nvswitch\d+: SXid \({_ADDRESS}\): (?P<code>\d{{1,6}}), (?P<severity>Fatal|Non-fatal)\b")
_IDENTITY = _pattern(rf"NVRM: GPU at {_ADDRESS}: (?P<uuid>{UUID})")
_LOST = _pattern(rf"NVRM: GPU (?:at )?{_ADDRESS}(?:: GPU)? has fallen off the bus")
_LOST_OPENING = _pattern(rf"NVRM: The NVIDIA GPU {_ADDRESS}")
_LOST_MIDDLE = "NVRM: (PCI ID: "
_LOST_ENDING = "fallen off the bus and is not responding to commands"

_CAUSE = _pattern(r"caused by previous Xid (\d{1,4})\W*$")
_OLD_LINK = _pattern(r"NVLink: (non-?)?fatal error detected")
_LINK = _pattern(r" (Fatal|Non-?fatal) +XC[01] +i([01]) +Link ")
_RECOVERY = _pattern(r"GPU recovery action changed from 0x\w+ \([^()]*\) to 0x\w+ \(([^()]*)\)")
_RECOVERY_ACTIONS = {
    "None": "none",
    "GPU Reset Required": "reset",
    "Node Reboot Required": "reboot",
    "Drain P2P": "drain-p2p",
    "Drain and Reset": "drain-and-reset",
}


@dataclass(frozen=True, slots=True)
class Report:
    kind: Literal["xid", "sxid"]
    code: str
    bus_id: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Identity:
    bus_id: str
    uuid: str


def bus_id(address: str) -> str:
    """The kernel's 0000:9b:00 as dcgm-exporter writes it: 00000000:9B:00.0."""
    slot, _, function = address.upper().partition(".")
    return f"{slot:0>14}.{function or 0}"


class Parser:
    """Has state because one message about a lost GPU spans three lines."""

    def __init__(self) -> None:
        self._maybe_lost: str | None = None

    def parse(self, message: str) -> Report | Identity | None:
        message = message.rstrip()
        if match := _XID.match(message):
            code = int(match["code"])
            return Report("xid", str(code), bus_id(match["address"]), _detail(code, match["text"] or ""))
        if match := _SXID.match(message):  # The Severity and Data lines that follow it add nothing.
            detail = "fatal" if match["severity"] == "Fatal" else "nonfatal"
            return Report("sxid", str(int(match["code"])), bus_id(match["address"]), detail)
        if match := _IDENTITY.match(message):
            return Identity(bus_id(match["address"]), match["uuid"])
        if match := _LOST.match(message):
            return Report("xid", LOST_GPU, bus_id(match["address"]))
        return self._lost_at_probe(message)

    def _lost_at_probe(self, message: str) -> Report | None:
        if match := _LOST_OPENING.match(message):
            self._maybe_lost = bus_id(match["address"])
            ended = _LOST_ENDING in message
        elif message.startswith("NVRM: ") and not message.startswith(_LOST_MIDDLE):
            ended = message.startswith(f"NVRM: {_LOST_ENDING}")
            if not ended:
                self._maybe_lost = None
        else:
            return None
        if not (ended and self._maybe_lost):
            return None
        lost, self._maybe_lost = self._maybe_lost, None
        return Report("xid", LOST_GPU, lost)


def _detail(code: int, text: str) -> str:
    if code == 45 and (match := _CAUSE.search(text)):
        return f"after-{int(match[1])}"
    if code == 74 and (match := _OLD_LINK.search(text)):
        return "nonfatal" if match[1] else "fatal"
    if (code == 74 or 144 <= code <= 150) and (match := _LINK.search(text)):
        return "injected" if match[2] == "1" else match[1].lower().replace("-", "")
    if code == 154 and (match := _RECOVERY.search(text)):
        return _RECOVERY_ACTIONS.get(match[1], "")
    return ""
