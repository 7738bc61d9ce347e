"""One request from one person, and the state that the pages share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from aiohttp import web
from markupsafe import Markup
from pydantic import BaseModel, ValidationError

from remediator.web.auth import Identity
from remediator.web.console.charts import Plotter
from remediator.web.console.sessions import Sessions
from remediator.web.console.standings import Lookout
from remediator.web.problems import invalid
from remediator.web.service import Service

M = TypeVar("M", bound=BaseModel)


@dataclass(slots=True)
class Console:
    service: Service
    sessions: Sessions
    plotter: Plotter = field(default_factory=Plotter)
    lookout: Lookout = field(default_factory=Lookout)
    whole_map: tuple[int, Markup] | None = None  # for one generation of the fleet


@dataclass(frozen=True, slots=True)
class Visit:
    console: Console
    request: web.Request
    who: Identity
    form: Mapping[str, str]

    @property
    def service(self) -> Service:
        return self.console.service

    @property
    def name(self) -> str:
        return self.request.match_info["name"]

    def query(self, name: str) -> str:
        return self.request.query.get(name, "").strip()[:253]

    def order(self, model: type[M], **more: object) -> M:
        """The form's fields that the model has. One that is left empty counts as absent."""
        given = {name: value for name, value in self.form.items() if value and name in model.model_fields}
        try:
            return model.model_validate(given | more)
        except ValidationError as error:
            raise invalid(error) from None


@dataclass(frozen=True, slots=True)
class Page:
    template: str
    values: Mapping[str, object]
