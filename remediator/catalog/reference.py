"""The catalog for people: the facts of one entry."""

from remediator.catalog.catalog import Catalog
from remediator.catalog.entries import alert_name
from remediator.catalog.fault import Fault, Override, Tuning
from remediator.catalog.ranges import ranges_of
from remediator.catalog.rules import severity
from remediator.core.model.values import format_duration


def ladder_text(tuning: Tuning) -> str:
    return ", ".join(tuning.ladder)


def facts(name: str, fault: Fault, catalog: Catalog) -> dict[str, str]:
    notes = {
        "the work on it is already lost": fault.kills_work,
        "only a person may approve": fault.always_ask,
        "a companion: beside an Xid that has its own consent, it needs none": fault.companion,
        "makes the node less preferred": fault.avoid,
    }
    level = severity(fault)
    held = f" after {format_duration(fault.sustained)}" if fault.sustained else ""
    stated = {
        "Alert": f"{alert_name(name, catalog.faults)}, {level}{held}" if level else "none",
        "Enabled": "" if fault.enabled else "false",
        "Kind": f"{fault.kind}, {fault.scope} scope",
        "Ladder": ladder_text(fault),
        "Parameters": ", ".join(f"{key}: {value}" for key, value in fault.parameters.items()),
        "Ranges": "; ".join(f"{key}: {allowed}" for key, allowed in ranges_of(name).items()),
        "Notes": "; ".join(note for note, holds in notes.items() if holds),
        "Overrides": "; ".join(map(_override_text, fault.overrides)),
    }
    return {key: value for key, value in stated.items() if value}


def _override_text(override: Override) -> str:
    stated = override.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return ", ".join(f"{key} {value}" for key, value in stated.items() if value not in (None, {}))
