"""The lab, with what only tests and benchmarks do to it."""

import time
from collections.abc import Mapping

from remediator.lab import lab
from remediator.lab.hardware.machine import EXPORTER, Machine, Profile
from remediator.lab.objects import OPERATOR_NAMESPACE
from tests.lab.audit import Write, audited


class Lab(lab.Lab):
    @property
    def alerted_at(self) -> Mapping[str, float]:
        return self._server.alerted_at

    async def restart_exporter(self, node: str) -> None:
        machine = self.machine(node)
        old = await self.wait_until(lambda: machine.exporter, f"the exporter on {node} runs")
        if self._operand_pods:
            await self.kube.delete(f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods/{old.pod}")
        else:
            machine.start_operand(EXPORTER, old.pod)
        await self.wait_until(lambda: machine.exporter and machine.exporter is not old, f"{node} has a new exporter")

    async def add_node(
        self, name: str, profile: Profile | None = None, labels: Mapping[str, str] | None = None
    ) -> Machine:
        self.fleet.plan({name: profile or Profile()})
        self.machine(name).joined_at = self.machine(name).booted_at = time.time()
        await self.fleet.register({name: labels or {}})
        await self._wait_in_service([name])
        return self.machine(name)

    async def delete_node(self, name: str) -> None:
        await self.fleet.remove(name)

    def controller_writes(self) -> list[Write]:
        return audited(self.control_plane, lab.CONTROLLER_USER)

    async def unattended(self) -> None:
        """For benchmarks: stops whatever else would watch every Node and Pod, and Alertmanager's deliveries."""
        self._server.delivering = False
        await self._tasks.cancel()
        for name in ("kube-controller-manager", "kube-scheduler"):
            self.control_plane.children.pop(name).kill()
