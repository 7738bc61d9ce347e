"""The admission policy without which the right to create privileged Jobs would be root on the fleet.

What a Job may hold is read off the manifests that the controller itself builds, so a field that they do not use is
refused.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Any, Self, TypeVar

from remediator.checks import scripts
from remediator.checks.pods import check_jobs
from remediator.clients.kubernetes import Json
from remediator.config.policies import Policies
from remediator.controller.jobs import job_manifest
from remediator.controller.objects import JOBS_NAMESPACE
from remediator.controller.policy_manifest import deny_unless, policy, resource_rule
from remediator.core.check_tools import CheckImages, CheckTools, CustomCheck
from remediator.core.cluster import DOMAIN, Node
from remediator.core.effects import RunJob
from remediator.core.policy import JobSettings
from remediator.core.record import Repair, RepairSpec

T = TypeVar("T")

NODE_COMMANDS = ("reset-gpu", "reboot", "capture", "check")

# What the API server adds before the policy sees a Job.
_POD_DEFAULTS = ("dnsPolicy", "schedulerName", "securityContext", "terminationGracePeriodSeconds")
_CONTAINER_DEFAULTS = ("imagePullPolicy", "resources", "terminationMessagePath", "terminationMessagePolicy")
_DEFAULT_LABELS = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")
_OWN, _TOOL, _CUSTOM = "own", "tool", "custom"


@dataclass(frozen=True, slots=True)
class Pins:
    """What the config allows, each as a CEL list. deploy/templates/job-policy.yaml works out the same."""

    own_images: str
    tool_images: str
    tuning: str  # NAME=VALUE for NCCL
    custom_checks: str  # a command, then its image

    @classmethod
    def of(cls, policies: Policies) -> Self:
        pools = [policies.settings_of(name) for name in (None, *(pool.name for pool in policies.config.pools))]
        return cls(
            _listed(pool.jobs.image for pool in pools),
            _listed(image for pool in pools for image in dict(pool.checks.images).values()),
            _listed(f"{name}={value}" for pool in pools for name, value in pool.checks.nccl_env.items()),
            _listed((*check.command, check.image) for pool in pools for check in pool.checks.custom.values()),
        )


def job_policy(account: str, pins: Pins) -> list[Json]:
    pods = list(_samples())
    containers = [each for pod in pods for each in (*pod.get("initContainers", ()), *pod["containers"])]
    variables = {
        "ownImages": pins.own_images,
        "toolImages": pins.tool_images,
        "tuning": pins.tuning,
        "customChecks": pins.custom_checks,
        "pod": "dyn(object.spec.template.spec)",
        "containers": "variables.pod.?initContainers.orValue([]) + variables.pod.containers",
        "metadata": "dyn(object.spec.template).?metadata.orValue({})",
    }
    pod_fields = {*_POD_DEFAULTS, *(key for pod in pods for key in pod)}
    container_fields = {*_CONTAINER_DEFAULTS, *(key for each in containers for key in each)}
    volumes = [_as_stored(volume) for pod in pods for volume in pod["volumes"]]
    rules = [
        deny_unless(f"request.userInfo.username == '{account}'", "only the controller runs Jobs here"),
        _only_fields("[variables.pod]", pod_fields, "a pod"),
        _only_fields("variables.containers", container_fields, "a container"),
        deny_unless(
            "!variables.pod.?automountServiceAccountToken.orValue(true) && size(variables.pod.securityContext) == 0",
            "a pod has no token and no security context of its own",
        ),
        # Either can call in a webhook that adds containers.
        deny_unless(
            "!has(variables.metadata.annotations) && variables.metadata.?labels.orValue({})"
            f".all(key, key.startsWith('{DOMAIN}/') || key in {_listed(_DEFAULT_LABELS)})",
            "a pod has only our labels, and no annotations",
        ),
        deny_unless(
            f"variables.pod.?volumes.orValue([]).all(it, it in {_cel(_distinct(volumes))})", "a volume is not ours"
        ),
        deny_unless(
            "variables.containers.all(c, c.image in variables.ownImages + variables.toolImages"
            " || variables.customChecks.exists(check, check[size(check) - 1] == c.image))",
            "an image is not one that the config names",
        ),
        deny_unless(
            "size(variables.pod.containers) == 1 && variables.containers.all(c, has(c.command) && has(c.args)"
            f" && c.terminationMessagePath == '/dev/termination-log' && ({' || '.join(_shapes(containers))}))",
            "a container's command, arguments, environment, mounts or privileges are not ours",
        ),
    ]
    match = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": JOBS_NAMESPACE}},
        "resourceRules": [resource_rule("batch", ["jobs"], ["CREATE", "UPDATE"])],
    }
    conditions = {
        # So that a Job can be suspended after an upgrade has retired its image.
        "sets-the-pod": "oldObject == null || object.spec.template != oldObject.spec.template",
        "could-not-delete-this-policy": "!('system:masters' in request.userInfo.groups)",
    }
    return policy("jobs", match, variables, rules, conditions)


def _samples() -> Iterator[Json]:
    """The pod of every kind of Job, with each image named for its role."""
    jobs, long_ago = JobSettings(image=_OWN), datetime.fromtimestamp(0, UTC)
    repair = Repair(name="sample", created=long_ago, spec=RepairSpec(node_name="sample", node_uid="sample"))
    tools = CheckTools(
        images=CheckImages(**dict.fromkeys(CheckImages.model_fields, _TOOL)),
        runtime_class_name="sample",
        custom={"sample": CustomCheck(image=_CUSTOM, command=("sample",))},
    )
    # With no GPU on offer, the containers ask for them all through their environment.
    members = {"sample": Node("sample", "sample", long_ago)}
    manifests = [job_manifest(RunJob("sample", ("node",), timedelta()), repair, jobs)]
    for check, yielding in product(tools.check_names, (False, True)):
        manifests += check_jobs([check], members, tools, jobs, labels={}, owner=None, yielding=yielding)
    return (manifest["spec"]["template"]["spec"] for manifest in manifests)


def _shapes(containers: list[Json]) -> Iterator[str]:
    """For each kind of container, a condition on `c`."""

    def kind(container: Json) -> tuple[str, list[str], int, Json]:
        # A script's fourth word is its name, which is only ever printed.
        return container["image"], container["command"][:3], len(container["command"]), container["securityContext"]

    for shared in _distinct([kind(each) for each in containers]):
        role, command, length, privileges = shared
        conditions = [
            _may_run(role),
            f"size(c.command) == {length}",
            *(f"c.command[{place}] == {json.dumps(word)}" for place, word in enumerate(command)),
            f"c.?securityContext.orValue({{}}) == {_cel(privileges)}",
        ]
        for key in ("env", "volumeMounts"):
            seen = _distinct([item for each in containers if kind(each) == shared for item in each[key]])
            conditions.append(f"c.?{key}.orValue([]).all(it, it in {_cel(seen)})")
        yield " && ".join(conditions)


def _may_run(role: str) -> str:
    escaped = f"replace('$', '{scripts.escaped('$')}')"
    plain = "matches('^[a-z0-9][a-z0-9.,=-]*$')"
    conditions = {
        _OWN: ["c.image in variables.ownImages", "c.args[0] == 'node'", f"c.args[1] in {_listed(NODE_COMMANDS)}"],
        _TOOL: [
            "c.image in variables.toolImages",
            f"c.args.all(it, it.{plain} || variables.tuning.exists(pair, pair.{escaped} == it))",
        ],
        # Its name and its time limit come before the command.
        _CUSTOM: [
            f"c.args[0].{plain} && c.args[1].{plain}",
            "variables.customChecks.exists(check,"
            f" c.args + [c.image] == [c.args[0], c.args[1]] + check.map(word, word.{escaped}))",
        ],
    }
    return " && ".join(conditions[role])


def _only_fields(objects: str, allowed: set[str], what: str) -> Json:
    others = f"{objects}.map(it, it.filter(key, !(key in {_listed(allowed)})).join(', ')).filter(keys, keys != '')"
    return deny_unless(f"size({others}) == 0", f"{what} has a field that ours do not") | {
        "messageExpression": f"'{what} may not set ' + {others}[0]"
    }


def _as_stored(volume: Json) -> Json:
    return volume | {"hostPath": volume["hostPath"] | {"type": ""}} if "hostPath" in volume else volume


def _distinct(items: list[T]) -> list[T]:
    return [item for place, item in enumerate(items) if item not in items[:place]]


def _listed(items: Iterable[Any]) -> str:
    return json.dumps(sorted(set(items)), ensure_ascii=False, separators=(",", ":"))


def _cel(value: Any) -> str:
    """A literal. Kubernetes wants one type in a list or a map, hence dyn."""
    if isinstance(value, Mapping):
        return "dyn({" + ", ".join(f"{json.dumps(key)}: {_cel(each)}" for key, each in value.items()) + "})"
    return f"[{', '.join(map(_cel, value))}]" if isinstance(value, list) else f"dyn({json.dumps(value)})"
