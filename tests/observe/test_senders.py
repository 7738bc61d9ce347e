"""The bare list that vmalert posts. test_stack.py runs the real one."""

import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remediator.web.alerts import Unusable, parse, split_posted
from remediator.web.body import BadPayload
from tests.web.test_alerts import JSON, NOW


@pytest.mark.parametrize(
    ("ends_at", "firing"),
    [
        (None, True),
        ("0001-01-01T00:00:00Z", True),
        ((NOW + timedelta(minutes=4)).isoformat(), True),
        ("2025-12-31T23:59:59.123456789Z", False),
    ],
)
def test_a_posted_alert_fires_until_its_end(ends_at, firing):
    posted = {"labels": {"fault": "xid-79", "node": "gpu-1"}} | ({"endsAt": ends_at} if ends_at else {})
    (raw,) = split_posted(json.dumps([posted]).encode(), NOW)
    assert parse(raw, NOW).firing == firing


@given(st.lists(JSON | st.fixed_dictionaries({"endsAt": JSON}), max_size=3))
def test_whatever_else_is_posted_is_refused_one_by_one(posted):
    alerts = split_posted(json.dumps(posted).encode(), NOW)
    assert len(alerts) == len(posted)
    for raw in alerts:
        with pytest.raises(Unusable):
            parse(raw, NOW)


def test_alertmanagers_payload_at_the_path_for_lists_is_refused():
    with pytest.raises(BadPayload, match="must be a JSON list"):
        split_posted(b'{"alerts": []}', NOW)
