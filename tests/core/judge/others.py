"""What other controllers say that they are doing to a Node."""

KURED = "weave.works/kured-reboot-in-progress"

_UPGRADES = ("nvidia.com/gpu-driver-upgrade-state", "nvidia.com/ofed-driver-upgrade-state")
_NOT_UPGRADING = (None, "", "upgrade-required", "upgrade-done", "upgrade-failed")
_ANNOTATIONS = {
    ("machineconfiguration.openshift.io/state", "Working"),
    ("machineconfiguration.openshift.io/state", "Rebooting"),
    ("flatcar-linux-update.v1.flatcar-linux.net/reboot-in-progress", "true"),
}
_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "medik8s.io/drain", "medik8s.io/remediation")


def at_work(machine, *, kured_was_waiting):
    """kured annotates every node that waits for its lock, and cordons the one whose turn it is."""
    node = machine.node
    upgrades = [node.labels.get(key) for key in _UPGRADES]
    operands = [value for key, value in node.labels.items() if key.startswith("nvidia.com/gpu.deploy.")]
    return bool(
        node.deleting
        or (KURED in node.annotations and machine.cordoned and (machine.their_cordon or not kured_was_waiting))
        or any(state not in _NOT_UPGRADING for state in upgrades)
        or ("upgrade-failed" not in upgrades and any("paused-for-" in value for value in operands))
        or _ANNOTATIONS & node.annotations.items()
        or any(taint["key"] in _TAINTS for taint in node.taints)
    )


def may_uncordon(machine):
    return KURED in machine.node.annotations or at_work(machine, kured_was_waiting=False)
