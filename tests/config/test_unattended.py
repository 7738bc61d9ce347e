"""What `unattended` stands for, and how `check-config` words it."""

import pytest

from remediator.analysis.world.hardware import Machine
from remediator.config.in_words import who_is_asked
from remediator.config.published import policies_from, publish
from remediator.oncall.policy import line_for
from tests.core.world import START, policies

NODE = Machine.new("a", START, {"pool": "a"}).node
ON, OFF = {"unattended": True}, {"unattended": False}


def with_pool(fleet, pool):
    return policies(mode="enforce", **fleet, pools=[{"name": "a", "selector": "pool=a", **pool}])


@pytest.mark.parametrize(
    ("fleet", "pool", "consent", "past_budget"),
    [
        ({}, {}, ("approve", "default"), ("approve", "default")),
        (ON, {}, ("auto", "unattended"), ("auto", "unattended")),
        ({}, ON, ("auto", "unattended"), ("auto", "unattended")),
        (ON, OFF, ("approve", "default"), ("approve", "default")),
        (ON | {"consent": {"default": "approve"}}, {}, ("approve", "config"), ("auto", "unattended")),
        (ON, {"drain": {"deadPodsPastBudget": "approve"}}, ("auto", "unattended"), ("approve", "pool a")),
        ({"consent": {"default": "approve"}}, ON, ("approve", "config"), ("auto", "unattended")),
        (
            {"consent": {"default": "notify"}, "drain": {"deadPodsPastBudget": "never"}},
            ON,
            ("notify", "config"),
            ("never", "config"),
        ),
    ],
)
def test_written_keys_override_it(fleet, pool, consent, past_budget):
    written = with_pool(fleet, pool)
    for resolved in (written, policies_from(publish(written.config, "gpu-remediator"))):
        assert [line_for(resolved, NODE, key) for key in ("consent.default", "drain.deadPodsPastBudget")] == [
            consent,
            past_budget,
        ]


def test_a_pool_that_opts_out_is_missed_if_it_matches_no_node():
    assert (with_pool(ON, OFF).fleet.guards, with_pool({}, ON).fleet.guards) == (("a",), ())


def test_a_key_that_overrides_it_and_a_freeze_are_named():
    frozen = {"maintenance": {"freezes": [{"from": "2027-03-01", "to": "2027-03-09"}]}}
    text = "\n".join(who_is_asked(with_pool({"consent": {"default": "approve"}}, ON | frozen)))
    assert (text.count("consent.default overrides `unattended`"), text.count("Windows and freezes hold")) == (1, 1)


def test_each_pool_is_told_who_is_asked_when():
    pools = [{"name": name, "selector": f"pool={name}", "unattended": True} for name in "ab"]
    text = "\n".join(who_is_asked(policies(mode="enforce", consent={"xids": {"79": "notify"}}, pools=pools)))
    first, others = text.split("Pool b (pool=b): as for pool a.\nOther nodes:")
    assert "A fault is repaired with no person.\n  But xid-79 is only recorded." in first
    assert "A node that a reboot does not cure is parked" in first
    assert "budget is deleted with no further question" in first
    assert "A fault waits for an approval" in others
    assert "approval of their own: reprovision, replace" in others
    assert "`approve --delete-dead-pods`" in others
