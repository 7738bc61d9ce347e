"""One simulated GPU server: its power, its GPUs, its faults and what repairs do to them. No I/O."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from remediator.core.model.faults import ActionName
from remediator.lab.hardware.symptoms import Logged, Rising, Symptoms

MODEL, DRIVER_VERSION, FIRMWARE = "NVIDIA H100 80GB HBM3", "580.105.08", "96.00.BC.00.01"
DEVICE_PLUGIN, EXPORTER = "nvidia-device-plugin-daemonset", "nvidia-dcgm-exporter"
DRA_PLUGIN, DISCOVERY = "nvidia-dra-driver-kubelet-plugin", "gpu-feature-discovery"
MIG_INSTANCES = 2  # on each GPU
_REPLAYED, _FATAL_TO_DCGM = (79, 119, 120), 119
_IGNORED_BY_PLUGIN = (13, 31, 43, 45, 68, 109)
_PLUGIN_REMEMBERED = 300  # seconds


@dataclass(frozen=True, slots=True)
class Profile:
    """What is installed on a machine."""

    exporter: str = "4.8.2"  # dcgm-exporter's version decides its labels, names and fields
    new_names: bool | None = None  # overrides the version's spelling of metric names
    extra_fields: bool = True  # False leaves only the exporter's default counters
    node_label: bool = True  # whether Prometheus adds `node` to the exporter's series
    honor_labels: bool = False  # the workload in `pod`, and not in `exported_pod`
    agent: bool = True
    gpus: int = 8
    mig: bool = False  # with the strategy `single`, so each instance is an nvidia.com/gpu
    dra: bool = False  # its GPUs are in a ResourceSlice, and no device plugin runs
    shutdown_seconds: float = 0.5
    boot_seconds: float = 4
    driver_seconds: float = 2  # from Ready until the operands run


@dataclass(frozen=True, slots=True)
class Workload:
    namespace: str
    pod: str
    container: str
    uid: str
    is_check: bool = False


@dataclass(slots=True, eq=False)
class Gpu:
    index: int
    uuid: str = field(default_factory=lambda: f"GPU-{uuid.uuid4()}")
    workload: Workload | None = None
    persistence: bool = True

    @property
    def serial(self) -> str:
        return str(1_650_000_000_000 + int(self.uuid[-7:], 16))

    @property
    def pci_bus_id(self) -> str:
        return f"00000000:{0x18 + 0x0B * self.index:02X}:00.0"


@dataclass(frozen=True, slots=True)
class Operation:
    """A reset or a reboot that really ran."""

    action: ActionName
    at: datetime
    gpus: tuple[str, ...] = ()
    by_hand: bool = False


@dataclass(frozen=True, slots=True)
class LogLine:
    logged: Logged
    gpu: Gpu
    at: float


@dataclass(slots=True)
class ExporterRun:
    """What an exporter knows ends with its process."""

    pod: str
    xids: list[LogLine] = field(default_factory=list)

    @property
    def gave_up(self) -> bool:
        return any(line.logged.code == _FATAL_TO_DCGM for line in self.xids)


@dataclass(slots=True, eq=False)
class Injection:
    fault: str
    symptoms: Symptoms
    gpu: Gpu
    fixed_by: ActionName | None  # None: nothing cures it
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    hiding: bool = False  # from a repair that did not cure it until the next scrape

    def cured_by(self, action: ActionName) -> bool:
        return self.fixed_by is not None and action.weight >= self.fixed_by.weight

    def describe(self) -> str:
        cure = f"{self.fixed_by} or anything heavier cures it" if self.fixed_by else "nothing cures it"
        where = f" on GPU {self.gpu.index}" if self.symptoms.on_gpu else ""
        return f"{self.fault}{where}" + (f"; {cure}" if not self.fixed_by or self.fixed_by.disrupts else "")


class Machine:
    def __init__(self, name: str, profile: Profile) -> None:
        self.name, self.profile = name, profile
        self.machine_id, self.boot_id = str(uuid.uuid4()), str(uuid.uuid4())
        self.gpus = [Gpu(index) for index in range(profile.gpus)]
        self.driver_version, self.firmware = DRIVER_VERSION, FIRMWARE  # as nvidia-smi tells them
        self.record: list[Operation] = []
        self.injections: list[Injection] = []
        self.kernel_log: list[LogLine] = []  # of this boot
        self.operands: dict[str, str] = {}  # the running pod of each
        self.exporter: ExporterRun | None = None
        self.plugin_forgotten_at = math.inf
        self.scrapes = 0
        self.powered, self.driver_ready = True, True
        self.booted_at = self.joined_at = time.time() - 86400  # past the rules' grace for a new node
        self.on_change: Callable[[], None] = lambda: None

        # Set these to make a repair go wrong.
        self.sticky_gauge = False  # as with a host engine of its own: the Xid gauge survives everything
        self.clock_skew = 0.0  # how many seconds its clock is ahead, in all that its kubelet and exporters date
        self.reset_unsupported = False
        self.stays_down = False  # it does not come back from a reboot
        self.forgets_containers = False  # after a boot, even a pod that is never to be restarted starts again
        self.cannot_pull = False  # no new pod but an operand starts
        self.cannot_pull_tools = False  # of the checks' images it has only ours
        self.withdrawn: set[Gpu] = set()  # by the device plugin, after an Xid
        self.holds_checks = False  # a check's pod keeps running, and looks at the machine only once this is unset

        self._forgotten_xids: list[LogLine] = []
        self._counters: dict[Gpu | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._counted_at = time.monotonic()
        self._power_steps: list[tuple[float, Callable[[], None]]] = []

    def inject(self, fault: str, symptoms: Symptoms, gpu: Gpu, fixed_by: ActionName | None) -> Injection:
        """Injecting a fault again makes it happen again."""
        self._count()
        self.injections = [old for old in self.injections if (old.fault, old.gpu) != (fault, gpu)]
        self.injections.append(Injection(fault, symptoms, gpu, fixed_by))
        self._strike(self.injections[-1])
        return self.injections[-1]

    def clear(self, fault: str | None = None) -> None:
        """Ends a fault, or all. What was logged stays logged."""
        self._count()
        self.injections = [old for old in self.injections if fault not in (None, old.fault)]
        self.on_change()

    def describe(self) -> str:
        faults, ran = [each.describe() for each in self.injections], [str(each.action) for each in self.record]
        return f"{self.name}: Ready {self.readiness}, operands {sorted(self.operands)}, faults {faults}, ran {ran}"

    def showing(self, gpu: Gpu | None = None) -> Iterator[Symptoms]:
        return (each.symptoms for each in self._active() if gpu in (None, each.gpu) or each.symptoms.every_gpu)

    def is_lost(self, gpu: Gpu) -> bool:
        return any(symptoms.gpu_lost for symptoms in self.showing(gpu))

    def fails(self, workload: Workload) -> bool:
        """Whether one of its GPUs is lost, or has a fault whose Xid the device plugin takes for fatal."""
        return any(
            symptoms.gpu_lost or any(it.kind == "xid" and it.code not in _IGNORED_BY_PLUGIN for it in symptoms.logs)
            for gpu in self.gpus
            if gpu.workload == workload
            for symptoms in self.showing(gpu)
        )

    @property
    def reachable(self) -> bool:
        return self.powered and not any(symptoms.unreachable for symptoms in self.showing())

    @property
    def readiness(self) -> str:
        if not self.reachable:
            return "Unknown"
        return str(not any(symptoms.not_ready for symptoms in self.showing()))

    @property
    def plugin(self) -> str:
        return DRA_PLUGIN if self.profile.dra else DEVICE_PLUGIN

    @property
    def capacity(self) -> int:
        return len(self.gpus) * self._devices_per_gpu

    @property
    def reported_capacity(self) -> int:
        """The kubelet knows of no GPU from a boot until the plugin registers, nor once that is long gone."""
        return self.capacity if time.monotonic() < self.plugin_forgotten_at else 0

    @property
    def allocatable(self) -> int:
        return len(self.offered()) * self._devices_per_gpu

    @property
    def _devices_per_gpu(self) -> int:
        return 0 if self.profile.dra else MIG_INSTANCES if self.profile.mig else 1

    def readings(self, gpu: Gpu | None, healthy: Mapping[str, float]) -> dict[str, float]:
        """A GPU's readings, or the host's, with the faults laid over them."""
        self._count()
        readings = dict(healthy)
        for name, total in self._counters.get(gpu, {}).items():
            readings[name] = readings.get(name, 0) + int(total)
        for symptoms in self.showing(gpu):
            for name, reading in (symptoms.gpu if gpu else symptoms.host).items():
                if reading is None:
                    readings.pop(name, None)
                elif not isinstance(reading, Rising):
                    readings[name] = reading
        return readings

    def scraped(self) -> None:
        """Called before each scrape of the exporter is answered."""
        self.scrapes += 1
        for injection in self.injections:
            if injection.hiding:
                self._count()
                injection.hiding = False
                self._strike(injection)

    def allocate(self, workload: Workload, count: int) -> bool:
        if any(gpu.workload == workload for gpu in self.gpus):  # asked again while its init containers run
            return True
        free = [gpu for gpu in self.offered() if not gpu.workload]
        count = math.ceil(count / max(self._devices_per_gpu, 1))
        for gpu in free[:count] if len(free) >= count else ():
            gpu.workload = workload
        return len(free) >= count

    def release(self, workload: Workload) -> None:
        gpus = [gpu for gpu in self.gpus if gpu.workload == workload]
        for gpu in gpus:
            gpu.workload = None
        if workload.is_check:
            return
        self.injections = [
            each for each in self.injections if not (each.gpu in gpus and each.cured_by(ActionName.RESTART_WORKLOAD))
        ]

    def start_operand(self, app: str, pod: str) -> None:
        self.stop_operand(app, self.operands.get(app, ""))
        self.operands[app] = pod
        if app == EXPORTER:
            # DCGM reads the kernel log from its oldest record.
            replayed = [it for it in self.kernel_log if it.logged.kind == "xid" and it.logged.code in _REPLAYED]
            self.exporter = ExporterRun(pod, list(self._forgotten_xids) if self.sticky_gauge else replayed)
        elif app == DEVICE_PLUGIN:
            self.plugin_forgotten_at = math.inf
            self.withdrawn.clear()
            self.injections = [it for it in self.injections if it.fixed_by is not ActionName.RESTART_PLUGIN]
            self.on_change()

    def stop_operand(self, app: str, pod: str) -> None:
        if self.operands.get(app) == pod:
            del self.operands[app]
            if app == DEVICE_PLUGIN:
                self.plugin_forgotten_at = time.monotonic() + _PLUGIN_REMEMBERED
            if app == EXPORTER and self.exporter:
                self._forgotten_xids, self.exporter = self.exporter.xids, None

    def reset(self, gpus: Sequence[Gpu]) -> None:
        self.record.append(Operation(ActionName.RESET_GPU, datetime.now(UTC), tuple(gpu.uuid for gpu in gpus)))
        self._repair(ActionName.RESET_GPU, gpus)
        for gpu in gpus:
            self._counters.pop(gpu, None)

    def reboot(self, *, by_hand: bool = False, action: ActionName = ActionName.REBOOT) -> None:
        """A reprovision is a reboot that cures more."""
        self.record.append(Operation(action, datetime.now(UTC), by_hand=by_hand))
        off = time.monotonic() + self.profile.shutdown_seconds
        on = off + self.profile.boot_seconds
        self._power_steps = [(off, self._power_off)]
        if not self.stays_down:
            self._power_steps += [
                (on, lambda: self._power_on(action)),
                (on + self.profile.driver_seconds, self._load_driver),
            ]
        self.on_change()

    def successor(self, name: str) -> "Machine":
        """Its replacement. A fault that this does not cure was never the hardware's, and shows there too."""
        new = Machine(name, self.profile)
        new.booted_at = new.joined_at = time.time()
        new.record = [*self.record, Operation(ActionName.REPLACE, datetime.now(UTC))]
        new.injections = [
            Injection(old.fault, old.symptoms, new.gpus[old.gpu.index], old.fixed_by) for old in self.injections
        ]
        new._repair(ActionName.REPLACE, new.gpus)
        return new

    def advance_power(self) -> float | None:
        """Takes the next step of a reboot if it is due, and returns the seconds until the one after."""
        if self._power_steps and self._power_steps[0][0] <= time.monotonic():
            self._power_steps.pop(0)[1]()
        return max(0, self._power_steps[0][0] - time.monotonic()) if self._power_steps else None

    def _power_off(self) -> None:
        self.powered = self.driver_ready = False
        for app, pod in list(self.operands.items()):
            self.stop_operand(app, pod)

    def _power_on(self, action: ActionName) -> None:
        self.powered, self.boot_id, self.booted_at, self.kernel_log = True, str(uuid.uuid4()), time.time(), []
        self.plugin_forgotten_at = -math.inf
        self._repair(action, self.gpus)
        self._counters.clear()

    def _load_driver(self) -> None:
        self.driver_ready = True
        for gpu in self.gpus:
            gpu.persistence = True

    def _repair(self, action: ActionName, gpus: Sequence[Gpu]) -> None:
        self._count()
        for injection in [each for each in self.injections if each.gpu in gpus]:
            if injection.cured_by(action):
                self.injections.remove(injection)
            elif injection.symptoms.on_gpu or (
                action is not ActionName.RESET_GPU and not injection.symptoms.silences_exporter
            ):
                injection.hiding = True
        self.on_change()

    def _strike(self, injection: Injection) -> None:
        lines = [LogLine(logged, injection.gpu, time.time()) for logged in injection.symptoms.logs]
        self.kernel_log += lines
        xids = [line for line in lines if line.logged.kind == "xid"]
        if self.exporter:
            self.exporter.xids += xids
        if DEVICE_PLUGIN in self.operands:
            self.withdrawn |= {line.gpu for line in xids if line.logged.code not in _IGNORED_BY_PLUGIN}
        self.on_change()

    def _active(self) -> Iterator[Injection]:
        return (injection for injection in self.injections if not injection.hiding)

    def offered(self) -> list[Gpu]:
        healthy = [gpu for gpu in self.gpus if gpu not in self.withdrawn] if self.plugin in self.operands else []
        return [gpu for gpu in healthy if not any(symptoms.gpu_withdrawn for symptoms in self.showing(gpu))]

    def _count(self) -> None:
        """Brings the rising counters up to now."""
        now = time.monotonic()
        seconds, self._counted_at = now - self._counted_at, now
        for injection in self._active():
            for owner, readings in ((injection.gpu, injection.symptoms.gpu), (None, injection.symptoms.host)):
                for name, reading in readings.items():
                    if isinstance(reading, Rising):
                        self._counters[owner][name] += reading.per_second * seconds
