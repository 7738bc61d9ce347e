"""DCGM reads the kernel log from its start, and after an Xid 119 in it asks the driver nothing more."""

from collections.abc import Iterable
from dataclasses import replace

from remediator.core.faults import ActionName
from remediator.core.policy import Policy
from remediator.core.snapshot import Sighting

_FATAL = "xid-119"


def without_blinding(policy: Policy, sightings: Iterable[Sighting]) -> Policy:
    """A reset restarts the exporter, which would then have no readings to prove the node healthy by."""
    logged = (seen for seen in sightings if seen.fault == _FATAL and (seen.failing or seen.upkeep.booted))
    if all(seen.upkeep.booted_after(seen.occurred) for seen in logged):
        return policy
    return replace(policy, futile={ActionName.RESET_GPU: "this boot has logged Xid 119, which blinds a restarted DCGM"})
