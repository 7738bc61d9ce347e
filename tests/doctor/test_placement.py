"""The doctor names the managed nodes that no Job's node affinity reaches while they are in service."""

import pytest

from remediator.config import Config
from remediator.config.policies import Policies
from remediator.doctor.installation import _beyond_checks
from remediator.doctor.site import Site
from remediator.install.access import LEAST_CONFIG


class Nodes:
    async def list(self, _):
        for name, labels in {"labelled": {"nvidia.com/gpu.present": "true"}, "bare": {"pool": "gpu"}}.items():
            metadata = {"name": name, "uid": name, "creationTimestamp": "2030-01-01T00:00:00Z", "labels": labels}
            yield {"metadata": metadata, "status": {"capacity": {"nvidia.com/gpu": "8"}}}


@pytest.mark.parametrize(
    ("settings", "named"),
    [({}, 1), ({"nodes": {"selector": "pool=gpu"}}, 0), ({"checks": {"enabled": False}}, 0), ({"mode": "shadow"}, 0)],
)
async def test_a_node_that_only_its_capacity_makes_managed(settings, named):
    policies = Policies(Config.model_validate(LEAST_CONFIG | {"mode": "enforce"} | settings))
    findings = await _beyond_checks(Site(Nodes(), policies, None, None))
    assert ["=true, bare can run checks only" in each.summary for each in findings] == [True] * named
