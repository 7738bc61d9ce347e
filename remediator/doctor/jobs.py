"""The GPU jobs that one eviction would end for good, each with its patch."""

import asyncio
import json
import shlex
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from remediator.clients.kubernetes import Forbidden, Json, Kube, KubeError, NotFound
from remediator.core.model.cluster import JOBS_NAMESPACE
from remediator.core.model.job_kinds import JOB_KINDS
from remediator.core.model.text import excerpt, listed
from remediator.doctor import job_risks
from remediator.doctor.job_risks import Patch, Risk
from remediator.doctor.report import Finding, ok, skipped, warning
from remediator.doctor.site import Site
from remediator.oncall.text import counted

MOST_JOBS = 20

Kind = tuple[str, str]  # its API group and its name

_MOST_COMMANDS = 4  # a CronJob may have any number of Jobs
_JOB, _CRON_JOB, _JOB_SET = ("batch", "Job"), ("batch", "CronJob"), ("jobset.x-k8s.io", "JobSet")
_TRAIN_JOB, _RAY_CLUSTER = ("trainer.kubeflow.org", "TrainJob"), ("ray.io", "RayCluster")
_VOLCANO = ("batch.volcano.sh", "Job")
_KINDS = {kind: resource for kind, resource in JOB_KINDS.items() if kind[0] != "apps"} | {_CRON_JOB: "cronjobs"}
_ENDINGS = {"Complete", "Completed", "Succeeded", "Failed", "FailureTarget", "SuccessCriteriaMet", "ValidationFailed"}
_ENDINGS |= {"Completing", "Aborting", "Aborted", "Terminating", "Terminated"}
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)  # a CRD's schema may let anything in


@dataclass(slots=True)
class _Unfinished:
    objects: dict[Kind, list[Json]] = field(default_factory=lambda: defaultdict(list))
    owned: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))  # by the owner's UID
    unread: dict[Kind, KubeError] = field(default_factory=dict)

    def of(self, owner: Json) -> list[Json]:
        return self.owned.get(owner["metadata"]["uid"], [])


@dataclass(frozen=True, slots=True)
class _Exposed:
    kind: str
    namespace: str
    name: str
    risk: Risk
    owner: Json | None = None  # of a kind that we do not know


_RISKS: dict[Kind, Callable[[Json, _Unfinished], Risk | None]] = {
    _JOB: lambda raw, _: job_risks.job(raw),
    _CRON_JOB: lambda raw, found: job_risks.cron_job(raw, found.of(raw)),
    _JOB_SET: lambda raw, found: job_risks.job_set(raw, found.of(raw)),
    _TRAIN_JOB: lambda raw, found: next((job_risks.train_job(raw, it, found.of(it)) for it in found.of(raw)), None),
    ("kubeflow.org", "PyTorchJob"): lambda raw, _: job_risks.pytorch_job(raw),
    ("kubeflow.org", "MPIJob"): lambda raw, found: job_risks.mpi_job(raw, found.of(raw)),
    ("ray.io", "RayJob"): lambda raw, found: job_risks.ray_job(raw, found.objects[_RAY_CLUSTER]),
    _VOLCANO: lambda raw, _: job_risks.volcano_job(raw),
}


async def jobs(site: Site) -> AsyncIterator[Finding]:
    found = await _unfinished(site.kube)
    exposed, odd = _judged(found)
    try:
        exposed += await _bare_pods(site)
    except KubeError as error:
        found.unread["", "Pod"] = error
    exposed.sort(key=lambda it: (not it.risk.certain, -it.risk.gpus, it.namespace, it.name, it.kind))
    for it in exposed[:MOST_JOBS]:
        yield _finding(it)
    if rest := exposed[MOST_JOBS:]:
        groups = Counter((it.kind, it.namespace) for it in rest).most_common()
        where = listed([f"{counted(count, kind)} in {namespace}" for (kind, namespace), count in groups], 10)
        fix = "The surest losses and the largest come first. Mend those, and run `remediator doctor --only jobs`."
        yield warning(f"One eviction could end {counted(len(rest), 'more GPU job')}: {where}.", fix)
    for finding in _not_looked_at(found.unread, odd):
        yield finding
    if not (exposed or found.unread or odd):
        yield ok("No unfinished GPU job of a kind that we know would end with one eviction.")


async def _unfinished(kube: Kube) -> _Unfinished:
    found = _Unfinished()
    versions = {it["name"]: it["versions"] for it in (await kube.get("/apis"))["groups"]}

    async def read(kind: Kind, resource: str) -> None:
        # The server lists a group's versions by its preference. Each may serve other kinds.
        for version in (it["groupVersion"] for it in versions.get(kind[0], ())):
            try:
                with suppress(NotFound):
                    async for raw in kube.list(f"/apis/{version}/{resource}"):
                        _keep(found, kind, raw | {"apiVersion": version, "kind": kind[1]})
                    return
            except KubeError as error:
                # A refusal comes before the answer that there is no such kind.
                if await _is_served(kube, version, resource):
                    found.unread[kind] = error
                    return

    await asyncio.gather(*(read(kind, resource) for kind, resource in _KINDS.items()))
    return found


async def _is_served(kube: Kube, version: str, resource: str) -> bool:
    try:
        return any(it["name"] == resource for it in (await kube.get(f"/apis/{version}"))["resources"])
    except KubeError as error:
        return not isinstance(error, NotFound)


def _keep(found: _Unfinished, kind: Kind, raw: Json) -> None:
    metadata = raw["metadata"]
    if "deletionTimestamp" in metadata or metadata["namespace"] == JOBS_NAMESPACE or _has_ended(raw):
        return
    metadata.pop("managedFields", None)
    found.objects[kind].append(raw)
    if owner := _owner(raw):
        found.owned[owner["uid"]].append(raw)


def _has_ended(raw: Json) -> bool:
    with suppress(*_MALFORMED):
        status = raw.get("status") or {}
        states = {it["type"] for it in status.get("conditions") or () if it.get("status") == "True"}
        phase = status["state"].get("phase") if isinstance(status.get("state"), dict) else None
        return not _ENDINGS.isdisjoint({*states, phase, status.get("jobDeploymentStatus")})
    return False


def _owner(raw: Json) -> Json | None:
    return next((it for it in raw["metadata"].get("ownerReferences") or () if it.get("controller")), None)


def _kind_of(raw: Json) -> Kind:
    return raw["apiVersion"].rpartition("/")[0], raw["kind"]


def _title(kind: Kind) -> str:
    return "Volcano Job" if kind == _VOLCANO else kind[1]


def _judged(found: _Unfinished) -> tuple[list[_Exposed], list[str]]:
    """Also the objects that could not be understood."""
    exposed, odd = [], []
    for kind, judge in _RISKS.items():
        for raw in found.objects[kind]:
            if (owner := _owner(raw)) and _kind_of(owner) in _RISKS:
                continue
            namespace, name = raw["metadata"]["namespace"], raw["metadata"]["name"]
            try:
                if risk := judge(raw, found):
                    exposed.append(_Exposed(_title(kind), namespace, name, risk, owner))
            except _MALFORMED:
                odd.append(f"{_title(kind)} {namespace}/{name}")
    return exposed, odd


async def _bare_pods(site: Site) -> list[_Exposed]:
    advice = "No patch helps. Run it from a Job, or protect it with `idle.neverEvict`."
    return [
        _Exposed("Pod", pod.namespace, pod.name, Risk("nothing recreates it", pod.gpus, True, advice=advice))
        for pod in (await site.running()).gpu_pods
        if pod.owner is None
    ]


def _finding(it: _Exposed) -> Finding:
    risk = it.risk
    what = f"the {it.kind} {it.namespace}/{it.name} ({counted(risk.gpus, 'GPU')})"
    summary = f"One eviction ends {what}" if risk.certain else f"One eviction ends {what} if its other pods crash"
    lines = [_command(target, patch) for target, patch in risk.live[:_MOST_COMMANDS]]
    if more := risk.live[_MOST_COMMANDS:]:
        lines.append(f"Likewise for {counted(len(more), 'more Job')}.")
    if risk.manifest:
        lines.append("For the next run, in its manifest:" if lines else "It cannot be changed now. In its manifest:")
        lines.append(f"kubectl patch --local -f FILE -o yaml {_patch_flags(risk.manifest)}")
    lines += filter(None, [risk.advice])
    if it.owner:
        owner = excerpt(f"{it.owner['kind']} {it.owner['name']}")
        lines.append(f"It belongs to the {owner}, which may retry it or undo a patch.")
    return warning(f"{summary}: {excerpt(risk.why)}.", "\n".join(lines))


def _command(target: Json, patch: Patch) -> str:
    (group, kind), metadata = _kind_of(target), target["metadata"]
    where = ["-n", metadata["namespace"]] if "namespace" in metadata else []
    # As one word, a name that a job's author chose cannot pass for a flag.
    name = excerpt(f"{kind.lower()}.{group}/{metadata['name']}", 400)
    return f"{shlex.join(['kubectl', *where, 'patch', name])} {_patch_flags(patch)}"


def _patch_flags(patch: Patch) -> str:
    text = json.dumps(patch, separators=(",", ":"))
    return shlex.join(["--type", "json" if isinstance(patch, list) else "merge", "-p", text])


def _not_looked_at(unread: dict[Kind, KubeError], odd: list[str]) -> Iterator[Finding]:
    if refused := sorted(f"{_title(kind)}s" for kind, error in unread.items() if isinstance(error, Forbidden)):
        yield skipped(
            f"You may not list {', '.join(refused)} in all namespaces, so they were not looked at.",
            "Run `remediator doctor --only jobs` as someone who may. It needs only the Kubernetes API.",
        )
    for kind, error in sorted(unread.items()):
        if not isinstance(error, Forbidden):
            yield skipped(f"{_title(kind)}s were not looked at: {error}.", "Run it again.")
    if odd:
        yield skipped(f"The spec of {listed(sorted(odd), 5)} is not in a form that we know.")
