"""Alerts that only prove the route: the heartbeat, and the test alert of `remediator doctor`."""

from collections.abc import Sequence
from contextlib import suppress

import structlog

from remediator.catalog.service import TEST_ALERT, TEST_NODE
from remediator.clients.kubernetes import Conflict, Kube, KubeError
from remediator.controller import metrics, objects
from remediator.controller.events import post_event
from remediator.core.fleet import FLEET_NAME
from remediator.web.alerts import Alert

_MOST_TESTS = 4

log = structlog.get_logger()


async def acknowledge(kube: Kube, probes: Sequence[Alert]) -> None:
    """A test is answered by an Event, which the doctor finds whichever replica got the alert."""
    tests = [alert for alert in probes if alert.labels.get("alertname") == TEST_ALERT]
    if len(tests) < len(probes):
        metrics.HEARTBEAT.set_to_current_time()
    about = {"apiVersion": objects.API_VERSION, "kind": "FleetControl", "name": FLEET_NAME}
    for name in [alert.node for alert in tests if TEST_NODE.fullmatch(alert.node)][:_MOST_TESTS]:
        try:
            with suppress(Conflict):
                await post_event(kube, about, TEST_ALERT, "A test alert reached the webhook.", name=name)
        except KubeError as error:
            log.warning("cannot acknowledge a test alert", cause=str(error))
