"""Names and sentences that fit into a record or a label."""

import hashlib

MAX_NAME = 253
MAX_TEXT = 1024


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def derived_name(node_name: str, identity: str, number: int) -> str:
    """The name of a node's nth repair, or of a repair's nth attempt. It fits a label, as a node's name may not."""
    return f"{node_name[:40].replace('.', '-').rstrip('-')}-{short_hash(identity)}-{number}"


def clip(text: str, limit: int = MAX_TEXT) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(names: list[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
