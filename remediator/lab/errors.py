from collections.abc import Iterable
from difflib import get_close_matches


class LabError(Exception):
    """The lab cannot do what was asked; the message says why."""


class BadRequest(LabError):
    """The cause is in what the user typed."""


def suggestion(typed: str, names: Iterable[str]) -> str:
    known = list(names)
    if close := get_close_matches(typed[:80], known):
        return f"did you mean {' or '.join(close)}?"
    return f"try {', '.join(known[:8])}{', ...' if len(known) > 8 else ''}"
