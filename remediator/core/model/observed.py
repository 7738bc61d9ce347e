"""What one step sees of the world. None always means unknown, never "nothing there"."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from remediator.core.model.calls import ProviderAnswers
from remediator.core.model.cluster import Job, Node, Pod
from remediator.core.model.draft import Draft
from remediator.core.model.fleet import FleetControl
from remediator.core.model.nodecheck import NodeCheck
from remediator.core.model.record import HeldBy, RepairStatus, Request
from remediator.core.model.snapshot import Snapshot

Trouble = Literal["node", "job", "pods", "silences"]


@dataclass(frozen=True, slots=True)
class EvictionAnswer:
    pod: Pod
    at: datetime
    dry_run: bool = False
    deletion: bool = False
    budget: str | None = None  # the refusal, if a disruption budget gave it
    error: str | None = None

    @property
    def removed(self) -> bool:
        return not (self.dry_run or self.error) and (self.deletion or not self.budget)


@dataclass(frozen=True, slots=True)
class Peers:
    """The larger workload that a pod is part of."""

    replicas: int | None = None
    gang_gpus: int | None = None
    unknown: bool = False  # the look-up failed


@dataclass(frozen=True, slots=True)
class Observed:
    node: Node | None = None
    node_gone: bool = False
    fleet: FleetControl | None = None
    snapshot: Snapshot | None = None
    blind: str = "Prometheus has not been asked yet"  # why there is no snapshot
    previous: RepairStatus | None = None  # the last repair of a node of this name
    rival: str | None = None  # another open repair of this Node, which has the better claim to it
    earlier: tuple[RepairStatus, ...] = ()  # the ended repairs of this machine and its GPUs, under any name
    pods: tuple[Pod, ...] | None = None
    peers: Mapping[str, Peers] = field(default_factory=dict)  # by pod UID
    evictions: Mapping[str, EvictionAnswer] = field(default_factory=dict)  # by pod UID
    jobs: Mapping[str, Job] | None = None
    checks: Mapping[str, NodeCheck] | None = None  # those on this node
    owes_burn_in: bool = False  # its last one failed or was cut short
    errors: Mapping[Trouble, str] = field(default_factory=dict)
    silence: Callable[[Mapping[str, str]], str | None] | None = None  # describes a silence that matches these labels
    external_labels: Mapping[str, str] = field(default_factory=dict)  # what Prometheus adds to every alert
    provider: ProviderAnswers = field(default_factory=ProviderAnswers)
    # By UID, our own pods that no other node could run, and whether one could start anew here in spite of the cordon.
    stranded: Mapping[str, bool] = field(default_factory=dict)
    draft: Draft | None = None  # from the last step whose result was carried out


@dataclass(frozen=True, slots=True)
class Denial:
    by: HeldBy
    reason: str


@dataclass(frozen=True, slots=True)
class Grant:
    """The answer to a repair's Request: what, if anything, stands in the way of each part."""

    request: Request
    no_cordon: Denial | None = None
    no_disruption: Denial | None = None
    no_release: Denial | None = None
