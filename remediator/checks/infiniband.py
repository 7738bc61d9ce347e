"""The state of the host's RDMA ports, from sysfs."""

from collections import Counter
from dataclasses import dataclass

from remediator.core.check_results import CheckName, CheckResult
from remediator.core.record import listed
from remediator.node.host import Host

_DEVICES = "/sys/class/infiniband"


@dataclass(frozen=True, slots=True)
class Port:
    name: str
    state: str  # DOWN, INIT, ARMED or ACTIVE
    physical: str  # such as LinkUp, Polling or Disabled
    rate: str
    was_up: bool


def read_ports(host: Host) -> list[Port]:
    ports = []
    for device in host.entries(_DEVICES):
        for number in host.entries(f"{_DEVICES}/{device}/ports"):
            state, physical, rate, downed = (
                (host.read(f"{_DEVICES}/{device}/ports/{number}/{name}") or "").rpartition(":")[2].strip()
                for name in ("state", "phys_state", "rate", "counters/link_downed")
            )
            ports.append(Port(f"{device}/{number}", state, physical, rate, downed.isdecimal() and downed != "0"))
    return ports


def active_rates(ports: list[Port]) -> str:
    rates = Counter(port.rate for port in ports if port.state == "ACTIVE")
    return ", ".join(f"{count} at {rate}" for rate, count in rates.most_common()) or "none"


def check_ports(ports: list[Port], expected: int | None) -> CheckResult:
    """Most servers have ports without a cable. Without an expected count, only one that has been up is missed."""
    check = CheckName.INFINIBAND
    active = [port for port in ports if port.state == "ACTIVE"]
    down = [port for port in ports if port.state == "DOWN"]
    if expected is None:
        if lost := [port for port in down if port.was_up and port.physical != "Disabled"]:
            return CheckResult.failed(check, f"{_names(lost)} went down and has not come back")
    elif len(active) >= expected:
        return CheckResult.passed(check, f"active ports: {active_rates(ports)}")
    elif not ports:
        return CheckResult.could_not_run(check, f"{_DEVICES} is empty; is the RDMA driver loaded?")
    elif len(ports) - len(down) < expected:
        return CheckResult.failed(check, f"{len(active)} of {expected} ports are up; down: {_names(down) or 'none'}")
    if waiting := [port for port in ports if port.state not in ("ACTIVE", "DOWN")]:
        return CheckResult.could_not_run(check, f"{_names(waiting)} is not active yet; is a subnet manager running?")
    return CheckResult.passed(check, f"active ports: {active_rates(ports)}" if ports else "it has no RDMA ports")


def _names(ports: list[Port]) -> str:
    return listed([f"{port.name} ({port.physical or 'unknown'})" for port in ports])
