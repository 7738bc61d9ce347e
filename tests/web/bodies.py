"""Webhook bodies of the largest size, and what they cost."""

import re
from pathlib import Path

LIMIT = 32 * 2**20


def filled(item, opening=b'{"alerts":[', closing=b"]}"):
    count = (LIMIT - len(opening) - len(closing)) // (len(item) + 1)
    return opening + ((item + b",") * count)[:-1] + closing


def peak_mib(replica):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{replica.child.pid}/status").read_text())[1]) // 1024
