"""The FleetControl: the one small object that holds the pause, the breaker and the slots."""

from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from remediator.core.model.faults import ActionName
from remediator.core.model.published import Published
from remediator.core.model.record import Name, Stored, Text

FLEET_NAME = "fleet"
# Keeps the object well under etcd's limit on one value.
MAX_SLOTS = 3000


class Order(Stored):
    by: Name
    at: AwareDatetime
    reason: Text = ""

    def as_pause(self) -> str:
        return f"Paused by {self.by}{f': {self.reason}' if self.reason else ''}. `remediator resume` lifts the pause."


class FleetSpec(Stored):
    paused: Order | None = None
    breaker_reset: Order | None = None


class Trip(Stored):
    scope: Literal["fleet", "pool", "domain", "fault"]
    name: str = Field("", description="The pool, the label=value, or the fault.")
    cause: Literal["faults", "not-ready"]
    reason: str
    opened_at: datetime
    last_casualty_at: datetime
    excused: tuple[str, ...] = Field((), description="Repairs allowed to cordon although NotReady tripped it.")


class Disruption(Stored):
    """One attempt's charge against the rates. It counts while it runs, and for the rate's period afterwards."""

    repair: str
    node: str
    pool: str | None = None
    attempt: int
    action: ActionName
    ended_at: datetime | None = None


class FleetStatus(Stored):
    breaker: Literal["closed", "open"] = "closed"
    trips: tuple[Trip, ...] = ()
    closed_at: datetime | None = None
    last_closed: tuple[Trip, ...] = ()
    reset_seen: datetime | None = Field(None, description="The time on the last reset that was carried out.")
    counts_from: datetime | None = Field(None, description="What happened earlier cannot open the breaker again.")
    slots: dict[str, str] = Field({}, description="The node that each repair may hold out of service.")
    joining: tuple[str, ...] = Field((), description="The slots that count against `checks.burnIn.maxJoining`.")
    burn_in_since: dict[str, datetime] = Field({}, description="By pool: when burn-in was switched on.")
    disruptions: tuple[Disruption, ...] = ()
    early_releases: dict[str, datetime] = Field({}, description="By node: when pods left it before `limits.settle`.")
    published: Published | None = None


class FleetControl(Stored):
    spec: FleetSpec = FleetSpec()
    status: FleetStatus = FleetStatus()
