"""RBAC grants a patch or a deletion whole. These admission policies narrow the account's to what it needs."""

import json

from remediator.clients.kubernetes import Json
from remediator.controller.kube.pod_facts import KAI_SHARES
from remediator.controller.kube.writer import DELETION_REASON, DISRUPTION_TARGET
from remediator.core.model.cluster import DOMAIN
from remediator.install.job_policy import Pins
from remediator.install.node_policy import holds, node_policy
from remediator.install.policy_manifest import changed_keys, deny_unless, policy, resource_rule
from remediator.providers.cluster_api import GROUP, REMEDIATE_ANNOTATION, SKIP_ANNOTATION

_AGES = {"new": "object", "old": "oldObject"}
_ANNOTATIONS = {f"{age}Annotations": f"dyn({it}).metadata.?annotations.orValue({{}})" for age, it in _AGES.items()}
_POD_STATUS = {f"{age}Status": f"dyn({it}).?status.orValue({{}})" for age, it in _AGES.items()}
_FIXED = ("spec", "metadata.?labels", "metadata.?ownerReferences", "metadata.?finalizers")
_WRITES_STATUS = "request.?subResource.orValue('') == 'status'"


def patch_policies(account: str, pins: Pins) -> list[Json]:
    def confine(topic: str, group: str, kinds: list[str], variables: dict[str, str], rules: list[Json]) -> list[Json]:
        match = {"resourceRules": [resource_rule(group, kinds, ["UPDATE", "DELETE"])]}
        only_if = {"controller": f"request.userInfo.username == '{account}'"}
        return policy(topic, match, variables | _ANNOTATIONS, rules, only_if)

    return [
        *node_policy(account, pins),
        # A Pod's image can be changed in place, and its labels decide what traffic it gets.
        *confine("pods", "", ["pods", "pods/status"], _POD_STATUS, _pod_rules()),
        *confine("machines", GROUP, ["machines"], {"clusters": pins.clusters}, _machine_rules()),
        *confine("node-claims", "karpenter.sh", ["nodeclaims"], {"selector": pins.selector}, _claim_rules()),
    ]


def _unchanged(*fields: str) -> list[str]:
    return [f"dyn(object).?{field} == dyn(oldObject).?{field}" for field in fields]


def _only_annotations(kind: str, *others: str) -> Json:
    conditions = _unchanged(*_FIXED, "status")
    conditions.append(f"{changed_keys('Annotations')}.all(key, key.startsWith('{DOMAIN}/') || key in {list(others)})")
    return deny_unless(
        f"request.operation != 'UPDATE' || ({' && '.join(conditions)})",
        f"the controller changes only a {kind}'s {DOMAIN} annotations{''.join(f', {key}' for key in others)}",
    )


def _pod_rules() -> list[Json]:
    annotations = _only_annotations("Pod")
    annotations["expression"] = f"{_WRITES_STATUS} || {annotations['expression']}"
    return [annotations, _only_disruption(), _pod_deletion()]


def _only_disruption() -> Json:
    """A Pod's status decides what traffic it gets and whether its Job is done. Labels can be written through it too."""
    new, old = (f"variables.{age}Status.?conditions.orValue([])" for age in _AGES)
    target = f"it.type == '{DISRUPTION_TARGET}'"
    ours = f"{target} && it.status == 'True' && it.?reason.orValue('') == '{DELETION_REASON}'"
    conditions = [
        *_unchanged(*_FIXED, "metadata.?annotations"),
        f"{changed_keys('Status')}.all(key, key == 'conditions')",
        f"{new}.exists(it, {ours})",
        f"{new}.all(it, it in {old} || ({ours}))",
        f"{old}.all(it, it in {new} || {target})",
    ]
    return deny_unless(
        f"!({_WRITES_STATUS}) || ({' && '.join(conditions)})",
        f"the controller changes a Pod's status only to set {DISRUPTION_TARGET}",
    )


def _pod_deletion() -> Json:
    """A deletion ignores disruption budgets. We need it for a pod whose GPU has died, or that is on its way out."""
    spec = "dyn(oldObject).spec"
    has_a_device = (
        f"({spec}.containers + {spec}.?initContainers.orValue([]))"
        ".exists(c, c.?resources.?limits.orValue({}).exists(name, name.contains('/')))"
        f" || has({spec}.resourceClaims) || {json.dumps(KAI_SHARES)}.exists(key, key in variables.oldAnnotations)"
    )
    removes = f"request.operation == 'DELETE' || {_WRITES_STATUS}"
    return deny_unless(
        f"!({removes}) || has(oldObject.metadata.deletionTimestamp) || {has_a_device}",
        "the controller deletes only a Pod that has a device or is already terminating, and marks no other for it",
    )


def _machine_rules() -> list[Json]:
    asks = f"variables.newAnnotations[?'{REMEDIATE_ANNOTATION}'] != variables.oldAnnotations[?'{REMEDIATE_ANNOTATION}']"
    is_a_worker = "dyn(oldObject).metadata.?ownerReferences.orValue([]).exists(it, it.kind == 'MachineSet')"
    return [
        deny_unless(
            "request.operation == 'UPDATE'"
            " && request.namespace + '/' + dyn(oldObject).spec.clusterName in variables.clusters",
            "the controller changes only the Machines of the clusters that the config names",
        ),
        _only_annotations("Machine", REMEDIATE_ANNOTATION, SKIP_ANNOTATION),
        deny_unless(f"!({asks}) || {is_a_worker}", "the controller has only a MachineSet's Machines replaced"),
    ]


def _claim_rules() -> list[Json]:
    """A NodeClaim has only some of its Node's labels, so it is refused only for what it shows."""
    labels, capacity = "dyn(oldObject.metadata.?labels.orValue({}))", "dyn(oldObject).?status.?capacity"
    has_gpus = f"{capacity}.value().exists(name, name.contains('gpu') && string({capacity}.value()[name]) != '0')"
    return [
        deny_unless(
            f"variables.selector.all(r, !(r[0] in {labels}) || {holds(labels)})",
            "the controller changes only the NodeClaims of the nodes that it manages",
        ),
        deny_unless(f"!{capacity}.hasValue() || {has_gpus}", "the controller changes only NodeClaims with GPUs"),
        _only_annotations("NodeClaim"),
    ]
