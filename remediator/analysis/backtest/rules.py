"""The recording rules that a backtest evaluates: as a config renders them, or as a file has them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import promql_parser
from pydantic import AfterValidator, BaseModel, Field, model_validator

from remediator.analysis.inputs import InputError
from remediator.catalog import Catalog, CatalogSettings
from remediator.catalog.compiler import CHECK, RECORDED
from remediator.catalog.promql import DEEPEST_NESTING, Selection, brackets, longest_range, quote, rewrite, selections
from remediator.catalog.proofs import STEP_PROOF, is_step
from remediator.catalog.rules import severity
from remediator.catalog.service import service_alerts
from remediator.catalog.template import one_line
from remediator.catalog.xids import XID_CHECK
from remediator.clients.endpoint import Text
from remediator.config.yamlfile import read_model
from remediator.core.model.faults import FaultKind
from remediator.core.model.values import Duration

REPORTING = f"{RECORDED}gpus_reporting"

_LONGEST_QUERY = 50_000
_MOST_OPERATORS = 1000
# These steps change with every pod, too often to be handed back as literals. Each result lasts five minutes or more.
_OF_PODS, _PODS_STEP = (f"{RECORDED}pod_failures", f"{RECORDED}workloads_left"), "5m"


@dataclass(frozen=True, eq=False)
class Rule:
    metric: str
    expr: str
    labels: Mapping[str, str]
    exact: bool = True  # whether a change of its value matters
    sustained: int = 0  # the longest `for` of its alerts, in seconds
    lasts: int | None = None  # no failure that raises an alert is shorter; None if it raises none
    critical: bool = False  # may lead to a repair
    during: "Rule | None" = None  # for a check without its hold: that hold, around which alone it is evaluated

    @property
    def check(self) -> str | None:
        return self.labels.get("check") if self.metric == CHECK else None

    @property
    def name(self) -> str:
        return self.check or self.metric

    @cached_property
    def reach(self) -> int:
        return int(longest_range(self.expr).total_seconds())

    @cached_property
    def selections(self) -> list[Selection]:
        return selections(self.expr)

    def reads(self, other: "Rule") -> bool:
        return other is self.during or any(map(other.may_feed, self.selections))

    def may_feed(self, selection: Selection) -> bool:
        if selection.metric != self.metric:
            return False
        if self.check == XID_CHECK:
            return "xid" in selection.matchers or matches(
                selection.matchers, {"fault": "xid-1", **self.labels}, partly=True
            )
        return matches(selection.matchers, {"fault": self.check or "", **self.labels}, partly=True)


@dataclass(frozen=True)
class RuleSet:
    rules: Sequence[Rule]
    reads: Mapping[Rule, Sequence[Rule]]
    sustained: Mapping[str, timedelta]  # by fault, where a file's `for` is not the config's
    notes: Sequence[str] = ()

    def needed_for(self, checks: Iterable[str]) -> Self:
        """Without the rules that none of these checks depends on."""
        wanted = {*checks, REPORTING}
        needed = [rule for rule in self.rules if rule.name in wanted]
        needed += [rule for rule in self.rules if rule.during and rule.labels["fault"] in wanted]
        for rule in needed:
            needed += [other for other in self.reads[rule] if other not in needed]
        return replace(self, rules=[rule for rule in self.rules if rule in needed])


def matches(matchers: str, labels: Mapping[str, str], *, partly: bool = False) -> bool:
    """With `partly`, other labels than these could have any value."""
    return all(
        bool(pattern.fullmatch(labels.get(name, ""))) != negated
        for name, pattern, negated in _parsed(matchers)
        if name in labels or not partly
    )


@cache
def _parsed(matchers: str) -> list[tuple[str, re.Pattern[str], bool]]:
    selector, op = promql_parser.parse(f"any{{{matchers}}}"), promql_parser.MatchOp
    assert isinstance(selector, promql_parser.VectorSelector)
    return [
        (
            one.name,
            re.compile(one.value if one.op in (op.Re, op.NotRe) else re.escape(one.value)),
            one.op in (op.NotEqual, op.NotRe),
        )
        for one in selector.matchers.matchers
    ]


def _readable(expr: str) -> str:
    expr = one_line(expr)
    operators = len(re.findall(r"[-+*/%^<>]|[=!]=|\b(?:or|and|unless)\b", expr, re.IGNORECASE))
    if operators > _MOST_OPERATORS or any(depth > DEEPEST_NESTING for _, depth in brackets(expr)):
        raise ValueError(f"has more than {_MOST_OPERATORS} operators, or is nested more than {DEEPEST_NESTING} deep")
    try:
        promql_parser.parse(expr)
        longest_range(expr)
        for selection in selections(expr):
            _parsed(selection.matchers if selection.metric.startswith(RECORDED) else "")
    except (ValueError, re.error) as error:
        raise ValueError(f"not PromQL that a backtest can run: {str(error)[:200]}") from None
    return expr


class _Written(BaseModel, extra="forbid"):
    record: str | None = None
    alert: str | None = None
    expr: Annotated[Text, Field(max_length=_LONGEST_QUERY), AfterValidator(_readable)]
    labels: dict[str, Text] = {}
    sustained: Duration = Field(timedelta(), alias="for")
    annotations: dict[str, object] = {}
    keep_firing_for: object = None


class _Group(BaseModel):
    rules: list[_Written] = []


class _File(BaseModel):
    groups: list[_Group]

    @model_validator(mode="before")
    @classmethod
    def _inside_a_prometheus_rule(cls, written: Any) -> Any:
        return written.get("spec", written) if isinstance(written, Mapping) else written


class _Rendered(_Written):
    """Ours, which many overrides make longer than a file's may be."""

    expr: Annotated[str, AfterValidator(one_line)]


def rule_set(settings: CatalogSettings, path: Path | None = None, *, holds: bool = False) -> RuleSet:
    """With `holds`, it also has the rules that show what was held back."""
    catalog = Catalog(settings)
    rendered: list[_Written] = [_Rendered.model_validate(rule) for rule in catalog.rule_groups()[0]["rules"]]
    written = [rule for group in read_model(path, _File).groups for rule in group.rules] if path else rendered
    if not any(rule.record == REPORTING for rule in written) or not any(rule.record == CHECK for rule in written):
        raise InputError(
            f"{path}: does not record {CHECK} and {REPORTING}; start from the output of `remediator rules`"
        )
    configured = {rule.labels.get("fault"): rule.sustained for rule in rendered if "override" not in rule.labels}
    sustained = {
        fault: rule.sustained
        for rule in written
        if rule.alert and "override" not in rule.labels
        if (fault := rule.labels.get("fault")) and rule.sustained != configured.get(fault, timedelta())
    }
    rules = [_rule(rule, catalog, sustained) for rule in written if rule.record]
    notes = _notes(written, rendered, catalog)
    if holds:
        held = [rule for rule in rules if (it := catalog.faults.get(rule.check or "")) and it.held_back]
        ours = {_rule(rule, catalog, {}).expr.replace(" ", "") for rule in rendered if rule.record} if path else set()
        edited = [rule.name for rule in held if path and rule.expr.replace(" ", "") not in ours]
        notes += [f"These checks were edited, so nothing is listed as held back: {', '.join(edited)}."] * bool(edited)
        rules += _without_holds([rule for rule in held if rule.name not in edited and rule.lasts is not None], catalog)
    rules = _with_pods_inlined(rules)
    reads = {rule: [other for other in rules if rule.reads(other)] for rule in rules}
    book = RuleSet(rules, reads, sustained, notes)
    return book.needed_for(rule.check for rule in rules if rule.check)


def _with_pods_inlined(rules: Sequence[Rule]) -> list[Rule]:
    steps = {rule.metric: rule.expr for rule in rules if rule.metric in _OF_PODS}

    def inlined(it: Selection) -> object:
        if it.metric not in steps:
            return it
        text = f"({steps[it.metric]})" + (f"{it.range[:-1]}:{_PODS_STEP}]{it.offset}" if it.range else "")
        return (f"{it.function}({text})" if it.function else text) + it.filters

    # The others keep their identity, by which `during` names them.
    return [
        replace(rule, expr=rewrite(rule.expr, inlined)) if any(step in rule.expr for step in steps) else rule
        for rule in rules
    ]


def _without_holds(checks: Iterable[Rule], catalog: Catalog) -> list[Rule]:
    """The nodes that each hold covers, and then what each check finds without its hold."""
    compiler, holds, unheld = catalog.compiler, dict[str, Rule](), []
    for check in checks:
        fault = catalog.faults[check.name]
        nodes = [compiler.expand(it.held_back, it.parameters) if it.alerts else None for it in fault.ruled]
        query = compiler.finish(f"group by (node) ({compiler.overrides.together(fault, nodes)})")
        hold = holds.setdefault(query, Rule(f"what holds {check.name} back", query, {}, exact=False))
        results = compiler.overrides.together(
            fault, [compiler.results(it) if it.alerts else None for it in fault.ruled]
        )
        name, labels = f"{check.name} while held back", {"fault": check.name}
        unheld.append(
            replace(check, metric=name, expr=compiler.finish(results), labels=labels, critical=False, during=hold)
        )
    return [*holds.values(), *unheld]


def _rule(written: _Written, catalog: Catalog, sustained: Mapping[str, timedelta]) -> Rule:
    expr, telemetry = written.expr, catalog.settings.telemetry
    if telemetry.cluster_is_external:
        # The rules are written for the cluster's own Prometheus, and we ask the store that holds all clusters.
        cluster = [f"{label}={quote(value)}" for label, value in telemetry.cluster.items()]
        expr = rewrite(expr, lambda it: it if it.metric.startswith(RECORDED) else it.narrowed(*cluster))
    if written.record == CHECK:
        expr = f"({expr}) unless on (fault) vector(1)"  # that series is only the proof that the rule ran
    elif is_step(written.record or ""):
        expr = f"({expr}) unless on (proof) {STEP_PROOF}"
    rule = Rule(written.record or "", expr, written.labels)
    if (fault := catalog.faults.get(rule.check or "")) is None:
        return rule
    if fault.kind is FaultKind.EVENT:
        remedy = catalog.remedy("xid-79" if rule.check == XID_CHECK else rule.name)
        lookback = int(remedy.lookback.total_seconds()) if remedy else 0
        return replace(rule, lasts=min(rule.reach, lookback), critical=True)
    levels = {severity(variant) for variant in fault.variants}
    written_for = [sustained[rule.name]] if rule.name in sustained else []
    waits = [int(wait.total_seconds()) for wait in (*(one.sustained for one in fault.variants), *written_for)]
    lasts = None if levels == {None} else min(waits)
    return replace(rule, exact=False, sustained=max(waits), lasts=lasts, critical="critical" in levels)


def _notes(written: Sequence[_Written], rendered: Sequence[_Written], catalog: Catalog) -> list[str]:
    def gist(rule: _Written) -> tuple[str, timedelta | None]:
        applied = "fault" in rule.labels and "override" not in rule.labels
        return rule.expr.replace(" ", ""), None if applied else rule.sustained

    known = set(map(gist, rendered))
    of_faults = [rule for rule in written if CHECK in rule.expr and rule.alert not in service_alerts()]
    edited = sorted({rule.alert for rule in of_faults if rule.alert and gist(rule) not in known})
    strange = sorted({rule.labels.get("check", "") for rule in written if rule.record == CHECK} - catalog.faults.keys())
    notes = [
        f"These alerts differ from the config's in more than a fault's `for`, which was left out: {', '.join(edited)}."
    ] * bool(edited)
    return notes + [f"The config knows no remedy for these checks: {', '.join(strange)}."] * bool(strange)
