"""The controller's config in the lab: the user's settings, laid over the lab's addresses and quick timings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError, model_validator

from remediator.catalog import Catalog
from remediator.config import Config, ConfigError
from remediator.config.written import PLACEHOLDERS, read_written
from remediator.core.model.faults import WITHDRAWN_FAULT
from remediator.lab.errors import BadRequest

Overlay = Mapping[str, Any]

QUICK: Overlay = {
    "mode": "enforce",
    "evidence": {"interval": "1s"},
    "limits": {"settle": "3s", "cooldown": "0s"},
    "validation": {"observe": "6s"},
    # Each costs a process for every repair. `lab up` and the demo turn them on.
    "diagnostics": {"enabled": False},
    "checks": {"enabled": False},
}


def impatient(sustained: str) -> Overlay:
    """Tunes the catalog so that a fault that must last for minutes alerts after `sustained`."""
    waits = {name: {"for": sustained} for name, fault in Catalog().faults.items() if fault.sustained}
    del waits[WITHDRAWN_FAULT]  # most Xids bring it along, and it is meant to come well after their own repair
    windows = {"telemetry-frozen": "window", "nvlink-down": "settle", "nvswitch-fatal": "settle"}
    return {"faults": merged(waits, {name: {"parameters": {key: sustained}} for name, key in windows.items()})}


def defaults(prometheus: str, alertmanager: str, token_file: Path) -> Overlay:
    addresses = {
        "prometheus": {"url": prometheus},
        "alertmanager": {"url": alertmanager},
        "webhook": {"tokenFile": str(token_file)},
    }
    return {**QUICK, **addresses}


def merged(base: Overlay, overlay: Overlay) -> dict[str, Any]:
    result = dict(base)
    for key, value in overlay.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def validated(settings: Overlay) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise BadRequest(f"the lab's config is wrong: {'; '.join(causes)}") from error


def read_overlay(path: Path) -> Overlay:
    """Checked as the whole config that it will become, so that a mistake is reported at its line in this file."""
    read: dict[str, Any] = {}

    class Overlaid(Config):
        @model_validator(mode="before")
        @classmethod
        def _lay_over_defaults(cls, overlay: Any) -> Any:
            if not isinstance(overlay, Mapping):
                return overlay
            read.update({key: value for key, value in overlay.items() if value != PLACEHOLDERS.get(key, ())})
            return merged(defaults("http://prometheus.invalid", "http://alertmanager.invalid", path), overlay)

    try:
        read_written(path, Overlaid)
    except ConfigError as error:
        raise BadRequest(str(error)) from error
    return read
