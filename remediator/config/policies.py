"""Resolves the config to the Policy of each node."""

from collections.abc import Mapping
from functools import partial
from typing import TypeVar

from pydantic import BaseModel

from remediator.actions import actions_for
from remediator.catalog import Catalog
from remediator.config.model import Config
from remediator.core.evidence import external
from remediator.core.model.cluster import DRA_DRIVER, Node
from remediator.core.model.faults import Remedy
from remediator.core.model.record import Consent
from remediator.core.policy import check_faults as check_remedies
from remediator.core.policy.resolved import FleetPolicy, Policy
from remediator.core.policy.settings import PoolPolicy, xid_of

M = TypeVar("M", bound=BaseModel)

# What `unattended` stands for, besides the parking that the core does.
UNATTENDED = PoolPolicy.model_validate(
    {"consent": {"default": "auto"}, "drain": {"deadPodsPastBudget": "auto", "unreachable": {"then": "proceed"}}}
)


class Policies:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.catalog = Catalog(config)
        self._external = external.remedies(config.detectors)
        written = PoolPolicy(**{name: getattr(config, name) for name in PoolPolicy.model_fields})
        self._default = _resolved(written, PoolPolicy())
        self._pools = {pool.name: _resolved(written, pool) for pool in config.pools}
        guards = tuple(pool.name for pool in config.pools if _guards(self._default, pool))
        self.fleet = FleetPolicy(config.limits, {pool.name: pool.limits for pool in config.pools}, guards)

    def manages(self, node: Node) -> bool:
        if self.config.nodes.selector:
            # Unreadable node changes hide which labels we changed, and the node must keep its slot.
            unknown = node.our_changes is not None and node.our_changes.unreadable
            return unknown or self.config.nodes.selector.matches(node.own_labels)
        # The admission policy cannot see ResourceSlices, so they do not make a node ours.
        has_gpus = (
            any(count for name, count in node.capacity.items() if name != DRA_DRIVER) or node.our_changes is not None
        )
        return has_gpus or node.labels.get("nvidia.com/gpu.present") == "true"

    def why_unmanaged(self, node: Node) -> str | None:
        if self.manages(node):
            return None
        if selection := self.config.nodes.selector:
            return f"it does not match nodes.selector ({selection})"
        return "it does not have GPUs or nvidia.com/gpu.present=true"

    def pool_of(self, node: Node) -> str | None:
        return next((pool.name for pool in self.config.pools if pool.selector.matches(node.own_labels)), None)

    def settings_of(self, pool: str | None) -> PoolPolicy:
        return self._pools[pool] if pool else self._default

    def for_node(self, node: Node | None) -> Policy:
        pool = self.pool_of(node) if node else None
        settings = self.settings_of(pool)
        if unmanaged := self.why_unmanaged(node) if node else None:
            settings = settings.model_copy(update={"mode": "shadow"})
        remedy = partial(self.remedy, node_labels=node.own_labels if node else {}, pool=pool)
        routes = tuple(provider.route for provider in self.config.providers if node and provider.serves(node))
        actions = actions_for(settings.reset, routes)
        return Policy(
            settings,
            remedy,
            actions,
            self.config.evidence,
            pool,
            self.config.detectors,
            self.config.rack_label,
            unmanaged,
        )

    def remedy(self, fault: str, node_labels: Mapping[str, str] = {}, pool: str | None = None) -> Remedy | None:
        remedy = self._external.get(fault) or check_remedies.remedy(fault, self.settings_of(pool).checks.ladders)
        return remedy or self.catalog.remedy(fault, node_labels)


def _resolved(fleet: PoolPolicy, pool: PoolPolicy) -> PoolPolicy:
    """A key that is written, for the fleet or the pool, beats `unattended`."""
    if pool.unattended if "unattended" in pool.model_fields_set else fleet.unattended:
        sections = UNATTENDED.model_fields_set
        fleet = fleet.model_copy(update={it: _overlay(getattr(UNATTENDED, it), getattr(fleet, it)) for it in sections})
    return _overlay(_inherited(fleet, pool), pool)


def _inherited(fleet: PoolPolicy, pool: PoolPolicy) -> PoolPolicy:
    """None of the fleet's exceptions loosens what a pool says itself, by its default or about an Xid's fault."""
    most = (pool.consent.default if "default" in pool.consent.model_fields_set else Consent.AUTO).leeway
    faults = {fault: consent for fault, consent in fleet.consent.faults.items() if consent.leeway <= most}
    xids = {code: consent for code, consent in fleet.consent.xids.items() if consent.leeway <= most}
    for fault, consent in pool.consent.faults.items():
        if (code := xid_of(fault)) in xids and consent.leeway < xids[code].leeway:
            xids[code] = consent
    return fleet.model_copy(update={"consent": fleet.consent.model_copy(update={"faults": faults, "xids": xids})})


def _guards(fleet: PoolPolicy, pool: PoolPolicy) -> bool:
    """Whether a node that misses this pool could be cordoned or disrupted unasked, where the pool says otherwise."""
    consents = (fleet.consent.default, *fleet.consent.faults.values(), *fleet.consent.xids.values())
    restrains = pool.model_fields_set & {"consent", "limits", "maintenance", "idle", "drain"}
    restrains |= {"unattended"} & pool.model_fields_set if not pool.unattended else set()
    watches = "mode" in pool.model_fields_set and pool.mode == "shadow"
    return fleet.mode == "enforce" and (watches or (Consent.AUTO in consents and bool(restrains)))


def _overlay(base: M, over: BaseModel) -> M:
    """`base`, with the keys that were written in `over`. Maps merge; lists and plain values replace."""
    changes = {}
    for name in over.model_fields_set & type(base).model_fields.keys():
        old, new = getattr(base, name), getattr(over, name)
        if isinstance(old, BaseModel) and isinstance(new, BaseModel):
            new = _overlay(old, new)
        elif isinstance(old, dict):
            new = old | new
        changes[name] = new
    return base.model_copy(update=changes)
