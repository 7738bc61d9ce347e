"""What the operators allow: the sections of the config file that a pool may override."""

import re
from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from remediator.core.model.cluster import Pod
from remediator.core.model.faults import ActionName
from remediator.core.model.record import MAX_ATTEMPTS, Consent
from remediator.core.model.values import Duration, LabelSelector, NodeShare, Settings, Share
from remediator.core.policy.detectors import REQUEST_PREFIX
from remediator.core.policy.diagnostics import DiagnosticsSettings
from remediator.core.policy.node_checks import CheckSettings
from remediator.core.policy.resets import ResetSettings
from remediator.core.policy.windows import Maintenance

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

    def may_act(self, fault: str) -> bool:
        return self.for_fault(fault)[0].may_act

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
    probation: Duration = timedelta()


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
    unattended: bool = False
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
