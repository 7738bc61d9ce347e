"""Checks a dashboard against the models that Grafana generates from its schema, which validate nothing themselves."""

import json
import types
import typing
from copy import deepcopy
from enum import Enum
from functools import cache

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.cog.runtime import panelcfg_config
from grafana_foundation_sdk.models.dashboard import Dashboard, DataTransformerConfig

register_default_plugins()
_hints = cache(typing.get_type_hints)


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, f"{path}/{key}")
    elif value is not None:
        yield path, value


def complaints(dashboard):
    """Keys that the models drop, and values that are not of their type."""
    dashboard = _with_overrides_applied(dashboard)
    try:
        model = Dashboard.from_json(dashboard)
        for panel in model.panels:  # it leaves these as they came
            panel.transformations = list(map(DataTransformerConfig.from_json, panel.transformations))
    except (KeyError, TypeError) as error:
        return [repr(error)]
    kept = dict(leaves(json.loads(JSONEncoder().encode(model))))
    unknown = [panel["type"] for panel in dashboard["panels"] if not panelcfg_config(panel["type"])]
    return [*unknown, *(path for path, value in leaves(dashboard) if kept.get(path) != value), *_mistyped(model)]


def _with_overrides_applied(dashboard):
    """The schema lets an override hold anything, so each is also checked as the defaults of one more panel."""
    more = []
    for panel in dashboard["panels"]:
        for override in panel["fieldConfig"].get("overrides", []):
            more.append(deepcopy(panel))
            for each in override.get("properties", []):
                config, (*outer, key) = more[-1]["fieldConfig"]["defaults"], each["id"].split(".")
                (config.setdefault(outer[0], {}) if outer else config)[key] = each["value"]
    return dashboard | {"panels": dashboard["panels"] + more}


def _mistyped(value):
    if isinstance(value, list | dict):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _mistyped(child)
    elif hasattr(value, "to_json"):
        for name, hint in _hints(type(value)).items():
            if (child := getattr(value, name)) is not None and not _fits(child, hint):
                yield f"{type(value).__name__}.{name}: {child!r}"
            yield from _mistyped(child)


def _fits(value, hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_fits(item, arguments[-1]) for item in items)
    if issubclass(hint, Enum):
        return value in [member.value for member in hint]
    return type(value) in (int, hint) if hint in (int, float) else isinstance(value, hint)
