"""Every key of the config file."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from remediator.catalog import Catalog, CatalogSettings, parse_xid
from remediator.catalog.overrides import PoolName
from remediator.catalog.settings import refused_at
from remediator.catalog.template import unknown
from remediator.clients.endpoint import Endpoint
from remediator.clients.receivers import NotificationSettings
from remediator.config.api import ApiSettings
from remediator.config.providers import Providers
from remediator.core.evidence import external
from remediator.core.model.cluster import RACK_LABEL
from remediator.core.model.faults import Source
from remediator.core.model.record import Consent
from remediator.core.model.values import Duration, LabelSelector, Settings
from remediator.core.policy.check_faults import fault_of
from remediator.core.policy.detectors import DetectorSettings
from remediator.core.policy.settings import ConsentSettings, EvidenceSettings, PoolPolicy


class WebhookSettings(Settings):
    token_file: Path


class NodeSettings(Settings):
    selector: LabelSelector | None = None
    rack_label: str = Field(RACK_LABEL, min_length=1)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.selector is None and "rack_label" not in self.model_fields_set:
            raise ValueError("has an empty selector; name at least one label, or leave `nodes` out")
        return self


class KubernetesSettings(Settings):
    requests_per_second: float | None = Field(None, ge=5, allow_inf_nan=False)


class RetentionSettings(Settings):
    ended: Duration = timedelta(days=400)
    dismissed: Duration = timedelta(days=30)
    max_records: PositiveInt = 10_000


class WrittenConsent(ConsentSettings):
    """Consent, with Xids spelt as people spell them."""

    xids: dict[Annotated[int, BeforeValidator(parse_xid)], Consent] = {}

    @field_validator("xids", mode="before")
    @classmethod
    def _each_xid_once(cls, xids: object) -> object:
        if isinstance(xids, Mapping):
            seen: dict[int, object] = {}
            for key in xids:
                with refused_at(str(key)):
                    if (first := seen.setdefault(parse_xid(key), key)) is not key:
                        raise ValueError(f"is the same Xid as {first!r}")
        return xids


class Pool(PoolName, PoolPolicy, extra="forbid"):
    consent: WrittenConsent = WrittenConsent()


class Config(PoolPolicy, CatalogSettings):
    prometheus: Endpoint
    alertmanager: Endpoint | None = None
    webhook: WebhookSettings
    kubernetes: KubernetesSettings = KubernetesSettings()
    nodes: NodeSettings = NodeSettings.model_construct()
    detectors: DetectorSettings = DetectorSettings()
    api: ApiSettings = ApiSettings()
    consent: WrittenConsent = WrittenConsent()
    evidence: EvidenceSettings = EvidenceSettings()
    notifications: NotificationSettings = NotificationSettings()
    retention: RetentionSettings = RetentionSettings()
    providers: Providers = ()
    pools: tuple[Pool, ...] = Field((), max_length=100)

    @property
    def rack_label(self) -> str:
        return self.nodes.rack_label if "rack_label" in self.nodes.model_fields_set else self.telemetry.rack_label

    @property
    def enforces_anywhere(self) -> bool:
        return any(each.mode == "enforce" for each in (self, *self.pools))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        catalog = Catalog(self)
        others = [name for name, it in external.remedies(self.detectors).items() if it.source is not Source.REQUEST]
        defined = (self.checks, *(pool.checks for pool in self.pools))
        others += [fault_of(check) for checks in defined for check in checks.check_names]
        with refused_at("checks"):
            self.checks.refuse_undefined()
        with refused_at("consent", "faults"):
            _check_faults(self.consent, catalog, others)
        for index, pool in enumerate(self.pools):
            with refused_at("pools", index, "consent", "faults"):
                _check_faults(pool.consent, catalog, others)
            with refused_at("pools", index, "checks"):
                pool.checks.refuse_undefined(self.checks.check_names)
            with refused_at("pools", index, "name"):
                if any(earlier.name == pool.name for earlier in self.pools[:index]):
                    raise ValueError(f"there is already a pool named {pool.name}")
        return self


def _check_faults(consent: ConsentSettings, catalog: Catalog, others: list[str]) -> None:
    for fault in consent.faults:
        with refused_at(fault):
            if catalog.remedy(fault) is None and fault not in others:
                raise ValueError(unknown("fault", fault, [*catalog.names(), *others]))
