"""What the operators allow. The config file resolves to one frozen Policy per pool, which is all the core sees."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from remediator.core.capture_settings import DiagnosticsSettings
from remediator.core.checks.settings import CheckSettings
from remediator.core.cluster import RACK_LABEL, Pod
from remediator.core.detectors import REQUEST_PREFIX, DetectorSettings
from remediator.core.faults import ActionName, Remedy
from remediator.core.record import MAX_ATTEMPTS, Consent
from remediator.core.resets import ResetSettings
from remediator.core.values import Duration, LabelSelector, NodeShare, Settings, Share
from remediator.core.windows import Maintenance

if TYPE_CHECKING:
    from remediator.core.action import Action

Mode = Literal["shadow", "enforce"]

_ASK_BEFORE_LOSING_THE_MACHINE = {ActionName.REPROVISION: Consent.APPROVE, ActionName.REPLACE: Consent.APPROVE}


def xid_of(fault: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"xid-(\d+)(?:-.*)?", fault)) else None


class ConsentSettings(Settings):
    default: Consent = Consent.APPROVE
    faults: dict[str, Consent] = {}
    xids: dict[int, Consent] = {}
    actions: dict[ActionName, Consent] = {}
    requests: dict[ActionName, Literal[Consent.APPROVE, Consent.AUTO]] = {}
    remind_after: Duration = Field(timedelta(hours=1), ge=timedelta(seconds=1))

    def for_fault(self, fault: str) -> tuple[Consent, str]:
        """The consent, and the key that gave it."""
        if fault.startswith(REQUEST_PREFIX):
            return Consent.APPROVE, "a person's request"
        if self.xids and (code := xid_of(fault)) in self.xids:
            return self.xids[code], f"consent.xids.{code}"
        if fault in self.faults:
            return self.faults[fault], f"consent.faults.{fault}"
        return self.default, "consent.default"

    def is_written_for(self, fault: str) -> bool:
        return self.for_fault(fault)[1] != "consent.default"

    def for_detector(self, fault: str, action: ActionName) -> tuple[Consent, str]:
        """A label has no author, so `default: auto` does not speak for it."""
        if self.is_written_for(fault):
            return self.for_fault(fault)
        return self.requests.get(action, Consent.APPROVE), f"consent.requests.{action}"

    def for_action(self, action: ActionName) -> tuple[Consent, str]:
        consent = {**_ASK_BEFORE_LOSING_THE_MACHINE, **self.actions}.get(action, Consent.AUTO)
        return consent, f"consent.actions.{action}"


class PodMatch(Settings):
    namespace: str | None = None
    selector: LabelSelector | None = None

    @field_validator("namespace")
    @classmethod
    def _one_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", name):
            raise ValueError(f"{name[:70]!r} is not one namespace's name; give each an entry, without wildcards")
        return name

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not self.namespace and self.selector is None:
            raise ValueError("give a namespace, a selector or both")
        return self

    def matches(self, pod: Pod) -> bool:
        return self.namespace in (None, pod.namespace) and (self.selector is None or self.selector.matches(pod.labels))


class IdleSettings(Settings):
    wait: bool = True
    deadline: Duration = timedelta(hours=12)
    on_deadline: Literal["ask", "proceed"] = "ask"
    inactive_for: Duration | None = Field(None, ge=timedelta(seconds=1))
    activity_below: float = Field(0.01, gt=0, le=1)
    never_evict: tuple[PodMatch, ...] = ()


class UnreachableSettings(Settings):
    after: Duration = timedelta(minutes=5)
    then: Literal["ask", "proceed", "force-delete", "out-of-service"] = "ask"


class DrainSettings(Settings):
    deadline: Duration = Field(timedelta(minutes=30), ge=timedelta(seconds=1))
    # Zero would be a forced deletion, which does not wait for the process to stop.
    grace_period: Duration | None = Field(None, ge=timedelta(seconds=1))
    empty_dir: Literal["evict", "ask"] = "evict"
    unmanaged: Literal["evict", "ask"] = "ask"
    dead_pods_past_budget: Literal["never", "approve", "auto"] = "approve"
    keep_waiting_nodes: bool = True
    unreachable: UnreachableSettings = UnreachableSettings()


class BreakerSettings(Settings):
    enabled: bool = True
    threshold: NodeShare = Share.parse("20%")
    min_nodes: PositiveInt = 3
    window: Duration = Field(timedelta(minutes=10), ge=timedelta(seconds=1))
    same_fault: PositiveInt = 10
    calm: Duration = timedelta(minutes=15)
    domains: tuple[str, ...] = ()


class DomainLimit(Settings):
    label: str = Field(min_length=1)
    max_unavailable: NodeShare


class LimitSettings(Settings):
    max_unavailable: NodeShare = Share.parse("10%")
    max_parked: NodeShare = Share.parse("5%")
    domains: tuple[DomainLimit, ...] = ()
    max_disrupting: NodeShare | None = None
    actions_per_hour: NonNegativeInt | None = None
    replacements_per_day: NonNegativeInt = 3
    cooldown: Duration = timedelta(minutes=15)
    max_attempts: int = Field(4, ge=1, le=MAX_ATTEMPTS)
    settle: Duration = timedelta(seconds=90)
    breaker: BreakerSettings = BreakerSettings()

    @field_validator("domains")
    @classmethod
    def _each_label_once(cls, domains: tuple[DomainLimit, ...]) -> tuple[DomainLimit, ...]:
        if len({domain.label for domain in domains}) < len(domains):
            raise ValueError("a label is listed twice")
        return domains


class EscalationSettings(Settings):
    window: Duration = timedelta(hours=24)
    offender_after: PositiveInt = 3
    offender_window: Duration = timedelta(days=30)


class ValidationSettings(Settings):
    observe: Duration = timedelta(minutes=1)
    deadline: Duration = timedelta(minutes=15)


class EvidenceSettings(Settings):
    interval: Duration = Field(timedelta(seconds=10), ge=timedelta(milliseconds=100), le=timedelta(minutes=1))
    sweep: Duration = timedelta(minutes=1)
    stale_after: Duration = Field(timedelta(minutes=3), ge=timedelta(seconds=1))
    quiet: Duration = timedelta(hours=1)


class JobSettings(Settings):
    image: str = Field("gpu-remediator:0.1.0", min_length=1)
    image_pull_secrets: tuple[str, ...] = ()
    start_deadline: Duration = Field(timedelta(minutes=10), ge=timedelta(seconds=1))
    reset_deadline: Duration = timedelta(minutes=10)
    reboot_deadline: Duration = timedelta(minutes=25)

    @field_validator("image")
    @classmethod
    def _one_word(cls, image: str) -> str:
        if image.split() != [image]:
            raise ValueError("an image name has no spaces")
        return image


class PoolPolicy(Settings):
    """The settings that a pool may override."""

    mode: Mode = "shadow"
    consent: ConsentSettings = ConsentSettings()
    idle: IdleSettings = IdleSettings()
    drain: DrainSettings = DrainSettings()
    maintenance: Maintenance = Maintenance()
    limits: LimitSettings = LimitSettings()
    escalation: EscalationSettings = EscalationSettings()
    validation: ValidationSettings = ValidationSettings()
    diagnostics: DiagnosticsSettings = DiagnosticsSettings()
    jobs: JobSettings = JobSettings()
    checks: CheckSettings = CheckSettings()
    reset: ResetSettings = ResetSettings()


@dataclass(frozen=True, slots=True)
class Policy:
    settings: PoolPolicy
    remedy: Callable[[str], Remedy | None]
    actions: Mapping[ActionName, "Action"]
    evidence: EvidenceSettings = field(default_factory=EvidenceSettings)
    pool: str | None = None
    detectors: DetectorSettings = field(default_factory=DetectorSettings)
    rack_label: str = RACK_LABEL
    unmanaged: str | None = None  # why, if the node is not a managed one; its mode is then shadow
    futile: Mapping[ActionName, str] = field(default_factory=dict)  # what cannot help the node just now, and why

    def heeded(self, fault: str) -> Remedy | None:
        """The remedy of a fault that is worth a record."""
        remedy, ignored = self.remedy(fault), self.settings.consent.for_fault(fault)[0] is Consent.IGNORE
        return None if remedy is None or ignored or remedy.ladder == (ActionName.NONE,) else remedy

    @property
    def enforcing(self) -> bool:
        return self.settings.mode == "enforce"


@dataclass(frozen=True, slots=True)
class FleetPolicy:
    """The fleet's limits, and those that pools add for their own nodes. A node is bound by both."""

    limits: LimitSettings
    pools: Mapping[str, LimitSettings] = field(default_factory=dict)
    guards: tuple[str, ...] = ()  # the pools that hold back what the fleet's settings would do unasked
