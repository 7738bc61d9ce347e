"""Reading a YAML file that a person wrote into a pydantic model, with errors that name file, line, key and cause."""

import re
import warnings
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import Reader, ReaderError

from remediator.clients.files import Unreadable, read_bytes
from remediator.config.keys import Location, has_key, types_at, unknown_key
from remediator.core.model.text import shown
from remediator.core.model.values import Selector, format_duration

M = TypeVar("M", bound=BaseModel)

LARGEST_FILE = 2**20  # What a ConfigMap can hold.
DEEPEST_NESTING = 32
MOST_VALUES = 50_000  # Counted with aliases expanded.
MOST_ERRORS = 20

_TAG = "tag:yaml.org,2002:"
_NO_VALUE = (
    "has no value; give it one or remove it. Inside { }, a comma ends a value: "
    "write a number like 1234.5, and put text with a comma in quotes"
)
_WIDENS = 'has no value, so more would be selected; give it one ("" for an empty label) or remove it'
_CAUSES = {
    "missing": "is required",
    "model_type": "must be a map of keys and values",
    "dict_type": "must be a map of keys and values",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "set_type": "must be a list",
    "frozen_set_type": "must be a list",
    "string_type": "must be text; if it is, put it in quotes",
    "path_type": "must be a file's path",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
}


class ConfigError(Exception):
    """One problem to a line, as FILE:LINE: dotted.key: cause."""


class _Problem(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"{line}: {cause}")


def read_text(path: Path) -> str:
    """As YAML's own reader decodes it: UTF-8, or UTF-16 by its BOM."""
    reader = Reader(None)
    try:
        content = read_bytes(path, LARGEST_FILE)
        reader.stream = content
    except Unreadable as error:
        raise ConfigError(str(error)) from None
    except ReaderError as error:
        raise ConfigError(f"{path}:{_reader_problem(content, str(reader.encoding), error)}") from None
    return re.sub(r"\r\n?", "\n", reader.buffer.removesuffix("\0"))


def _reader_problem(content: bytes, encoding: str, error: ReaderError) -> _Problem:
    decoded = error.encoding == "unicode"  # then the position counts characters, and else bytes
    before = content.decode(encoding)[: error.position] if decoded else content[: error.position].decode(encoding)
    line = len(re.split(r"\r\n?|\n", before))
    if decoded and error.character:
        return _Problem(line, f"holds the control character U+{error.character:04X}")
    return _Problem(line, "is neither UTF-8, nor UTF-16 with a BOM; save it as UTF-8")


def read_model(path: Path, model: type[M], context: dict[str, object] | None = None) -> M:
    document = _Document()
    try:
        data = document.read(read_text(path))
    except _Problem as problem:
        raise ConfigError(f"{path}:{problem}") from None
    found = [(document.lines[at], _at(at, cause)) for at, cause in document.slips(model).items()]
    try:
        result = model.model_validate(data, context=context)
        if not found:
            return result
    except ValidationError as invalid:
        found += [document.describe(error, model) for error in invalid.errors()]
    problems = sorted(dict.fromkeys(found))
    lines = [f"{path}:{line}: {text}" for line, text in problems[:MOST_ERRORS]]
    if len(problems) > MOST_ERRORS:
        lines.append(f"{path}: and {len(problems) - MOST_ERRORS} more problems")
    raise ConfigError("\n".join(lines))


def _compose(text: str) -> nodes.Node | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # Reusing an anchor's name is valid YAML.
            _check_shape(text)
            root: nodes.Node | None = YAML(typ="safe", pure=True).compose(text)
            return root
    except MarkedYAMLError as error:
        raise _syntax_problem(text, error) from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:  # Bad escapes and %YAML versions.
        raise _Problem(1, f"is not valid YAML: {shown(error, 200)}") from None


def _check_shape(text: str) -> None:
    """Runs on the event stream, before anything recursive or large is built."""
    depth = documents = 0
    for count, event in enumerate(YAML(typ="safe", pure=True).parse(text)):
        line = event.start_mark.line + 1
        depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
        documents += isinstance(event, events.DocumentStartEvent)
        if depth > DEEPEST_NESTING:
            raise _Problem(line, f"is nested more than {DEEPEST_NESTING} levels deep")
        if count > MOST_VALUES:
            raise _Problem(line, f"the file holds more than {MOST_VALUES} keys and values")
        if documents > 1:
            raise _Problem(line, "a second YAML document starts here; the file must hold only one")


def _syntax_problem(text: str, error: MarkedYAMLError) -> _Problem:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    source = "".join(text.split("\n")[line - 1 : line])
    if re.match(r" *\t", source) or "'\\t'" in str(error.problem):
        return _Problem(line, "has a tab where YAML allows only spaces")
    if source.startswith("```"):
        return _Problem(line, "is a Markdown fence, which is not part of the YAML; remove it")
    # Pasted from a web page, it reads as text, and the parser may stumble only on the next line.
    for number, earlier in enumerate(text.split("\n")[:line], 1):
        if odd := re.match(r"[ -]*(?:[\w./-]+:)?([^\S \t])", earlier):
            return _Problem(number, f"has the special space U+{ord(odd[1]):04X} where YAML needs a plain one")
    cause = shown(error.problem or error.context, 200)
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return _Problem(line, f"is not valid YAML: {cause}")


@dataclass
class _Document:
    """Builds plain data from YAML nodes, and remembers the line of every key."""

    lines: dict[Location, int] = field(default_factory=lambda: {(): 1})
    unset: list[Location] = field(default_factory=list)  # keys with nothing under them
    blank: list[Location] = field(default_factory=list)  # those of them that do not even say null
    lone: dict[Location, str] = field(default_factory=dict)  # those of them that are typing slips, with the cause
    numbers: dict[Location, tuple[str, float]] = field(default_factory=dict)  # as written, and as read
    values: int = 0
    yaml: YAML = field(default_factory=lambda: YAML(typ="safe", pure=True))

    def read(self, text: str) -> dict[Any, Any]:
        root = _compose(text)
        data = None if root is None else self._build(root, ())
        if root is not None and not isinstance(data, dict | None):
            raise _Problem(_line(root), "the file must be a map of keys and values, like `key: value`")
        return data or {}

    def slips(self, model: type[BaseModel]) -> dict[Location, str]:
        """What the model cannot refuse, since it sees neither a key with nothing under it nor how a number is spelt."""
        found = {at: _WIDENS for at in self.blank if _narrows(model, at)}
        found |= {at: unknown_key(model, at) for at in self.unset if not has_key(model, at)} | self.lone
        for at, (written, number) in self.numbers.items():
            if written != str(number) and (types := types_at(model, at)) and all(it in (str, Selector) for it in types):
                found[at] = f"{written} is read as the number {number}; put it in quotes"
            elif re.fullmatch(r"[1-9]\d{0,2}\.000", written) and int in types_at(model, at):
                found[at] = f"{written} is ambiguous; write {number:.0f} or {written.replace('.', '')}"
        return found

    def _count(self, node: nodes.Node, depth: int) -> None:
        self.values += 1
        if self.values > MOST_VALUES:
            raise _Problem(_line(node), f"aliases expand the file to more than {MOST_VALUES} keys and values")
        if depth > DEEPEST_NESTING:
            raise _Problem(_line(node), f"an alias refers to itself, or nests more than {DEEPEST_NESTING} levels deep")

    def _build(self, node: nodes.Node, at: Location) -> Any:
        self._count(node, len(at))
        if isinstance(node, nodes.ScalarNode):
            if isinstance(scalar := self._scalar(node, at), int | float):
                self.numbers[at] = node.value, scalar
            return scalar
        if node.tag not in (f"{_TAG}map", f"{_TAG}seq"):
            raise _unsupported_tag(node, at)
        if isinstance(node, nodes.SequenceNode):
            self.lines |= {(*at, str(index)): _line(item) for index, item in enumerate(node.value)}
            return [self._build(item, (*at, str(index))) for index, item in enumerate(node.value)]
        data = {}
        for name, (key, child) in self._entries(node, at, len(at)).items():
            self.lines[*at, name] = _line(key)
            if (value := self._build(child, (*at, name))) is None:
                self.unset.append((*at, name))
                if not child.value:
                    self.blank.append((*at, name))
                if cause := _why_lone(key):
                    self.lone[*at, name] = cause
            else:
                data[self._scalar(key, at)] = value
        return data

    def _entries(self, node: nodes.Node, at: Location, depth: int) -> dict[str, tuple[nodes.Node, nodes.Node]]:
        """A map's own keys, over those that it merges in with `<<`."""
        own: dict[str, tuple[nodes.Node, nodes.Node]] = {}
        merged: dict[str, tuple[nodes.Node, nodes.Node]] = {}
        for key, value in node.value:
            self._count(key, depth)
            if not isinstance(key, nodes.ScalarNode):
                raise _Problem(_line(key), _at(at, "a key must be plain text; is this an unfilled {{ template }}?"))
            if key.tag == f"{_TAG}merge":
                for source in value.value if isinstance(value, nodes.SequenceNode) else [value]:
                    if not isinstance(source, nodes.MappingNode):
                        raise _Problem(_line(key), _at(at, "<< can only merge maps"))
                    self._count(source, depth)
                    merged = self._entries(source, at, depth + 1) | merged
            elif (name := str(self._scalar(key, at))) in own:
                raise _Problem(_line(key), _at((*at, name), f"is already set on line {_line(own[name][0])}"))
            else:
                own[name] = key, value
                if getattr(node, "flow_style", False) and value.tag == f"{_TAG}null" and not value.value:
                    self.lone[*at, name] = _why_lone(key) or _NO_VALUE
        return merged | own

    def _scalar(self, node: nodes.Node, at: Location) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind in ("str", "timestamp", "value", "merge"):  # The model decides what is a date.
            if re.search("[\0\ud800-\udfff]", node.value):
                raise _Problem(_line(node), _at(at, "holds an escape that is not a text character"))
            return node.value
        if kind == "bool" and node.value.lower() in ("true", "false"):
            return node.value.lower()  # As text it still fills a flag, but cannot pass for the number 1.
        if kind not in ("null", "bool", "int", "float"):
            raise _unsupported_tag(node, at)
        try:
            if len(node.value) <= 100:
                return self.yaml.constructor.construct_object(node)
        except (ValueError, LookupError):
            pass
        raise _Problem(_line(node), _at(at, f"{shown(node.value)} is not a usable {kind}; if it is text, quote it"))

    def describe(self, error: ErrorDetails, model: type[BaseModel]) -> tuple[int, str]:
        # pydantic's locations also hold the names of union members, which are not keys in the file.
        at: Location = ()
        for part in map(str, error["loc"]):
            if (*at, part) in self.lines:
                at = (*at, part)
        line = self.lines[at]
        last = str(error["loc"][-1]) if error["loc"] else None
        # A parameter's default can be wrong beside another value, and has no line of its own.
        if last and (error["type"] == "missing" or at[-1:] == ("parameters",)) and at[-1:] != (last,):
            at = (*at, last)
        if error["type"] == "extra_forbidden":
            return line, _at(at, unknown_key(model, at))
        return line, _at(at, _cause(error))


def _cause(error: ErrorDetails) -> str:
    if error["type"] in _CAUSES:
        return _CAUSES[error["type"]]
    cause = re.sub(r"^(Value error|Assertion failed), ", "", error["msg"]).replace("Input should", "must", 1)
    cause = re.sub(
        r"datetime\.timedelta\((\w+)=(\d+)\)",
        lambda bound: format_duration(timedelta(**{bound[1]: int(bound[2])})),
        cause,
    )
    if error["type"] in ("enum", "literal_error"):
        cause += f", not {shown(repr(error['input']))}"
    return shown(cause, 1000)


def _narrows(model: type[BaseModel], at: Location) -> bool:
    """Whether the key is a selector, or a label in one."""
    return at[-1] not in ("matchLabels", "matchExpressions", "values") and Selector in types_at(model, at)


def _why_lone(key: nodes.Node) -> str | None:
    """A key that holds its own value. It is a slip in any style: Helm and yq rewrite {a:1} as `a:1: null`."""
    if parts := re.fullmatch(r"([^:=]+)[:=](.+)", key.value):
        return f"has no value; write `{shown(parts[1].strip())}: {shown(parts[2].strip())}`, with a colon and a space"
    return None


def _unsupported_tag(node: nodes.Node, at: Location) -> _Problem:
    return _Problem(_line(node), _at(at, f"the tag {shown(node.tag)} is not supported; quote text that starts with !"))


def _line(node: nodes.Node) -> int:
    return int(node.start_mark.line) + 1


def _at(at: Location, cause: str) -> str:
    return f"{'.'.join(map(shown, at))}: {cause}" if at else cause
