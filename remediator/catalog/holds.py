"""Why a fault is held back, for people."""

from remediator.catalog.fault import Fault

_MEANINGS = {
    "$nodes_of(rack, rack-hot)": "the node's whole rack runs hot or short of power (rack-hot)",
    "$nodes_of(domain, fabric-domain-down)": "the fabric of its whole NVLink domain is down (fabric-domain-down)",
    "$failed_gpus": "a GPU nearby has a fatal Xid",
    "$just_booted": "the node has just booted",
    "$ports_settling": "the node has just booted",
}


def why_held(fault: Fault) -> str:
    meanings = [meaning for macro, meaning in _MEANINGS.items() if macro in fault.held_back]
    return ", or ".join(meanings) or "its `heldBack` query names the node"
