"""The admission policy that holds the account to the managed nodes, and on those to our own marks."""

import json

from remediator.actions.reset_gpu import PAUSED_LABELS
from remediator.clients.kubernetes import Json
from remediator.controller.kube.pod_facts import GPU_RESOURCES
from remediator.core.drain.eviction import POWERED_OFF_TAINT
from remediator.core.model.cluster import CHANGES_ANNOTATION, DOMAIN, KEEP_NODE
from remediator.core.node import probation
from remediator.core.node.affinity import HAS_GPUS
from remediator.core.node.condition import CONDITION, LEFT_CORDONED, RECORD_DELETED
from remediator.core.node.desired import AVOID_TAINT, OUT_OF_SERVICE_TAINT
from remediator.install.job_policy import Pins, pinned_selector
from remediator.install.policy_manifest import changed_keys, deny_unless, literal, policy, resource_rule

# A label that we have paused, as our annotation spells it.
_PAUSED = json.dumps(r'"[^"]+":\{"old":"true","ours":"false"\}')
_IS_PROBATION = f"it.key == '{probation.KEY}' && it.effect == '{probation.EFFECT}'"


def holds(labels: str) -> str:
    """Whether these labels meet the requirement `r` of a pinned selector."""
    found = f"r[0] in {labels} && (r[1].contains('Exist') || {labels}[r[0]] in r[2].split(','))"
    return f"({found}) == (r[1] in ['In', 'Exists'])"


def node_policy(account: str, pins: Pins) -> list[Json]:
    """Whether a node is managed is read from the Node as it was, so that no write can make it so."""
    variables = {"selector": pins.selector, "pauseLabels": pins.pause_labels}
    for age, source in (("new", "dyn(object)"), ("old", "dyn(oldObject)")):
        conditions = f"{source}.?status.?conditions.orValue([])"
        our_changes = f"string(variables.{age}Annotations[?'{CHANGES_ANNOTATION}'].orValue(''))"
        variables |= {
            f"{age}Labels": f"{source}.metadata.?labels.orValue({{}})",
            f"{age}Annotations": f"{source}.metadata.?annotations.orValue({{}})",
            f"{age}Spec": f"{source}.?spec.orValue({{}})",
            f"{age}Status": f"{source}.?status.orValue({{}})",
            f"{age}Taints": f"variables.{age}Spec.?taints.orValue([])",
            f"{age}Conditions": f"{conditions}.filter(it, it.type != '{CONDITION}')",
            f"{age}Paused": f"{our_changes}.findAll({_PAUSED})",
        }
    match = {"resourceRules": [resource_rule("", ["nodes", "nodes/status"], ["UPDATE"])]}
    only_if = {"controller": f"request.userInfo.username == '{account}'"}
    return policy("nodes", match, variables, [_only_managed(), *_only_our_changes(), _only_our_condition()], only_if)


def _only_managed() -> Json:
    capacity = "variables.oldStatus.?capacity.orValue({})"
    has_gpus = (
        f"{pinned_selector(HAS_GPUS)}.all(r, {holds('variables.oldLabels')}) || {capacity}.exists(name,"
        f" {json.dumps(GPU_RESOURCES)}.exists(prefix, name.startsWith(prefix))"
        " && variables.oldStatus.capacity[name] != '0')"
    )
    selected = f"size(variables.selector) > 0 ? variables.selector.all(r, {holds('variables.oldLabels')}) : {has_gpus}"
    # What we began on a node that has since left the selector, or lost its GPUs, still has to be undone.
    has_our_changes = f"'{CHANGES_ANNOTATION}' in variables.oldAnnotations"
    standing = [LEFT_CORDONED, RECORD_DELETED]
    ends_our_condition = " && ".join(
        [
            f"{_ours('old')}.exists(it, it.status == 'True' || it.?reason.orValue('') in {standing})",
            f"{_ours('new')}.all(it, it.status != 'True')",
            *(f"variables.new{part} == variables.old{part}" for part in ("Labels", "Annotations", "Spec")),
        ]
    )
    ends_probation = " && ".join(
        [
            "variables.newTaints != variables.oldTaints",
            f"variables.newTaints == variables.oldTaints.filter(it, !({_IS_PROBATION}))",
            f"{changed_keys('Spec')}.all(key, key == 'taints')",
            *(f"variables.new{part} == variables.old{part}" for part in ("Labels", "Annotations", "Status")),
        ]
    )
    return deny_unless(
        f"({selected}) || {has_our_changes} || ({ends_our_condition}) || ({ends_probation})",
        "the controller changes only the Nodes that it manages",
    )


def _ours(age: str) -> str:
    return f"variables.{age}Status.?conditions.orValue([]).filter(it, it.type == '{CONDITION}')"


def _only_our_changes() -> list[Json]:
    pausable = f"{json.dumps(PAUSED_LABELS)} + variables.pauseLabels"
    entry = """'"' + key + '":{"old":"true","ours":"false"}'"""
    values = "[variables.oldLabels[?key].orValue(''), variables.newLabels[?key].orValue('')]"
    # A label that has been taken out of reset.pauseLabels meanwhile still gets its value back.
    paused = f"{values}.all(it, it in ['true', 'false']) && (key in {pausable} || {entry} in variables.oldPaused)"
    ours, taints = f"key.startsWith('{DOMAIN}/')", json.dumps([AVOID_TAINT["key"], OUT_OF_SERVICE_TAINT["key"]])
    powered_off = f"variables.oldTaints.exists(other, other.key == '{POWERED_OFF_TAINT}')"
    return [
        deny_unless(
            f"{changed_keys('Labels')}.all(key, {ours} || ({paused}))"
            f" && variables.newPaused.all(it, it in variables.oldPaused || it.split('\"')[1] in {pausable})",
            f"the controller changes only a Node's {DOMAIN} labels, and those that a reset pauses",
        ),
        deny_unless(
            f"{changed_keys('Annotations')}.all(key, {ours} || key in {json.dumps(list(KEEP_NODE))})",
            f"the controller changes only a Node's {DOMAIN} annotations, and those that keep autoscalers off it",
        ),
        deny_unless(
            f"variables.oldTaints.all(it, it in variables.newTaints || it.key in {taints} || ({_IS_PROBATION}))"
            f" && variables.newTaints.all(it, it in variables.oldTaints || it == {literal(AVOID_TAINT)}"
            f" || ({_IS_PROBATION}) || (it == {literal(OUT_OF_SERVICE_TAINT)} && {powered_off}))",
            "the controller changes only its own taints",
        ),
        # With an owner that does not exist, the garbage collector would delete the Node.
        deny_unless(
            f"{changed_keys('Spec')}.all(key, key in ['unschedulable', 'taints'])"
            " && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences"
            " && object.metadata.?finalizers == oldObject.metadata.?finalizers",
            "the controller changes only a Node's cordon, taints, labels and annotations",
        ),
    ]


def _only_our_condition() -> Json:
    # A Node's addresses say where the API server sends `kubectl exec`, and its Ready condition gets its pods evicted.
    return deny_unless(
        f"{changed_keys('Status')}.all(key, key == 'conditions')"
        " && variables.newConditions.all(it, it in variables.oldConditions)"
        " && variables.oldConditions.all(it, it in variables.newConditions)",
        f"the controller changes only a Node's conditions, and of those only {CONDITION}",
    )
