"""What people ask: filters and orders. None has a place for an author, who is always the caller."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from remediator.core.model.faults import ActionName
from remediator.core.model.record import Permission, Phase
from remediator.core.model.text import MAX_NAME, excerpt
from remediator.core.model.values import Settings
from remediator.core.policy.detectors import REQUESTABLE
from remediator.oncall.models import NodeState

LONGEST_REASON = 500
LARGEST_PAGE = 1000
OBJECT_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
GPU_UUID = r"^GPU-[0-9a-f-]{8,60}$"


def _requestable(action: ActionName) -> ActionName:
    if action not in REQUESTABLE:
        raise ValueError(f"a request names one of {', '.join(REQUESTABLE)}")
    return action


Word = Annotated[str, Field(max_length=MAX_NAME)]
Reason = Annotated[str, Field(max_length=LONGEST_REASON), AfterValidator(lambda text: excerpt(text, LONGEST_REASON))]


class Paging(Settings):
    limit: int = Field(100, ge=1, le=LARGEST_PAGE, description="The most items on a page.")
    after: str | None = Field(None, max_length=2 * MAX_NAME, description="The `next` of the page before.")


class RepairFilter(Paging):
    node: Word | None = Field(None, description="Only this node's.")
    pool: Word | None = Field(None, description="Only those of this pool's nodes.")
    fault: Word | None = Field(None, description="Only those with this fault.")
    phase: tuple[Phase, ...] = Field((), description="Any of these; repeat it for several.")
    open: bool | None = Field(None, description="Only open ones, or only ended ones.")
    waiting: bool | None = Field(None, description="Only those that wait for a person, or only the others.")


class NodeFilter(Paging):
    pool: Word | None = Field(None, description="Only this pool's.")
    rack: Word | None = Field(None, description="Only this rack's.")
    state: tuple[NodeState, ...] = Field((), description="Any of these; repeat it for several.")
    search: Word | None = Field(None, description="Part of the name.")


class Because(Settings):
    """An order that needs nothing but its reason."""

    reason: Reason = Field("", description="Why; kept in the record.")

    def choice(self) -> dict[str, Any]:
        """As fields of a Decision."""
        return dict(self)


class Approve(Because):
    """Approves the plan that was shown."""

    plan: Word = Field(min_length=1, description="The plan's id. If the plan has changed since, the answer is 409.")
    action: ActionName | None = Field(
        None, description="Approve this instead. The plan's own action leaves out the steps in `then`."
    )
    allows: tuple[Permission, ...] = Field((), max_length=8, description="Usually the repair's `asks`.")


class Stop(Because):
    """Ends a repair."""

    plan: Word = Field("", description="The id of the plan that this answers, for the record.")
    lift_cordon: bool = Field(False, description="Also return the node, unvalidated, to service.")


class Ask(Because):
    """Asks for a repair. The request stands in for evidence, and is its own approval."""

    action: Annotated[ActionName, AfterValidator(_requestable)] = Field(description=f"One of {', '.join(REQUESTABLE)}.")
    gpus: tuple[Annotated[str, Field(pattern=GPU_UUID)], ...] = Field(
        (), max_length=16, description="The UUIDs that a reset is for; all of them if empty."
    )
    allows: tuple[Permission, ...] = Field((), max_length=8, description="`interrupt` does not wait for running work.")
