"""A reset of single GPUs, with the GPU Operator's pods that hold them open paused meanwhile."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from remediator.actions import job
from remediator.core.action import Progress, Scope
from remediator.core.cluster import Node
from remediator.core.effects import Effect
from remediator.core.observed import Observed
from remediator.core.policy import JobSettings
from remediator.core.record import Attempt, Evidence, Outcome, listed

SCOPE = Scope.GPUS
CURES = True

# The node label that lets each operand run, and the `app` label of its pods.
_OPERANDS = {
    "nvidia.com/gpu.deploy.device-plugin": "nvidia-device-plugin-daemonset",
    "nvidia.com/gpu.deploy.dcgm": "nvidia-dcgm",
    "nvidia.com/gpu.deploy.dcgm-exporter": "nvidia-dcgm-exporter",
    "nvidia.com/gpu.deploy.dcgm-dra": "nvidia-dcgm-dra",
    "nvidia.com/gpu.deploy.dcgm-exporter-dra": "nvidia-dcgm-exporter-dra",
    "nvidia.com/gpu.deploy.gpu-feature-discovery": "gpu-feature-discovery",
}


def unsupported(node: Node, evidence: Sequence[Evidence]) -> str | None:
    if not evidence or not all(item.uuid and item.uuid.startswith("GPU-") for item in evidence):
        return "the evidence names no NVIDIA GPU"
    return None if node.boot_id else "the node reports no boot ID"


def labels(node: Node) -> Mapping[str, str]:
    paused = node.ledger.labels if node.ledger else {}
    return {label: "false" for label in _OPERANDS if node.labels.get(label) == "true" or label in paused}


def start(attempt: Attempt, observed: Observed, jobs: JobSettings) -> Sequence[Effect]:
    if attempt.withdrawing is None and _holders(observed):
        return ()
    gpus = [word for uuid in attempt.gpus for word in ("--gpu", uuid)]
    return job.effects(attempt, observed, jobs.reset_deadline, "reset-gpu", *gpus)


def outcome(attempt: Attempt, observed: Observed, jobs: JobSettings, now: datetime) -> Progress:
    run = job.find(attempt, observed)
    if run is None:
        return job.UNSEEN
    if run.over:
        succeeded = run.pod.phase == "Succeeded" if run.pod else run.job is not None and run.job.succeeded
        word, detail = run.report or ("done" if succeeded else "failed", "its Job ended without a report")
        if word != "done":
            return Progress(f"{word}: {detail}", Outcome.FAILED)
        return Progress(detail, Outcome.DONE, acted_at=run.pod.ended if run.pod else None)
    if not run.begun:
        holders = _holders(observed)
        return job.before_start(
            attempt, run, observed, now, f"waiting for {listed(holders)} to stop" if holders else ""
        )
    deadline = attempt.start_by + jobs.reset_deadline
    if now < deadline:
        return Progress("its Job is running", begun=True, look_again=deadline)
    return Progress("its Job did not finish in time", Outcome.FAILED)


def _holders(observed: Observed) -> list[str]:
    """The operands that we pause and that are still running, or about to be paused."""
    if observed.node is None:
        return []
    paused = {_OPERANDS[label] for label in labels(observed.node)}
    enabled = {app for label, app in _OPERANDS.items() if observed.node.labels.get(label) == "true"}
    running = {pod.labels.get("app", "") for pod in observed.pods or () if not pod.finished}
    return sorted(enabled | (paused & running))
