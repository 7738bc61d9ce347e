"""What is news, when it is sent, and what a pod's owner is told."""

from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remediator.catalog import Catalog
from remediator.controller.metrics import overdue, stage_times
from remediator.core.evidence import blame
from remediator.core.evidence.blame import Blame
from remediator.core.model.fleet import FleetControl, FleetStatus, Trip
from remediator.core.model.record import Attempt, HeldBy, Outcome, Permission, Phase, Workload
from remediator.core.notify.blame import hits, message
from remediator.core.notify.notices import Kind, news
from remediator.core.notify.outbox import LONGEST_RETRY_SECONDS, MOST_WAITS, Outbox
from tests.observe.support import NOW, evidence, plan, repair

CALM = FleetControl()
MINUTE = timedelta(minutes=1)
TRIP = Trip(scope="pool", name="a", cause="faults", reason="5 of 9 nodes failed", opened_at=NOW, last_casualty_at=NOW)


def kinds(*repairs, at=NOW):
    return [notice.kind for notice in news(repairs, CALM, at).notices]


def id_of(record):
    (notice,) = news([record], CALM, NOW).notices
    return notice.id


@pytest.mark.parametrize(
    ("phase", "status", "kind"),
    [
        (Phase.AWAITING_APPROVAL, {}, Kind.APPROVAL_NEEDED),
        (Phase.NEEDS_ATTENTION, {}, Kind.NEEDS_ATTENTION),
        (Phase.VALIDATING, {"held_by": HeldBy.STUCK}, Kind.NEEDS_ATTENTION),
        (Phase.DRAINING, {"held_by": HeldBy.DRAIN, "asks": (Permission.LEAVE_PODS,)}, Kind.NEEDS_ATTENTION),
        (Phase.SUCCEEDED, {"ended_at": NOW}, Kind.REPAIRED),
        (Phase.DRAINING, {"held_by": HeldBy.DRAIN}, None),
        (Phase.WATCHING, {"held_by": HeldBy.SHADOW}, None),
        (Phase.QUEUED, {"held_by": HeldBy.BREAKER}, None),
        (Phase.DISMISSED, {"ended_at": NOW}, None),
        (Phase.CANCELLED, {"ended_at": NOW, "asks": (Permission.INTERRUPT,)}, None),
    ],
)
def test_what_is_news(phase, status, kind):
    assert kinds(repair(phase=phase, **status)) == ([kind] if kind else [])


def test_a_cure_is_news_for_an_hour_and_a_request_until_it_is_answered():
    both = repair("a", Phase.SUCCEEDED, ended_at=NOW), repair("b")
    assert kinds(*both, at=NOW + 59 * MINUTE) == [Kind.APPROVAL_NEEDED, Kind.REPAIRED]
    assert kinds(*both, at=NOW + timedelta(days=9)) == [Kind.APPROVAL_NEEDED]


def test_the_breaker_leads_and_each_opening_is_news_once():
    def first(trip):
        return news([repair()], FleetControl(status=FleetStatus(trips=(trip,))), NOW).notices[0]

    assert (first(TRIP).title, first(TRIP).evidence) == ("The breaker opened for pool a", TRIP.reason)
    assert first(TRIP.replace(reason="6 of 9", last_casualty_at=NOW + MINUTE)).id == first(TRIP).id
    assert first(TRIP.replace(opened_at=NOW + MINUTE)).id != first(TRIP).id


def test_a_request_is_news_again_only_when_it_asks_for_something_else():
    asked = id_of(repair())
    assert id_of(repair(phase_since=NOW + MINUTE, reason="Other words.", reminded_at=NOW)) == asked
    assert news([repair(phase=Phase.QUEUED)], CALM, NOW).may_return(asked)
    assert not news([repair("other")], CALM, NOW).may_return(asked)
    assert id_of(repair(plan=plan("replace"))) != asked
    assert id_of(repair(asks=(Permission.INTERRUPT,))) != asked


def test_a_parked_or_stuck_node_is_overdue_until_it_moves():
    parked = repair(phase=Phase.NEEDS_ATTENTION, parked_at=NOW).status
    stuck = repair(phase=Phase.NEEDS_ATTENTION, waiting_since=NOW).status
    assert overdue(parked, NOW + 600 * MINUTE) == overdue(stuck, NOW + 600 * MINUTE) == 600 * MINUTE
    assert (parked.pages, stuck.pages) == (False, True)
    assert overdue(repair(waiting_since=NOW).status, NOW + MINUTE) is None


def test_stages_count_from_the_first_sample_of_a_critical_fault():
    attempt = Attempt(
        number=1, id="a", action="reboot", started_at=NOW, start_by=NOW, finished_at=NOW + MINUTE, outcome=Outcome.DONE
    )
    warning = evidence("gpu-hot", "warning", occurred_at=NOW - 99 * MINUTE)
    status = repair(evidence=(warning, evidence()), cordoned_at=NOW, attempts=(attempt,)).status
    assert stage_times(status) == {"detect": 20, "isolate": 20}
    returned = status.replace(phase=Phase.SUCCEEDED, ended_at=NOW + 2 * MINUTE)
    assert stage_times(returned) == {"detect": 20, "isolate": 20, "recover": 80, "return": 140}
    assert stage_times(status.replace(evidence=(warning,))) == {}


def sent(arrivals, wait=30, until=2000):
    """The time and size of each message, when one notice arrives at each of these seconds."""
    outbox, told, messages = Outbox(), set(), []
    for second in range(until):
        untold = {str(index) for index, at in enumerate(arrivals) if at <= second} - told
        if outbox.due(untold, wait, second):
            outbox.delivered()
            told |= untold
            messages.append((second, sorted(map(int, untold))))
    return messages


def test_a_storm_is_one_digest():
    assert sent([second // 3 for second in range(200)], until=200) == [(96, list(range(200)))]


@given(st.lists(st.integers(0, 300), max_size=30))
def test_every_notice_is_sent_once_soon_and_messages_keep_their_distance(arrivals):
    messages = sent(arrivals, until=450)
    assert sorted(index for _, indexes in messages for index in indexes) == list(range(len(arrivals)))
    assert all(at - arrivals[index] <= 30 * MOST_WAITS for at, indexes in messages for index in indexes)
    assert all(later[0] - earlier[0] >= 30 for earlier, later in pairwise(messages))


def test_a_dead_receiver_is_tried_ever_less_often_and_never_given_up():
    outbox, tries = Outbox(), []
    for second in range(3000):
        if outbox.due({"a"}, 1, second):
            tries.append(second)
            outbox.failed(second, retry_after=20 if len(tries) == 1 else 0)
    gaps = [later - earlier for earlier, later in pairwise(tries)]
    assert (gaps[:4], gaps[-1]) == ([20, 4, 8, 16], LONGEST_RETRY_SECONDS)


def blamed(*items):
    return [hit.blame for hit in hits(repair(evidence=items).status, NOW - MINUTE)]


@pytest.mark.parametrize(
    ("fault", "verdict"),
    {
        "xid-79": Blame.HARDWARE,
        "ib-flapping": Blame.HARDWARE,
        "gpu-hot": Blame.HARDWARE,
        "xid-31": Blame.WORKLOAD,
        "xid-48": Blame.CORRUPTION,
        "xid-94": Blame.CORRUPTION,
        "ecc-double-bit": Blame.CORRUPTION,
        "xid-185": Blame.UNCLEAR,
        "straggler": Blame.UNCLEAR,
        "xid-45": None,
        "telemetry-missing": None,
    }.items(),
)
def test_whose_fault_it_is(fault, verdict):
    assert blamed(evidence(fault, Catalog().remedy(fault).severity)) == ([verdict] if verdict else [])


def test_the_table_of_blame_names_only_faults_that_exist():
    catalog = Catalog()
    assert [fault for fault in blame._KNOWN if not fault.startswith("check-") and not catalog.remedy(fault)] == []


def test_code_is_not_blamed_beside_failing_hardware_nor_anyone_for_a_request_or_an_old_fault():
    bug = evidence("xid-31", "warning")
    assert blamed(bug, evidence()) == [Blame.HARDWARE]
    assert blamed(bug, evidence(confirmed_at=NOW - 60 * MINUTE)) == []
    assert blamed(evidence("request-reboot", source="request"), bug.replace(confirmed_at=None)) == []


def test_a_dead_pod_is_told_although_the_exporter_never_named_it():
    workloads = (Workload(pod="ml/dead", gpus=8, standing="dead"), Workload(pod="ml/web", standing="no-gpu"))
    status = repair(evidence=(evidence(pods=()),), workloads=workloads).status
    assert [hit.pod for hit in hits(status, NOW - MINUTE)] == ["ml/dead"]


@given(st.lists(st.integers(-3600, 3600), max_size=5), st.none() | st.integers(1, 3600))
def test_no_checkpoint_is_recommended_that_the_fault_could_have_touched(offsets, quiet):
    item = evidence("xid-48", occurred_at=NOW, quiet_until=quiet and NOW - timedelta(seconds=quiet))
    (hit,) = hits(repair(evidence=(item,)).status, NOW - MINUTE)
    text = message(hit, "gpu-1", [NOW + timedelta(seconds=offset) for offset in offsets])
    safe = [NOW + timedelta(seconds=offset) for offset in offsets if offset <= -max(120, quiet or 0)]
    assert (f"is that of {max(safe):%Y-%m-%dT%H:%M:%SZ}" if safe else "we know of none") in text
    assert ("may be older" in text) == (quiet is None)
