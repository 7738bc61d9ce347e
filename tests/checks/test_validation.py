"""A repair's validation by checks, in the in-memory world."""

import pytest

from remediator.analysis.world import ports
from remediator.analysis.world.checks import passed
from remediator.config.model import Config
from remediator.core.evidence.blame import Blame, blame_of
from remediator.core.lifecycle.context import Context
from remediator.core.model.check_results import CheckResult
from remediator.core.model.cluster import Pod
from remediator.core.model.nodecheck import CheckPhase, NodeOutcome
from remediator.core.model.observed import Observed
from remediator.core.model.record import Finding, HeldBy, Phase
from remediator.core.nodecheck.context import Site
from remediator.core.nodecheck.proof import prove
from remediator.core.nodecheck.triggers import for_repair
from tests.checks.bench import Bench
from tests.core.world import AUTO, World

HOST = ("gpu-count", "ecc")
QUICK = (*HOST, "dcgm-diag-2")


class Checks:
    """Answers each NodeCheck with the next of `verdicts`: a phase, or the name of a check that fails."""

    def __init__(self):
        self.verdicts, self.specs = [], []

    def __call__(self, start, now):
        self.specs.append(start.spec)
        check, verdict = passed(start, now), self.verdicts.pop(0) if self.verdicts else CheckPhase.PASSED
        if isinstance(verdict, CheckPhase):
            return check.replace(status=check.status.replace(phase=verdict, reason="The image cannot be pulled."))
        node = start.spec.nodes[0]
        found = NodeOutcome(name=node.name, uid=node.uid, results=(CheckResult.failed(verdict, "it is off"),))
        return check.replace(status=check.status.replace(phase=CheckPhase.FAILED, nodes=(found,), failed_at=now))


@pytest.fixture
def checks(monkeypatch):
    monkeypatch.setattr(ports, "passed", answers := Checks())
    return answers


def faulty(fault="xid-48", **config):
    world = World(**{"consent": AUTO, **config})
    world.inject(world.fleet[0], fault)
    return world, world.fleet[0]


def failed(check, **config):
    world = World(**{"consent": AUTO, **config})
    hint = Finding(fault=f"check-{check}", since=world.now, received_at=world.now, source="check", record="earlier")
    world.record(world.fleet[0], [hint])
    return world, world.fleet[0]


def deeds(machine):
    return [deed.action for deed in machine.deeds]


@pytest.mark.parametrize(
    ("fault", "config", "required", "optional"),
    [
        ("xid-62", {}, HOST, ("dcgm-diag-2",)),
        ("xid-155", {}, (*HOST, "nvlink"), ("dcgm-diag-2",)),
        ("gpu-hw-slowdown", {"afterFault": {"xid-*": ["nccl"]}}, HOST, ("dcgm-diag-3",)),
        ("xid-62", {"afterRepair": list(HOST)}, HOST, ()),
        ("xid-62", {"afterRepair": list(QUICK)}, QUICK, ()),
        ("xid-48", {"afterRepair": ["known-answer"]}, ("known-answer",), ("dcgm-diag-2",)),
        ("xid-48", {"afterRepair": ["ecc"], "afterFault": {"xid-4*": ["dcgm-diag-3"]}}, ("ecc", "dcgm-diag-3"), ()),
    ],
)
def test_the_checks_fit_the_fault_and_those_that_the_config_names_are_required(
    checks, fault, config, required, optional
):
    world, machine = faulty(fault, checks=config, faults={"gpu-hw-slowdown": {"ladder": ["reboot"]}})
    world.reach(machine, Phase.SUCCEEDED)
    (spec,) = checks.specs
    assert (set(spec.checks), spec.optional) == ({*required, *optional}, optional)


def test_without_checks_the_telemetry_decides(checks):
    world, machine = faulty(checks={"enabled": False})
    world.reach(machine, Phase.SUCCEEDED)
    assert checks.specs == []


@pytest.mark.parametrize(("burn_in", "asked_for"), [({}, False), ({"enabled": True}, True)])
def test_a_return_requires_the_burn_in_only_of_a_site_that_asks_for_one(checks, burn_in, asked_for):
    world, machine = failed("known-answer", checks={"burnIn": burn_in})
    world.reach(machine, Phase.NEEDS_ATTENTION)
    world.decide(machine, "return")
    world.reach(machine, Phase.SUCCEEDED)
    (spec,) = checks.specs
    assert ("nccl" in spec.checks, "dcgm-diag-3" not in spec.optional) == (asked_for, asked_for)
    assert "known-answer" not in spec.optional  # its failure caused the repair


@pytest.mark.parametrize("verb", ["return", "approve", "retry"])
def test_a_parked_node_is_burnt_in_whichever_command_brings_it_back(checks, verb):
    world, machine = faulty("remap-failed")
    world.reach(machine, Phase.NEEDS_ATTENTION)
    world.clear(*machine.faults.values())
    world.run("5m")
    world.decide(machine, verb)
    world.until(lambda: not machine.cordoned)
    assert "dcgm-diag-3" in checks.specs[-1].checks


@pytest.mark.parametrize("consent", [AUTO, {"default": "notify", "xids": {"48": "auto"}}])
def test_a_failed_check_climbs_the_ladder_whatever_the_default_consent(checks, consent):
    checks.verdicts = ["memory-bandwidth"]
    world, machine = faulty(consent=consent)
    status = world.reach(machine, Phase.SUCCEEDED)
    assert deeds(machine) == ["reset-gpu", "reboot"]
    assert "memory-bandwidth failed (it is off)" in status.attempts[0].detail


def test_a_check_that_the_config_names_as_notify_does_not_fail_validation(checks):
    checks.verdicts = ["memory-bandwidth"]
    world, machine = faulty(consent={**AUTO, "faults": {"check-memory-bandwidth": "notify"}})
    world.until(lambda: checks.specs)
    noted = world.status(machine).evidence[-1]
    world.tick()
    assert (noted.fault, world.status(machine).evidence[-1]) == ("check-memory-bandwidth", noted)
    assert "memory-bandwidth" not in world.reach(machine, Phase.SUCCEEDED).reason
    assert deeds(machine) == ["reset-gpu"]


@pytest.mark.parametrize("phase", [CheckPhase.NEEDS_ATTENTION, CheckPhase.CANCELLED])
def test_what_could_not_run_neither_returns_the_node_nor_escalates(checks, phase):
    checks.verdicts = [phase]
    world, machine = faulty()
    world.run("80m", step="2m")
    status = world.status(machine)
    assert (status.phase, status.held_by, machine.node.unschedulable) == (Phase.VALIDATING, HeldBy.STUCK, True)
    assert "cannot be pulled" in status.reason
    assert world.reminders()
    world.decide(machine, "retry")
    world.reach(machine, Phase.SUCCEEDED)
    assert deeds(machine) == ["reset-gpu"]


def test_a_long_check_outlasts_the_deadline_even_if_it_silences_the_exporter(checks):
    checks.verdicts = [CheckPhase.RUNNING]
    world, machine = faulty()
    world.until(lambda: checks.specs)
    machine.silent_gpus = 1
    world.run("30m", step="2m")
    assert (world.status(machine).phase, deeds(machine)) == (Phase.VALIDATING, ["reset-gpu"])


def test_a_checks_fault_is_validated_by_that_check_and_obeys_its_consent_and_ladder(checks):
    config = {"ladders": {"dcgm-diag-3": ["reboot"]}}
    world, machine = failed("dcgm-diag-3", consent={"faults": {"check-dcgm-diag-3": "auto"}}, checks=config)
    world.reach(machine, Phase.SUCCEEDED)
    assert ([spec.checks for spec in checks.specs], deeds(machine)) == ([("dcgm-diag-3", *QUICK)], ["reboot"])


def test_a_slow_link_is_validated_among_others_after_the_node_alone(checks):
    checks.verdicts = [CheckPhase.PASSED, "nccl-group"]
    world, machine = failed("nccl-group")
    assert world.reach(machine, Phase.NEEDS_ATTENTION).parked_at
    assert [spec.checks for spec in checks.specs] == [QUICK, ("nccl-group",)]


def test_wrong_answers_are_quarantined_and_a_return_is_a_burn_in(checks):
    world, machine = failed("known-answer")
    world.reach(machine, Phase.NEEDS_ATTENTION)
    assert (deeds(machine), checks.specs) == ([], [])
    world.decide(machine, "return")
    world.reach(machine, Phase.SUCCEEDED)
    assert {"known-answer", "nvlink", "dcgm-diag-3"} <= set(checks.specs[0].checks)


def site_of(world, machine):
    return Site(machine.node, world.policy(machine.node), repair=world.repair(machine))


def test_a_suspect_gpu_earns_one_diagnostic_and_a_parked_node_its_own():
    world, machine = faulty("gpu-suspect")
    world.reach(machine, Phase.WATCHING)
    start = for_repair(site_of(world, machine))
    assert (start.spec.purpose, start.spec.checks[-1], machine.node.our_changes) == ("suspect", "dcgm-diag-3", None)
    world.run("5m", step="1m")
    assert for_repair(site_of(world, machine)).name == start.name

    world, machine = failed("known-answer")
    machine.start_pod("web", world.now)
    world.reach(machine, Phase.DRAINING)
    assert for_repair(site_of(world, machine)) is None
    world.reach(machine, Phase.NEEDS_ATTENTION)
    spec = for_repair(site_of(world, machine)).spec
    assert (spec.purpose, spec.checks) == ("rma", ("dcgm-diag-3",))


def test_a_node_whose_pods_fail_is_watched_and_checked_in_service_until_that_clears():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    machine.start_pod("web", world.now)
    fault = world.inject(machine, "gpu-suspect", gpu=None)
    world.reach(machine, Phase.WATCHING)
    (item,) = world.status(machine).evidence
    assert (item.uuid, item.verdict, blame_of(item)) == (None, "Confirmed", Blame.UNCLEAR)
    assert blame_of(item.replace(uuid=machine.uuids[0])) is Blame.HARDWARE

    spec, bench = for_repair(site_of(world, machine)).spec, Bench()
    bench.work("n0")
    name = bench.ask("n0", checks=spec.checks, purpose=spec.purpose)
    bench.run("10m", tick="1m")
    assert (spec.purpose, bench.started, bench.nodes["n0"].our_changes) == ("suspect", [], None)
    bench.pods["n0"].clear()
    bench.run("20m", tick="1m")
    assert (bench.status(name).phase, bench.nodes["n0"].our_changes) == (CheckPhase.PASSED, None)

    world.clear(fault)
    world.reach(machine, Phase.DISMISSED, "2h", step="1m")
    assert (machine.deeds, machine.node.our_changes, len(machine.work)) == ([], None, 1)


def test_an_alert_about_failing_pods_that_prometheus_does_not_bear_out_earns_no_check():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    world.record(machine, [Finding(fault="gpu-suspect", since=world.now, received_at=world.now)])
    world.reach(machine, Phase.DISMISSED)
    assert [item.verdict for item in world.status(machine).evidence] == ["Refuted"]
    assert for_repair(site_of(world, machine)) is None


def test_after_one_gpus_reset_only_that_gpu_is_loaded_while_work_runs_on_the_others():
    world, machine = faulty()
    world.reach(machine, Phase.VALIDATING)
    repair = world.repair(machine)
    observed = Observed(checks={}, pods=(Pod("default", "trainer", "1", gpus=1),))
    ctx = Context.of(repair, machine.node, observed, None, world.policy(machine.node), world.now)
    _, proof = prove(ctx, repair.status.validation, may_start=True)
    (start,) = proof.blocked.effects
    assert (start.spec.gpus, start.spec.checks) == (machine.uuids[:1], HOST)


def test_a_fault_that_cleared_by_itself_needs_no_check(checks):
    world, machine = faulty("gpu-thermal-slowdown", consent={})
    world.reach(machine, Phase.AWAITING_APPROVAL, within="1h")
    world.clear(*machine.faults.values())
    world.reach(machine, Phase.DISMISSED, within="1h")
    assert checks.specs == []


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"checks": {"afterRepair": ["eec"]}}, "'eec' is not a check"),
        ({"checks": {"rma": ["custom-mine"]}}, "checks.custom does not define it"),
        ({"checks": {"periodic": {"run": ["nccl-group"]}}}, "checks.groups runs it"),
        ({"checks": {"ladders": {"ecc": ["reboot", "reset-gpu"]}}}, "lightest first"),
        ({"checks": {"ladders": {"ecc": ["notify"]}}}, "use consent.faults"),
        ({"consent": {"faults": {"check-custom-mine": "auto"}}}, "check-custom-mine"),
    ],
)
def test_a_mistake_in_the_config_is_named(written, cause):
    with pytest.raises(ValueError, match=cause):
        Config.model_validate({"prometheus": {"url": "http://127.0.0.1:9"}, "webhook": {"tokenFile": "t"}} | written)
