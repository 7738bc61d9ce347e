"""Finds the config, and runs the checks. One that cannot run never stops the others."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from remediator.clients.kubernetes import Forbidden, Kube, KubeError
from remediator.clients.prometheus import PrometheusError
from remediator.config import Config, ConfigError, load_config
from remediator.config.policies import Policies
from remediator.doctor import (
    controller,
    delivery,
    exporters,
    faults,
    installation,
    jobs,
    missing_fields,
    pools,
    rules,
    targets,
)
from remediator.doctor.reach import MOUNTED_CONFIG, OutOfReach, in_controllers_pod
from remediator.doctor.report import Finding, Report, ok, problem, skipped
from remediator.doctor.site import NeedsPrometheus, Options, Site
from remediator.install.manifests import NAME

CONFIG_KEY = "config.yaml"

Check = Callable[[Site], AsyncIterator[Finding]]

# First the user's own mistakes, and then the rest in the order in which they depend on each other.
CHECKS: dict[str, Check] = {
    "faults": faults.faults,
    "overrides": faults.overrides,
    "crds": installation.crds,
    "permissions": installation.permissions,
    "prometheus": controller.prometheus,
    "controller": controller.controller,
    "clocks": controller.clocks,
    "targets": targets.targets,
    "series": exporters.series,
    "exporter": exporters.generation,
    "fields": missing_fields.fields,
    "rules": rules.rules,
    "alerts": delivery.alerts,
    "pools": pools.pools,
    "limits": pools.limits,
    "budgets": pools.budgets,
    "jobs": jobs.jobs,
}


async def examine(kube: Kube, file: Path | None, options: Options, only: Collection[str] = ()) -> Report:
    await kube.get("/version")  # Without the cluster there is nothing to report.
    if file is None and in_controllers_pod():
        file = MOUNTED_CONFIG
    try:
        source, config = (str(file), load_config(file)) if file else await _stored_config(kube, options.namespace)
    except ConfigError as error:
        fix = "Correct it." if file else "Correct that, or give --namespace or --config."
        return Report(findings=(problem(str(error), fix).replace(check="config"),))
    async with AsyncExitStack() as stack:
        site = Site(kube, Policies(config), replace(options, has_files=file is not None), stack)
        chosen = {name: check for name, check in CHECKS.items() if name in only or not only}
        if chosen.keys() & {"rules", "alerts"}:
            _ = site.rule_groups  # before any request: on a slow machine, compiling would use up its timeout
        results = await asyncio.gather(*(_run(site, check) for check in chosen.values()))
    findings = [one.replace(check=name) for name, found in zip(chosen, results, strict=True) for one in found]
    return Report(findings=(ok(f"{source} is valid; the mode is {config.mode}.").replace(check="config"), *findings))


async def _stored_config(kube: Kube, namespace: str) -> tuple[str, Config]:
    try:
        maps = [raw async for raw in kube.list(f"/api/v1/namespaces/{namespace}/configmaps")]
    except Forbidden as error:
        raise ConfigError(f"The config cannot be read: {error}.") from None
    for raw in maps:
        name, labels = raw["metadata"]["name"], raw["metadata"].get("labels", {})
        if NAME in (name, labels.get("app.kubernetes.io/name")) and CONFIG_KEY in raw.get("data", {}):
            source = f"The ConfigMap {namespace}/{name}"
            return source, _parsed(raw["data"][CONFIG_KEY], source)
    raise ConfigError(f"The namespace {namespace} has no ConfigMap of ours with the key {CONFIG_KEY}.")


def _parsed(text: str, source: str) -> Config:
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, CONFIG_KEY)).write_text(text, encoding="utf-8")
        try:
            return load_config(path)
        except ConfigError as error:
            raise ConfigError(str(error).replace(f"{path}:", f"{source}, line ")) from None


async def _run(site: Site, check: Check) -> list[Finding]:
    findings: list[Finding] = []
    try:
        async for finding in check(site):
            findings.append(finding)  # noqa: PERF401 - what was found before a failure is kept
    except NeedsPrometheus:
        findings.append(skipped("Needs Prometheus."))
    except OutOfReach as error:
        fix = f"Run it in the pod: `kubectl -n {site.options.namespace} exec deploy/{NAME} -- remediator doctor`."
        first = check in (controller.prometheus, delivery.alerts)
        findings.append(skipped(f"Not from here: {error}.", fix) if first else skipped("Needs Prometheus."))
    except Forbidden as error:
        findings.append(skipped(f"Not with your permissions: {error}.", "Run this as a cluster administrator."))
    except (KubeError, PrometheusError) as error:
        findings.append(
            problem(f"The check failed: {error}.", "Run it again; if it was slow, raise `prometheus.timeout`.")
        )
    return findings or [skipped("There is nothing to check yet.")]
