"""Who is asked when, in plain words, for each pool."""

from collections.abc import Iterator

from remediator.config.policies import Policies
from remediator.core.model.faults import ActionName
from remediator.core.model.record import Consent
from remediator.core.model.text import listed
from remediator.core.model.values import format_duration
from remediator.core.notify.notices import Kind
from remediator.core.policy.settings import PoolPolicy

_A_FAULT = {
    Consent.AUTO: "is repaired with no person",
    Consent.APPROVE: "waits for an approval, and so does a pod that it has killed",
    Consent.NOTIFY: "is only recorded",
    Consent.IGNORE: "is ignored",
}
_A_DEAD_POD = {
    "auto": "is deleted with no further question",
    "approve": "stays until a person runs `approve --delete-dead-pods`",
    "never": "stays until a person deletes it or relaxes the budget",
}
_LOSES_THE_MACHINE = (ActionName.REPROVISION, ActionName.REPLACE)
_MOST_NAMED = 12


def who_is_asked(policies: Policies) -> Iterator[str]:
    config = policies.config
    pools: list[tuple[str | None, str]] = [(pool.name, f"Pool {pool.name} ({pool.selector})") for pool in config.pools]
    first_with: dict[tuple[str, ...], str | None] = {}
    for name, title in (*pools, (None, "Other nodes" if pools else "All nodes")):
        settings = policies.settings_of(name)
        shadow = "" if settings.mode == "enforce" else " shadow mode asks nobody. Once it enforces:"
        if (twin := first_with.setdefault(lines := tuple(_of_pool(settings)), name)) != name:
            yield f"{title}:{shadow} as for pool {twin}."
        else:
            yield from (f"{title}:{shadow}", *(f"  {line}" for line in lines))
    told = [it.name for it in config.notifications.receivers if Kind.APPROVAL_NEEDED in it.events]
    where = f"go to {listed(told, _MOST_NAMED)}" if told else "go to no receiver, and show in `remediator status`"
    yield f"Questions {where}. They page the on-call only when a job is down or a repair is stuck."


def _of_pool(settings: PoolPolicy) -> Iterator[str]:
    consent, drain, idle = settings.consent, settings.drain, settings.idle
    overridden = settings.unattended and consent.default is not Consent.AUTO
    yield f"A fault {_A_FAULT[consent.default]}{': consent.default overrides `unattended`' * overridden}."
    faults = sorted({*consent.faults, *(f"xid-{code}" for code in consent.xids)})
    consents = {consent.default, *(consent.for_fault(fault)[0] for fault in faults)}
    for level in (it for it in reversed(Consent) if it in consents - {consent.default}):
        named = [fault for fault in faults if consent.for_fault(fault)[0] is level]
        yield f"But {'each of ' * (len(named) > 1)}{listed(named, _MOST_NAMED)} {_A_FAULT[level]}."
    if not any(level.may_act for level in consents):
        return
    yield from _of_actions(settings, asks=Consent.APPROVE in consents)
    yield f"A dead pod behind a disruption budget {_A_DEAD_POD[drain.dead_pods_past_budget]}."
    then = "a person is asked" if idle.on_deadline == "ask" else "it is evicted"
    waits = f"gets {format_duration(idle.deadline)} to finish, and then {then}" if idle.wait else "is not waited for"
    yield f"Running work {waits}."
    if settings.maintenance.windows or settings.maintenance.freezes:
        yield "Windows and freezes hold a repair until they allow it or a person overrides them, but not its dead pods."
    questions = {
        "a fault that may be old": True,
        "a pod that asks not to be disrupted": True,
        "a live pod that nothing recreates": drain.unmanaged == "ask",
        "a pod with emptyDir data": drain.empty_dir == "ask",
        "pods on an unreachable node": drain.unreachable.then in ("ask", "out-of-service"),
    }
    yield f"A person is also asked about: {'; '.join(what for what, asked in questions.items() if asked)}."


def _of_actions(settings: PoolPolicy, *, asks: bool) -> Iterator[str]:
    consent = settings.consent
    skipped = [it for it in _LOSES_THE_MACHINE if settings.unattended and not asks and it not in consent.actions]
    levels = {it: consent.for_action(it)[0] for it in ActionName if it.disrupts and it not in skipped}
    if asks and levels[ActionName.REBOOT] is Consent.AUTO:
        yield "One approval covers the steps that it shows, up to a reboot."
    if own := [str(action) for action, level in levels.items() if level is Consent.APPROVE]:
        yield f"These need an approval of their own: {', '.join(own)}."
    if never := [str(action) for action, level in levels.items() if not level.may_act]:
        yield f"These are never done: {', '.join(never)}."
    ending = "is parked, which is a ticket" if settings.unattended else "stays cordoned for a person"
    yield f"A node that {'a reboot does not cure' if len(skipped) > 1 else 'no action cures'} {ending}."
