"""What happened in a soak, from two witnesses: the API server's audit log and the simulated hardware's record.

Like the checker, this imports nothing of the product.
"""

import json
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

DOMAIN = "gpu-remediator.io"
CONTROLLER = "system:serviceaccount:gpu-remediator:gpu-remediator"
HARDWARE_FILE = "hardware.json"
_WRITES = ["create", "update", "patch"]


def _logged(level, group, *resources, **only):
    rule = {"level": level, "verbs": _WRITES, "resources": [{"group": group, "resources": resources}]}
    return rule | {"omitManagedFields": True, **only}


AUDIT_RULES = (
    _logged("RequestResponse", "", "nodes"),
    _logged("Request", "", "pods", namespaces=["default"]),
    _logged("Request", "batch", "jobs"),
    _logged("Request", DOMAIN, "noderepairs", "noderepairs/status"),
)


@dataclass(frozen=True)
class Fault:
    node: str
    name: str
    critical: bool
    at: float
    ended_at: float | None = None


@dataclass(frozen=True)
class Operation:
    """A reset, reboot, reinstall or replacement that ran, and was not a person's."""

    node: str
    action: str
    at: float
    under_load: bool = False


@dataclass(frozen=True)
class NodeWrite:
    """A Node as one write left it."""

    node: str
    at: float
    ours: bool
    cordoned: bool = False
    held: bool = False
    marks: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    created: bool = False


@dataclass(frozen=True)
class Job:
    """An order to act: a Job, or a call to a provider as it was stored before it was sent."""

    node: str
    name: str
    repair: str
    action: str
    at: float
    by_provider: bool = False


@dataclass(frozen=True)
class Status:
    node: str
    repair: str
    at: float
    phase: str
    reason: str = ""
    confirmed: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Act:
    """An eviction, a person's decision, or a Job that only looks: a capture or a check."""

    node: str
    verb: str
    at: float


@dataclass(frozen=True)
class Request:
    """What a provider received."""

    node: str
    id: str


@dataclass
class History:
    """Node writes are in the order in which etcd stored them, and the rest in the order of their arrival."""

    faults: list[Fault] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    node_writes: list[NodeWrite] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    statuses: list[Status] = field(default_factory=list)
    evictions: list[Act] = field(default_factory=list)
    decisions: list[Act] = field(default_factory=list)
    looks: list[Act] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)


def read(directory: Path) -> History:
    """`directory` holds the audit log and the hardware's record."""
    hardware = json.loads((directory / HARDWARE_FILE).read_text())
    reader = _Reader()
    for log in sorted(directory.glob("audit*.log")):  # the rotated ones sort first
        with log.open() as lines:
            for line in lines:
                # A killed API server may leave half a line, and its successor goes on in the same one.
                if line.endswith("}\n") and (start := line.rfind('{"kind":"Event"')) >= 0:
                    reader.take(json.loads(line[start:]))
    return reader.history(hardware)


class _Reader:
    def __init__(self):
        self._versions, self._jobs, self._statuses, self._evictions, self._decisions = [], [], [], [], []
        self._node_of_repair, self._node_of_pod = {}, {}
        self._looks, self._calls = [], {}

    def take(self, entry):
        if not 200 <= entry.get("responseStatus", {}).get("code", 0) < 300 or "dryRun=" in entry["requestURI"]:
            return
        target, body = entry.get("objectRef", {}), entry.get("requestObject", {})
        at = datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()
        ours, name = entry["user"].get("username") == CONTROLLER, target.get("name")
        match target.get("resource"), target.get("subresource"), entry["verb"]:
            case "nodes", None, "create" | "update" | "patch":
                node = entry["responseObject"]
                write = _node_write(node, at, ours, entry["verb"] == "create")
                self._versions.append((int(node["metadata"]["resourceVersion"]), at, write))
            case "pods", None, "create" if body:
                self._node_of_pod[name] = body["spec"]["nodeName"]
            case ("pods", "eviction", _) | ("pods", None, "delete") if ours:
                self._evictions.append((at, name))
            case "jobs", None, "create":
                self._take_job(name, body, at)
            case "noderepairs", None, "create":
                self._node_of_repair[name] = body["spec"]["nodeName"]
                self._statuses.append((at, name, "Verifying", "", frozenset()))
            case "noderepairs", None, "patch" if not ours:
                self._decisions.append((at, name, body["spec"]["decisions"][-1]["verb"]))
            case "noderepairs", "status", _:
                status = body["status"]
                confirmed = frozenset(it["fault"] for it in status.get("evidence", ()) if "confirmedAt" in it)
                self._statuses.append((at, name, status["phase"], status["reason"], confirmed))
                self._take_calls(name, status, at)

    def _take_job(self, name, job, at):
        pod = job["spec"]["template"]["spec"]
        node, command = _node_of(pod), pod["containers"][0]["args"][1]
        if command in ("capture", "check"):
            self._looks.append(Act(node, command, at))
        else:
            self._jobs.append(Job(node, name, job["metadata"]["labels"][f"{DOMAIN}/repair"], command, at))

    def _take_calls(self, repair, status, at):
        for attempt in status.get("attempts", ()):
            if "sentAt" in (call := attempt.get("call", ())):
                job = Job(call["nodeName"], attempt["id"], repair, attempt["action"], at, by_provider=True)
                self._calls.setdefault(job.name, job)

    def history(self, hardware):
        node_of = self._node_of_repair
        return History(
            faults=[Fault(**each) for each in hardware["faults"]],
            operations=[Operation(**each) for each in hardware["operations"]],
            node_writes=[write for *_, write in sorted(self._versions, key=lambda each: each[:2])],
            jobs=sorted([*self._jobs, *self._calls.values()], key=lambda job: job.at),
            statuses=[Status(node_of[name], name, at, *rest) for at, name, *rest in sorted(self._statuses)],
            evictions=[Act(self._node_of_pod.get(pod, pod), "evict", at) for at, pod in sorted(self._evictions)],
            decisions=[Act(node_of[name], verb, at) for at, name, verb in sorted(self._decisions)],
            looks=self._looks,
            requests=[Request(**each) for each in hardware["requests"]],
        )


def _node_of(pod):
    if "nodeName" in pod:
        return pod["nodeName"]
    required = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]


def _node_write(node, at, ours, created):
    metadata, spec = node["metadata"], node["spec"]
    labels = metadata["labels"]
    keys = [*labels, *metadata.get("annotations", ()), *(taint["key"] for taint in spec.get("taints", ()))]
    marks = [key for key in keys if key.startswith((DOMAIN, "cluster-autoscaler")) and key != f"{DOMAIN}/hold"]
    marks += [key for key, value in labels.items() if key.startswith("nvidia.com/gpu.deploy.") and value != "true"]
    kept = {key: value for key, value in labels.items() if key == "pool" or key.startswith("topology.")}
    cordoned, held = spec.get("unschedulable", False), f"{DOMAIN}/hold" in labels
    return NodeWrite(metadata["name"], at, ours, cordoned, held, tuple(marks), kept, created)
