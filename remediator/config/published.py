"""The policy as the leader publishes it for every viewer: what decides, and nothing that opens a door."""

import json
import re
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from remediator.catalog import CatalogSettings
from remediator.clients.endpoint import Endpoint
from remediator.config.model import Config
from remediator.config.policies import Policies
from remediator.config.written import NO_PROMETHEUS, PLACEHOLDERS
from remediator.core.model.published import Published
from remediator.core.policy.settings import PoolPolicy

# It shares the FleetControl with the slots, under etcd's limit on one value.
LARGEST_POLICY = 256 * 2**10

_FLEET_KEYS = ("nodes", "detectors", "evidence", "retention", "pools")
_POLICY_KEYS = {*PoolPolicy.model_fields, *CatalogSettings.model_fields, *_FLEET_KEYS}
_MAY_HOLD_SECRETS = ("headers", "params", "env")


def policy_keys(config: Config) -> dict[str, Any]:
    return dict(redacted(config.model_dump(mode="json", by_alias=True, exclude_unset=True, include=_POLICY_KEYS)))


def publish(config: Config, namespace: str) -> Published:
    stores = {"prometheus": config.prometheus, "alertmanager": config.alertmanager}
    addresses = {key: {"url": _open_address(store)} for key, store in stores.items() if store}
    text = json.dumps(policy_keys(config) | addresses, separators=(",", ":"))
    return Published(namespace=namespace, mode=config.mode, policy=text if len(text) <= LARGEST_POLICY else None)


def _open_address(store: Endpoint) -> str:
    """`explain` asks a store that needs nothing but its address. A path may be a password too."""
    plain = store.model_fields_set <= {"url", "timeout"} and re.fullmatch(r"(/[a-z-]{1,16})*", urlsplit(store.url).path)
    return store.url if plain else NO_PROMETHEUS


@lru_cache(maxsize=1)
def policies_from(published: Published | None) -> Policies | None:
    """None if there is no policy, or if another version published keys that this one does not know."""
    if published is None or published.policy is None:
        return None
    try:
        return Policies(Config.model_validate(PLACEHOLDERS | json.loads(published.policy)))
    except (ValidationError, ValueError, TypeError):
        return None


def redacted(value: Any) -> Any:
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if not isinstance(value, dict):
        return value
    # Elsewhere these are users' own names, such as the label `env`.
    secret = _MAY_HOLD_SECRETS if value.keys() & {"url", "image"} else ()
    kept = {key: redacted(item) for key, item in value.items() if key not in secret}
    if isinstance(kept.get("url"), str):
        # A webhook's path is often its password.
        address = urlsplit(kept["url"])
        kept["url"] = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    return kept
