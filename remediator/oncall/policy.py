"""The policy in force, and where each of its values comes from."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from remediator.config.policies import UNATTENDED, Policies
from remediator.config.published import policy_keys, redacted
from remediator.core.model.cluster import Node
from remediator.core.model.faults import ActionName
from remediator.oncall.models import PolicyView, PoolPolicyView


def policy_view(policies: Policies) -> PolicyView:
    pools = [(pool.name, str(pool.selector)) for pool in policies.config.pools]
    return PolicyView(
        written=policy_keys(policies.config),
        pools=tuple(
            PoolPolicyView(name=name, selector=selector, settings=redacted(_dump(policies.settings_of(name))))
            for name, selector in (*pools, (None, None))
        ),
    )


def line_for(policies: Policies, node: Node, key: str) -> tuple[Any, str]:
    """The value of a dotted key for this node, and who wrote it."""
    path, settings = key.split(".", 2), policies.for_node(node).settings
    value = _at(_dump(settings), path)
    if path[:2] == ["consent", "actions"]:
        value = settings.consent.for_action(ActionName(path[2]))[0]
    elif path[:2] == ["consent", "requests"]:
        value = settings.consent.for_detector("", ActionName(path[2]))[0]
    name = policies.pool_of(node)
    by_preset = settings.unattended and _at(UNATTENDED.model_dump(by_alias=True, exclude_unset=True), path) is not None
    writers = [(pool, f"pool {name}") for pool in policies.config.pools if pool.name == name]
    for writer, source in (*writers, (policies.config, "config")):
        if _at(writer.model_dump(mode="json", by_alias=True, exclude_unset=True), path) is not None:
            return value, source
    return value, "unattended" if by_preset else "default"


def _dump(settings: BaseModel) -> dict[str, Any]:
    return settings.model_dump(mode="json", by_alias=True)


def _at(tree: Any, path: list[str]) -> Any:
    for step in path:
        tree = tree.get(step) if isinstance(tree, Mapping) else None
    return tree
