"""The one addition to PromQL in a fault's queries: `$name` and `$name(arguments)`, outside strings."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from remediator.catalog.promql import DEEPEST_NESTING, STRING, brackets

LONGEST_EXPANSION = 200_000

Macro = Callable[..., str]


@dataclass(frozen=True, slots=True)
class Deferred:
    """A macro that gets the names in force, and its arguments as they were written."""

    call: Macro


Names = Mapping[str, str | Macro | Deferred]

_REFERENCE = re.compile(rf"{STRING}|\$(\w+)")
_BLANK = re.compile(rf"({STRING})|(?:\s|#[^\n]*)+")


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    names = list(known)
    if likely := difflib.get_close_matches(name[:80], names, n=1):
        return f"unknown {what} {name[:80]!r}; did you mean {likely[0]!r}?"
    return f"unknown {what} {name[:80]!r}" + (f"; there are: {', '.join(names)}" if 0 < len(names) <= 8 else "")


def one_line(query: str) -> str:
    """Without its comments."""
    return _BLANK.sub(lambda match: match[1] or " ", query).strip()


def expand(template: str, names: Names) -> str:
    text = one_line(template)
    if any(depth > DEEPEST_NESTING for _, depth in brackets(text)):
        raise ValueError(f"the query is nested more than {DEEPEST_NESTING} deep")
    expanded, position = "", 0
    while match := _REFERENCE.search(text, position):
        expanded += text[position : match.start()]
        value, position = _resolve(match, names) if match[1] else (match[0], match.end())
        expanded += value
        if len(expanded) > LONGEST_EXPANSION:
            raise ValueError(f"the query expands to more than {LONGEST_EXPANSION} characters")
    return expanded + text[position:]


def _resolve(match: re.Match[str], names: Names) -> tuple[str, int]:
    name = match[1]
    if name not in names:
        raise ValueError(unknown("name", f"${name}", (f"${known}" for known in names)))
    value = names[name]
    if isinstance(value, str):
        return value, match.end()
    arguments, end = _arguments(match)
    try:
        if isinstance(value, Deferred):
            return value.call(names, *arguments), end
        return value(*(expand(argument, names) for argument in arguments)), end
    except TypeError:
        raise ValueError(f"${name} does not take {len(arguments)} arguments") from None


def _arguments(reference: re.Match[str]) -> tuple[list[str], int]:
    text, start = reference.string, reference.end()
    if not text.startswith("(", start):
        return [], start
    arguments = []
    for match, depth in brackets(text, start):
        if depth == 0 or (depth == 1 and match[0] == ","):
            arguments.append(text[start + 1 : match.start()])
            start = match.start()
        if depth == 0:
            return arguments, match.end()
    raise ValueError(f"the parenthesis after {reference[0]} is never closed")
