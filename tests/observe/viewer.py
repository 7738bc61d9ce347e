"""What Grafana would show of a dashboard, from its JSON and Prometheus' answers. It knows nothing of the builder."""

import math
import re
import time
from dataclasses import dataclass

import aiohttp


@dataclass(frozen=True)
class Shown:
    """A stat's figure, a bar, a table's row, a graph's line, or the words that stand for none of these."""

    name: str
    text: str
    colour: str | None = None  # None where it is from a palette, and so says nothing
    values: tuple[float, ...] = ()


def offered(variable):
    """A custom variable's values, by their text."""
    entries = (it.replace("\\,", ",") for it in re.findall(r"(?:\\,|[^,])+", variable["query"]))
    return {match[1].strip(): match[2].strip() for match in (re.fullmatch(r"(.+)\s:\s(.+)", it) for it in entries)}


def displayed(config, value):
    """The text and the colour. The first mapping that matches beats the thresholds."""
    missing = value is None or math.isnan(value)
    steps = config["thresholds"]["steps"]
    reached = [step for step in steps[1:] if not missing and value >= step["value"]]
    result = {"text": config.get("noValue", "No data") if value is None else f"{value:g}"}
    result["color"] = config.get("color", {}).get("fixedColor") or [steps[0], *reached][-1]["color"]
    for mapping in reversed(config.get("mappings", [])):
        kind, options = mapping["type"], mapping["options"]
        if missing:
            if kind == "special" and ("null" if value is None else "nan") in options["match"]:
                result |= options["result"]
        elif kind == "range" and options["from"] <= value <= options["to"]:
            result |= options["result"]
        elif kind == "value":
            result |= options.get(f"{value:g}", {})
    return result["text"], result["color"]


def _config(panel, target):
    config = dict(panel["fieldConfig"]["defaults"])
    for override in panel["fieldConfig"]["overrides"]:
        if override["matcher"] == {"id": "byFrameRefID", "options": target["refId"]}:
            config |= {it["id"]: it["value"] for it in override["properties"]}
    return config


def _shown(panel, target, series):
    labels, config = series["metric"], _config(panel, target)
    if panel["type"] == "table":
        columns = panel["transformations"][0]["options"]["renameByName"]
        return Shown("", " ".join(labels.get(label, "-") for label in columns))
    name = re.sub(r"\{\{(\w+)}}", lambda it: labels.get(it[1], ""), target["legendFormat"]).strip()
    values = tuple(float(value) for _, value in series.get("values") or [series["value"]])
    if panel["type"] == "timeseries":
        return Shown(name, f"{values[-1]:g}", config["color"].get("fixedColor"), values)
    return Shown(name, *displayed(config, values[-1]), values)


def nothing(panel):
    config = panel["fieldConfig"]["defaults"]
    if panel["type"] in ("table", "timeseries"):
        return Shown("", config.get("noValue", "No data"))
    return Shown("", *displayed(config, None))


class Viewer:
    """Graphs have three steps, the last at `at` or now. A choice is the text of an option, or a list of them."""

    def __init__(self, url, dashboard, *, at=None, step=1, **choices):
        self._url, self._at, self._step, self._choices = url, at, step, choices
        self.panels = {panel["title"]: panel for panel in dashboard["panels"]}
        self._variables = {variable["name"]: variable for variable in dashboard["templating"]["list"]}

    async def options(self, name):
        variable = self._variables[name]
        if variable["type"] == "custom":
            return list(offered(variable))
        if match := re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]):
            return sorted({it["metric"][match[2]] for it in await self._ask(f"last_over_time({match[1]}[1h])")})
        found = await self._ask(re.fullmatch(r"query_result\((.+)\)", variable["query"])[1])
        texts = (",".join(f'{label}="{value}"' for label, value in it["metric"].items()) for it in found)
        return sorted(match[1] for text in texts if (match := re.search(variable["regex"].strip("/"), text)))

    async def answers(self, title):
        """For each of the panel's queries, what it draws."""
        panel = self.panels[title]
        return [
            [_shown(panel, target, series) for series in await self._ask(target["expr"], target["range"])]
            for target in panel["targets"]
        ]

    async def panel(self, title):
        return [one for answer in await self.answers(title) for one in answer] or [nothing(self.panels[title])]

    async def says(self, title):
        return [(one.text, one.colour) for one in await self.panel(title)]

    async def lines(self, title):
        """The last value of each line or bar."""
        return {one.name: one.values[-1] for one in await self.panel(title) if one.values}

    async def everything(self):
        return {title: await self.panel(title) for title in self.panels}

    async def _value(self, name):
        variable, choice = self._variables[name], self._choices.get(name)
        if not variable.get("multi"):
            return choice or ""
        if choice is None:
            assert variable["current"]["value"] == "$__all"
            if variable["allValue"]:
                return variable["allValue"]
            choice = await self.options(name)
        texts = [choice] if isinstance(choice, str) else choice
        values = [offered(variable)[text] for text in texts] if variable["type"] == "custom" else texts
        escaped = [re.sub(r"[$^*{}\[\]'+?.()|]", r"\\\\\g<0>", it.replace("\\", "\\" * 4)) for it in values]
        return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"

    async def _ask(self, query, is_range=False):
        values = {"__range": "3600s", "__rate_interval": f"{max(self._step, 60) + 15}s"}
        values |= {name: await self._value(name) for name in self._variables if f"${{{name}}}" in query}
        query = re.sub(r"\$(?:(\w+)|\{(\w+)})", lambda it: values.get(it[1] or it[2], it[0]), query)
        end = self._at or time.time()
        span = {"start": end - 2 * self._step, "end": end, "step": self._step} if is_range else {"time": end}
        url = f"{self._url}/api/v1/{'query_range' if is_range else 'query'}"
        async with aiohttp.request("POST", url, data={"query": query, **span}) as reply:
            assert reply.ok, f"{await reply.text()}\n{query}"
            return (await reply.json())["data"]["result"]
