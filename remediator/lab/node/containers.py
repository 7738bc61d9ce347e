"""The containers on one simulated node, and the pod status that each would have. No API calls."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, repeat

from remediator.clients.kubernetes import Json
from remediator.core.model.values import format_time
from remediator.lab.hardware.machine import Machine, Workload
from remediator.lab.node.affinity import may_run
from remediator.lab.node.host import Hosts, is_node_command
from remediator.lab.objects import GPU, OPERANDS, OPERATOR_NAMESPACE
from remediator.lab.stack.process import Child
from remediator.lab.workloads import CRASHES, RUNS_FOR, SLOW_TO_STOP

_POLL = 0.1
_SIGTERM, _SIGKILL, _UNKNOWN = 143, 137, 255


@dataclass(slots=True)
class _Container:
    pod: Json
    admitted: str
    started: float | None = None
    boot_id: str = ""
    restarts: int = 0
    child: Child | None = None
    terminated: Json | None = None
    initialized: list[Json] = field(default_factory=list)  # how each init container ended
    initializing: float | None = None  # since when the next one has been running
    refusal: Json | None = None  # why the kubelet did not admit the pod
    crash: Json | None = None  # how it last ended, while it backs off

    @property
    def init_failed(self) -> bool:
        return any(ended["exitCode"] for ended in self.initialized)

    @property
    def running(self) -> bool:
        return self.started is not None and self.terminated is None and self.crash is None

    def kill(self) -> None:
        if self.child:
            self.child.kill()


class Containers:
    def __init__(self, machine: Machine, hosts: Hosts, look_again_in: Callable[[float], None]) -> None:
        self._machine, self._hosts, self._look_again_in = machine, hosts, look_again_in
        self._containers: dict[str, _Container] = {}

    def advance(self, pods: Mapping[str, Json], node_labels: Mapping[str, str]) -> None:
        """Starts and stops containers to match `pods`, by UID: what a kubelet's sync loop does."""
        for uid in self._containers.keys() - pods.keys():
            self._end(self._containers[uid], _SIGKILL)
            del self._containers[uid]
        for uid, pod in pods.items():
            if uid not in self._containers and pod["status"].get("phase") not in ("Succeeded", "Failed"):
                self._containers[uid] = _Container(pod, timestamp(self._machine))
                if not may_run(pod, node_labels):
                    self._reject(self._containers[uid], "NodeAffinity", "Predicate NodeAffinity failed")
            if container := self._containers.get(uid):
                container.pod = pod
        for container in self._containers.values():
            self._stop_if_due(container)
        # Operands first: no pod gets a GPU before the device plugin runs.
        for container in sorted(self._containers.values(), key=lambda container: not _operand(container.pod)):
            if container.started is None and container.terminated is None:
                self._start_if_able(container)

    def lose_power(self) -> None:
        for container in self._containers.values():
            container.kill()

    def has_stopped(self, uid: str) -> bool:
        return uid not in self._containers or self._containers[uid].terminated is not None

    def status(self, uid: str) -> Json | None:
        """The kubelet's part of the pod's status, without the conditions."""
        if not (container := self._containers.get(uid)):
            return None
        if container.refusal:
            return {"phase": "Failed", **container.refusal}
        if container.init_failed:
            phase = "Failed" if container.terminated else "Pending"
            state: Json = {"waiting": {"reason": "PodInitializing"}}
        elif container.terminated:
            phase = "Failed" if container.terminated["exitCode"] else "Succeeded"
            state = {"terminated": container.terminated}
        elif container.crash:
            phase, state = "Running", {"waiting": {"reason": "CrashLoopBackOff"}}
        elif container.started is not None:
            phase, state = "Running", {"running": {"startedAt": timestamp(self._machine, container.started)}}
        else:
            phase = "Running" if container.restarts else "Pending"
            first = container.pod["spec"].get("initContainers")
            state = {"waiting": {"reason": "PodInitializing"} if first else self._waiting(container.pod)}
        shared = {"state": state, "ready": container.running, "started": container.running, "imageID": ""}
        shared |= {"lastState": {"terminated": container.crash}} if container.crash else {}
        statuses = [
            shared | {"name": spec["name"], "image": spec["image"], "restartCount": container.restarts}
            for spec in container.pod["spec"]["containers"]
        ]
        status = {"phase": phase, "startTime": container.admitted, "containerStatuses": statuses}
        return status | ({"initContainerStatuses": first} if (first := self._init_statuses(container)) else {})

    def _init_statuses(self, container: _Container) -> list[Json]:
        states: list[Json] = [{"terminated": ended} for ended in container.initialized]
        if container.initializing and container.terminated:
            states.append({"terminated": container.terminated})
        elif container.initializing:
            states.append({"running": {"startedAt": timestamp(self._machine, container.initializing)}})
        elif not container.init_failed:
            states.append({"waiting": self._waiting(container.pod, len(states))})
        return [
            {"name": spec["name"], "image": spec["image"], "imageID": "", "restartCount": 0, "ready": False}
            | {"state": state or {"waiting": {"reason": "PodInitializing"}}}
            for spec, state in zip(
                container.pod["spec"].get("initContainers", ()), chain(states, repeat(None)), strict=False
            )
        ]

    def _waiting(self, pod: Json, turn: int = 0) -> Json:
        spec = [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]][turn]
        if self._lacks_image(pod, spec):
            return {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{spec["image"]}"'}
        return {"reason": "ContainerCreating"}

    def _lacks_image(self, pod: Json, spec: Json) -> bool:
        is_tool = _workload(pod).is_check and not is_node_command(spec)
        return (self._machine.cannot_pull and not _operand(pod)) or (self._machine.cannot_pull_tools and is_tool)

    def _start_if_able(self, container: _Container) -> None:
        machine, pod = self._machine, container.pod
        metadata = pod["metadata"]
        if app := _operand(pod):
            if not machine.driver_ready:
                return
            machine.start_operand(app, metadata["name"])
        elif machine.cannot_pull or not self._gets_gpus(container) or not self._initialize(container):
            return
        container.started, container.boot_id = time.time(), machine.boot_id
        self._stop_if_due(container)

    def _gets_gpus(self, container: _Container) -> bool:
        workload, asked = _workload(container.pod), _gpus_asked(container.pod)
        if self._machine.allocate(workload, asked):
            return True
        self._reject(container, "UnexpectedAdmissionError", f"Allocate failed: {asked} {GPU} are not available")
        return False

    def _reject(self, container: _Container, reason: str, message: str) -> None:
        container.refusal = {"reason": reason, "message": f"Pod was rejected: {message}"}
        self._end(container, _SIGKILL)

    def _initialize(self, container: _Container) -> bool:
        """Runs the init containers in turn. One that failed is not tried again."""
        machine, pod = self._machine, container.pod
        for spec in pod["spec"].get("initContainers", [])[len(container.initialized) :]:
            if container.init_failed:
                break
            if self._lacks_image(pod, spec):
                return False
            container.initializing = container.initializing or time.time()
            if is_node_command(spec):
                container.child = container.child or self._hosts.run(machine, pod, spec)
                code = container.child.exit_code
            else:
                code = 0 if not self._is_held(pod) and self._hosts.pretend(machine, pod, spec) else None
            if code is None:
                self._look_again_in(_POLL)
                return False
            message = self._hosts.termination_message(machine, pod) if container.child else ""
            container.kill()
            container.initialized.append(_ending(self._machine, code, message, container.initializing))
            container.initializing = container.child = None
        if container.init_failed and pod["spec"]["restartPolicy"] == "Never":
            self._end(container, 1)
        return not container.init_failed

    def _is_held(self, pod: Json) -> bool:
        return self._machine.holds_checks and _workload(pod).is_check

    def _stop_if_due(self, container: _Container) -> None:
        metadata = container.pod["metadata"]
        if container.terminated:
            return
        main = container.pod["spec"]["containers"][0]
        if container.started is not None and container.boot_id != self._machine.boot_id:
            self._recover_from_reboot(container)
        elif container.crash or (container.running and self._crashes(container.pod)):
            self._crash_or_restart(container)
        elif container.running and is_node_command(main) and not container.child:
            if not self._is_held(container.pod):
                container.child = self._hosts.run(self._machine, container.pod, main)
            self._look_again_in(_POLL)
        elif container.running and container.child and (code := container.child.exit_code) is not None:
            message = self._hosts.termination_message(self._machine, container.pod)
            self._end(container, code, message)
        elif container.child:
            self._look_again_in(_POLL)
        elif container.started is not None and self._is_past(container.started + _runs_for(container.pod)):
            self._end(container, 0)
        if deadline := metadata.get("deletionTimestamp"):
            if not (container.running and metadata.get("annotations", {}).get(SLOW_TO_STOP) == "true"):
                self._end(container, _SIGTERM)
            elif self._is_past(datetime.fromisoformat(deadline).timestamp()):
                self._end(container, _SIGKILL)

    def _crashes(self, pod: Json) -> bool:
        return pod["metadata"].get("annotations", {}).get(CRASHES) == "true" and self._machine.fails(_workload(pod))

    def _crash_or_restart(self, container: _Container) -> None:
        """A pod that backs off keeps its GPUs. Its first restart fails at once, and the next waits for their cure."""
        if container.pod["spec"]["restartPolicy"] == "Never":
            self._end(container, 1)
        elif not container.crash:
            container.crash = _ending(self._machine, 1, "", container.started or time.time())
            container.restarts += 1
        elif not self._crashes(container.pod):
            container.crash, container.started = None, time.time()
            container.restarts += 1
            self._look_again_in(0)

    def _recover_from_reboot(self, container: _Container) -> None:
        restartable = container.pod["spec"]["restartPolicy"] != "Never"
        if _gpus_asked(container.pod):  # the kubelet admits its pods anew, before the device plugin can have registered
            self._reject(container, "UnexpectedAdmissionError", "Allocate failed due to no healthy devices present")
        elif restartable or self._machine.forgets_containers:
            container.kill()
            container.started, container.child = None, None
            container.restarts += restartable
        else:
            message = self._hosts.termination_message(self._machine, container.pod) if container.child else ""
            self._end(container, _UNKNOWN, message)

    def _is_past(self, moment: float) -> bool:
        left = moment - time.time()
        if 0 < left < math.inf:
            self._look_again_in(left)
        return left <= 0

    def _end(self, container: _Container, code: int, message: str = "") -> None:
        if container.terminated:
            return
        container.kill()
        if app := _operand(container.pod):
            self._machine.stop_operand(app, container.pod["metadata"]["name"])
        self._machine.release(_workload(container.pod))
        if container.started is None:  # a pod that is deleted while Pending fails too
            container.terminated = {"exitCode": _SIGKILL, "reason": "ContainerStatusUnknown"}
            return
        container.terminated = _ending(self._machine, code, message, container.started)


def _ending(machine: Machine, code: int, message: str, started: float) -> Json:
    return {
        "exitCode": code if code >= 0 else 128 - code,
        "reason": {0: "Completed", _UNKNOWN: "Unknown"}.get(code, "Error"),
        "message": message,
        "startedAt": timestamp(machine, started),
        "finishedAt": timestamp(machine),
    }


def timestamp(machine: Machine, moment: float | None = None) -> str:
    """By the machine's own clock."""
    return format_time(datetime.fromtimestamp((moment or time.time()) + machine.clock_skew, UTC))


def _operand(pod: Json) -> str | None:
    app: str | None = pod["metadata"].get("labels", {}).get("app")
    return app if app in OPERANDS and pod["metadata"]["namespace"] == OPERATOR_NAMESPACE else None


def _workload(pod: Json) -> Workload:
    metadata, main = pod["metadata"], pod["spec"]["containers"][0]
    is_check = is_node_command(main) and main.get("args", [])[1:2] == ["check"]
    return Workload(metadata["namespace"], metadata["name"], main["name"], metadata["uid"], is_check)


def _gpus_asked(pod: Json) -> int:
    def asked(kind: str) -> list[int]:
        limits = (each.get("resources", {}).get("limits", {}).get(GPU, "0") for each in pod["spec"].get(kind, ()))
        return [int(limit) for limit in limits if limit.isdecimal()]

    return max([sum(asked("containers")), *asked("initContainers")])


def _runs_for(pod: Json) -> float:
    try:
        return float(pod["metadata"]["annotations"][RUNS_FOR])
    except (KeyError, ValueError):
        return math.inf
