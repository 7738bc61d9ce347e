import csv
import json
from datetime import UTC, datetime
from html.parser import HTMLParser
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from remediator.analysis.output.document import Column, Document, Spread, Table, Unit, text
from remediator.analysis.output.formats import print_tables, to_csv, to_json
from remediator.analysis.output.page import to_html

COLUMNS = [text("node", "Node"), Column("hit", "Hit", Unit.SHARE, chart=True), Column("change", "Change")]


def document(name):
    rows = [{"node": name, "hit": Spread(0.25, 0.125, 0.5), "change": -2}, {"node": "b", "hit": None, "change": 0}]
    facts = [(text("from", "From"), datetime(2027, 3, 1, tzinfo=UTC)), (text("name", "Name"), name)]
    return Document(name, facts, [Table("nodes", "Nodes", COLUMNS, rows), Table("none", "Rest", COLUMNS, [])], [name])


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, attributes))
    parser.feed(page)
    return found


def test_json_and_csv_keep_the_figures():
    written = json.loads(to_json(document("a")))
    assert written["from"] == "2027-03-01T00:00:00Z"
    assert written["nodes"][0] == {"node": "a", "hit": {"value": 0.25, "low": 0.125, "high": 0.5}, "change": -2}
    assert to_csv(document("a").tables[0]).split() == [
        "node,hit,hitLow,hitHigh,change",
        "a,0.25,0.125,0.5,-2",
        "b,,,,0",
    ]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", '=a",\n"b'])
def test_csv_holds_no_formula(name):
    assert list(csv.reader(StringIO(to_csv(document(name).tables[0]))))[1][0] == f"'{name}"


@given(st.sampled_from(["<script>", '"><img src=x>', "</title><b>", "{{ 1 }}"]) | st.text(max_size=10))
def test_outside_text_adds_no_markup_to_the_page(name):
    assert tags(to_html(document(name))) == tags(to_html(document("a")))


def test_the_page_has_its_chart_and_loads_nothing():
    found = tags(to_html(document("a")))
    assert [dict(attributes)["width"] for tag, attributes in found if tag == "rect"] == ["50.0%"]
    assert not [tag for tag, attributes in found if tag == "script" or {"src", "href"} & dict(attributes).keys()]


def test_outside_text_does_not_drive_the_terminal():
    print_tables(document("[bold]\x1b[2Ja"), Console(file=(out := StringIO()), width=120))
    assert "\x1b" not in out.getvalue()
    assert out.getvalue().count("[bold] [2Ja") == 4
    assert "25.0% (12.5% to 50.0%)" in out.getvalue()
