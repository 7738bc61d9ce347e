"""Which keys a model has, at any depth."""

import difflib
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

Location = tuple[str, ...]


def is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union but None, without their constraints."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [each for member in get_args(annotation) for each in alternatives(member)]
    return [] if annotation is NoneType else [annotation]


def models_in(annotation: Any) -> list[type[BaseModel]]:
    """Every model that a value of this type can hold."""
    if not is_model(annotation):
        return list(dict.fromkeys(model for each in get_args(annotation) for model in models_in(each)))
    inner = (model for field in annotation.model_fields.values() for model in models_in(field.annotation))
    return list(dict.fromkeys([annotation, *inner]))


def has_key(annotation: Any, at: Location) -> bool:
    """False only if the last key is one that its model refuses. A wrong key further up is reported by itself."""
    return not at or any(_has_key(each, at) for each in alternatives(annotation))


def _has_key(annotation: Any, at: Location) -> bool:
    if not is_model(annotation):
        arguments = [each for each in get_args(annotation) if each is not ...]
        return not arguments or has_key(arguments[-1], at[1:])
    for name, field in annotation.model_fields.items():
        if at[0] in (name, field.alias):
            return has_key(field.annotation, at[1:])
    return len(at) > 1 or annotation.model_config.get("extra") != "forbid"


def types_at(annotation: Any, at: Location) -> list[Any]:
    """What a value there is read as. A type that parses a map by itself, like a selector, stands for all inside it."""
    found = []
    for each in alternatives(annotation):
        arguments = [argument for argument in get_args(each) if argument is not ...]
        if at and is_model(each):
            fields = (field for name, field in each.model_fields.items() if at[0] in (name, field.alias))
            found += [inner for field in fields for inner in types_at(field.annotation, at[1:])]
        else:
            found += types_at(arguments[-1], at[1:]) if at and arguments else [each]
    return found


def unknown_key(model: type[BaseModel], at: Location) -> str:
    annotations: list[Any] = [model]
    for part in at[:-1]:
        # An index or a map's own key selects no field, and leaves us among the same models.
        annotations = [fields[part] for fields in _fields(annotations) if part in fields] or annotations
    known = sorted({name for fields in _fields(annotations) for name in fields})
    by_lower_case = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(at[-1][:100].lower(), by_lower_case, n=1):
        return f"unknown key; did you mean {by_lower_case[close[0]]}?"
    return f"unknown key; the keys here are {', '.join(known)}" if known else "unknown key"


def _fields(annotations: list[Any]) -> Iterator[Mapping[str, Any]]:
    """For each model within these types, its keys and their types."""
    for annotation in annotations:
        if is_model(annotation):
            yield {info.alias or name: info.annotation for name, info in annotation.model_fields.items()}
        else:
            yield from _fields(list(get_args(annotation)))
