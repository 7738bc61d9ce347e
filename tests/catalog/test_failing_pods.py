"""gpu-suspect from failed pods. Nodes are compared with the whole fleet, so each case has a run of its own."""

from dataclasses import replace

import pytest

from remediator.catalog import Catalog
from remediator.catalog.needs import needs
from remediator.catalog.thresholds import thresholds
from remediator.core.model.cluster import JOBS_NAMESPACE
from tests.catalog.promtool import MINUTES, Scenario, catalog_of, expect, gpu, kube, run, series, steps, world

TARGET = {"instance": "ksm:8080"}
THREE = ("asr", "bert", "clip")


def between(first, last, value=1):
    return [value if first <= minute < last else None for minute in range(MINUTES + 1)]


def pod(name, node="a", start=2, end=None, gone=99, reason="Error", namespace="ml", gpus=1, container="main", **more):
    """`container` ends at minute `end`, and stays down unless it has an `exit_code`, which only a restart shows."""

    def one(metric, since, value=1, **labels):
        return series(
            f"kube_pod_{metric}", between(since, gone, value), namespace=namespace, pod=name, **TARGET, **labels
        )

    yield one("container_resource_limits", start, gpus, container="main", node=node, resource="nvidia_com_gpu")
    if "exit_code" in more:
        yield one("container_status_last_terminated_reason", end, container=container, reason=reason)
        yield one("container_status_last_terminated_exitcode", end, more["exit_code"], container=container)
        yield one("container_status_last_terminated_timestamp", end, end * 60, container=container)
    elif end is not None:
        yield one("container_status_terminated_reason", end, container=container, reason=reason)
        yield one("completion_time", end, end * 60)
        yield one("status_reason", start, int(more.get("evicted", False)), reason="Evicted")
    if "deleted" in more:
        yield one("deletion_timestamp", more["deleted"], more["deleted"] * 60 + 30)


def failing(names=THREE, node="a", end=6, **how):
    return [one for name in names for one in pod(f"{name}-{ord(node)}", node, end=end, **how)]


def named(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def healthy(node, count, **how):
    return [one for name in named(f"fine{node}", count) for one in pod(name, node, **how)]


def gangs(*partners):
    return [
        one
        for name, others in zip(THREE, partners, strict=True)
        for node in f"a{others}"
        for one in failing([name], node)
    ]


def fleet(*all_series, peers=8, nodes="abcd", target="monitoring"):
    others = [one for node in nodes[1:] for one in healthy(node, peers)]
    up = series("up", 1, job="kube-state-metrics", namespace=target, **TARGET)
    return world(Scenario("", [*all_series, *others, up], nodes=nodes, gpus=1))


def unhonoured(all_series):
    """The target's own labels push the pod's aside."""
    target = {"namespace": "monitoring", "pod": "ksm-b7xkq", "container": "ksm", "node": "system"}
    for one in all_series:
        moved = {f"exported_{label}": one.labels[label] for label in target if label in one.labels}
        yield replace(one, labels=one.labels | moved | target) if one.metric.startswith("kube_pod_") else one


def twice(all_series):
    return [replace(one, labels=one.labels | {"replica": replica}) for one in all_series for replica in "01"]


def suspects(all_series, nodes, at=13, catalog=None):
    alerts = [({"node": node, "severity": "warning"}, 1) for node in nodes]
    query = 'count by (node, gpu, uuid, severity) (ALERTS{alertname="GpuSuspect", alertstate="firing"})'
    proof = expect(
        'gpu_remediator:check{check="gpu-suspect", fault=""} > bool 0', f"{at}m", [({"check": "gpu-suspect"}, 1)]
    )
    return run(all_series, [expect(query, f"{at}m", alerts), proof], catalog=catalog)


# Each way to fail, once: all are needed to reach three.
MIXED = [*failing(["asr"]), *failing(["bert"], exit_code=1), *failing(["clip"], deleted=7, gone=8)]
# Any one of these would be the third.
INNOCENT = [
    *failing(["oom"], reason="OOMKilled"),
    *failing(["oomagain"], reason="OOMKilled", exit_code=137),
    *failing(["done"], reason="Completed"),
    *failing(["typo"], reason="StartError"),
    *failing(["evicted"], evicted=True, gone=7),
    *failing(["preempted"], deleted=5, gone=7),
    *failing(["drained"], deleted=6, gone=7),
    *failing(["probed"], exit_code=137),
    *failing(["stopped"], exit_code=143),
    *failing(["sidecar"], container="logs"),
    *failing(["cpu"], gpus=0),
    *failing(["old"], end=-20),
    *failing(["oldrestart"], end=-20, exit_code=1),
    *failing(["check"], namespace=JOBS_NAMESPACE),
]
RENAMED = [
    *(f"nightly-{suffix}" for suffix in ("29000001-b7xkq", "29000002-c8zlr", "bcdfg-worker-0", "hjklm-master-0")),
    *(f"nightly-{suffix}" for suffix in ("a1b2c3-step-one", "d9wms-f2ghj", "launcher")),
    *(f"{'a' * 58}{suffix}" for suffix in ("bcdfg", "hjklm")),
]
long = pytest.mark.long


def case(name, all_series, nodes="", *marks, at=13):
    return pytest.param(all_series, nodes, at, id=name, marks=marks)


@pytest.mark.parametrize(
    ("all_series", "nodes", "at"),
    [
        case("three workloads fail", fleet(*MIXED), "a"),
        case("two do, and others end for other causes", fleet(*failing(THREE[:2]), *INNOCENT, peers=40)),
        case("two do, under many names", fleet(*(one for name in RENAMED for one in pod(name, end=6)), peers=20)),
        case("without honorLabels", list(unhonoured(fleet(*MIXED))), "a", long),
        case("innocent without it", list(unhonoured(fleet(*failing(THREE[:2]), *INNOCENT, peers=40))), "", long),
        case("two replicas", twice(fleet(*MIXED)), "a", long),
        case("long after the pods have gone", fleet(*failing(gone=7)), "a", long, at=45),
        case("a tenant poses as the exporter", fleet(*MIXED, target="team-b"), "", long),
        case("three gangs share one node", fleet(*gangs("b", "c", "d"), peers=25), "a", long),
        case("three gangs share two nodes", fleet(*gangs("b", "b", "b"), peers=40), "", long),
        case(
            "the third fails elsewhere later", fleet(*failing(), *failing(["asr"], "b", 25), peers=25), "", long, at=30
        ),
        case("or earlier", fleet(*failing(end=25), *failing(["asr"], "b"), peers=25), "", long, at=30),
        case("peers fail as often", fleet(*(one for it in "abcd" for one in failing(named(it, 3), it))), "", long),
        case("a node with many pods", fleet(*failing(), *failing(["x"], "b"), *healthy("a", 60), peers=12), "", long),
        case(
            "a node with many short pods",
            fleet(*failing(end=20), *failing(["x"], "b"), *healthy("a", 60, gone=4), peers=12),
            "",
            long,
            at=30,
        ),
        case("and one without them", fleet(*failing(end=20), *failing(["x"], "b"), peers=12), "a", long, at=30),
        case("a fleet of one", fleet(*failing(named("job", 9)), nodes="a"), "", long),
        case("a peer that ran next to nothing", fleet(*MIXED, nodes="ab", peers=2), "", long),
        case("a fatal Xid explains it", fleet(*MIXED, gpu("XID_ERRORS", steps(0, m7=79))), "", long),
        case(
            "a shutdown does",
            fleet(*MIXED, kube("status_condition", steps(1, m6=0, m9=1), condition="Ready", status="true")),
            "",
            long,
        ),
    ],
)
def test_verdict(all_series, nodes, at):
    assert suspects(all_series, nodes, at) == ""


@long
@pytest.mark.parametrize(
    ("tuning", "nodes", "at"),
    [
        ({"ladder": ["reboot"]}, "", 13),
        ({"ladder": ["restart-workload"]}, "", 13),
        ({"overrides": [{"model": "H100", "ladder": ["reboot"]}]}, "", 13),
        ({"overrides": [{"model": "L4", "ladder": ["reboot"]}]}, "a", 13),
        ({"parameters": {"factor": 10}}, "", 13),
        ({"parameters": {"window": "20m"}}, "", 40),
    ],
)
def test_tuning_and_that_failed_pods_never_start_an_action(tuning, nodes, at):
    assert suspects(fleet(*MIXED), nodes, at, catalog_of(faults={"gpu-suspect": tuning})) == ""


@long
def test_a_suspect_stays_one_when_a_few_more_pods_put_it_just_below_the_bar():
    more = healthy("a", 6, start=15)
    assert suspects(fleet(*MIXED, *more), "a", at=20) == ""
    assert suspects(fleet(*MIXED, *healthy("a", 6)), "", at=20) == ""


@long
def test_healthy_pods_add_one_series_to_their_node_and_only_as_they_leave():
    recorded = 'count({__name__=~"gpu_remediator:.*", node="a"})'
    counts = [expect(recorded, f"{at}m", [({}, count)]) for at, count in ((5, 3), (12, 4), (17, 3))]
    assert run(fleet(*healthy("a", 9, gone=6)), counts) == ""


@long
def test_what_explain_and_the_record_show_of_a_node_with_two_failed_workloads():
    catalog = Catalog()
    fault, queries = catalog.faults["gpu-suspect"], catalog.queries
    xids, pods = (queries.readings(["a"], fault, it) for it in thresholds("gpu-suspect", fault, catalog.compiler))
    names = queries.supporting("gpu-suspect", ["a"])[-1].query
    shown = [
        expect(xids, "13m", []),
        expect(pods, "13m", [({"node": "a"}, 2)]),
        expect(names, "13m", [({"node": "a", "namespace": "ml", "workload": name}, 7) for name in THREE[:2]]),
    ]
    assert run(fleet(*failing(THREE[:2])), shown) == ""


def test_a_cluster_without_pod_metrics_is_not_blind():
    catalog = Catalog()
    (need,) = needs(catalog, catalog.faults["gpu-suspect"])
    assert need.metrics == ("DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_FB_USED")
