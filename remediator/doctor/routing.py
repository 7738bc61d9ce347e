"""Whether our route has taken a fault's alert away from Alertmanager's root receiver."""

import json
import re
from collections.abc import Iterator, Mapping

from remediator.clients.alertmanager import Matcher
from remediator.clients.kubernetes import Json

_MATCHER = re.compile(r'"?([^"=!]+)"?(=~|!~|!=|=)(".*")', re.DOTALL)  # as Alertmanager prints one


def receivers(route: Json, labels: Mapping[str, str], inherited: str = "") -> list[str]:
    own = route.get("receiver") or inherited
    found: list[str] = []
    for child in route.get("routes", ()):
        if all(matcher.matches(labels) for matcher in _matchers(child)):
            found += receivers(child, labels, own)
            if not child.get("continue"):
                break
    return found or [own]


def _matchers(route: Json) -> Iterator[Matcher]:
    for key in ("match", "match_re"):
        for name, value in route.get(key, {}).items():
            yield Matcher(name=name, value=value, is_regex=key == "match_re")
    for text in route.get("matchers", ()):
        if not (parts := _MATCHER.fullmatch(text)):
            raise ValueError(f"not a matcher: {text}")
        yield Matcher(name=parts[1], value=json.loads(parts[3]), is_regex="~" in parts[2], is_equal="!" not in parts[2])
