"""What people are shown. The API returns these, `-o json` prints them, and the OpenAPI document describes them."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from remediator.controller.kube.roles import Role
from remediator.core.model.faults import ActionName
from remediator.core.model.fleet import Order, Trip
from remediator.core.model.record import (
    Consent,
    HeldBy,
    Permission,
    Phase,
    RepairSpec,
    RepairStatus,
    StoppedJob,
    Stored,
)


class NodeState(StrEnum):
    """A node's most pressing condition. `ok` means only that no fault is known."""

    NEEDS_ATTENTION = "needs-attention"
    AWAITING_APPROVAL = "awaiting-approval"
    REPAIRING = "repairing"
    PARKED = "parked"
    QUEUED = "queued"
    WATCHING = "watching"
    NOT_READY = "not-ready"
    HELD = "held"
    CORDONED = "cordoned"
    OK = "ok"
    UNMANAGED = "unmanaged"


class RepairRow(Stored):
    """A repair in a list."""

    name: str
    node: str
    pool: str | None = None
    phase: Phase
    reason: str
    faults: str = Field(description="The first few faults, as text.")
    action: ActionName | None = Field(None, description="The plan's action or, once ended, the last one tried.")
    then: tuple[ActionName, ...] = Field((), description="What follows if it fails. An approval covers these too.")
    plan: str | None = Field(None, description="The id that an approval must name.")
    held_by: HeldBy | None = None
    asks: tuple[Permission, ...] = Field((), description="What the next approval is asked to allow.")
    waits_on_person: bool
    displaced_pods: int = Field(description="Pods with GPUs that the plan would evict.")
    displaced_gpus: int = Field(description="The GPUs of those pods' whole jobs.")
    later_pods: tuple[str, ...] = Field((), description="The pods that only the steps in `then` would evict.")
    created: datetime
    since: datetime = Field(description="When it entered its phase.")


class JobStop(StoppedJob):
    """A job that one repair's fault or drain has stopped. It is down until `endedAt`, and pages from `pageAt`."""

    node: str
    repair: str
    faults: str = Field(description="The repair's first few faults, as text.")


class JobHistory(Stored):
    """What `remediator explain` prints of a job."""

    job: str = Field(description="NAMESPACE/NAME")
    stops: tuple[JobStop, ...] = Field(description="Newest first.")


class NodeRow(Stored):
    """A node in a list."""

    name: str
    state: NodeState
    pool: str | None = None
    rack: str | None = Field(None, description="Its value for the label `nodes.rackLabel`.")
    mode: str | None = None
    gpus: int
    product: str | None = None
    ready: bool
    cordoned: Literal["no", "by-us", "by-others"]
    held: bool
    repair: str | None = Field(None, description="The open repair.")
    phase: Phase | None = None
    faults: str = ""


class PolicyLine(Stored):
    """One setting that applied."""

    key: str
    value: str
    source: str = Field(description="`pool NAME`, `config` or `default`.")


class Move(Stored):
    """Something that a person can do now."""

    verb: str
    command: str
    does: str


class Guidance(Stored):
    """What a node waits for, what comes next, and what moves it."""

    notes: tuple[str, ...] = Field((), description="Circumstances that stop or limit what is done for this node.")
    policy: tuple[PolicyLine, ...] = ()
    next: str = ""
    moves: tuple[Move, ...] = ()


class RepairDetail(RepairRow):
    """A repair's whole record."""

    spec: RepairSpec
    status: RepairStatus
    guidance: Guidance


class NodeDetail(Stored):
    """A node's story, also when nothing has happened to it."""

    name: str
    node: NodeRow | None = Field(None, description="Unset if the Node no longer exists.")
    hold: Order | None = Field(None, description="Who set the hold label, if they did it through us.")
    repair: RepairDetail | None = Field(None, description="The open repair, or else the latest.")
    earlier: tuple[RepairRow, ...] = Field((), description="The latest of the others, newest first.")
    stopped_jobs: tuple[JobStop, ...] = Field((), description="That repair's, and the others' that are still down.")
    guidance: Guidance


class FaultState(StrEnum):
    """How a fault stands on a node, the most pressing first."""

    FIRING = "firing"
    SILENCED = "silenced"
    PENDING = "pending"
    HELD_BACK = "held-back"
    FAILING = "failing"  # with no alert
    NEAR = "near"
    BLIND = "blind"
    PASSING = "passing"
    OFF = "off"


class FaultReading(Stored):
    metric: str
    of: str | None = None
    value: float
    fails: str  # the comparison with the threshold
    threshold: float
    parameter: str | None = None
    set_by: str

    def __str__(self) -> str:
        source = f"{self.parameter}, from {self.set_by}" if self.parameter else f"from {self.set_by}"
        return (
            f"{self.of + ': ' if self.of else ''}{self.metric} reads {self.value:.6g}; "
            f"the threshold is {self.fails} {self.threshold:.6g} ({source})"
        )


class Standing(Stored):
    fault: str
    title: str
    state: FaultState
    because: str
    fires_at: datetime | None = None
    override: str | None = None
    readings: tuple[FaultReading, ...] = ()


class Standings(Stored):
    items: tuple[Standing, ...] = ()
    problems: tuple[str, ...] = ()


class Explanation(NodeDetail):
    """What `remediator explain` prints."""

    faults: Standings


class Breaker(Stored):
    """The circuit breaker."""

    state: Literal["closed", "open"]
    trips: tuple[Trip, ...] = ()


class PoolSummary(Stored):
    """One pool's nodes."""

    name: str | None = Field(None, description="Unset for the nodes outside any pool.")
    mode: str
    nodes: int
    out_of_service: int


class Summary(Stored):
    """The fleet at a glance."""

    mode: str | None = Field(None, description="Outside any pool.")
    leader: str | None = Field(None, description="The holder of the Lease. Only the command line looks it up.")
    problems: tuple[str, ...] = Field((), description="Why this picture may be stale, or nothing is acted on.")
    warnings: tuple[str, ...] = Field((), description="What else needs a person, such as a record that cannot be read.")
    paused: Order | None = None
    breaker: Breaker
    nodes: int = Field(description="Managed nodes.")
    gpus: int
    states: dict[NodeState, int]
    out_of_service: int = Field(description="Nodes that we hold out of service.")
    max_unavailable: int | None = None
    phases: dict[Phase, int] = Field(description="Open repairs.")
    waiting_on_people: int
    jobs_down: int = Field(0, description="Jobs that a fault or a drain has stopped, and that do not run again yet.")
    stopped_jobs: tuple[JobStop, ...] = Field((), description="Their most pressing stops, also by ended repairs.")
    pools: tuple[PoolSummary, ...] = ()


class WouldDo(Stored):
    """What enforcing would do about one repair that shadow mode holds."""

    node: str
    repair: str
    pool: str | None = None
    faults: str
    action: ActionName
    then: tuple[ActionName, ...] = Field((), description="What follows if it fails, and shares its approval.")
    consent: Consent
    cordon: bool
    why: str


class Preview(Stored):
    """What leaving shadow mode would do now, cordons first."""

    cordons: int
    items: tuple[WouldDo, ...]


class PoolPolicyView(Stored):
    """The settings in force for one pool, with every default filled in."""

    name: str | None = Field(None, description="Unset for the nodes outside any pool.")
    selector: str | None = None
    settings: dict[str, Any]


class PolicyView(Stored):
    """The policy in force. Addresses are cut to their host, and headers are left out."""

    written: dict[str, Any] = Field(description="The policy keys as the config file has them.")
    pools: tuple[PoolPolicyView, ...] = Field(description="The first match wins.")


class RepairPage(Stored):
    """Newest first."""

    items: tuple[RepairRow, ...]
    total: int = Field(description="Matches on all pages.")
    next: str | None = Field(None, description="Pass this as `after` for the next page.")


class NodePage(Stored):
    """By name."""

    items: tuple[NodeRow, ...]
    total: int = Field(description="Matches on all pages.")
    next: str | None = Field(None, description="Pass this as `after` for the next page.")


class Caller(Stored):
    """Who the API takes you for."""

    user: str
    groups: tuple[str, ...]
    role: Role | None = Field(None, description="The highest role whose access you have.")


class Status(Summary):
    """What `remediator status` prints."""

    repairs: tuple[RepairRow, ...]
