"""The NodeRepair: one repair of one node. These models are also the source of the CRD's schema."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

from remediator.core.model.cluster import NOT_A_COUNT
from remediator.core.model.faults import ActionName, FaultKind, Source
from remediator.core.model.text import MAX_NAME, MAX_TEXT
from remediator.core.model.values import format_duration, format_time

MAX_FINDINGS = 64
MAX_DECISIONS = 32
MAX_EVIDENCE = 48
MAX_ATTEMPTS = 12
MAX_CAPTURES = 4
MAX_TIMELINE = 48
MAX_WORKLOADS = 32
MAX_HANDLED = 128
MAX_STOPPED_JOBS = 16
JOB_DOWN = "jobDown"

Name = Annotated[str, Field(max_length=MAX_NAME)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]

_UNTRACKED = {"__pydantic_fields_set__": set[str](), "__pydantic_extra__": None, "__pydantic_private__": None}


class Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)

    def replace(self, **changes: object) -> Self:
        """A copy with these fields changed. Our mypy plugin checks their names and types."""
        # Unlike model_copy, this does not track which fields were set, and that is most of its time and memory.
        copy = object.__new__(type(self))
        copy.__setstate__({"__dict__": self.__dict__ | changes, **_UNTRACKED})
        return copy

    def to_json(self) -> dict[str, object]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Phase(StrEnum):
    VERIFYING = "Verifying"
    WATCHING = "Watching"
    QUEUED = "Queued"
    AWAITING_APPROVAL = "AwaitingApproval"
    WAITING_FOR_IDLE = "WaitingForIdle"
    DRAINING = "Draining"
    REPAIRING = "Repairing"
    VALIDATING = "Validating"
    NEEDS_ATTENTION = "NeedsAttention"
    SUCCEEDED = "Succeeded"
    DISMISSED = "Dismissed"
    CANCELLED = "Cancelled"

    @property
    def ended(self) -> bool:
        return self in (Phase.SUCCEEDED, Phase.DISMISSED, Phase.CANCELLED)


class HeldBy(StrEnum):
    """Why a repair is not moving: the same word in the record, the metrics and the logs."""

    SHADOW = "shadow"
    HOLD = "hold"
    OTHER_CONTROLLER = "other-controller"
    SILENCE = "silence"
    PAUSE = "pause"
    BREAKER = "breaker"
    LIMIT = "limit"
    RATE = "rate"
    EVIDENCE = "evidence"
    UNKNOWN = "unknown"
    CONSENT = "consent"
    WINDOW = "window"
    COOLDOWN = "cooldown"
    BUSY = "busy"
    SETTLE = "settle"
    DIAGNOSTICS = "diagnostics"
    DRAIN = "drain"
    STUCK = "stuck"


class Permission(StrEnum):
    """What an approval may allow beyond the plan's action."""

    INTERRUPT = "interrupt"  # do not wait for running work, or for the cooldown
    OUTSIDE_WINDOW = "outside-window"
    EVICT_UNMANAGED = "evict-unmanaged"
    DELETE_LOCAL_DATA = "delete-local-data"
    LEAVE_PODS = "leave-pods"  # go on although pods have not confirmed that they stopped, or come straight back
    DELETE_DEAD_PODS = "delete-dead-pods"  # past their disruption budget


def subject_key(fault: str, uuid: str | None) -> str:
    return f"{fault}/{uuid}" if uuid else fault


class Subject(Stored):
    """A fault, on one GPU or on the whole node."""

    fault: Name
    uuid: Name | None = None

    @property
    def key(self) -> str:
        return subject_key(self.fault, self.uuid)


class Finding(Subject):
    """A hint that something may be wrong. Nothing in it is trusted until evidence confirms it."""

    since: AwareDatetime
    received_at: AwareDatetime
    source: Literal["alert", "sweep", "detector", "check"] = "alert"
    record: Name | None = Field(None, description="The NodeCheck that failed.")
    detail: Text | None = None
    undated: bool = Field(False, description="A mark that nobody saw appear, or that a lost record had answered.")
    labels: dict[str, Name] = Field({}, max_length=32, description="The alert's labels, which silences match.")


class Decision(Stored):
    verb: Literal["approve", "reject", "cancel", "request", "retry", "return"]
    by: Name
    at: AwareDatetime
    reason: Text = ""
    plan: Name = Field("", description="The id of the plan that this answers.")
    action: ActionName | None = Field(None, description="What is requested, or approved instead of the plan's action.")
    gpus: tuple[Name, ...] = Field(
        (), max_length=16, description="The UUIDs that a requested reset is for, or else all."
    )
    allows: tuple[Permission, ...] = Field((), max_length=8)
    lift_cordon: bool = False


class RepairSpec(Stored):
    node_name: Name
    node_uid: Name = Field(alias="nodeUID")
    findings: tuple[Finding, ...] = Field((), max_length=MAX_FINDINGS)
    decisions: tuple[Decision, ...] = Field((), max_length=MAX_DECISIONS)


class Verdict(StrEnum):
    CONFIRMED = "Confirmed"
    REFUTED = "Refuted"  # the check ran on fresh data and found nothing
    CLEARED = "Cleared"  # a state that has ended
    UNSEEN = "Unseen"  # a state whose data has stopped, set aside so that the node's other faults can be repaired
    SPENT = "Spent"  # an event that a repair, a reboot or a person has already answered


class Reading(Stored):
    name: str
    query: str
    at: datetime
    values: tuple[str, ...] = ()


class Recurrence(Stored):
    """What earlier repairs of the same GPU or machine mean for a finding."""

    repairs: int = 0
    after: ActionName | None = Field(None, description="The heaviest action that this fault has come back after.")
    offender: bool = False


class Evidence(Subject):
    verdict: Verdict
    title: str
    kind: FaultKind
    severity: str
    gpu: str | None = None
    xid: str | None = None
    source: Source = Source.PROMETHEUS
    query: str = Field(description="The failed check.")
    value: str | None = None
    observed_at: datetime = Field(description="The rule evaluation that the verdict rests on.")
    occurred_at: datetime | None = Field(None, description="When a state began, or an event last occurred.")
    quiet_until: datetime | None = Field(None, description="The last reading before that; unset if none was seen.")
    logged_at: datetime | None = Field(None, description="When the node itself says that it occurred, by its clock.")
    confirmed_at: datetime | None = None
    old: bool = Field(False, description="It may have been dealt with already, so acting on it needs approval.")
    cause: bool = Field(False, description="The config has let us take the node out of service for it.")
    readings: tuple[Reading, ...] = ()
    ruled_out: tuple[str, ...] = ()
    pods: tuple[str, ...] | None = Field(None, description="What ran on the GPU; unset until it has been looked up.")
    recurrence: Recurrence | None = None

    @property
    def label(self) -> str:
        return f"{self.fault} on GPU {self.gpu or self.uuid}" if self.gpu or self.uuid else self.fault


class Spent(Subject):
    """Evidence that must not start another repair unless it happens anew."""

    at: datetime
    clear_at: datetime | None = Field(None, description="When its check was seen passing; unset if it lingers.")
    logged_at: datetime | None = Field(None, description="The date that the node gave it, by its own clock.")
    overruled: bool = False


class Consent(StrEnum):
    """Strictest first."""

    IGNORE = "ignore"
    NOTIFY = "notify"
    APPROVE = "approve"
    AUTO = "auto"

    @property
    def leeway(self) -> int:
        return list(Consent).index(self)

    @property
    def may_act(self) -> bool:
        return self in (Consent.APPROVE, Consent.AUTO)


class Plan(Stored):
    id: str
    attempt: int
    action: ActionName
    consent: Consent
    because: str = Field(description="The setting, or other cause, that decided the consent.")
    answers: tuple[str, ...] = Field((), description="The evidence that it is meant to cure.")
    gpus: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    then: tuple[ActionName, ...] = Field((), description="What follows if it fails, and shares its approval.")

    @property
    def steps(self) -> str:
        return "".join([self.action, *(f", then {step} if that fails" for step in self.then)])


class Approval(Stored):
    by: str
    at: datetime
    reason: str = ""
    shown: Plan
    instead: ActionName | None = None
    allows: tuple[Permission, ...] = ()
    pods_as_of: datetime | None = Field(None, description="Leave to lose a pod or its data covers none that is newer.")
    carried: bool = Field(False, description="It was given before an earlier attempt, which showed this step.")


class Outcome(StrEnum):
    DONE = "Done"
    FAILED = "Failed"
    WITHDRAWN = "Withdrawn"  # it never ran, so the ladder does not climb


class ProviderKind(StrEnum):
    REDFISH = "redfish"
    CLUSTER_API = "clusterApi"
    KARPENTER = "karpenter"
    WEBHOOK = "webhook"
    EXTERNAL = "external"


class CallState(StrEnum):
    FOUND = "Found"  # the provider knows the machine; nothing has been sent
    ABSENT = "Absent"  # it has not arrived, and still might
    NEVER = "Never"  # it has not taken effect, and no longer can
    REFUSED = "Refused"
    WAITING = "Waiting"  # it has arrived, and nothing has taken it up
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Target(Stored):
    """What a provider knows the node's machine as."""

    path: str
    uid: str
    group: str = Field("", description="What its successor will belong to.")


class Call(Stored):
    """The one request that an attempt makes of a provider."""

    provider: str
    kind: ProviderKind
    polled: bool = False
    time_limit_seconds: int
    node_name: str
    node_uid: str = Field(alias="nodeUID")
    labels: dict[str, str] = Field({}, description="The Node's, which keep its pool and limits while it is gone.")
    target: Target | None = None
    sent_at: datetime | None = Field(None, description="Stored before it is sent. From here on it is only observed.")
    state: CallState | None = None
    boot_id: str = Field("", alias="bootID", description="The latest boot that has been seen since.")

    def overdue_at(self, now: datetime) -> datetime:
        return (self.sent_at or now) + timedelta(seconds=self.time_limit_seconds)


class Successor(Stored):
    """The Node that took the place of the one that we removed. The spec moves to it."""

    name: str
    uid: str
    cordon: bool


class Tenant(Stored):
    uid: str
    gpus: tuple[str, ...] = Field((), description="Empty unless all of the pod's GPUs are known.")


class Attempt(Stored):
    number: int
    id: str
    action: ActionName
    answers: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    consent: str = ""
    boot_id: str = Field("", alias="bootID")
    started_at: datetime
    start_by: datetime
    withdrawing: str | None = None
    acted_at: datetime | None = Field(None, description="From here on, an occurrence shows that it did not help.")
    node_time: datetime | None = Field(None, description="When it ended by the node's clock, which dates its Xids too.")
    finished_at: datetime | None = None
    outcome: Outcome | None = None
    validated: bool | None = None
    call: Call | None = None
    has_other_way: bool = Field(False, description="It failed in band, and a provider can try the same rung.")
    inconclusive: bool = Field(False, description="It failed for a reason that says nothing about the machine.")
    retried: bool = Field(False, description="A person asked for the ladder afresh, so this one no longer counts.")
    detail: str = ""

    @property
    def counts(self) -> bool:
        return self.outcome is not Outcome.WITHDRAWN and not self.retried


class Validation(Stored):
    since: datetime
    because: str
    attempt: int | None = None
    rebooted: bool = False
    acted_at: datetime | None = Field(None, description="When the action took effect, if we learnt of it later.")
    clean_since: datetime | None = None
    thorough: bool = Field(False, description="A burn-in, since people have worked on the machine.")


class Baseline(Stored):
    """The node as it was before any repair: what it has to come back with."""

    boot_id: str = Field("", alias="bootID")
    booting: bool = Field(False, description="It was not up yet, so that boot may only just have begun.")
    resources: dict[str, int] = {}
    gpus: int | None = None

    @field_validator("resources")
    @classmethod
    def _only_devices(cls, resources: dict[str, int]) -> dict[str, int]:
        """Records from the first release list megabytes and percent among the GPUs."""
        return {name: count for name, count in resources.items() if not NOT_A_COUNT.search(name)}


class MachineFacts(Stored):
    """The hardware behind the Node, by which its history is remembered."""

    id: str = Field(description="The system UUID, else the provider's ID, else the Node's UID.")
    gpus: tuple[str, ...] = ()
    model: str | None = None
    pool: str | None = None
    rack: str | None = None


class Request(Stored):
    """What a repair asks of the fleet's limits."""

    cordon: bool = False
    action: ActionName | None = None
    attempt: int = 0
    work_lost: bool = False
    latched: bool = False
    parked: bool = False
    release: Literal["early", "settled"] | None = Field(None, description="To let dead pods go ahead of the drain.")
    faults: tuple[str, ...] = ()
    since: datetime


class Workload(Stored):
    pod: str
    gpus: int = 0
    standing: str  # its PodState
    gang: str | None = None
    gang_gpus: int | None = None
    checkpoint_at: datetime | None = None
    blocked_by: str | None = None
    left_at: datetime | None = None


class JobState(StrEnum):
    STOPPED = "Stopped"  # its pod is still on the node
    RESTARTING = "Restarting"
    WAITING_FOR_CAPACITY = "WaitingForCapacity"
    RUNNING = "Running"  # every pod is Ready again
    FINISHED = "Finished"
    LOST = "Lost"
    UNKNOWN = "Unknown"  # it was followed for a day, and never whole

    @property
    def ended(self) -> bool:
        return self not in (JobState.STOPPED, JobState.RESTARTING, JobState.WAITING_FOR_CAPACITY)


class JobOwner(Stored):
    api_version: str
    kind: str
    name: str


class StoppedJob(Stored):
    """A workload that lost a pod here, to the fault or to our drain. It is followed past the end of the repair."""

    namespace: str
    name: str = Field(description="Its gang's, else its pod's owner's, else its pod's.")
    gang_key: str | None = Field(None, description="The label or annotation in which its pods have that name.")
    selector: str | None = Field(None, description="Narrows the list of its namespace's pods.")
    owner: JobOwner | None = Field(None, description="The topmost that has been found.")
    pods: tuple[str, ...] = Field((), description="The UIDs of those that it lost here.")
    together: bool = Field(True, description="It needs all of its pods, and not only the ones that it lost.")
    gpus: int = Field(0, description="Of the whole gang.")
    gpus_here: int = 0
    by_fault: bool = True
    state: JobState = JobState.STOPPED
    cause: str = Field("", description="Why it is not running.")
    command: str = Field("", description="What would help.")
    stopped_at: datetime
    noticed_at: datetime
    left_at: datetime | None = Field(None, description="When its pods here had ended, or were told to.")
    ended_at: datetime | None = Field(None, description="When it was whole again, or otherwise no longer followed.")
    page_at: datetime | None = Field(None, description="When it pages, or did.")

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def story(self) -> str:
        """One sentence, for people."""
        job = f"Job {self.key} ({self.gpus} GPU{'s' * (self.gpus != 1)})"
        if self.ended_at and self.state is JobState.RUNNING:
            seconds = max(0, round((self.ended_at - self.stopped_at).total_seconds()))
            return f"{job} ran again after {format_duration(timedelta(seconds=seconds))}."
        if self.ended_at:
            return f"{job} {'is lost' if self.state is JobState.LOST else 'is no longer followed'}: {self.cause}."
        advice = f" Run `{self.command}`." if self.command else ""
        return f"{job} has been down since {format_time(self.stopped_at)}: {self.cause}.{advice}"

    def pages(self, now: datetime) -> bool:
        return self.ended_at is None and self.page_at is not None and now >= self.page_at


class CaptureReport(Stored):
    """What a capture's Job said as it ended. It fits a termination message, and so outlives the node."""

    saved: Literal["node", "store"] | None = Field(None, description="Where the files are; unset if nowhere is known.")
    problems: tuple[Text, ...] = Field((), max_length=8)
    driver: Name | None = None
    machine_serial: Name | None = None
    serials: dict[str, Name] = Field({}, max_length=64, description="Of the GPUs, by UUID.")
    log: tuple[Text, ...] = Field((), max_length=16, description="The driver's last errors in the kernel log.")


class Capture(Stored):
    """Diagnostics taken from the node before an attempt."""

    name: str
    before_attempt: int
    boot_id: str = Field("", alias="bootID")
    started_at: datetime
    start_by: datetime
    finish_by: datetime
    location: str | None = Field(None, description="In the store: an object's URL, or a path on the shared volume.")
    region: str | None = Field(None, description="Set if the store is a bucket.")
    report: CaptureReport | None = None


class IdleWait(Stored):
    since: datetime
    deadline: datetime
    gpus: tuple[str, ...] = Field((), description="Those whose pods were told, or else all.")
    postdated: tuple[datetime, ...] = Field((), description="Checkpoints from before it, dated later by their node.")


class OthersWork(Stored):
    """Reboots that were not ours, and other controllers' work on the node. Each may end in an uncordon."""

    count: int = 0
    up_at: datetime | None = Field(None, description="When a node that was booting as we came turned Ready.")
    at_work: bool = False
    ended_at: datetime | None = None


class Eviction(Stored):
    """Of a pod that the cordon does not keep off the node, so that its replacement is known for one."""

    uid: str
    owner: str
    at: datetime


class Closing(Stored):
    """How the repair will end, once its Job is harmless and its marks are gone."""

    phase: Phase
    reason: str
    keep_cordon: bool = False


class Entry(Stored):
    at: datetime
    phase: Phase
    message: str


class Record(Stored):
    """The part of the status that outlasts a phase."""

    phase: Phase = Phase.VERIFYING
    reason: str = ""
    held_by: HeldBy | None = None
    asks: tuple[Permission, ...] = Field((), description="What the next approval is asked to allow.")
    mode: str | None = None
    summary: str = ""
    evidence: tuple[Evidence, ...] = ()
    plan: Plan | None = None
    approval: Approval | None = None
    attempts: tuple[Attempt, ...] = ()
    captures: tuple[Capture, ...] = ()
    workloads: tuple[Workload, ...] = ()
    lost: tuple[Workload, ...] = Field((), description="Dead pods that ended, or were released, before any drain.")
    later_workloads: tuple[Workload, ...] = Field((), description="What only the plan's later steps would displace.")
    stopped_jobs: tuple[StoppedJob, ...] = ()
    tenants: tuple[Tenant, ...] = ()
    successor: Successor | None = None
    baseline: Baseline | None = None
    machine: MachineFacts | None = None
    request: Request | None = None
    spent: tuple[Spent, ...] = ()
    idle: IdleWait | None = None
    critical_since: datetime | None = Field(None, description="Since when one critical fault or another has stood.")
    blind_since: datetime | None = Field(None, description="Since when the cordoned node has waited for lack of data.")
    others: OthersWork | None = None
    overstaying: tuple[str, ...] = Field((), description="The UIDs of the pods that a person was asked to leave.")
    annotated_pods: bool = False
    decisions_seen: int = 0
    breaker_closed_at: datetime | None = None
    last_disrupted_at: datetime | None = None
    booted_at: datetime | None = Field(None, description="When a boot was noticed outside an attempt.")
    phase_since: datetime | None = None
    waiting_since: datetime | None = Field(None, description="Since the last attempt or decision, in whatever phase.")
    reminded_at: datetime | None = None
    page_answered: bool = Field(False, description="A person has decided something while it was stuck and paging.")
    cordoned_at: datetime | None = None
    parked_at: datetime | None = Field(None, description="Since when the node has been drained and waiting for RMA.")
    ended_at: datetime | None = None
    left_cordoned: bool = Field(False, description="It came to its end under a cordon that is not ours to lift.")
    timeline: tuple[Entry, ...] = ()

    @property
    def running_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].outcome is None else None

    @property
    def confirmed(self) -> tuple[Evidence, ...]:
        return tuple(item for item in self.evidence if item.verdict is Verdict.CONFIRMED)

    @property
    def waits_on_person(self) -> bool:
        asking = self.phase in (Phase.AWAITING_APPROVAL, Phase.NEEDS_ATTENTION)
        return asking or bool(self.asks) or self.held_by is HeldBy.STUCK

    @property
    def is_stuck(self) -> bool:
        stuck_draining = self.held_by is HeldBy.DRAIN and self.waits_on_person
        return self.phase is Phase.NEEDS_ATTENTION or self.held_by is HeldBy.STUCK or stuck_draining

    @property
    def is_parked(self) -> bool:
        return self.parked_at is not None and self.phase is Phase.NEEDS_ATTENTION

    @property
    def job_will_page(self) -> bool:
        """Or does already."""
        return any(job.page_at and not job.ended_at for job in self.stopped_jobs)

    @property
    def pages(self) -> bool:
        """For being stuck. A fault pages once, and a stalled job has the first claim to that page."""
        # A warning can keep a record open for weeks, so a stall that ended before the cordon was another fault's.
        out = self.cordoned_at
        jobs = (job for job in self.stopped_jobs if not (out and job.ended_at and job.ended_at < out))
        spent = self.page_answered or any(job.page_at for job in jobs)
        return self.is_stuck and not (self.is_parked or spent)


class RepairStatus(Record):
    # These end with their phase. The core sees them only as a State, through `lifecycle.codec`.
    drain_since: datetime | None = Field(None, description="When the drain for this plan began.")
    evictions: tuple[Eviction, ...] = ()
    drained_at: datetime | None = Field(None, description="Since when only attached volumes are waited for.")
    validation: Validation | None = None
    stuck: str | None = None
    closing: Closing | None = None

    def to_json(self) -> dict[str, object]:
        """A field selector cannot look into a list."""
        down = any(job.ended_at is None for job in self.stopped_jobs)
        return super().to_json() | ({JOB_DOWN: True} if down else {})


class Repair(Stored):
    name: str
    uid: str = ""
    created: datetime
    spec: RepairSpec
    status: RepairStatus = RepairStatus()

    @property
    def sequence(self) -> int:
        last = self.name.rpartition("-")[2]
        return int(last) if last.isdecimal() else 0
