"""The OpenAPI document, from the routes and their models."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from remediator.oncall.requests import OBJECT_NAME
from remediator.web.api.routing import PREFIX, Route
from remediator.web.problems import PROBLEM_JSON, ProblemBody

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_MODE: JsonSchemaMode = "validation"


def document(routes: Sequence[Route]) -> Schema:
    models: list[type[BaseModel]] = [
        model for route in routes for model in (route.body, route.returns) if isinstance(model, type)
    ]
    models.append(ProblemBody)
    queries = [route.query for route in routes if route.query]
    _, shared = models_json_schema([(model, _MODE) for model in [*models, *queries]], ref_template=_REFERENCE)
    schemas = shared["$defs"]
    filters = {query: schemas.pop(query.__name__) for query in set(queries)}
    paths: Schema = {}
    for route in routes:
        operation = _operation(route, filters[route.query] if route.query else {})
        paths.setdefault(PREFIX + route.path, {})[route.method.lower()] = operation
    token = {"type": "http", "scheme": "bearer", "description": "Any token that the cluster's API server accepts."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "gpu-remediator", "version": PREFIX.rpartition("/")[2]},
        "security": [{"kubernetes": []}],
        "paths": paths,
        "components": {"securitySchemes": {"kubernetes": token}, "schemas": schemas},
    }


def _operation(route: Route, query: Schema) -> Schema:
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string", "pattern": f"^{OBJECT_NAME}$"}}
    parameters = [name] * ("{name}" in route.path)
    parameters += [_parameter(key, schema) for key, schema in query.get("properties", {}).items()]
    content = {route.returns: {}} if isinstance(route.returns, str) else _content("application/json", route.returns)
    operation: Schema = {
        "operationId": route.id,
        "summary": route.summary,
        "description": f"Needs the role {route.need.role}, or else access to {route.need.verb} {route.need.resource}.",
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", "content": content},
            "default": {"description": "Refused.", "content": _content(PROBLEM_JSON, ProblemBody)},
        },
    }
    if route.body:
        required = any(field.is_required() for field in route.body.model_fields.values())
        operation["requestBody"] = {"required": required, "content": _content("application/json", route.body)}
    return operation


def _parameter(name: str, schema: Schema) -> Schema:
    """A query has no null: a parameter is simply left out."""
    inner = schema["anyOf"][0] if "anyOf" in schema else {k: v for k, v in schema.items() if k != "description"}
    return {"name": name, "in": "query", "description": schema["description"], "schema": inner}


def _content(media_type: str, model: type[BaseModel]) -> Schema:
    return {media_type: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}}
