"""The JSON Schema of the chart's values. deploy/values.yaml has their defaults and says what they mean."""

import re

from remediator.config.schema import DIALECT, Schema, config_schema
from remediator.controller.kube.roles import Role

_TEXT, _FLAG, _MAP = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_NAME = "[a-z0-9]([a-z0-9.-]*[a-z0-9])?"


def values_schema() -> Schema:
    config = config_schema(snake_case=False)
    definitions = config.pop("definitions")
    # The chart supplies what these would require.
    definitions["OperatorEndpoint"] = _without(definitions["Endpoint"], "required")
    for key in ("prometheus", "alertmanager"):
        config["properties"][key] = {"$ref": "#/definitions/OperatorEndpoint"}
    definitions["WebhookSettings"] = _without(definitions["WebhookSettings"], "required")

    name, optional_name = _matching(_NAME), _matching(f"({_NAME})?")
    texts = {"type": "object", "additionalProperties": {"type": ["string", "null"]}}
    subject = _keys(kind={"enum": ["User", "Group", "ServiceAccount"]}, name=_TEXT, namespace=_TEXT, apiGroup=_TEXT)
    values = _keys(
        image=_keys(
            repository=_matching(r"[^\s@]+"),
            tag=_matching(r"[\w.-]*"),
            digest=_matching("(sha256:[0-9a-f]{64})?"),
            pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
        ),
        imagePullSecrets=_list(name),
        config=_without(config, "$schema", "title", "required") | {"type": "object"},
        compiledRules=_MAP,  # stored values may hold it; nothing reads it
        crds=_keys(install=_FLAG),
        monitoring=_keys(
            namespace=name,
            operator=_FLAG,
            alertmanagerConfig=_FLAG,
            labels=texts,
            scrapeInterval=_matching("([0-9]+[ms])+"),
        ),
        dashboards=_keys(enabled=_FLAG, namespace=optional_name, datasource=_TEXT, labels=texts, annotations=texts),
        dcgmExporter=_keys(version=_matching(r"([0-9]+\.[0-9]+\.[0-9]+)?"), namespace=name),
        webhook=_keys(existingSecret=optional_name, rotation={"type": ["string", "integer"]}),
        tls=_keys(secretName=optional_name),
        people=_keys(**{str(role): _list(subject | {"required": ["kind", "name"]}) for role in Role}),
        rbac=_keys(finishRepairs=_FLAG, jobPolicy={"enum": ["Deny", "Audit"]}, criticalPodsQuota=_FLAG),
        networkPolicy=_keys(**{"enabled": _FLAG, "from": _list(_MAP)}),
        controller=_keys(
            replicas={"type": "integer", "minimum": 0},
            secrets=_list(name),
            env=_list(_MAP),
            volumes=_list(_MAP),
            volumeMounts=_list(_MAP),
            resources=_MAP,
            nodeSelector=texts,
            tolerations=_list(_MAP),
            affinity=_MAP,
            priorityClassName=optional_name,
            podAnnotations=texts,
            podLabels=texts,
        ),
        agent=_keys(enabled=_FLAG, nodeSelector=texts, resources=_MAP),
        # A parent chart sets these two.
        **{"global": _MAP, "enabled": _FLAG},
    )
    # Helm takes a key with nothing after it as an order to delete the default, which would turn a flag off unseen.
    sections = {key: each for key, each in values["properties"].items() if key not in ("config", "compiledRules")}
    values["required"] = [key for key, each in sections.items() if "properties" in each]
    for key in values["required"]:
        sections[key]["required"] = [name for name, each in sections[key]["properties"].items() if _never_empty(each)]
    return {"$schema": DIALECT, **values, "definitions": definitions}


def _never_empty(schema: Schema) -> bool:
    if "pattern" in schema:
        return not re.match(schema["pattern"], "")
    return "enum" in schema or schema["type"] in ("boolean", "integer")


def _keys(**properties: Schema) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _matching(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^{pattern}$"}


def _without(schema: Schema, *keys: str) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}
