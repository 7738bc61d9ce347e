"""An in-band reboot. The proof is a new boot ID on a Ready node; the Job's own fate says little."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from remediator.actions import job
from remediator.core.action import Progress, Scope
from remediator.core.cluster import Node
from remediator.core.effects import Effect
from remediator.core.observed import Observed
from remediator.core.policy import JobSettings
from remediator.core.record import Attempt, Evidence, Outcome

SCOPE = Scope.NODE
CURES = True


def unsupported(node: Node, evidence: Sequence[Evidence]) -> str | None:
    return None if node.boot_id else "the node reports no boot ID"


def labels(node: Node) -> Mapping[str, str]:
    return {}


def start(attempt: Attempt, observed: Observed, jobs: JobSettings) -> Sequence[Effect]:
    return job.effects(attempt, observed, jobs.reboot_deadline, "reboot")


def outcome(attempt: Attempt, observed: Observed, jobs: JobSettings, now: datetime) -> Progress:
    node, run = observed.node, job.find(attempt, observed)
    booted = node is not None and node.boot_id not in ("", attempt.boot_id)
    if node and booted and node.ready:
        up_at = node.came_up(after=attempt.started_at)
        return Progress(f"the node is Ready with the new boot ID {node.boot_id}", Outcome.DONE, acted_at=up_at)
    if node is None or run is None:
        return job.UNSEEN
    if not booted and run.report and run.report[0] != "done":
        return Progress(": ".join(run.report), Outcome.FAILED)

    # A reboot often takes the kubelet down before it has reported that our pod started.
    maybe_begun = run.job is not None and not node.ready
    if not (booted or run.begun or maybe_begun):
        return job.before_start(attempt, run, observed, now)
    deadline = max(attempt.started_at + jobs.reboot_deadline, attempt.start_by)
    if now < deadline:
        waiting = "waiting for the node to come back"
        return Progress(waiting, begun=booted or run.begun, look_again=deadline, acted_at=now if booted else None)
    if node.ready:
        return Progress("the node never went down: its boot ID is unchanged", Outcome.FAILED)
    return Progress(f"the node did not come back{' Ready' if booted else ''} in time", Outcome.FAILED)
