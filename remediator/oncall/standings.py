"""Why a fault has not fired on a node: how each one stands there, in words."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from math import ceil

from remediator.catalog.entries import alert_name, is_own
from remediator.catalog.fault import Fault, Scope
from remediator.catalog.holds import why_held
from remediator.catalog.rules import severity
from remediator.catalog.template import unknown
from remediator.catalog.thresholds import Threshold
from remediator.catalog.xids import XID_CHECK, fault_name
from remediator.clients.alertmanager import Alertmanager, AlertmanagerError, Silences
from remediator.clients.prometheus import Prometheus, PrometheusError, Series
from remediator.config.policies import Policies
from remediator.core.evidence.observations import moment
from remediator.core.model.cluster import Node
from remediator.core.model.faults import FaultKind
from remediator.core.model.record import Consent
from remediator.core.model.text import clip, listed
from remediator.core.model.values import format_duration, format_time
from remediator.oncall.models import FaultReading, FaultState, Standing, Standings
from remediator.oncall.node_metrics import NodeMetrics, Seen

_NEAR = 0.1  # of the threshold
_MOST_READINGS = 8
# The rest of a node's story must not wait long for a store that is down.
_FIRST_ANSWER_SECONDS, _LAST_ANSWER_SECONDS = 3, 30


def named_fault(written: str, policies: Policies) -> str:
    """Raises ValueError."""
    if not policies.catalog.entry(name := fault_name(written.strip().lower())):
        by_alert = {alert_name(it, policies.catalog.faults).lower(): it for it in policies.catalog.names()[::-1]}
        if (name := by_alert.get(name, "")).startswith(XID_CHECK) or not name:
            raise ValueError(unknown("fault", written, policies.catalog.names()))
    return name


async def standings(
    prometheus: Prometheus, alertmanager: Alertmanager | None, policies: Policies, node: Node, only: str | None = None
) -> Standings:
    """Every fault that is neither passing nor off, or `only` that one, however it stands."""
    try:
        return await _standings(prometheus, alertmanager, policies, node, only)
    except Exception as error:  # noqa: BLE001 - the rest of the node's story must still be told
        return Standings(problems=(f"The faults' readings are not shown: {clip(repr(error), 300)}.",))


async def _standings(
    prometheus: Prometheus, alertmanager: Alertmanager | None, policies: Policies, node: Node, only: str | None
) -> Standings:
    listening = asyncio.create_task(_silences(alertmanager))
    try:
        async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
            now = moment((await prometheus.query("vector(time())")).series[0].value)
        async with asyncio.timeout(_LAST_ANSWER_SECONDS):
            seen = await NodeMetrics(prometheus, policies.catalog, node.name).read(only)
        silences, problems = await listening
    except (PrometheusError, TimeoutError, IndexError) as error:
        cause = error if isinstance(error, PrometheusError) else "Prometheus did not answer in time"
        return Standings(problems=(f"The faults' readings are not shown: {cause}.",))
    finally:
        listening.cancel()
    if not only and not any(one.evaluated for one in seen.values()):
        return Standings(problems=("Prometheus evaluates none of our rules: `remediator doctor` says why.",))
    found = [_Judge(name, one, policies, node, silences, now).standing() for name, one in seen.items()]
    shown = [one for one in found if only or one.state not in (FaultState.PASSING, FaultState.OFF)]
    return Standings(items=tuple(sorted(shown, key=lambda one: list(FaultState).index(one.state))), problems=problems)


async def _silences(alertmanager: Alertmanager | None) -> tuple[Silences, tuple[str, ...]]:
    try:
        async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
            return await alertmanager.silences() if alertmanager else Silences(), ()
    except (AlertmanagerError, TimeoutError) as error:
        return Silences(), (f"Silences are not shown: {str(error) or 'Alertmanager did not answer in time'}.",)


@dataclass(frozen=True, slots=True)
class _Judge:
    name: str
    seen: Seen
    policies: Policies
    node: Node
    silences: Silences
    now: datetime

    def standing(self) -> Standing:
        state, because = self._state()
        notes = [because, *self._notes(state)]
        if state is FaultState.PASSING and self._other_override() and self._is_near_as_configured():
            state = FaultState.NEAR
        return Standing(
            fault=self.name,
            title=self.seen.fault.title or self.name,
            state=state,
            because=" ".join(notes),
            fires_at=self._fires_at() if state is FaultState.PENDING else None,
            override=self._override_text(self.seen.override),
            readings=tuple(self._readings()),
        )

    def _state(self) -> tuple[FaultState, str]:
        seen, fault = self.seen, self.seen.fault
        if not fault.enabled:
            return FaultState.OFF, "It has `enabled: false` here."
        if not seen.evaluated:
            return FaultState.BLIND, "Prometheus does not evaluate its rule: `remediator doctor` says why."
        if fault.scope is Scope.FLEET:
            return self._of_the_fleet()
        if seen.failing or (seen.alerts and fault.kind is FaultKind.EVENT):
            return self._failing()
        if seen.error:
            return FaultState.BLIND, f"{seen.error}."
        if seen.held and seen.would_fail:
            return FaultState.HELD_BACK, f"Its check would fail, but {why_held(fault)}."
        if self._is_crossed():
            since = "another condition of its check is not met, or the rule has not been evaluated since"
            return FaultState.NEAR, f"A reading is past its threshold, but {since}."
        if any(_is_near(threshold, series.value) for threshold, series in seen.readings):
            return FaultState.NEAR, "A reading is close to its threshold."
        if seen.lacks:
            return FaultState.BLIND, f"Prometheus has no {listed(list(seen.lacks))} that counts for this node."
        if self.name == XID_CHECK:
            return FaultState.PASSING, "This node's Xids can be seen. Each code is a fault of its own, like xid-79."
        return FaultState.PASSING, "Its check passes."

    def _is_crossed(self) -> bool:
        return any(threshold.is_crossed_by(series.value) for threshold, series in self.seen.readings)

    def _of_the_fleet(self) -> tuple[FaultState, str]:
        if where := [_about(series, self.seen.fault.labels) or "the fleet" for series in self.seen.failing]:
            return FaultState.FAILING, f"It is about no single node. Its check fails for {listed(sorted(where))}."
        return FaultState.PASSING, "It is about no single node. Its check passes everywhere."

    def _failing(self) -> tuple[FaultState, str]:
        seen, fault = self.seen, self.seen.fault
        where = sorted({about for one in seen.failing if (about := _about(one, fault.labels))})
        fails = f"Its check fails{f' for {listed(where)}' if where else ''}"
        fails = fails if seen.failing else "It no longer shows"
        if not fault.alerts:
            return FaultState.FAILING, f"{fails}, but `ladder: [none]` raises no alert."
        if (fires_at := self._fires_at()) is None:
            return FaultState.FAILING, f"{fails}, but Prometheus shows no alert for it."
        alert, fired = alert_name(self.name, self.policies.catalog.faults), fires_at <= self.now
        told = f"{fails}. {alert} " + (f"has fired since {format_time(fires_at)}" if fired else "fires if that lasts")
        waiting = [(at, one) for one in seen.alerts if (at := self._due(one)) and at > self.now]
        if waiting:
            at, one = min(waiting, key=lambda it: it[0])
            rest = format_duration(timedelta(seconds=ceil((at - self.now).total_seconds())))
            told += f", and is pending for {_about(one, fault.labels) or 'another'}" * fired
            told += f": {rest} left of `for: {format_duration(fault.sustained)}`"
        if all(self._silence_of(one.labels) for one in seen.alerts):
            return FaultState.SILENCED, f"{told}."
        return FaultState.FIRING if fired else FaultState.PENDING, f"{told}."

    def _due(self, alert: Series) -> datetime | None:
        sound = 0 < alert.value <= self.now.timestamp() + 60
        return moment(alert.value) + self.seen.fault.sustained if sound else None

    def _fires_at(self) -> datetime | None:
        return min(filter(None, map(self._due, self.seen.alerts)), default=None)

    def _notes(self, state: FaultState) -> Iterator[str]:
        if other := self._other_override():
            yield other
        if state in (FaultState.OFF, FaultState.BLIND) or self.seen.fault.scope is Scope.FLEET:
            return
        if self.seen.failing and self.seen.readings and not self._is_crossed():
            yield f"No reading is past its threshold. Its check has more: `remediator faults {self.name} --query`."
        if self.seen.held and state is not FaultState.HELD_BACK:
            yield f"It is held back while {why_held(self.seen.fault)}."
        yield from self._silenced()
        consent, key = self.policies.for_node(self.node).settings.consent.for_fault(self.name)
        if consent is Consent.IGNORE:
            yield f"It gets no record, because {key} is ignore."

    def _silenced(self) -> Iterator[str]:
        catalog = self.policies.catalog
        known = {"alertname": alert_name(self.name, catalog.faults), "severity": severity(self.seen.fault) or ""}
        known |= {**catalog.settings.alerts.labels, **catalog.settings.telemetry.cluster}
        known |= {"node": self.node.name, "fault": self.name}
        alerts = self.seen.alerts or [Series(known, [])]
        silenced = {_about(one, self.seen.fault.labels): it for one in alerts if (it := self._silence_of(one.labels))}
        if silenced:
            some = f" for {listed(sorted(silenced))}" * (len(silenced) < len(alerts))
            yield f"It is silenced{some} {next(iter(silenced.values()))}."

    def _silence_of(self, labels: Mapping[str, str]) -> str | None:
        found = self.silences.matching(labels)
        return clip(str(found), 400) if found else None

    def _configured(self) -> int | None:
        return self.policies.catalog.compiler.overrides.first(self.seen.fault, self.node.own_labels)

    def _other_override(self) -> str | None:
        if (configured := self._configured()) == self.seen.override:
            return None
        ours, theirs = (self._override_text(at) or "no override" for at in (configured, self.seen.override))
        return (
            f"By the Node's labels it has {ours}, but the rules apply {theirs}: Prometheus knows the node by other "
            "labels. `remediator doctor` says which."
        )

    def _is_near_as_configured(self) -> bool:
        entry, at = self.policies.catalog.entry(self.name), self._configured()
        meant = entry.variants[-1 if at is None else at].parameters if entry else {}
        return any(
            _is_near(replace(threshold, limit=float(meant[threshold.parameter])), series.value)
            for threshold, series in self.seen.readings
            if threshold.parameter in meant
        )

    def _override_text(self, at: int | None) -> str | None:
        if at is None:
            return None
        own, nodes = len(self._written().overrides), self.seen.fault.overrides[at].nodes_text
        # The rest are those that rack-hot takes from gpu-hot.
        name, index = (self.name, at) if at < own else ("gpu-hot", at - own)
        return f"faults.{name}.overrides.{index} ({nodes})"

    def _written(self) -> Fault:
        return next((it for key, it in self.policies.config.faults.items() if fault_name(key) == self.name), Fault())

    def _set_by(self, parameter: str | None) -> str:
        at = self.seen.override
        if at is not None and parameter in self.seen.fault.overrides[at].parameters:
            return self._override_text(at) or ""
        written = parameter in self._written().parameters or is_own(self.name, self.seen.fault)
        return f"faults.{self.name}" if written else "the default"

    def _readings(self) -> Iterator[FaultReading]:
        """Those that are near or past their threshold, or else the nearest to each."""
        found = sorted(self.seen.readings, key=lambda it: it[1].value * (1 if it[0].is_floor else -1))
        near = [(threshold, series) for threshold, series in found if _is_near(threshold, series.value)]
        for threshold, series in near[:_MOST_READINGS] or dict(reversed(found)).items():
            yield FaultReading(
                metric=threshold.metric,
                of=_about(series, self.seen.fault.labels) or None,
                value=series.value,
                fails=threshold.operator,
                threshold=threshold.limit,
                parameter=threshold.parameter,
                set_by=self._set_by(threshold.parameter),
            )


def _is_near(threshold: Threshold, reading: float) -> bool:
    """Or past it. A count is near when one more would do."""
    margin = max(abs(threshold.limit) * _NEAR, threshold.parameter == "times")
    return threshold.is_crossed_by(reading) or (reading != 0 and abs(reading - threshold.limit) <= margin)


def _about(series: Series, labels: tuple[str, ...]) -> str:
    gpu = series.labels.get("gpu") or series.labels.get("uuid")
    others = (f"{name}={value}" for name in labels if name != "xid" and (value := series.labels.get(name)))
    return clip(" ".join([*([f"GPU {gpu}"] if gpu else []), *others]), 200)
