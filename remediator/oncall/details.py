"""One repair or one node in full."""

from collections.abc import Sequence

from remediator.core.model.cluster import Node
from remediator.core.model.fleet import Order
from remediator.core.model.record import Repair
from remediator.oncall.guidance import guidance
from remediator.oncall.jobs import still_down, stops_in
from remediator.oncall.models import Guidance, NodeDetail, RepairDetail
from remediator.oncall.picture import Picture

MOST_EARLIER = 20


def repair_detail(picture: Picture, repair: Repair) -> RepairDetail:
    node = picture.nodes.get(repair.spec.node_name)
    advice = Guidance() if repair.status.phase.ended else guidance(picture, node, repair)
    return RepairDetail(**dict(picture.repair_row(repair)), spec=repair.spec, status=repair.status, guidance=advice)


def node_detail(
    picture: Picture, name: str, node: Node | None, hold: Order | None, repairs: Sequence[Repair]
) -> NodeDetail:
    """`repairs` has the one to show last, and that one whole."""
    shown = repair_detail(picture, repairs[-1]) if repairs else None
    if shown and shown.node != name:
        advice = Guidance(notes=(f"The Node was replaced by {shown.node}, and its repair went on there.",))
    else:
        advice = shown.guidance if shown and not shown.phase.ended else guidance(picture, node, None)
    return NodeDetail(
        name=name,
        node=picture.node_row(node) if node else None,
        hold=hold,
        repair=shown,
        earlier=tuple(picture.repair_row(repair) for repair in reversed(repairs[-MOST_EARLIER - 1 : -1])),
        stopped_jobs=(*stops_in(repairs[-1]), *still_down(repairs[:-1])) if repairs else (),
        guidance=advice,
    )
