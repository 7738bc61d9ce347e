"""A catalog entry. The shipped faults, a user's own, and a user's tuning of a shipped one all have this form."""

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from enum import StrEnum
from itertools import pairwise
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from remediator.catalog.promql import LABEL_NAME, quote
from remediator.core.model.cluster import MODEL_LABEL
from remediator.core.model.faults import ActionName, FaultKind
from remediator.core.model.values import Duration, LabelSelector, Settings, format_duration, parse_duration


class Scope(StrEnum):
    """What a query's series are about, and so how their node is found."""

    GPU = "gpu"
    NODE = "node"
    HOST = "host"  # node_exporter or a BMC; under a hypervisor, its guests
    FLEET = "fleet"  # no single node: it pages people and repairs nothing


def _parameter(value: object) -> float | str:
    if isinstance(value, str) and len(value) <= 1000:
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e18 and math.isfinite(value):
        return value
    raise ValueError("a parameter is a finite number, a duration like 5m, or a text of up to 1000 characters")


def _lightest_first(ladder: tuple[ActionName, ...]) -> tuple[ActionName, ...]:
    if any(lighter.weight >= heavier.weight for lighter, heavier in pairwise(ladder)):
        raise ValueError(f"a ladder names each action once, lightest first: {', '.join(ActionName)}")
    return ladder


def _plain_text(text: str) -> str:
    if "{{" in text or not re.sub("[\xa0\u200d]", "", text).isprintable():  # pasted text, and emoji
        raise ValueError("must be one line without '{{', which Prometheus would read as a template")
    return text


Parameter = Annotated[int | float | str, PlainValidator(_parameter, json_schema_input_type=float | str)]
Ladder = Annotated[tuple[ActionName, ...], Field(min_length=1), AfterValidator(_lightest_first)]
LabelName = Annotated[str, Field(pattern=f"^{LABEL_NAME}$", max_length=100)]
PlainText = Annotated[str, Field(min_length=1, max_length=300), AfterValidator(_plain_text)]
Query = Annotated[str, Field(min_length=1, max_length=10_000)]


def parameter_type(value: float | str) -> str:
    if not isinstance(value, str):
        return "number"
    return "duration" if re.fullmatch(r"(\d[\d.]* ?(ms|[wdhms]) ?)+", value) else "text"


def parameter_promql(value: float | str) -> str:
    if not isinstance(value, str):
        return f"({value})" if value < 0 else str(value)
    if parameter_type(value) == "text":
        return quote(value)
    duration = parse_duration(value)
    if duration < timedelta(seconds=1):
        raise ValueError(f"a window must be at least 1s, not {value}")
    return format_duration(duration)


class Tuning(Settings):
    enabled: bool = True
    parameters: dict[LabelName, Parameter] = Field(default={}, max_length=50)
    sustained: Duration = Field(default=timedelta(), alias="for")
    ladder: Ladder = (ActionName.NOTIFY,)
    kills_work: bool = False
    always_ask: bool = False
    companion: bool = False
    avoid: bool = False

    def tuned(self, tuning: "Tuning") -> Self:
        stated = {name: getattr(tuning, name) for name in tuning.model_fields_set if name in type(self).model_fields}
        return self.model_copy(update=stated | {"parameters": self.parameters | tuning.parameters})


class Override(Tuning):
    """Other values for the nodes of one pool or GPU model."""

    pool: Annotated[str, Field(min_length=1, max_length=63)] | None = None
    selector: LabelSelector | None = None
    model: Annotated[str, Field(pattern=r"^[A-Za-z0-9]+([ -][A-Za-z0-9]+)*$", max_length=63)] | None = None

    @model_validator(mode="after")
    def _names_nodes(self) -> Self:
        if not (self.pool or self.selector or self.model):
            raise ValueError("an override needs a `pool`, a node `selector` or a GPU `model`")
        return self

    @property
    def model_regex(self) -> str:
        """Whole words, so that L4 is not L40S. The exporter writes spaces where the node label has hyphens."""
        return f"(?i)(.*[ -])?{re.sub('[ -]', '[ -]', self.model or '')}([ -].*)?"

    @property
    def nodes_text(self) -> str:
        return ", ".join(f"{key}: {value}" for key in ("pool", "selector", "model") if (value := getattr(self, key)))

    def matches(self, node_labels: Mapping[str, str]) -> bool:
        """By model and selector. Only `Overrides` knows the pools."""
        if self.model and not re.fullmatch(self.model_regex, node_labels.get(MODEL_LABEL, "")):
            return False
        return not self.selector or self.selector.matches(node_labels)


class Supporting(Settings):
    name: PlainText
    query: Query
    scope: Scope = Scope.GPU
    labels: tuple[LabelName, ...] = ()
    labelled: bool = False
    rules_out: PlainText | None = None


class Fault(Tuning):
    title: PlainText = ""
    family: PlainText = "Own faults"
    kind: FaultKind = FaultKind.STATE
    scope: Scope = Scope.GPU
    check: Query = ""
    labelled: bool = False  # the check already gives node, gpu and uuid
    labels: tuple[LabelName, ...] = Field(default=(), max_length=10)
    held_back: Query = ""  # the nodes on which the check says nothing, which is not the same as passing
    lookback: Annotated[str, Field(max_length=100)] | None = None
    inputs: tuple[Query, ...] = Field(default=(), max_length=20)  # any one of them shows that the check can see
    also_needs: tuple[Query, ...] = Field(default=(), max_length=5)
    supporting: tuple[Supporting | str, ...] = Field(default=(), max_length=4)
    runbook: str = Field(default="", max_length=10_000)
    runbook_url: PlainText | None = None
    overrides: tuple[Override, ...] = Field(default=(), max_length=20)

    @property
    def variants(self) -> list["Fault"]:
        """The fault under each override, in order, and last as it is on all other nodes."""
        return [*(self.tuned(override) for override in self.overrides), self]

    @property
    def ruled(self) -> list["Fault"]:
        """The variants that have rules of their own. A fleet's fault has one, whose check reads its overrides."""
        if self.scope is not Scope.FLEET:
            return self.variants
        return [self.model_copy(update={"enabled": any(it.enabled for it in self.variants), "overrides": ()})]

    @property
    def alerts(self) -> bool:
        return self.enabled and self.ladder != (ActionName.NONE,)
