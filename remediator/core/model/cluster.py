"""The few facts about Nodes, Pods and Jobs that decisions rest on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from pydantic import BaseModel, Field

from remediator.core.model import other_controllers

DOMAIN = "gpu-remediator.io"
JOBS_NAMESPACE = "gpu-remediator-jobs"
HOLD_LABEL = f"{DOMAIN}/hold"
REQUEST_LABEL = f"{DOMAIN}/request"
STATE_LABEL = f"{DOMAIN}/state"
CHANGES_ANNOTATION = f"{DOMAIN}/changes"
# The holder of recorded changes that cannot be read. Nothing owns it, so nothing changes its node.
UNREADABLE_PREFIX = "unreadable:"
NOT_A_COUNT = re.compile(r"/gpu.?(mem|core)")  # resources like HAMi's megabytes and percent
# A Node's capacity and allocatable hold, under this name, the devices of its ResourceSlices.
DRA_DRIVER = "gpu.nvidia.com"
OPERAND_LABELS = "nvidia.com/gpu.deploy."
DEVICE_PLUGIN_LABEL, DRA_DRIVER_LABEL = f"{OPERAND_LABELS}device-plugin", f"{OPERAND_LABELS}dra-driver"
MODEL_LABEL = "nvidia.com/gpu.product"
# Kubernetes has no standard label for this, so the config may name another.
RACK_LABEL = "topology.kubernetes.io/rack"
KURED_ANNOTATION = other_controllers.KURED_ANNOTATION
MACHINE_ANNOTATION = "cluster.x-k8s.io/machine"
# To Cluster Autoscaler and Karpenter, a node that we have cordoned or drained looks unneeded.
KEEP_NODE = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true", "karpenter.sh/do-not-disrupt": "true"}
KUBELET_CONDITIONS = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
# The Node cache drops every other annotation.
NODE_ANNOTATIONS = (CHANGES_ANNOTATION, MACHINE_ANNOTATION, *KEEP_NODE, *other_controllers.THEIR_ANNOTATIONS)

# What a container that is merely waiting for its turn or its image says.
ON_ITS_WAY = ("PodInitializing", "ContainerCreating")


class Change(BaseModel, frozen=True):
    old: str | None
    ours: str


class RecordedChanges(BaseModel, frozen=True):
    """Everything one repair has changed on a Node. It is written in the same patch as the changes themselves."""

    repair: str = Field(pattern=r"^([a-z]+:)?[a-z0-9][a-z0-9.-]*$")
    isolated: bool = False  # cordoned by the repair
    cordon_is_ours: bool = False
    recordoned_in: int = 0  # the occasion on which a lost cordon was last put back
    kured_queued: str | None = None  # kured's annotation, if the node had it before we cordoned it
    labels: dict[str, Change] = {}
    annotations: dict[str, Change] = {}
    taints: tuple[str, ...] = ()
    discovered: dict[str, str] = {}  # NVIDIA's labels as we paused GPU feature discovery, which takes its own along

    @property
    def unreadable(self) -> bool:
        return self.repair.startswith(UNREADABLE_PREFIX)


@dataclass(frozen=True, slots=True)
class Condition:
    status: str
    reason: str = ""
    message: str = ""
    since: datetime | None = None  # by its writer's clock, which is often the node's
    noticed: datetime | None = field(default=None, compare=False)  # by ours, if we saw it change


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    uid: str
    created: datetime
    boot_id: str = ""
    ready: bool = True
    ready_changed: datetime | None = None  # None if it has never been Ready
    unschedulable: bool = False
    cordoned_by_other: bool = False  # the API server names another writer of spec.unschedulable
    deleting: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Mapping[str, str], ...] = ()
    capacity: Mapping[str, int] = field(default_factory=dict)  # GPU resources only
    other_gpus: bool = False  # it offers GPUs under a name that `capacity` leaves out, as with Volcano
    allocatable: Mapping[str, int] = field(default_factory=dict)
    our_changes: RecordedChanges | None = None
    machine_id: str = ""
    os_image: str = ""
    conditions: Mapping[str, Condition] = field(default_factory=dict)  # all but the kubelet's own
    volumes: int = 0  # attached or in use

    @property
    def cordoned_by_us(self) -> bool:
        return self.our_changes is not None and self.our_changes.isolated

    @property
    def own_labels(self) -> Mapping[str, str]:
        """The labels as they would be without our changes. Whatever selects nodes reads these."""
        if self.our_changes is None:
            return self.labels
        ours = {key: it.old for key, it in self.our_changes.labels.items() if self.labels.get(key) == it.ours}
        labels = {**self.our_changes.discovered, **self.labels, **ours}
        return {key: value for key, value in labels.items() if value is not None}

    def has_taint(self, key: str) -> bool:
        return any(taint["key"] == key for taint in self.taints)

    @property
    def other_operation(self) -> str | None:
        """What another controller is doing to this node, if anything."""
        return other_controllers.under_way(self)

    @property
    def leaving(self) -> bool:
        return self.deleting or any(map(self.has_taint, other_controllers.LEAVING_TAINTS))


@dataclass(frozen=True, slots=True)
class Owner:
    kind: str
    name: str
    api_version: str = ""


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    owner: Owner | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    gpus: int = 0  # devices of any kind: whole, MIG, time-sliced, or one per DRA claim
    selects: frozenset[str] = frozenset()  # the keys of its node selector
    phase: str = "Running"
    conditions: frozenset[str] = frozenset({"Ready"})  # those that are True
    created: datetime | None = None
    started: datetime | None = None  # of its newest container, by the control plane's clock
    ended: datetime | None = None  # when its first container terminated
    restarts: int = 0
    gone_by: datetime | None = None  # set once it is terminating: when its grace period ends
    grace: timedelta = timedelta()  # and how long that is
    has_local_data: bool = False  # an emptyDir on disk
    waiting: str = ""  # why a container has not started
    last_words: str = ""  # a container's termination message
    scheduled: datetime | None = None
    gpus_inexact: bool = False  # `gpus` counts shares or claims, which may be fewer GPUs or none
    has_begun: bool = False  # a container has run, if only an init container
    fails_to_run: bool = False  # what does its work cannot start, or keeps crashing
    claims: frozenset[str] = frozenset()  # its persistent volumes
    critical: bool = False  # of a system priority class
    priority: int = 0
    unschedulable: bool = False  # the scheduler has no node for it, or a queue holds it at a gate
    tolerates_cordon: bool = False
    host_pid: bool = False
    waits_for: str = ""  # the container whose turn it is, if that has not started

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def cannot_start(self) -> bool:
        return bool(self.waiting) and not self.waiting.startswith(ON_ITS_WAY)

    @property
    def runs_nothing(self) -> bool:
        return self.fails_to_run or (self.phase == "Pending" and not self.has_begun)

    @property
    def belongs_to_node(self) -> bool:
        """DaemonSet and mirror pods come straight back, so no drain touches them."""
        return "kubernetes.io/config.mirror" in self.annotations or (
            self.owner is not None and self.owner.kind == "DaemonSet"
        )


def is_forgotten(capacity: Mapping[str, int]) -> bool:
    """The kubelet zeroes it after a boot, and when the device plugin is long gone. It then tells nothing."""
    return bool(capacity) and not any(capacity.values())


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    repair: str
    suspend_asked: bool = False
    suspended: bool = False
    succeeded: bool = False
    failed: bool = False
