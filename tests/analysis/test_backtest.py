"""Against a real Prometheus that holds six hours of raw samples, and has never had our rules."""

import asyncio
import json
from datetime import datetime

import pytest
import pytest_asyncio
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer as Server

from remediator.catalog import Catalog
from tests.analysis.backfill import BLOCK, Past
from tests.analysis.support import picked, refusal_of, result_of

START, MINUTE = 1_767_225_600, 60
PERIOD = ("--from", START + 60 * MINUTE, "--to", START + BLOCK)

pytestmark = pytest.mark.asyncio(loop_scope="module")


def minutes(first, last):
    return START + first * MINUTE, START + last * MINUTE


def minute_of(text):
    return (datetime.fromisoformat(text).timestamp() - START) / MINUTE


def unseen_from(minute):
    """Prometheus 3 drops a sample that is exactly five minutes old, and Prometheus 2 a step later."""
    return pytest.approx(minute + 0.25, abs=0.25)


def history():
    past = Past(START, START + BLOCK, nodes=16, gpus=2)
    past.set(0, 1, "XID_ERRORS", 79, *minutes(70, 360))  # sticky, also across both silences
    past.silences.append((0, *minutes(150, 170)))
    past.set(1, 0, "XID_ERRORS", 48, *minutes(83, 84))  # for one scrape
    past.set(1, 0, "XID_ERRORS", 48, *minutes(200, 205))
    past.set(2, 0, "GPU_TEMP", 88, *minutes(101, 131))
    past.set(3, 0, "GPU_TEMP", 92, *minutes(250, 360))
    for first in range(100, 160, 10):  # hot whenever a stride looks, and never for 10 minutes
        past.set(4, 0, "GPU_TEMP", 88, *minutes(first - 4, first + 4))
    past.set(5, 1, "ROW_REMAP_FAILURE", 1, *minutes(120, 180))
    for name in ("GPU_TEMP", "FB_USED"):
        past.set(6, 1, name, None, *minutes(90, 360))  # for longer than gpus_expected looks back
    for node in range(8, 12):
        past.set(node, 0, "XID_ERRORS", 119, *minutes(230, 240))
    past.silences.append((None, *minutes(300, 312)))
    return past


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def prometheus(tmp_path_factory):
    async with history().prometheus(tmp_path_factory.mktemp("past")) as running:
        yield running


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def default(prometheus):
    return await backtest("--prometheus", prometheus.url)


async def backtest(*arguments):
    return await asyncio.to_thread(result_of, "backtest", *PERIOD, *arguments)


def written(directory, name, **config):
    (directory / name).write_text(json.dumps(config))
    return directory / name


def findings(result, fault):
    return [(row["node"], minute_of(row["at"])) for row in result["findings"] if row["fault"] == fault]


async def test_for_is_applied_to_the_step(default):
    assert findings(default, "gpu-hot")[:2] == [("n2", 111), ("n3", 260)]
    assert "n4" not in {row["node"] for row in default["findings"]}
    assert findings(default, "xid-48") == [("n1", 83), ("n1", 200)]


async def test_rules_that_read_earlier_rules_and_their_own_past_need_not_have_been_installed(default):
    missing = next(row for row in default["findings"] if row["fault"] == "gpu-missing")
    # The last sample, of minute 89, counts for five minutes, and then the alert waits for two.
    assert (missing["node"], minute_of(missing["at"])) == ("n6", unseen_from(96))
    assert minute_of(missing["ended"]) > 300


async def test_the_core_repairs_each_occurrence_once_and_remembers(default):
    repairs = [row for row in default["repairs"] if row["node"] in ("n0", "n1", "n5")]
    assert picked(repairs, "node", "faults", "actions", "phase") == [
        ("n0", "xid-79", "reboot", "Succeeded"),
        ("n1", "xid-48", "reset-gpu", "Succeeded"),
        ("n5", "remap-failed", "", "Dismissed"),  # it cleared while its job was waited for
        ("n1", "xid-48", "reboot", "Succeeded"),
    ]
    first = default["approvals"][0], default["evictions"][0]
    assert [(row["node"], minute_of(row["at"])) for row in first] == [("n0", 70), ("n0", 85)]
    assert first[1]["pod"] == "train/job-0"


async def test_a_storm_opens_the_breaker(default):
    ((at, reason),) = picked(default["breakerTrips"], "at", "reason")
    assert (minute_of(at), reason[:13]) == (230, "4 of 16 nodes")
    assert not [row for row in default["evictions"] if 230 <= minute_of(row["at"]) < 245]


async def test_gaps_and_blind_checks_are_named(default):
    gaps = [(row["of"], minute_of(row["from"]), minute_of(row["to"])) for row in default["gaps"]]
    assert gaps == [("every node", unseen_from(304), 312), ("n0", unseen_from(154), 170)]
    assert default["coverage"] == pytest.approx(1 - (312 - gaps[0][1]) / 300)
    blind = next(note for note in default["notes"] if "saw nothing" in note)
    assert "ib-port-down" in blind
    assert "gpu-hot" not in blind


async def test_against_shows_only_what_a_pool_and_a_threshold_change(prometheus, tmp_path):
    pool = {"name": "r0", "selector": "topology.kubernetes.io/rack=r0", "consent": {"xids": {"79": "auto"}}}
    tuned = {"gpu-hot": {"parameters": {"limit": 90}}}
    new = written(tmp_path, "new", prometheus={"url": prometheus.url}, pools=[pool], faults=tuned)
    result = await backtest("--config", new, "--against", written(tmp_path, "old"))
    assert picked(result["repairs"], "node", "old", "new") == [
        ("n0", "reboot (approve), approvals: 1, evictions: 1; Succeeded", "reboot (auto), evictions: 1; Succeeded")
    ]
    changes = dict(picked(result["totals"], "what", "change"))
    assert (changes["Approvals"], changes["Findings: gpu-hot"], "Evictions" in changes) == (-1, -1, False)
    assert result["breakerTrips"] == []


@pytest.mark.parametrize(
    ("sweep", "rows"),
    [
        ("gpu-hot.limit=85,90,95", [("85", "n2 n3", 1), ("90", "n3", 0), ("95", "", 0)]),
        ("gpu-hot.for=5m,35m", [("5m", "n2 n3 n4", 2), ("35m", "n3", 0)]),
    ],
)
async def test_a_sweep_counts_the_nodes_flagged_and_those_that_cleared(prometheus, sweep, rows):
    result = await backtest("--prometheus", prometheus.url, "--sweep", sweep)
    assert picked(result["sweep"], "value", "nodes", "nodesCleared") == rows


async def test_a_rule_file_edited_by_hand_is_used_with_its_for(prometheus, tmp_path):
    groups = json.loads(json.dumps(Catalog().rule_groups()))
    for rule in groups[0]["rules"]:
        if rule.get("labels", {}).get("check") == "gpu-hot":
            rule["expr"] = "# ours run hot\n" + rule["expr"].replace(">= 85", ">= 90")
        if rule.get("alert") == "GpuHot":
            rule["for"] = "3m"
    result = await backtest("--prometheus", prometheus.url, "--rules", written(tmp_path, "rules", groups=groups))
    assert findings(result, "gpu-hot")[0] == ("n3", 253)
    assert {node for node, _ in findings(result, "gpu-hot")} == {"n3"}
    assert not [note for note in result["notes"] if "differ" in note]


async def test_partial_replies_are_gaps_and_refused_ranges_are_halved(prometheus, default, tmp_path):
    """The proxy also asks for the config's token, and would notice anything but reading."""
    paths = set()

    async def relay(request):
        paths.add(request.path)
        if request.headers.get("Authorization") != "Bearer secret":
            return web.Response(status=401)
        form = await request.post()
        if "REMAP_FAILURE" in form.get("query", "") and int(form["end"]) - int(form["start"]) > 3600:
            return web.json_response({"status": "error", "error": "too many samples"}, status=422)
        async with session.request(request.method, prometheus.url + request.path_qs, data=form) as reply:
            body = await reply.json()
        return web.json_response(
            body | ({"warnings": ["a store is down"]} if '"fault", "rack-hot"' in form.get("query", "") else {})
        )

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", relay)
    (tmp_path / "token").write_text("secret\n")
    async with ClientSession() as session, Server(app) as proxy:
        url = str(proxy.make_url(""))
        assert "401" in await asyncio.to_thread(refusal_of, "backtest", "--prometheus", url, code=1)
        result = await backtest(
            "--config", written(tmp_path, "c", prometheus={"url": url, "tokenFile": f"{tmp_path}/token"})
        )
    assert paths == {"/api/v1/query_range", "/api/v1/label/__name__/values"}
    assert findings(result, "remap-failed") == findings(default, "remap-failed") == [("n5", 120)]
    # gpu-hot rests on rack-hot, so it is unknown too. So is gpu-suspect, which any critical fault can excuse.
    (gap,) = [row for row in result["gaps"] if "a store is down" in row["cause"]]
    assert gap["of"].startswith("gpu-suspect, rack-hot, stands_out")
    assert (gap["hours"], findings(result, "gpu-hot")) == (5, [])


async def test_a_period_without_data_is_an_error(prometheus):
    arguments = ("backtest", "--prometheus", prometheus.url, "--to", START, "--since", "10m")
    assert "holds no GPU readings" in await asyncio.to_thread(refusal_of, *arguments, code=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--sweep gpu-hot", "is not FAULT.PARAMETER=VALUES"),
        ("--sweep gpu-hot.limti=1", "did you mean 'limit'"),
        ("--sweep gpu-hot.limit=80,1)or(up", "must be a number"),
        ("--step 500ms", "whole number of seconds"),
        ("--step 1s --since 30d", "more than 1,100,000 steps"),
        ("--rules RULES", "rules:1: groups.0.rules.0.expr: not PromQL"),
        ("--rules RULES", "groups.0.rules.0.fro: unknown key"),
    ],
)
async def test_bad_input_is_named(prometheus, tmp_path, arguments, cause):
    rules = written(tmp_path, "rules", groups=[{"rules": [{"record": "a", "expr": "up{", "fro": "5m"}]}])
    words = [rules if word == "RULES" else word for word in arguments.split()]
    assert cause in await asyncio.to_thread(refusal_of, "backtest", "--prometheus", prometheus.url, *words)
