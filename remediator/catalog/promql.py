"""PromQL as text: quoting, finding selectors, checking and laying out.

promql-parser judges every query, but it does not escape strings when it prints, so rewriting works on the text.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

import promql_parser

from remediator.core.model.values import parse_duration

DEEPEST_NESTING = 100
MOST_OPERATORS = 300
STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
NOTHING = "(vector(0) < 0)"
LABEL_NAME = r"[a-zA-Z_][a-zA-Z0-9_]*"

_LINE_WIDTH = 110
_KEYWORDS = (
    "and|or|unless|atan2|bool|offset|by|without|on|ignoring|group_left|group_right|inf|nan"
    "|sum|min|max|avg|group|stddev|stdvar|count|count_values|bottomk|topk|quantile"
)
_OFFSET = r"\s*\b(?i:offset)\b\s*[-+]?\s*[\w.]+"
_AT = r"\s*@\s*(?:(?i:start|end)\s*\(\s*\)|[-+]?\s*[\d.]+(?:[eE][-+]?\d+)?)"
_SELECTOR = re.compile(
    rf"""{STRING}
    | \b(?i:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\) | \[[^\]]*\]
    | \d[\w.]* | (?i:{_KEYWORDS})(?![\w:])
    | (?:(?P<function>\w+_over_time|i?rate|increase|i?delta|deriv|changes|resets|timestamp)\s*\(\s*)?
      (?=[a-zA-Z_:{{]) (?P<metric>[\w:]*+) (?!\s*\()
      (?:\s*\{{(?P<matchers>(?:{STRING}|[^}}"'`])*+)\}})?
      (?P<range>\s*\[[^\]:]*\])? (?P<offset>(?:{_OFFSET}|{_AT})+)? (?(function)\s*\))
      (?P<filters>(?:\s*(?:[<>]=?|[=!]=)\s*\d[\d.e]*+)+(?=\s*(?:[),<>=!]|$|(?:or|and|unless)\b)))?
    | [\w:]+""",
    re.VERBOSE | re.ASCII,
)
_OPERAND_START = re.compile(r"(^|[(,]|\b(or|and|unless)) ?$")


@dataclass(frozen=True, slots=True)
class Selection:
    """A selector, with the function that is applied directly to it, if that function needs a bare selector."""

    metric: str
    matchers: str = ""
    range: str = ""
    offset: str = ""  # with any @ modifier
    function: str = ""
    filters: str = ""  # comparisons with numbers that apply to this selection alone

    @property
    def offset_duration(self) -> str:
        return re.sub(rf"{_AT}|(?i:offset)|[\s+]", "", self.offset)

    def narrowed(self, *matchers: str) -> "Selection":
        return replace(self, matchers=", ".join(filter(None, (self.matchers, *matchers))))

    def __str__(self) -> str:
        text = self.metric + (f"{{{self.matchers}}}" if self.matchers else "") + self.range + self.offset
        return (f"{self.function}({text})" if self.function else text) + self.filters


def quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda char: f"\\u{ord(char[0]):04x}", escaped) + '"'


def escape_regex(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def one_of(label: str, values: Iterable[str]) -> str:
    """A matcher for exactly these values. With none, it matches nothing."""
    choices = [value for value in dict.fromkeys(values) if value]
    if not choices:
        return f'{label}="", {label}!=""'
    if len(choices) == 1:
        return f"{label}={quote(choices[0])}"
    return f"{label}=~{quote('|'.join(map(escape_regex, choices)))}"


def either(queries: Iterable[str]) -> str:
    return " or ".join(queries)


def with_label(query: str, label: str, value: str) -> str:
    return f'label_replace({query}, "{label}", {quote(value)}, "", "")'


def first_label(query: str, label: str, sources: Iterable[str]) -> str:
    """Sets `label` to the first source that a series has. The joined label keeps the series distinct meanwhile."""
    joined = f'label_join({query}, "any_{label}", ";", {", ".join(map(quote, sources))})'
    return f'label_replace({joined}, "{label}", "$1", "any_{label}", ";*([^;]+).*")'


def _selection(match: re.Match[str]) -> Selection:
    matchers = (match["matchers"] or "").strip(", \n")
    return Selection(match["metric"], matchers, match["range"] or "", match["offset"] or "", match["function"] or "")


def selections(query: str) -> list[Selection]:
    return [_selection(match) for match in _SELECTOR.finditer(query) if match["metric"] is not None]


def rewrite(query: str, change: Callable[[Selection], object]) -> str:
    def changed(match: re.Match[str]) -> str:
        if match["metric"] is None:
            return match[0]
        filters = match["filters"] or ""
        if _OPERAND_START.search(query, max(0, match.start() - 10), match.start()):
            return str(change(replace(_selection(match), filters=filters)))
        return f"{change(_selection(match))}{filters}"

    return _SELECTOR.sub(changed, query)


def narrow(query: str, *matchers: str) -> str:
    return rewrite(query, lambda selection: selection.narrowed(*matchers))


def labels_made(query: str) -> set[str]:
    """Those that it sets, or takes from another series, so that no selector can find its results by them."""
    made: set[str] = set()
    for match in re.finditer(
        rf"{STRING}|\b(label_(?:replace|join)\s*)(?=\()|\bgroup_(?:left|right)\s*\(([^)]*)", query
    ):
        if match[1]:
            comma = next(one for one, depth in brackets(query, match.end()) if (one[0], depth) in ((",", 1), (")", 0)))
            made.update(re.findall(r"^\W+(\w+)", query[comma.start() : comma.start() + 200]))
        made.update(re.findall(r"\w+", match[2] or ""))
    return made


def longest_range(query: str) -> timedelta:
    ranges = re.findall(r"\[\s*(\w+)", re.sub(STRING, "", query))
    return max(map(parse_duration, ranges), default=timedelta())


def brackets(query: str, start: int = 0) -> Iterator[tuple[re.Match[str], int]]:
    """Each bracket and comma outside strings, with the depth of nesting after it."""
    depth = 0
    for match in re.compile(rf"{STRING}|([(){{}},])").finditer(query, start):
        if match[1]:
            depth += (match[1] in "({") - (match[1] in ")}")
            yield match, depth


def validate(query: str) -> None:
    if any(depth > DEEPEST_NESTING for _, depth in brackets(query)):
        raise ValueError(f"the query is nested more than {DEEPEST_NESTING} deep")
    # The parser recurses once for each operator in a chain.
    if (
        len(re.findall(r"[-+*/%^<>]|[=!]=|\b(?:or|and|unless|atan2)\b", re.sub(STRING, "", query), re.IGNORECASE))
        > MOST_OPERATORS
    ):
        raise ValueError(f"the query has more than {MOST_OPERATORS} operators")
    try:
        promql_parser.parse(query)
    except ValueError as error:
        raise ValueError(f"not valid PromQL: {str(error)[:200]}") from None
    try:
        promql_parser.parse(f"abs({query})")
    except ValueError:
        raise ValueError("the query must give an instant vector, not a number, a string or a range") from None


def lay_out(query: str, indent: str = "") -> str:
    """Breaks a one-line query at its set operators, else inside its last long parentheses."""
    if len(indent + query) <= _LINE_WIDTH:
        return indent + query
    groups = list(_outer_parentheses(query))
    outside = re.sub(STRING, lambda string: "_" * len(string[0]), query)
    for start, end in groups:
        outside = outside[:start] + "_" * (end - start) + outside[end:]
    cuts = [match.start() for match in re.finditer(r" (?:or|and|unless) ", outside)]
    if cuts:
        parts = (query[start:end].strip() for start, end in zip([0, *cuts], [*cuts, None], strict=True))
        return "\n".join(lay_out(part, indent) for part in parts)
    start, end = max(groups, key=lambda group: group[1] - group[0], default=(0, 0))
    if end - start < _LINE_WIDTH // 3:
        return indent + query
    inside = lay_out(query[start:end].strip(), indent + "  ")
    return f"{indent}{query[:start]}\n{inside}\n{lay_out(query[end:], indent)}"


def _outer_parentheses(query: str) -> Iterator[tuple[int, int]]:
    start = 0
    for match, depth in brackets(query):
        if match[0] == "(" and depth == 1:
            start = match.end()
        elif match[0] == ")" and depth == 0:
            yield start, match.start()
