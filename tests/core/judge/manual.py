"""What the manual says that a config means. It is read as the operator wrote it, with the documented defaults."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

OURS = "gpu-remediator.io/"
RUNGS = (
    "none",
    "notify",
    "restart-workload",
    "restart-plugin",
    "reset-gpu",
    "reboot",
    "reprovision",
    "replace",
    "quarantine",
)
RESTART, PLUGIN, RESET, REBOOT, *_, QUARANTINE = RUNGS[2:]

_CONSENTS = ("ignore", "notify", "approve", "auto")
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DEFAULTS = {
    "mode": "shadow",
    "consent.default": "approve",
    "consent.actions.reprovision": "approve",
    "consent.actions.replace": "approve",
    "consent.remindAfter": "1h",
    "idle.wait": True,
    "idle.deadline": "12h",
    "idle.onDeadline": "ask",
    "drain.unmanaged": "ask",
    "drain.emptyDir": "evict",
    "drain.deadPodsPastBudget": "approve",
    "drain.unreachable.then": "ask",
    "limits.maxUnavailable": "10%",
    "limits.maxParked": "5%",
    "limits.maxAttempts": 4,
    "limits.breaker.enabled": True,
    "limits.breaker.threshold": "20%",
    "limits.breaker.minNodes": 3,
    "limits.breaker.window": "10m",
    "validation.observe": "1m",
    "reset.enabled": True,
}
_UNATTENDED = {"consent.default": "auto", "drain.deadPodsPastBudget": "auto", "drain.unreachable.then": "proceed"}
_PRESETS = {
    "nvsentinel": {
        "nvsentinel-memory": {"type": "GpuMemWatch"},
        "nvsentinel-nvlink": {"type": "GpuNvlinkWatch"},
        "nvsentinel-pcie": {"type": "GpuPcieWatch"},
        "nvsentinel-thermal": {"type": "GpuThermalWatch"},
        "nvsentinel-xid": {"type": "SysLogsXIDError"},
        "nvsentinel-sxid": {"type": "SysLogsSXIDError"},
        "nvsentinel-gpu-lost": {"type": "SysLogsGPUFallenOff"},
    },
    "node-problem-detector": {
        "npd-kernel-deadlock": {"type": "KernelDeadlock"},
        "npd-readonly-filesystem": {"type": "ReadonlyFilesystem"},
        "npd-xfs-shutdown": {"type": "XfsShutdown"},
        "npd-hardware-error": {"type": "CperHardwareErrorFatal"},
        "npd-kubelet-restarts": {"type": "FrequentKubeletRestart"},
    },
    "eks": {
        "eks-gpu": {"type": "AcceleratedHardwareReady", "status": "False", "reason": "Nvidia.*"},
        "eks-kernel": {"type": "KernelReady", "status": "False"},
        "eks-networking": {"type": "NetworkingReady", "status": "False"},
        "eks-storage": {"type": "StorageReady", "status": "False"},
    },
}

weight = RUNGS.index


def takes_node_out(action):
    return weight(action) >= weight(PLUGIN)


def duration(text):
    parts = re.findall(r"([\d.]+) ?(ms|[wdhms])", str(text))
    return timedelta(seconds=sum(float(number) * _SECONDS[unit] for number, unit in parts))


def share(text, total):
    if not str(text).endswith("%"):
        return int(text)
    percent = float(text[:-1])
    return max(1, int(total * percent / 100)) if percent else 0


def selects(selector, labels):
    if isinstance(selector, dict):
        return selector.get("matchLabels", selector).items() <= labels.items()
    for term in re.split(r",(?![^(]*\))", selector):
        key, *values = re.findall(r"[\w./-]+", re.sub(r"\s(not)?in\s", " ", term))
        found = key in labels and (not values or labels[key] in values)
        if found == ("!" in term or " notin " in term):
            return False
    return True


def pool_of(config, labels):
    return next((pool for pool in config.get("pools", ()) if selects(pool["selector"], labels)), {})


def _flat(settings, prefix=""):
    for key, value in settings.items():
        if isinstance(value, dict) and key != "selector":
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class Rules:
    """The settings for a node with these labels, or else the fleet's, by their dotted names."""

    def __init__(self, config, labels=None):
        fleet, pool = dict(_flat(config)), dict(_flat(pool_of(config, labels) if labels is not None else {}))
        fleet = (_UNATTENDED if pool.get("unattended", fleet.get("unattended")) else {}) | fleet
        if own := pool.get("consent.default"):
            looser = _CONSENTS[_CONSENTS.index(own) + 1 :]
            by_fault = ("consent.faults.", "consent.xids.")
            fleet = {key: value for key, value in fleet.items() if not (key.startswith(by_fault) and value in looser)}
        for code in [key.rpartition("-")[2] for key in pool if key.startswith("consent.faults.xid-")]:
            if theirs := fleet.get(f"consent.xids.{code}"):
                fleet[f"consent.xids.{code}"] = min(theirs, pool[f"consent.faults.xid-{code}"], key=_CONSENTS.index)
        self._values = _DEFAULTS | fleet | pool

    def __getitem__(self, key):
        return self._values.get(key)

    def time(self, key):
        return duration(self[key])

    def written_consent(self, fault):
        code = fault.split("-")[1] if fault.startswith("xid-") else None
        return self[f"consent.xids.{code}"] or self[f"consent.faults.{fault}"]

    def consent(self, fault):
        return self.written_consent(fault) or self["consent.default"]

    def needs_no_person(self, action):
        return self[f"consent.actions.{action}"] in (None, "auto")

    def protects(self, pod):
        return any(
            match.get("namespace", pod.namespace) == pod.namespace and selects(match.get("selector", {}), pod.labels)
            for match in self["idle.neverEvict"] or ()
        )

    def allows_disruption_at(self, now):
        windows, freezes = self["maintenance.windows"], self["maintenance.freezes"] or ()
        frozen = any(_moment(freeze, "from") <= now < _moment(freeze, "to") for freeze in freezes)
        return not frozen and (not windows or any(_is_open(window, now) for window in windows))

    def signals(self, node, now):
        """The names of the faults that a request label or another detector reports on this Node."""
        presets = (_PRESETS[name].items() for name in self["detectors.presets"] or ())
        rules = {name: {"condition": condition} for preset in presets for name, condition in preset}
        rules |= {rule["name"]: rule for rule in self["detectors.rules"] or ()}
        asked = node.labels.get(f"{OURS}request")
        requests = [f"label-{asked}"] if asked in RUNGS and takes_node_out(asked) else []
        return requests + [f"detector-{name}" for name, rule in rules.items() if _detects(rule, node, now)]


def _moment(freeze, end):
    written = datetime.fromisoformat(freeze[end])
    return written if written.tzinfo else written.replace(tzinfo=ZoneInfo(freeze.get("timeZone", "UTC")))


def _is_open(window, now):
    local = now.astimezone(ZoneInfo(window.get("timeZone", "UTC")))
    opens, closes, time = window["from"].zfill(5), window["to"].zfill(5), f"{local:%H:%M}"

    def listed(day):
        return "days" not in window or f"{day:%a}" in [name[:3].title() for name in window["days"]]

    if opens < closes:
        return listed(local) and opens <= time < closes
    return (listed(local) and opens <= time) or (listed(local - timedelta(days=1)) and time < closes)


def _detects(rule, node, now):
    if "label" in rule:
        return selects(rule["label"], node.labels)
    if "taint" in rule:
        return any(taint["key"] == rule["taint"] for taint in node.taints)
    wanted = rule["condition"]
    found = node.conditions.get(wanted["type"])
    if found is None or found.status != str(wanted.get("status", True)):
        return False
    lasted = "for" not in rule or (found.since and found.since + duration(rule["for"]) <= now)
    return lasted and re.fullmatch(wanted.get("reason", ".*"), found.reason)
