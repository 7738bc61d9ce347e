"""Every route."""

from remediator.oncall.models import (
    Breaker,
    Caller,
    NodeDetail,
    NodePage,
    PolicyView,
    Preview,
    RepairDetail,
    RepairPage,
    Summary,
)
from remediator.oncall.picture import breaker_of
from remediator.oncall.requests import Approve, Ask, Because, NodeFilter, RepairFilter, Stop
from remediator.web.api.routing import Call, Route
from remediator.web.api.stream import events
from remediator.web.auth import CONTROL, DECIDE, HOLD, REQUEST
from remediator.web.service import Verb


async def _whoami(call: Call) -> Caller:
    return Caller(user=call.who.user, groups=call.who.groups, role=await call.service.auth.role_of(call.who))


async def _breaker(call: Call) -> Breaker:
    return breaker_of((await call.service.picture(call.who)).control)


def _deciding(verb: Verb, summary: str, body: type[Because]) -> Route:
    async def decide(call: Call) -> RepairDetail:
        return await call.service.decide(call.who, call.name, verb, call.body)

    return Route("POST", f"/repairs/{{name}}/{verb}", verb, summary, decide, RepairDetail, DECIDE, body=body)


# fmt: off
ROUTES = (
    Route("GET", "/summary", "summary", "The fleet at a glance",
          lambda call: call.service.summary(call.who), Summary),
    Route("GET", "/if-enforced", "ifEnforced", "What leaving shadow mode would cordon",
          lambda call: call.service.if_enforced(call.who), Preview),
    Route("GET", "/nodes", "listNodes", "Managed nodes",
          lambda call: call.service.nodes(call.who, call.query), NodePage, query=NodeFilter),
    Route("GET", "/nodes/{name}", "getNode", "A node's story, or why nothing has happened to it",
          lambda call: call.service.node(call.who, call.name), NodeDetail),
    Route("POST", "/nodes/{name}/repair", "requestRepair", "Ask for a repair; it joins the node's open one",
          lambda call: call.service.request(call.who, call.name, call.body), RepairDetail, REQUEST, body=Ask),
    Route("PUT", "/nodes/{name}/hold", "hold", "Hands off this node",
          lambda call: call.service.hold(call.who, call.name, call.body), NodeDetail, HOLD, body=Because),
    Route("DELETE", "/nodes/{name}/hold", "release", "Lift a node's hold",
          lambda call: call.service.hold(call.who, call.name, None), NodeDetail, HOLD),
    Route("GET", "/repairs", "listRepairs", "Repairs, newest first",
          lambda call: call.service.repairs(call.who, call.query), RepairPage, query=RepairFilter),
    Route("GET", "/repairs/{name}", "getRepair", "One repair's whole record",
          lambda call: call.service.repair(call.who, call.name), RepairDetail),
    _deciding("approve", "Approve the plan that was shown", Approve),
    _deciding("reject", "Refuse the plan, which ends the repair", Stop),
    _deciding("cancel", "End the repair, in any phase", Stop),
    _deciding("retry", "Run the ladder afresh, or start a validation again", Because),
    _deciding("return", "Burn in a node that needs attention, and return it if it passes", Because),
    Route("PUT", "/pause", "pause", "No new cordon, eviction or action anywhere",
          lambda call: call.service.pause(call.who, call.body), Summary, CONTROL, body=Because),
    Route("DELETE", "/pause", "resume", "Lift the pause",
          lambda call: call.service.pause(call.who, None), Summary, CONTROL),
    Route("GET", "/breaker", "getBreaker", "Whether the breaker is open, and why", _breaker, Breaker),
    Route("POST", "/breaker/reset", "resetBreaker", "Have the leader close the breaker",
          lambda call: call.service.reset_breaker(call.who, call.body), Summary, CONTROL, body=Because),
    Route("GET", "/policy", "getPolicy", "The policy in force",
          lambda call: call.service.policy(call.who), PolicyView),
    Route("GET", "/events", "events", "Changes, as server-sent events", events, "text/event-stream"),
    Route("GET", "/whoami", "whoami", "Your name and role", _whoami, Caller),
)
# fmt: on
