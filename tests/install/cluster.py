"""Helm and the chart's account against a real API server."""

import json
from contextlib import asynccontextmanager

from remediator.clients.kubernetes import Forbidden, connect
from remediator.lab.credentials import write_kubeconfig
from remediator.lab.objects import collection_path
from remediator.lab.programs import find_programs
from tests.e2e.support import run
from tests.install.chart import NAME, chart, helm_environment

_OPERATOR_KINDS = {"PrometheusRule": "v1", "ServiceMonitor": "v1", "PodMonitor": "v1", "AlertmanagerConfig": "v1alpha1"}


def operator_crds():
    """Stand-ins that take any content."""
    for kind, version in _OPERATOR_KINDS.items():
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        yield {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }


async def helm(plane, *arguments, values=None):
    if values is not None:
        (file := plane.directory / "values.json").write_text(json.dumps(values))
        arguments = (*arguments, NAME, chart(), "--values", file)
    command = (find_programs("helm")["helm"], *arguments, "--namespace", NAME, "--kubeconfig", plane.kubeconfig)
    ran = await run(*command, env=helm_environment())
    assert ran.code == 0, ran.err
    return ran.out


async def kubeconfig_of(plane, namespace, account):
    token = await plane.service_account_token(namespace, account)
    return write_kubeconfig(plane.directory / f"{account}.kubeconfig", plane.url, plane.ca_file, token)


@asynccontextmanager
async def acting_as(plane, namespace, account):
    async with connect(await kubeconfig_of(plane, namespace, account)) as kube:
        yield kube


async def refusal(request):
    """Why the API server forbade it, or None."""
    try:
        await request
    except Forbidden as error:
        return str(error)
    return None


async def try_create(kube, manifest):
    path = collection_path(manifest | {"metadata": {"namespace": f"{NAME}-jobs"} | manifest["metadata"]})
    return await refusal(kube.create(f"{path}?dryRun=All", manifest))
