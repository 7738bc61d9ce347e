"""The catalog's part of the config file. Every mistake is refused at the key that holds it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator

from remediator.catalog import entries, library, promql
from remediator.catalog.compiler import Compiler
from remediator.catalog.fault import Fault, Override, Scope, Tuning, parameter_promql, parameter_type
from remediator.catalog.inputs import Inputs
from remediator.catalog.overrides import PoolName
from remediator.catalog.ranges import out_of_range
from remediator.catalog.telemetry import NODE_LABEL_KEY, OWN_LABELS, Alerts, Telemetry
from remediator.catalog.template import expand, unknown
from remediator.catalog.xids import XID_CHECK, code_of, fault_name
from remediator.core.model.faults import FaultKind
from remediator.core.model.values import Settings

# In the validation's context. A mistake that does no harm is then refused too; a controller still starts with it.
BEING_WRITTEN = "being written"

_TUNABLE = {*Tuning.model_fields, "overrides", "runbook_url"}
_OWN_NAME = re.compile(r"(?!xid-?\d)[a-z][a-z0-9]*(-[a-z0-9]+)*")


class CatalogSettings(Settings):
    telemetry: Telemetry = Telemetry()
    alerts: Alerts = Alerts()
    faults: dict[str, Fault] = Field(default={}, max_length=500)
    pools: tuple[PoolName, ...] = Field((), max_length=100)

    @model_validator(mode="before")
    @classmethod
    def _rack_label_of_the_nodes(cls, written: object) -> object:
        if not isinstance(written, Mapping):
            return written
        label, telemetry = _rack_label(written.get("nodes")), written.get("telemetry", {})
        if not isinstance(telemetry, Mapping) or _rack_label(telemetry) or not re.fullmatch(NODE_LABEL_KEY, label):
            return written
        return {**written, "telemetry": {**telemetry, "rackLabel": label}}

    @field_validator("faults", mode="before")
    @classmethod
    def _keys_as_text(cls, faults: object) -> object:
        if not isinstance(faults, Mapping):
            return faults
        seen: dict[str, object] = {}
        for key in faults:
            if (first := seen.setdefault(fault_name(key), key)) is not key:
                raise ValueError(f"{first!r} and {key!r} are the same fault")
        return {str(key): entry for key, entry in faults.items()}

    @field_validator("telemetry")
    @classmethod
    def _check_guests(cls, telemetry: Telemetry) -> Telemetry:
        if not telemetry.guests:
            return telemetry
        with refused_at("guests"):
            guests = expand(telemetry.guests, {})
            promql.validate(guests)
        return telemetry.model_copy(update={"guests": guests})

    @model_validator(mode="after")
    def _check_faults(self, info: ValidationInfo) -> Self:
        if not self.faults:
            return self
        merged = entries.merge(self.faults)
        compiler = Compiler(self.telemetry, merged, self.pools)
        for key, entry in self.faults.items():
            with refused_at("faults", key):
                _check_entry(fault_name(key), entry, merged, compiler)
                if entries.tuned_by(fault_name(key), entry):
                    _check_ranges(fault_name(key), merged[fault_name(key)], len(entry.overrides))
        for key, entry in self.faults.items() if (info.context or {}).get(BEING_WRITTEN) else ():
            with refused_at("faults", key):
                _check_it_can_work(fault_name(key), entry, merged, compiler)
        return self


@contextmanager
def refused_at(*path: str | int) -> Iterator[None]:
    """Reports a ValueError as pydantic's own error at this path."""
    try:
        yield
    except ValidationError as error:
        inner = error.errors()[0]
        raise _error((*path, *inner["loc"]), inner["ctx"]["error"]) from None
    except ValueError as error:
        raise _error(path, error) from None


def _error(path: tuple[str | int, ...], cause: ValueError) -> ValidationError:
    return ValidationError.from_exception_data(
        "CatalogSettings", [{"type": "value_error", "loc": path, "input": None, "ctx": {"error": cause}}]
    )


def _refuse(key: str, cause: str) -> ValidationError:
    return _error((Fault.model_fields[key].alias or key,), ValueError(cause))


def _check_entry(name: str, entry: Fault, merged: Mapping[str, Fault], compiler: Compiler) -> None:
    base = entries.tuned_by(name, entry)
    if base:
        _check_tunable(name, entry)
    else:
        _check_own(name, entry, compiler)
    base = base or entry
    _check_tuning(entry, base)
    for index, override in enumerate(entry.overrides):
        with refused_at("overrides", index):
            if code_of(name) and override.parameters:
                raise _refuse("parameters", "an Xid's `times` and `window` apply to the whole fleet")
            _check_tuning(override, base)
            _check_override(name, override, base, compiler)
    if name in (entries.RACK_HOT, "gpu-hot") and entry.overrides:
        with refused_at("overrides"):
            compiler.expand(library.shared().recordings["stands_out"])
    # Its parameters are numbers, and its size is that of the overrides.
    if not code_of(name) and name != entries.RACK_HOT:
        for variant in merged[name].variants:
            _check_queries(variant, compiler, "check" if base is entry else "parameters")


def _check_tunable(name: str, entry: Fault) -> None:
    if name == XID_CHECK and (others := entry.model_fields_set - {"parameters", "runbook_url"}):
        raise _refuse(min(others), "`xid` takes only parameters; tune a code under its own name, like xid-79")
    if fixed := entry.model_fields_set - _TUNABLE:
        raise _refuse(min(fixed), f"{name} is a shipped fault, which can only be tuned; give your own another name")


def _check_own(name: str, entry: Fault, compiler: Compiler) -> None:
    if not entry.check:
        raise ValueError(unknown("fault", name, entries.merge({})) + " (a fault of your own needs a `check`)")
    if len(name) > 50 or not _OWN_NAME.fullmatch(name):
        raise ValueError("a fault's name is up to 50 lower-case letters, digits and hyphens, and is not an Xid's")
    if taken := OWN_LABELS.union(compiler.telemetry.cluster).intersection(entry.labels):
        raise _refuse("labels", f"the rules set the label {min(taken)!r} themselves")
    if entry.scope is Scope.FLEET and "node" in entry.labels:
        raise _refuse("labels", "a fault with scope fleet is about no single node")


def _check_tuning(tuning: Tuning, base: Fault) -> None:
    for name, value in tuning.parameters.items():
        with refused_at("parameters", name):
            if name not in base.parameters:
                raise ValueError(unknown("parameter", name, base.parameters))
            if parameter_type(value) != (wanted := parameter_type(base.parameters[name])):
                raise ValueError(f"must be a {wanted}, like {base.parameters[name]}")
            parameter_promql(value)
    if tuning.sustained and base.kind is FaultKind.EVENT:
        raise _refuse("sustained", "an event happens once, so it cannot be sustained")
    if base.scope is Scope.FLEET and any(action.disrupts for action in tuning.ladder):
        raise _refuse("ladder", "this fault is about no single node, so it can only notify")


def _check_override(name: str, override: Override, base: Fault, compiler: Compiler) -> None:
    pools = [pool.name for pool in compiler.overrides.pools]
    if override.pool and override.pool not in pools:
        cause = unknown("pool", override.pool, pools) + " (there is none under `pools`)" * (not pools)
        raise _error(("pool",), ValueError(cause))
    stated = {*override.model_fields_set, *override.parameters} - {"pool", "selector", "model", "parameters"}
    if name == entries.RACK_HOT and stated - {"limit", "enabled"}:
        raise ValueError("a rack can hold several pools, so only the parameter `limit` and `enabled` can differ")
    if name != entries.RACK_HOT and base.scope is Scope.FLEET:
        raise ValueError("this fault is about no single node, so it cannot differ between nodes")


def _check_it_can_work(name: str, entry: Fault, merged: Mapping[str, Fault], compiler: Compiler) -> None:
    for index in range(len(entry.overrides)):
        if (takers := compiler.overrides.never_first(entry.overrides[: index + 1])) is not None:
            earlier = " and ".join(f"overrides.{at} ({entry.overrides[at].nodes_text})" for at in sorted(takers))
            hidden = f"never applies: the first match wins, and all its nodes match {earlier}. Move it up"
            empty = "can match no node: its conditions exclude each other, or earlier pools take all its pool's nodes"
            raise _error(("overrides", index), ValueError(hidden if takers else empty))
    disrupts = any(action.disrupts or action.takes_node_out for it in entry.variants for action in it.ladder)
    if entry.check and disrupts and not Inputs(merged, compiler).times(name):
        cause = "names no metric that a healthy node has, so no node could be seen to recover; name one in `inputs`"
        raise _refuse("check", cause)


def _check_ranges(name: str, fault: Fault, written: int) -> None:
    places: list[tuple[str | int, ...]] = [("overrides", index) for index in range(written)]
    for place, variant in (((), fault), *zip(places, fault.variants, strict=False)):
        if wrong := next(out_of_range(name, variant.parameters), None):
            key, cause = wrong
            raise _error((*place, "parameters", key), ValueError(cause))


def _check_queries(fault: Fault, compiler: Compiler, check_key: str) -> None:
    def validate(query: str, *path: str | int) -> None:
        with refused_at(*path):
            promql.validate(compiler.expand(query, fault.parameters))

    validate(fault.check, check_key)
    if fault.held_back:
        validate(fault.held_back, "heldBack")
    with refused_at("lookback"):
        entries.lookback(fault, compiler)
    for key, selectors in (("inputs", fault.inputs), ("alsoNeeds", fault.also_needs)):
        for index, selector in enumerate(selectors):
            validate(selector, key, index)
    for index, supporting in enumerate(fault.supporting):
        if not isinstance(supporting, str):
            validate(supporting.query, "supporting", index, "query")
        elif supporting not in library.shared().supporting:
            cause = unknown("supporting query", supporting, library.shared().supporting)
            raise _error(("supporting", index), ValueError(cause))


def _rack_label(section: object) -> str:
    return str(section.get("rackLabel") or section.get("rack_label") or "") if isinstance(section, Mapping) else ""
