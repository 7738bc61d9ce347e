"""The policies that a comparison includes."""

from collections.abc import Iterable

from remediator.analysis.inputs import config_from
from remediator.catalog import Catalog
from remediator.config import Config

DEFAULT = "default"


def presets(faults: Iterable[str]) -> dict[str, Config]:
    """`faults` are those that may occur, so that `always-reboot` can name them."""
    shipped = Catalog()
    rebooted = {"ladder": ["reboot", "quarantine"], "alwaysAsk": False}
    always_reboot = {
        "consent": {"default": "auto"},
        "idle": {"wait": False},
        "limits": {"maxUnavailable": "100%", "settle": "0", "cooldown": "0", "breaker": {"enabled": False}},
        "escalation": {"window": "0", "offenderWindow": "0"},
        "checks": {"enabled": False},
        "faults": {fault: rebooted for fault in faults if shipped.entry(fault)},
    }
    return {
        "by-hand": config_from({"consent": {"default": "notify"}}),
        "always-reboot": config_from(always_reboot),
        DEFAULT: config_from({}),
        "default-auto": config_from({"consent": {"default": "auto"}}),
        "unattended": config_from({"unattended": True}),
    }
