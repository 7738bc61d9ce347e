"""Grafana dashboards, with queries for one site's labels and for every exporter generation."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from remediator.catalog import library
from remediator.catalog.catalog import Catalog
from remediator.catalog.dashboard_queries import DashboardQueries
from remediator.catalog.settings import CatalogSettings
from remediator.core.model.values import Settings

Json = dict[str, Any]

_TAG = "gpu-remediator"
_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_COLUMNS = 24
_LAST_VALUE = {"calcs": ["lastNotNull"], "values": False}
_ALL = {"multi": True, "includeAll": True, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
_RED = {"id": "color", "value": {"mode": "fixed", "fixedColor": "red"}}
_DASHED = {"id": "custom.lineStyle", "value": {"fill": "dash", "dash": [10, 10]}}


class _Panel(Settings):
    stat: str = ""
    table: str = ""
    bars: str = ""
    graph: str = ""
    stage: str = ""
    about: str = ""
    queries: dict[str, str] = {}
    gpu: str = ""
    red: dict[str, str] = {}
    unit: str = "none"
    bad: float | None = None
    good: str = "green"
    empty: str = "No data"
    stacked: bool = False
    words: dict[int, str] = {}  # the first is the good one
    otherwise: str = ""
    columns: dict[str, str] = {}


class _Dashboard(Settings):
    title: str
    since: str = Field(alias="from")
    points: int | None = None
    lists: dict[str, str] = {}
    rows: tuple[tuple[_Panel, ...], ...]


def dashboard_files(settings: CatalogSettings | None = None, source: str | None = None) -> dict[str, str]:
    """`source` is the name or UID of the data source that they open on. Without it, Grafana's default one."""
    builder = _Builder(DashboardQueries(Catalog(settings)), source or "default")
    return {
        f"{name}.json": json.dumps(builder.dashboard(name, _Dashboard.model_validate(entry)), indent=2) + "\n"
        for name, entry in library.read("dashboards.yaml").items()
    }


class _Builder:
    def __init__(self, queries: DashboardQueries, source: str) -> None:
        self._queries, self._source = queries, source

    def dashboard(self, name: str, dashboard: _Dashboard) -> Json:
        panels = [{"id": number, **panel} for number, panel in enumerate(self._laid_out(dashboard), start=1)]
        return {
            "uid": f"{_TAG}-{name}",
            "title": dashboard.title,
            "tags": [_TAG],
            "schemaVersion": 39,
            "editable": True,
            "graphTooltip": 1,
            "refresh": "1m",
            "time": {"from": dashboard.since, "to": "now"},
            "links": [_OTHER_DASHBOARDS],
            "templating": {"list": list(self._variables(dashboard))},
            "panels": panels,
        }

    def _variables(self, dashboard: _Dashboard) -> Iterator[Json]:
        # Grafana looks for the value among the UIDs, and then for the text among the names.
        current = {"text": self._source, "value": self._source}
        yield {**_variable("datasource", "datasource", "prometheus"), "label": "Data source", "current": current}
        if dashboard.lists:
            # Grafana would expand variables in this text.
            pools = {key: re.sub(r"[$\[\s]", " ", name) for key, name in self._queries.pools.items()}
            listed = ",".join(f"{name} : {key}".replace(",", "\\,") for key, name in pools.items())
            # Grafana 10 shows the saved options, and later ones parse the query.
            options = [_ALL["current"], *({"text": name, "value": key} for key, name in pools.items())]
            yield {**_variable("pool", "custom", listed), "options": options, **_ALL}
        for label, template in dashboard.lists.items():
            query = f"query_result({self._queries.promql(f'group by ({label}) ({template})')})"
            listing = {"datasource": _SOURCE, "regex": f'/{label}="([^"]+)"/', "refresh": 2, "sort": 1}
            yield {**_variable(label, "query", query), **listing, **({} if label == "node" else _ALL)}
        if "node" in dashboard.lists:
            hosts = self._queries.promql('node_uname_info{nodename="__node"}')
            listing = {"datasource": _SOURCE, "refresh": 2, "hide": 2, "allValue": ""}
            yield {**_variable("host", "query", f"label_values({hosts}, instance)"), **_ALL, **listing}

    def _laid_out(self, dashboard: _Dashboard) -> Iterator[Json]:
        y = 0
        for row in dashboard.rows:
            height = 4 if row[0].stat or row[0].stage else 8
            edges = [_COLUMNS * index // len(row) for index in range(len(row) + 1)]
            for panel, left, right in zip(row, edges, edges[1:], strict=False):
                place = {"x": left, "y": y, "w": right - left, "h": height}
                limit = {"maxDataPoints": dashboard.points} if dashboard.points and panel.graph else {}
                yield {**self._panel(_of_stage(panel) if panel.stage else panel), **limit, "gridPos": place}
            y += height

    def _panel(self, panel: _Panel) -> Json:
        look = _graph if panel.graph else _table if panel.table else _bars if panel.bars else _stat
        form = {"range": bool(panel.graph), "instant": not panel.graph, **({"format": "table"} if panel.table else {})}
        queries = {"GPU {{gpu}}": f"$peak($its_gpu({panel.gpu}))"} if panel.gpu else panel.queries
        named = [(chr(ord("A") + at), *each) for at, each in enumerate(queries.items())]
        red = [(f"Red{at + 1}", *each) for at, each in enumerate(panel.red.items())]
        targets = [
            {"refId": ref, "datasource": _SOURCE, "expr": self._queries.promql(query), "legendFormat": legend} | form
            for ref, legend, query in (red + named if panel.bars else named + red)
        ]
        shown = look(panel)
        shown["fieldConfig"]["overrides"] += [
            _override("byFrameRefID", ref, _RED, *([_DASHED] if panel.graph else [])) for ref, _, _ in red
        ]
        title = panel.graph or panel.table or panel.bars or panel.stat
        return {"title": title, "description": panel.about, "datasource": _SOURCE, "targets": targets, **shown}


_OTHER_DASHBOARDS = {
    "title": "GPU dashboards",
    "type": "dashboards",
    "tags": [_TAG],
    "asDropdown": False,
    "includeVars": True,
    "keepTime": True,
    "targetBlank": False,
    "icon": "dashboard",
    "tooltip": "",
}


def _variable(name: str, kind: str, query: str) -> Json:
    return {"name": name, "label": name.capitalize(), "type": kind, "query": query}


def _override(matcher: str, match: str, *properties: Json) -> Json:
    return {"matcher": {"id": matcher, "options": match}, "properties": list(properties)}


def _of_stage(panel: _Panel) -> _Panel:
    buckets = f'increase(gpu_remediator_repair_stage_seconds_bucket{{stage="{panel.stage}"}}[__range])'
    queries = {
        name: f"histogram_quantile({share}, sum by (le) ({buckets})) >= 0"
        for name, share in (("median", 0.5), ("90%", 0.9))
    }
    return _Panel(stat=f"Time to {panel.stage}", about=panel.about, unit="s", queries=queries)


def _fields(panel: _Panel, **defaults: object) -> Json:
    steps: list[Json] = [{"color": "blue" if panel.bad is None else panel.good, "value": None}]
    if panel.bad is not None:
        steps.append({"color": "red", "value": panel.bad})
    return {
        "defaults": {"unit": panel.unit, "thresholds": {"mode": "absolute", "steps": steps}, **defaults},
        "overrides": [],
    }


def _stat(panel: _Panel) -> Json:
    words = {
        str(value): {"text": word, "color": "red" if index else panel.good}
        for index, (value, word) in enumerate(panel.words.items())
    }
    otherwise = {"from": 0, "to": 1e9, "result": {"text": panel.otherwise, "color": "red"}}
    mappings = [{"type": "value", "options": words}, {"type": "range", "options": otherwise}] if words else []
    if words or panel.bad is not None:
        # Grafana would give no data the colour of the lowest threshold, which is the good one.
        unknown = {"match": "null+nan", "result": {"text": panel.empty, "color": "orange"}}
        mappings.append({"type": "special", "options": unknown})
    named = len(panel.queries) > 1 or any("{{" in legend for legend in panel.queries)
    options = {"reduceOptions": _LAST_VALUE, "graphMode": "none", "textMode": "value_and_name" if named else "value"}
    return {"type": "stat", "options": options, "fieldConfig": _fields(panel, mappings=mappings)}


def _bars(panel: _Panel) -> Json:
    options = {"reduceOptions": _LAST_VALUE, "orientation": "horizontal", "displayMode": "basic"}
    # Grafana leaves the name off a lone bar unless it is set.
    limits = {"min": 0, "displayName": "${__series.name}", **({"max": 1} if panel.unit == "percentunit" else {})}
    return {"type": "bargauge", "options": options, "fieldConfig": _fields(panel, **limits)}


def _graph(panel: _Panel) -> Json:
    stacking = {"stacking": {"mode": "normal"}, "fillOpacity": 40, "lineInterpolation": "stepAfter"}
    custom = {"showPoints": "auto", "axisSoftMin": 0, **(stacking if panel.stacked else {})}
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    fields = _fields(panel, custom=custom, color={"mode": "palette-classic"})
    # $__rate_interval is a step and a scrape, so it then holds an evaluation of the slowest rules that we support.
    return {"type": "timeseries", "interval": "1m", "options": options, "fieldConfig": fields}


def _table(panel: _Panel) -> Json:
    arrangement = {
        "excludeByName": {"Time": True, "Value": True},
        "indexByName": {label: index for index, label in enumerate(panel.columns)},
        "renameByName": panel.columns,
    }
    url = f"/d/{_TAG}-node?var-node=${{__value.text:percentencode}}&${{datasource:queryparam}}&${{__url_time_range}}"
    link = {"id": "links", "value": [{"title": "This node's GPUs", "url": url}]}
    return {
        "type": "table",
        "options": {"showHeader": True},
        "transformations": [{"id": "organize", "options": arrangement}],
        "fieldConfig": {
            "defaults": {"noValue": "No rows, or no data"},
            # An empty cell would say that too.
            "overrides": [
                _override("byType", "string", {"id": "noValue", "value": "-"}),
                _override("byName", "Node", link),
            ],
        },
    }
