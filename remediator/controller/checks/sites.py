"""A node as the checks' core sees it."""

from remediator.controller.state import State
from remediator.core.checks.turn import Site
from remediator.core.cluster import Node


def site_of(state: State, node: Node) -> Site:
    """Without its pods, which cost a watch."""
    newest = state.newest(node)
    # A repair that has replaced its node holds the successor.
    repair = state.open.get(node.ledger.repair if node.ledger else "") or (newest and state.open.get(newest.name))
    return Site(node, state.policies.for_node(node), repair=repair, memory=state.checks.memory(node))
