"""What the world tells an onlooker, just before it happens. The tests' onlooker judges the promises."""

from remediator.analysis.world.hardware import Machine
from remediator.analysis.world.jobs import NodeJob
from remediator.core.effects import Effect
from remediator.core.fleet import Trip
from remediator.core.record import Decision, Repair


class Witness:
    def decided(self, decision: Decision, repair: Repair, machine: Machine) -> None: ...

    def uncordoned(self, machine: Machine) -> None: ...

    def stored(self, repair: Repair) -> None: ...

    def effect(self, effect: Effect, repair: Repair, machine: Machine | None) -> None: ...

    def breaker(self, before: tuple[Trip, ...], after: tuple[Trip, ...]) -> None: ...

    def acting(self, job: NodeJob) -> None: ...
