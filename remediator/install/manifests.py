"""The CRDs, generated from the models, and the least access that the controller needs."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from pydantic import BaseModel

from remediator.catalog.rules import to_yaml
from remediator.checks.pods import NVIDIA_RUNTIME_CLASS
from remediator.controller.kube.objects import JOBS_NAMESPACE
from remediator.controller.kube.roles import LEASE_NAME, Role
from remediator.core.model.cluster import DOMAIN
from remediator.core.model.fleet import FleetSpec, FleetStatus
from remediator.core.model.job_kinds import JOB_KINDS
from remediator.core.model.nodecheck import CheckSpec, CheckStatus
from remediator.core.model.record import JOB_DOWN, RepairSpec, RepairStatus
from remediator.install.author_policy import authorship_policies

NAME = "gpu-remediator"

Manifest = dict[str, Any]

_RBAC = "rbac.authorization.k8s.io"
_WATCH = ["get", "list", "watch"]
_WIDE = {"priority": 1}
# The format `date-time` alone lets in the year 0 and an offset of 99 hours, and a decision cannot be taken back.
_A_REAL_TIME = r"^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$"
_STAYS_WITH_ITS_NODE = {
    "rule": "(self.spec.nodeName == oldSelf.spec.nodeName && self.spec.nodeUID == oldSelf.spec.nodeUID) || "
    "(has(oldSelf.status) && has(oldSelf.status.successor) && "
    "self.spec.nodeName == oldSelf.status.successor.name && self.spec.nodeUID == oldSelf.status.successor.uid)",
    "message": "a repair stays with its node, or goes on with status.successor",
}


def crds() -> list[Manifest]:
    repair_columns = [
        _column("Node", ".spec.nodeName"),
        _column("Faults", ".status.summary"),
        _column("Plan", ".status.plan.action"),
        _column("Phase", ".status.phase"),
        _column("Age", ".metadata.creationTimestamp", "date"),
        _column("Reason", ".status.reason"),
        _column("Held by", ".status.heldBy") | _WIDE,
        _column("Mode", ".status.mode") | _WIDE,
        _column("Approver", ".status.approval.by") | _WIDE,
    ]
    status = _schema(RepairStatus)
    status["properties"][JOB_DOWN] = {"type": "boolean", "description": "One of stoppedJobs is still followed."}
    repairs = _crd("NodeRepair", _schema(RepairSpec), status, repair_columns, _STAYS_WITH_ITS_NODE)
    repairs["spec"]["names"]["shortNames"] = ["nrep"]
    selectable = (".spec.nodeName", ".status.phase", ".status.successor.name", f".status.{JOB_DOWN}")
    repairs["spec"]["versions"][0]["selectableFields"] = [{"jsonPath": path} for path in selectable]
    fleet_columns = [
        _column("Mode", ".status.published.mode"),
        _column("Breaker", ".status.breaker"),
        _column("Paused by", ".spec.paused.by"),
        _column("Reason", ".status.trips[0].reason"),
    ]
    return [repairs, _checks_crd(), _crd("FleetControl", _schema(FleetSpec), _schema(FleetStatus), fleet_columns)]


def _checks_crd() -> Manifest:
    spec = _schema(CheckSpec)
    for field in ("nodes", "checks", "purpose"):
        spec["properties"][field]["x-kubernetes-validations"] = [
            {"rule": "self == oldSelf", "message": "create another NodeCheck instead"}
        ]
    spec["properties"]["purpose"]["default"] = "request"
    spec["x-kubernetes-validations"] = [
        {
            "rule": "'nccl-group' in self.checks ? size(self.checks) == 1 : size(self.nodes) == 1",
            "message": "a NodeCheck runs nccl-group alone among its nodes, or other checks on one node",
        }
    ]
    columns = [
        _column("Nodes", ".status.summary"),
        _column("Purpose", ".spec.purpose"),
        _column("Phase", ".status.phase"),
        _column("Age", ".metadata.creationTimestamp", "date"),
        _column("Reason", ".status.reason"),
        _column("Because", ".spec.because") | _WIDE,
    ]
    short_name = {
        "rule": "size(self.metadata.name) <= 63",
        "message": "the name becomes a label, so it has at most 63 characters",
    }
    return _crd("NodeCheck", spec, _schema(CheckStatus), columns, short_name)


def rbac(namespace: str = NAME, *, enforcing: bool = True) -> list[Manifest]:
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        *observing_access(namespace),
        *openshift_access(),
        *(enforcing_access(namespace) if enforcing else ()),
        *_roles_for_people(),
        *authorship_policies(account(namespace)),
    ]


def account(namespace: str) -> str:
    return f"system:serviceaccount:{namespace}:{NAME}"


def observing_access(namespace: str) -> list[Manifest]:
    """All that shadow mode needs: to read, and to write its own records."""
    cluster_rules = [
        _rule(DOMAIN, ["noderepairs"], [*_WATCH, "create", "patch", "delete"]),
        _rule(DOMAIN, ["fleetcontrols"], [*_WATCH, "create"]),
        _rule(DOMAIN, ["nodechecks"], [*_WATCH, "create", "delete"]),
        _rule(DOMAIN, ["noderepairs/status", "nodechecks/status", "fleetcontrols/status"], ["update"]),
        _rule("", ["nodes", "pods"], _WATCH),
        _rule("apps", ["replicasets"], ["get"]),
        _rule("resource.k8s.io", ["resourceslices"], ["list", "watch"]),
        _rule("node.k8s.io", ["runtimeclasses"], ["get"], NVIDIA_RUNTIME_CLASS),
        # To see whether an installation in another namespace still exists.
        _rule("coordination.k8s.io", ["leases"], ["get"], LEASE_NAME),
        # To check the API's callers and write their orders.
        _rule("authentication.k8s.io", ["tokenreviews"], ["create"]),
        _rule("authorization.k8s.io", ["subjectaccessreviews"], ["create"]),
        _rule(DOMAIN, ["fleetcontrols"], ["patch"]),
    ]
    leases = [_rule("coordination.k8s.io", ["leases"], ["get", "create", "update"])]
    privileged = {"pod-security.kubernetes.io/enforce": "privileged"}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": JOBS_NAMESPACE, "labels": privileged}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": NAME, "namespace": namespace}},
        *_granted(namespace, NAME, cluster_rules),
        *_granted(namespace, f"{NAME}-leases", leases, namespace),
        # A Node's Events live in the namespace `default`, and so does the receipt for a test alert.
        *_granted(namespace, f"{NAME}-events", [_rule("", ["events"], ["create", "get"])], "default"),
        *_granted(namespace, f"{NAME}-jobs", [_rule("batch", ["jobs"], _WATCH)], JOBS_NAMESPACE),
    ]


def openshift_access() -> list[Manifest]:
    """OpenShift admits a privileged pod only if its account may use this SCC. Elsewhere the rule names nothing."""
    rule = _rule("security.openshift.io", ["securitycontextconstraints"], ["use"], "privileged")
    return _granted(JOBS_NAMESPACE, f"{NAME}-privileged", [rule], JOBS_NAMESPACE, account_name="default")


def enforcing_access(namespace: str) -> list[Manifest]:
    """What is added once any pool enforces."""
    cluster_rules = [
        _rule("", ["nodes", "nodes/status"], ["patch"]),
        _rule("", ["pods"], ["patch", "delete"]),
        _rule("", ["pods/status"], ["patch"]),
        _rule("", ["pods/eviction", "events"], ["create"]),
        # To see what became of a job that a repair stopped.
        *(
            _rule(group, [resource for (its, _), resource in JOB_KINDS.items() if its == group], ["get"])
            for group in dict.fromkeys(group for group, _ in JOB_KINDS)
        ),
    ]
    return [
        *_granted(namespace, f"{NAME}-enforce", cluster_rules),
        *_granted(namespace, f"{NAME}-enforce", [_rule("batch", ["jobs"], ["create", "patch"])], JOBS_NAMESPACE),
    ]


def provider_access(namespace: str, *, karpenter: bool, machines_in: Sequence[str]) -> list[Manifest]:
    """What the Karpenter provider needs, and the Cluster API provider in each of these namespaces of this cluster."""
    claims = [_rule("karpenter.sh", ["nodeclaims"], ["get", "list", "patch", "delete"])]
    machines = [_rule("cluster.x-k8s.io", ["machines"], ["get", "list", "patch"])]
    return [
        *(_granted(namespace, f"{NAME}-karpenter", claims) if karpenter else ()),
        *(item for where in machines_in for item in _granted(namespace, f"{NAME}-cluster-api", machines, where)),
    ]


def as_yaml(manifests: list[Manifest]) -> str:
    return "---\n".join(map(to_yaml, manifests))


def _roles_for_people() -> Iterator[Manifest]:
    added = {
        Role.VIEWER: [
            _rule(DOMAIN, ["noderepairs", "nodechecks", "fleetcontrols"], _WATCH),
            _rule("", ["nodes"], _WATCH),
            _rule("coordination.k8s.io", ["leases"], ["get"], LEASE_NAME),
        ],
        Role.APPROVER: [_rule(DOMAIN, ["noderepairs", "nodechecks"], ["create", "patch"])],
        Role.ADMIN: [_rule(DOMAIN, ["fleetcontrols"], ["create", "patch"]), _rule("", ["nodes"], ["patch"])],
    }
    for role, rules in zip(Role, accumulate(added[role] for role in Role), strict=True):
        yield {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "ClusterRole",
            "metadata": {"name": f"{NAME}-{role}"},
            "rules": rules,
        }


def _rule(group: str, resources: list[str], verbs: list[str], only_named: str | None = None) -> Manifest:
    names = {"resourceNames": [only_named]} if only_named else {}
    return {"apiGroups": [group], "resources": resources, "verbs": list(verbs), **names}


def _granted(
    account_namespace: str, name: str, rules: list[Manifest], namespace: str | None = None, account_name: str = NAME
) -> list[Manifest]:
    kind = "Role" if namespace else "ClusterRole"
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return [
        {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": dict(metadata), "rules": rules},
        {
            "apiVersion": f"{_RBAC}/v1",
            "kind": f"{kind}Binding",
            "metadata": dict(metadata),
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account_name, "namespace": account_namespace}],
        },
    ]


def _column(name: str, path: str, kind: str = "string") -> Manifest:
    return {"name": name, "type": kind, "jsonPath": path}


def _crd(kind: str, spec: Manifest, status: Manifest, columns: list[Manifest], *validations: Manifest) -> Manifest:
    plural = f"{kind.lower()}s"
    for field in spec["properties"].values():
        if signed_at := field.get("items", field).get("properties", {}).get("at"):
            signed_at["pattern"] = _A_REAL_TIME
    # It has one writer. Tracking who owns each of its fields would make every write slower, and every object larger.
    status = status | {"x-kubernetes-map-type": "atomic"}
    schema: Manifest = {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": status}}
    if validations:
        schema["x-kubernetes-validations"] = list(validations)
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{DOMAIN}"},
        "spec": {
            "group": DOMAIN,
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural, "singular": kind.lower()},
            "versions": [version],
        },
    }


def _schema(model: type[BaseModel]) -> Manifest:
    schema = model.model_json_schema()
    return _structural(schema, schema.get("$defs", {}))


def _structural(schema: Manifest, definitions: Manifest) -> Manifest:
    """Kubernetes takes no references and no unions; a null is simply left out."""
    inner = next((option for option in schema.get("anyOf", ()) if option.get("type") != "null"), None)
    if "$ref" in schema:
        inner = definitions[schema["$ref"].rpartition("/")[2]]
    result = _structural(inner, definitions) if inner else {}
    for key, value in schema.items():
        if key == "properties":
            result[key] = {name: _structural(child, definitions) for name, child in value.items()}
        elif key in ("items", "additionalProperties"):
            result[key] = _structural(value, definitions)
        elif key not in ("$defs", "$ref", "anyOf", "title", "default"):
            result[key] = list(value) if isinstance(value, list) else value
    return result
