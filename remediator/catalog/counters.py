"""dcgm-exporter's counters file for each generation. One unknown name stops the exporter, so none fits all."""

import re

from remediator.catalog import library

GENERATIONS = {
    "3.4.0": "3.4.0 to the last 3.x",
    "4.0.1": "4.0.1 to 4.7.1",
    "4.8.0": "4.8.0 to 4.8.2",
    "4.8.3": "4.8.3 and 4.8.4",
    "4.9.0": "4.9.0 and later",
}
_RENAMING = "4.9.0"


def counters_csv(generation: str) -> str:
    lines = [
        f"# For dcgm-exporter {GENERATIONS[generation]} (the second half of the image's tag). Generated.",
        "# It replaces the exporter's default file. On another version an unknown name may stop the exporter.",
    ]
    version = _version(generation)
    for row in library.read("counters.yaml"):
        if _version(row.get("since", "0")) <= version < _version(row.get("before", "99")):
            name = _latest_name(row) if version >= _version(_RENAMING) else row["name"]
            lines.append(f"{name}, {row['type']}, {row['help']}")
    return "\n".join(lines) + "\n"


def _latest_name(row: dict[str, str]) -> str:
    spelling = library.spellings().get(row["name"], [row.get("renamed", row["name"])])[0]
    return re.split(r"\s", spelling)[0]


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))
