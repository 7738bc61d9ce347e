"""Bad config is refused with its line, key and cause, and outside text stays text."""

import re
from pathlib import Path

import promql_parser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from remediator.catalog import Catalog, CatalogSettings, parse_xid
from remediator.catalog.promql import lay_out, narrow, quote, selections
from remediator.catalog.template import expand
from remediator.config.yamlfile import ConfigError, read_model
from tests.catalog.promtool import catalog_of

REFUSED = {
    "faults: {gpu-hott: {avoid: true}}": ("faults.gpu-hott", "did you mean 'gpu-hot'"),
    "faults: {gpu-hot: {parameters: {limt: 80}}}": ("faults.gpu-hot.parameters.limt", "did you mean 'limit'"),
    "faults: {gpu-hot: {parameters: {limit: hot}}}": ("parameters.limit", "must be a number"),
    "faults: {ecc-spike: {parameters: {window: 600}}}": ("parameters.window", "must be a duration"),
    "faults: {ecc-spike: {parameters: {window: 0s}}}": ("parameters.window", "at least 1s"),
    "alerts: {labels: {node: a}}": ("alerts.labels", "set the label 'node' themselves"),
    "faults: {gpu-hot: {check: up}}": ("faults.gpu-hot.check", "can only be tuned"),
    "faults: {gpu-hot: {overrides: [{avoid: true}]}}": ("overrides", "needs a `pool`, a node `selector`"),
    "faults: {79: {ladder: [reboot, reset-gpu]}}": ("ladder", "lightest first"),
    "faults: {79: {for: 5m}}": ("faults.79.for", "cannot be sustained"),
    "faults: {79: {avoid: true}, Xid 79: {avoid: true}}": ("faults", "the same fault"),
    "faults: {xid: {ladder: [reboot]}}": ("faults.xid.ladder", "under its own name"),
    "faults: {rack-hot: {ladder: [reboot]}}": ("rack-hot.ladder", "can only notify"),
    "faults: {mine: {check: 'up >'}}": ("faults.mine.check", "not valid PromQL"),
    "faults: {mine: {check: 'up[5m]'}}": ("faults.mine.check", "instant vector"),
    "faults: {mine: {check: 'up > $limt', parameters: {limit: 1}}}": ("mine.check", "did you mean '$limit'"),
    "faults: {mine: {check: $failing(gpu-hott)}}": ("mine.check", "did you mean 'gpu-hot'"),
    "faults: {mine: {check: up, supporting: [temperatur]}}": ("supporting", "did you mean 'temperature'"),
    "faults: {mine: {check: up, supporting: [{name: x, query: '('}]}}": ("query", "not valid PromQL"),
    "faults: {mine: {check: up, labels: [severity]}}": ("mine.labels", "set the label 'severity'"),
    "faults: {mine: {check: up, title: '{{ x }}'}}": ("mine.title", "template"),
    "faults: {My Fault: {check: up}}": ("My Fault", "lower-case"),
    f"faults: {{mine: {{check: '{'(' * 3000}up{')' * 3000}'}}}}": ("mine.check", "nested more than"),
    f"faults: {{mine: {{check: '{'up+' * 3000}up'}}}}": ("mine.check", "operators"),
    "telemetry: {selector: 'cluster=prod'}": ("telemetry.selector", "write label matchers"),
    "telemetry: {selector: 'cluster=~\"a|b\"'}": ("telemetry.selector", "names the cluster"),
    "telemetry: {guests: 'sum('}": ("telemetry.guests", "not valid PromQL"),
}
TEXT = st.text(st.characters(exclude_categories=["Cs"]), min_size=1) | st.text("\"\\'`{}()$#|., \n", min_size=1)


@pytest.mark.parametrize("text", REFUSED, ids=lambda text: text[:60])
def test_refused(text, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(f"# mine\n{text}\n")
    with pytest.raises(ConfigError) as refusal:
        read_model(path, CatalogSettings)
    for part in ("config.yaml:2", *REFUSED[text]):
        assert part in str(refusal.value)


@pytest.mark.parametrize("written", [79, "79", "Xid 79", "xid-79", " XID79 "])
def test_an_xid_as_people_write_it(written):
    assert parse_xid(written) == 79


@pytest.mark.parametrize("written", [0, -1, 1000, 79.5, True, "", "sxid-79"])
def test_what_is_no_xid(written):
    with pytest.raises(ValueError, match="is not an Xid"):
        parse_xid(written)


@given(TEXT)
def test_any_node_name_stays_one_label_value(node):
    catalog = catalog_of(telemetry={"selector": {"cluster": "prod"}})
    matchers = promql_parser.parse(catalog.queries.reporting([node])).matchers.matchers
    assert [(matcher.name, matcher.value) for matcher in matchers] == [
        ("node", node),
        ("instance", ""),
        ("cluster", "prod"),
    ]


@given(TEXT)
def test_a_string_survives_expansion_narrowing_and_layout(text):
    query = " or ".join([f"rate(metric{{label={quote(text)}}}[5m]) > 1"] * 4)
    rewritten = lay_out(narrow(expand(query, {}), 'job="ours"'))
    values = []

    def collect(node):
        if isinstance(node, promql_parser.MatrixSelector):
            values.append([matcher.value for matcher in node.vector_selector.matchers.matchers])

    promql_parser.walk(promql_parser.parse(rewritten), collect)
    assert values == [[text, "ours"]] * 4


def test_a_title_may_hold_what_is_pasted_from_a_wiki():
    title = "A\xa0fan \U0001f9d1\u200d\U0001f527"
    settings = CatalogSettings.model_validate({"faults": {"fan": {"title": title, "check": "rpm < 5"}}})
    assert Catalog(settings).remedy("fan").title == title


def test_selectors_are_told_from_everything_else():
    query = 'SUM BY (a) (rate(one[5m])) / on (b) group_left (c) two offset 1m > bool 1e3 or {__name__="x"} or order:up'
    assert [one.metric for one in selections(query)] == ["one", "two", "", "order:up"]


@pytest.mark.parametrize("selector", ["$failing(gpu-hot)", "gpu_remediator:clock_events", "DCGM_FI_DEV_GPU_TEMP"])
@pytest.mark.parametrize(
    ("modifier", "duration"),
    [
        (" OFFSET 5m", "5m"),
        (" offset - 1h30m", "-1h30m"),
        (" offset +5m", "5m"),
        ("@end()", ""),
        (" @ 1.7e9 offset 5m", "5m"),
        (" offset 5m @ start()", "5m"),
    ],
)
def test_a_modifier_stays_with_its_selector(selector, modifier, duration):
    rendered = catalog_of(faults={"mine": {"check": f"{selector}{modifier} > 1"}}).check("mine")
    promql_parser.parse(rendered)
    assert {one.offset_duration for one in selections(rendered) if one.offset} == {duration}


def test_an_offset_needs_no_space_after_a_brace():
    assert [one.offset for one in selections('up{a="b"}offset 5m / offsets')] == ["offset 5m", ""]


def test_a_filter_is_not_moved_past_arithmetic():
    check = "up * DCGM_FI_DEV_GPU_TEMP > 5 or DCGM_FI_DEV_GPU_TEMP > 5 * up"
    rendered = "".join(catalog_of().compiler.finish(check, any_target=True).split())
    assert rendered.count("(DCGM_FI_DEV_GPU_TEMPorDCGM_FI_DEV_GPU_TEMP_CELSIUS)>5") == 2


def test_unknown_names_have_no_remedy():
    assert [Catalog().remedy(name) for name in ("xid", "xid-0", "xid-079", "79", "gpu-hott")] == [None] * 5


def test_the_manuals_examples_load_and_render(tmp_path):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    examples = re.findall(r"```yaml\n((?:telemetry|alerts|faults):.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "config.yaml").write_text(example)
        for rule in Catalog(read_model(tmp_path / "config.yaml", CatalogSettings)).rule_groups()[0]["rules"]:
            promql_parser.parse(rule["expr"])
