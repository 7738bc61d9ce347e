"""A backtest of gpu-suspect on failed pods."""

import asyncio

import pytest

from remediator.analysis.backtest.rules import rule_set
from remediator.catalog import CatalogSettings
from tests.analysis.backfill import BLOCK, Past, _lines
from tests.analysis.support import result_of

START, HOUR = 1_767_225_600, 3600


class Pods(Past):
    """Every node runs a workload each half hour. Four fail on n0, and one fails again and again on n1."""

    def _block(self, times):
        *gpus, end = super()._block(times)
        yield from gpus

        def series(metric, pod, since, until, value, labels=""):
            name = f'kube_pod_{metric}{{job="kube-state-metrics",instance="ksm",namespace="ml",pod="{pod}"{labels}}}'
            return _lines(name, {at: value for at in times if since <= at < until}, [])

        yield _lines('up{job="kube-state-metrics",instance="ksm",namespace="monitoring"}', dict.fromkeys(times, 1), [])
        for node in range(self.nodes):
            for turn in range(12):
                pod, began = f"nightly-{turn}" if node == 1 else f"job{node}x{turn}", START + turn * HOUR // 2
                ended, gone = began + 1200, began + 1260
                limit = f',container="main",node="n{node}",resource="nvidia_com_gpu"'
                yield series("container_resource_limits", pod, began, gone, 1, limit)
                if node == 1 or (node == 0 and turn in (3, 4, 5, 6)):
                    error = ',container="main",reason="Error"'
                    yield series("container_status_terminated_reason", pod, ended, gone, 1, error)
                    yield series("completion_time", pod, ended, gone, ended)
        yield end


@pytest.mark.long
async def test_the_node_on_which_different_workloads_failed_is_found_and_not_acted_on(tmp_path):
    async with Pods(START, START + BLOCK, nodes=16, gpus=1).prometheus(tmp_path) as prometheus:
        period = ("--from", START + HOUR, "--to", START + BLOCK)
        result = await asyncio.to_thread(result_of, "backtest", "--prometheus", prometheus.url, *period)
    assert [(row["node"], row["fault"], row["ended"]) for row in result["findings"]] == [("n0", "gpu-suspect", None)]
    assert (result["repairs"], result["evictions"], result["gaps"]) == ([], [], [])


def test_a_busy_fleets_pods_do_not_count_towards_the_limit_on_results():
    names = {rule.name for rule in rule_set(CatalogSettings()).rules}
    assert "gpu-suspect" in names
    assert not names & {"gpu_remediator:pod_failures", "gpu_remediator:workloads_left"}
