"""What each controller does with a job that loses one GPU pod, and the patch with which it goes on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from remediator.clients.kubernetes import Json
from remediator.controller.kube import pod_facts
from remediator.controller.kube.writer import DISRUPTION_TARGET

Patch = Json | list[Json]  # a merge patch, or a JSON patch

_RETRIES = 6  # Kubernetes' default, and the least that a patch leaves
_CRASHES = 6  # of each peer while the member is missing: with their back-off, about the time of a reboot
_KILLED, _CRASHED = (143, 137), 1  # exit codes: after SIGTERM and SIGKILL; of a peer
_IGNORE = {"action": "Ignore", "onPodConditions": [{"type": DISRUPTION_TARGET, "status": "True"}]}
_VOLCANO_RETRIES = 3
_VOLCANO_ENDS = ("AbortJob", "TerminateJob", "CompleteJob")


@dataclass(frozen=True, slots=True)
class Risk:
    why: str
    gpus: int
    certain: bool  # otherwise only if the pods that remain crash
    live: tuple[tuple[Json, Json], ...] = ()  # objects, each with a merge patch that takes effect as it runs
    manifest: Patch | None = None  # for the next time that it is created
    advice: str = ""


@dataclass(frozen=True, slots=True)
class _Failure:
    """Of a batch Job."""

    reason: str  # as in its condition
    why: str
    certain: bool
    needs: int | None = None  # so many retries would prevent it


def job(raw: Json) -> Risk | None:
    spec = raw["spec"]
    # Parallel pods are independent, unless they have names to find each other by.
    gang = spec.get("completionMode") == "Indexed" and bool(spec["template"]["spec"].get("subdomain"))
    gpus, peers, spent = _job_gpus(spec), (_pods(spec) - 1) * gang, _failed(raw)
    if not gpus or not (failure := _job_failure(spec, spent, peers)):
        return None
    live = ((raw, {"spec": {"backoffLimit": spent + failure.needs}}),) if failure.needs else ()
    patch = _job_patch(spec, peers)
    return Risk(failure.why, gpus, failure.certain, live, {"spec": patch} if patch else None)


def cron_job(raw: Json, running: Sequence[Json]) -> Risk | None:
    risks = [risk for it in running if (risk := job(it))]
    live = [patch for risk in risks for patch in risk.live]
    advice = "A Job that has started keeps its failure policy." if len(live) < len(risks) else ""
    if (later := job(raw["spec"]["jobTemplate"])) and later.manifest:
        risks.insert(0, later)
        live.insert(0, (raw, {"spec": {"jobTemplate": later.manifest}}))
    return replace(risks[0], live=tuple(live), manifest=None, advice=advice) if risks else None


def job_set(raw: Json, jobs: Sequence[Json]) -> Risk | None:
    policy = raw["spec"].get("failurePolicy")
    rules, most = (policy or {}).get("rules") or [], (policy or {}).get("maxRestarts", 0)
    restarts = (raw.get("status") or {}).get("restartsCountTowardsMax", 0)
    parts = [(it["name"], it.get("replicas", 1), it["template"]["spec"]) for it in raw["spec"]["replicatedJobs"]]
    parts = [(name, count, spec) for name, count, spec in parts if count and _job_gpus(spec)]
    fatal: list[tuple[_Failure, int | None]] = []
    for name, _, spec in parts:
        own = [it for it in jobs if _labels(it).get("jobset.sigs.k8s.io/replicatedjob-name") == name]
        # Where the gang spans Jobs, every pod of one of them is a peer.
        peers = _pods(spec) - (sum(count for _, count, _ in parts) == 1)
        for failure in _job_failures(spec, max(map(_failed, own), default=0), peers):
            index = next((n for n, rule in enumerate(rules) if _applies(rule, name, failure)), None)
            action = "RestartJobSet" if index is None else rules[index]["action"]
            if action == "FailJobSet":
                fatal.append((failure, index))
            elif restarts >= most and not action.endswith("IgnoreMaxRestarts"):
                fatal.append((failure, None))
    if not fatal:
        return None
    failure, index = max(fatal, key=lambda it: it[0].certain)
    mended: Json = {"maxRestarts": max(most, restarts + _RETRIES)}
    if failing := {n for _, n in fatal if n is not None}:
        mended["rules"] = [it | {"action": "RestartJobSet"} if n in failing else it for n, it in enumerate(rules)]
    then = "there is no failurePolicy" if policy is None else f"no restart is left of maxRestarts {most}"
    why = f"{failure.why}, and {then if index is None else 'a rule of failurePolicy says FailJobSet'}"
    patch = {"spec": {"failurePolicy": mended}}
    gpus = sum(count * _job_gpus(spec) for _, count, spec in parts)
    # The CRD forbids changing the policy, but not adding one.
    return Risk(why, gpus, failure.certain, ((raw, patch),) if policy is None else (), patch)


def train_job(raw: Json, its_set: Json, jobs: Sequence[Json]) -> Risk | None:
    if not (risk := job_set(its_set, jobs)):
        return None
    reference = raw["spec"]["runtimeRef"]
    kind = reference.get("kind", "ClusterTrainingRuntime")
    where = {"namespace": raw["metadata"]["namespace"]} if kind == "TrainingRuntime" else {}
    runtime = {"apiVersion": raw["apiVersion"], "kind": kind, "metadata": {"name": reference["name"], **where}}
    advice = "The runtime's patch is for later TrainJobs" + ("." if risk.live else "; this one cannot be changed.")
    live = (*risk.live, (runtime, {"spec": {"template": risk.manifest}}))
    return replace(risk, live=live, manifest=None, advice=advice)


def pytorch_job(raw: Json) -> Risk | None:
    replicas = {name: it for name, it in raw["spec"]["pytorchReplicaSpecs"].items() if it.get("replicas", 1)}
    peers = sum(it.get("replicas", 1) for it in replicas.values()) - 1
    causes: list[tuple[bool, str]] = []
    patch: Json = {}
    for name, it in replicas.items():
        # ExitCode retries a pod that a signal ended, but not a peer that exits with an error.
        if (policy := it.get("restartPolicy")) == "Never" or (policy == "ExitCode" and peers):
            causes.append((policy == "Never" and _gpus(it["template"]) > 0, f"{name} has restartPolicy {policy}"))
            patch.setdefault("pytorchReplicaSpecs", {})[name] = {"restartPolicy": "OnFailure"}
    limit = (raw["spec"].get("runPolicy") or {}).get("backoffLimit")
    if limit is not None and limit <= peers * _CRASHES:
        causes.append((limit == 0, f"runPolicy.backoffLimit is {limit} for all of its pods together"))
        patch["runPolicy"] = {"backoffLimit": _room(peers * _CRASHES)}
    if not causes or not (gpus := _replica_gpus(list(replicas.values()))):
        return None
    certain, why = max(causes, key=lambda it: it[0])
    return Risk(why, gpus, certain, ((raw, {"spec": patch}),))


def mpi_job(raw: Json, launchers: Sequence[Json]) -> Risk | None:
    replicas = raw["spec"]["mpiReplicaSpecs"]
    if not (gpus := _replica_gpus(list(replicas.values()))):
        return None
    if raw["apiVersion"].endswith("/v1"):
        advice = "No patch is known to help. The MPI Operator's MPIJob, v2beta1, retries its launcher."
        return Risk("the Training Operator does not replace a launcher that has failed", gpus, False, advice=advice)
    launcher = launchers[0] if launchers else None
    limit = (launcher["spec"] if launcher else raw["spec"].get("runPolicy") or {}).get("backoffLimit", _RETRIES)
    spent, in_place = _failed(launcher or {}), replicas["Launcher"].get("restartPolicy") != "Never"
    survives = limit - 1 if in_place else limit - spent  # so many of mpirun's crashes
    if survives >= _CRASHES:
        return None
    why = f"mpirun fails with a worker, and {_left(limit, spent)}"
    patch = {"spec": {"runPolicy": {"backoffLimit": _room(_CRASHES)}}}
    # The limit is copied to the launcher's Job once, when that is made.
    live = (launcher, {"spec": {"backoffLimit": spent + _room(_CRASHES)}}) if launcher else (raw, patch)
    return Risk(why, gpus, survives < 1, (live,), patch if launcher else None)


def ray_job(raw: Json, clusters: Sequence[Json]) -> Risk | None:
    spec, spent = raw["spec"], _failed(raw)
    chosen = (spec.get("clusterSelector") or {}).get("ray.io/cluster")
    key = raw["metadata"]["namespace"], chosen
    shared = (it["spec"] for it in clusters if (it["metadata"]["namespace"], it["metadata"]["name"]) == key)
    cluster = next(shared, None) if chosen else spec.get("rayClusterSpec")
    if not cluster or spent < (limit := spec.get("backoffLimit", 0)):
        return None
    head, groups = _gpus(cluster["headGroupSpec"]["template"]), cluster.get("workerGroupSpecs") or ()
    # The autoscaler may add workers to a group that has none.
    gpus = head + sum(_gpus(it["template"]) * (it.get("replicas") or 1) * it.get("numOfHosts", 1) for it in groups)
    if not gpus:
        return None
    risk = Risk(f"{'its head has a GPU, and ' * bool(head)}{_left(limit, spent)}", gpus, bool(head))
    if chosen or spec.get("submissionMode") == "InteractiveMode":
        setting = "clusterSelector" if chosen else "InteractiveMode"
        return replace(risk, advice=f"KubeRay allows no backoffLimit with {setting}. Retry in the program itself.")
    return replace(risk, live=((raw, {"spec": {"backoffLimit": spent + _RETRIES}}),))


def volcano_job(raw: Json) -> Risk | None:
    spec, spent = raw["spec"], (raw.get("status") or {}).get("retryCount", 0)
    tasks = {n: it for n, it in enumerate(spec["tasks"]) if it.get("replicas") and _gpus(it["template"])}
    most, gang = spec.get("maxRetry") or _VOLCANO_RETRIES, sum(it["replicas"] for it in tasks.values()) > 1
    causes: list[tuple[bool, str]] = []
    changes: dict[str, object] = {}
    for n, task in tasks.items():
        policies = [*_policies(task, f"/spec/tasks/{n}"), *_policies(spec, "/spec")]
        # The kubelet reports the pod as failed before it goes.
        failed = _volcano_policy(policies, "PodFailed", _KILLED)
        path, action = failed or _volcano_policy(policies, "PodEvicted") or ("", "")
        if action in _VOLCANO_ENDS:
            causes.append((True, f"its policy is {action}"))
            changes[f"{path}/action"] = "RestartJob"
        elif action.startswith("Restart") and spent + 1 >= most:
            causes.append((True, f"restart {spent + 1} reaches maxRetry {most}"))
        elif not action and gang and task["template"]["spec"].get("restartPolicy") == "Never":
            causes.append((False, "no policy restarts a pod that fails"))
            restart = {"event": "PodFailed", "action": "RestartJob"}
            changes["/spec/policies"] = [*(spec.get("policies") or ()), restart]
    if not causes:
        return None
    changes["/spec/maxRetry"] = max(most, spent + 1 + _RETRIES)
    certain, why = max(causes, key=lambda it: it[0])
    patch = [{"op": "add", "path": path, "value": changes[path]} for path in sorted(changes)]
    return Risk(why, _replica_gpus(list(tasks.values())), certain, manifest=patch)


def _policies(holder: Json, path: str) -> list[tuple[str, Json]]:
    return [(f"{path}/policies/{n}", it) for n, it in enumerate(holder.get("policies") or ())]


def _volcano_policy(policies: list[tuple[str, Json]], event: str, codes: Sequence[int] = ()) -> tuple[str, str] | None:
    for path, it in policies:
        if {event, "*"} & {it.get("event"), *(it.get("events") or ())} or it.get("exitCode") in codes:
            return path, it["action"]
    return None


def _job_failure(spec: Json, spent: int, peers: int) -> _Failure | None:
    found = list(_job_failures(spec, spent, peers))
    if not found:
        return None
    # More retries help only if they help against every cause.
    return replace(found[0], needs=found[0].needs if all(it.needs for it in found) else None)


def _job_failures(spec: Json, spent: int, peers: int) -> Iterator[_Failure]:
    """The certain ones first."""
    evicted = {_action(spec, code, disrupted=True) for code in _KILLED}
    crashed = {_action(spec, _CRASHED, disrupted=False)} if peers else set()
    own, theirs = int("Count" in evicted), peers * _CRASHES * ("Count" in crashed)
    needs, per_index = _room(own + theirs), spec.get("backoffLimitPerIndex")
    limit = spec.get("backoffLimit", _RETRIES if per_index is None else None)
    in_place = spec["template"]["spec"].get("restartPolicy") != "Never"
    index_reason = "MaxFailedIndexesExceeded" if spec.get("maxFailedIndexes") == 0 else "FailedIndexes"
    for certain, actions, each, total in ((True, evicted, 1, own), (False, crashed, _CRASHES, own + theirs)):
        if "FailJob" in actions:
            yield _Failure("PodFailurePolicy", "a rule of podFailurePolicy says FailJob", certain)
        elif "FailIndex" in actions:
            yield _Failure(index_reason, "a rule of podFailurePolicy says FailIndex", certain)
        elif "Count" in actions and per_index is not None and each > per_index:
            yield _Failure(index_reason, f"backoffLimitPerIndex is {per_index}", certain)
        elif "Count" in actions and limit is not None:
            # Restarts in place have a count of their own, which fails the Job on reaching the limit.
            exceeded = theirs >= limit if in_place and not certain else spent + total > limit
            if exceeded:
                yield _Failure("BackoffLimitExceeded", _left(limit, spent), certain, needs)


def _action(spec: Json, code: int, *, disrupted: bool) -> str:
    """That of the first rule that matches."""
    for rule in _rules(spec):
        if codes := rule.get("onExitCodes"):
            matches = (code in codes["values"]) == (codes["operator"] == "In")
        else:
            patterns = ((it["type"], it.get("status", "True")) for it in rule.get("onPodConditions") or ())
            matches = disrupted and (DISRUPTION_TARGET, "True") in patterns
        if matches:
            return str(rule["action"])
    return "Count"


def _job_patch(spec: Json, peers: int) -> Json:
    """Ignoring disruptions keeps a low limit for the job's own failures. A gang needs retries for its peers too."""
    patch: Json = {}
    if any(it.certain for it in _job_failures(spec, 0, peers)):
        patch["podFailurePolicy"] = {"rules": [_IGNORE, *_rules(spec)]}
        if spec["template"]["spec"].get("restartPolicy") != "Never":
            patch["template"] = {"spec": {"restartPolicy": "Never"}}
        if spec.get("podReplacementPolicy") == "TerminatingOrFailed":
            patch["podReplacementPolicy"] = "Failed"
    if any(not it.certain for it in _job_failures(spec, 0, peers)):
        if _action(spec, _CRASHED, disrupted=False) != "Count":
            count = {"action": "Count", "onExitCodes": {"operator": "In", "values": [_CRASHED]}}
            patch["podFailurePolicy"] = {"rules": [_IGNORE, count, *_rules(spec)]}
        if (per_index := spec.get("backoffLimitPerIndex")) is not None:
            patch["backoffLimitPerIndex"] = max(per_index, _CRASHES)
        if per_index is None or "backoffLimit" in spec:
            patch["backoffLimit"] = max(spec.get("backoffLimit", 0), _room(1 + peers * _CRASHES))
    return patch


def _applies(rule: Json, part: str, failure: _Failure) -> bool:
    # A Job's message cannot be foreseen, except that it names the condition that a rule matched.
    patterns = rule.get("onJobFailureMessagePatterns")
    named = failure.certain and failure.reason == "PodFailurePolicy" and DISRUPTION_TARGET in "".join(patterns or ())
    return (
        failure.reason in (rule.get("onJobFailureReasons") or [failure.reason])
        and part in (rule.get("targetReplicatedJobs") or [part])
        and (not patterns or named)
    )


def _rules(spec: Json) -> list[Json]:
    return (spec.get("podFailurePolicy") or {}).get("rules") or []


def _room(failures: int) -> int:
    return max(_RETRIES, failures + 1)


def _left(limit: int, spent: int) -> str:
    return f"backoffLimit is {limit}" + f" with {spent} used" * bool(spent)


def _failed(raw: Json) -> int:
    return int((raw.get("status") or {}).get("failed", 0))


def _labels(raw: Json) -> Json:
    return raw["metadata"].get("labels") or {}


def _pods(spec: Json) -> int:
    at_once = int(spec.get("parallelism", 1))
    return min(at_once, int(spec.get("completions", at_once)))


def _job_gpus(spec: Json) -> int:
    return _pods(spec) * _gpus(spec["template"])


def _replica_gpus(replicas: list[Json]) -> int:
    return sum(it.get("replicas", 1) * _gpus(it["template"]) for it in replicas)


def _gpus(template: Json) -> int:
    """A custom resource keeps a quantity as it was written, which may be as a number."""

    def as_in_a_pod(container: Json) -> Json:
        limits = (container.get("resources") or {}).get("limits") or {}
        return container | {"resources": {"limits": {name: str(amount) for name, amount in limits.items()}}}

    spec = template["spec"]
    containers = {key: [as_in_a_pod(it) for it in spec.get(key) or ()] for key in ("containers", "initContainers")}
    return pod_facts.gpus({"metadata": template.get("metadata") or {}, "spec": spec | containers})[0]
