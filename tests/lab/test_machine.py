"""The simulated hardware, its exporter and its nvidia-smi, without any server."""

import os
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from remediator.core.model.faults import ActionName
from remediator.lab.errors import BadRequest
from remediator.lab.hardware import inject
from remediator.lab.hardware.faults import FAULTS
from remediator.lab.hardware.machine import DEVICE_PLUGIN, EXPORTER, Machine, Profile, Workload
from remediator.lab.node import dcgm, exporters
from remediator.lab.node.tools import nvidia_smi, systemctl

TRAINING = Workload("team", "training-0", "main", "uid")
profiles = st.builds(
    Profile,
    exporter=st.sampled_from(["3.3.0", "3.4.0", "3.6.1", "4.0.1", "4.8.2", "4.8.4", "4.9.0"]),
    new_names=st.sampled_from([None, False, True]),
    extra_fields=st.booleans(),
    honor_labels=st.booleans(),
    gpus=st.integers(1, 3),
)


def running(profile=None):
    machine = Machine("gpu-1", profile or Profile())
    machine.start_operand(EXPORTER, "exporter-a")
    machine.start_operand(DEVICE_PLUGIN, "plugin-a")
    return machine


def samples(text, name=".*"):
    found = [sample for family in text_string_to_metric_families(text or "") for sample in family.samples]
    return [sample for sample in found if re.fullmatch(name, sample.name)]


def gauge(machine):
    return [each.value for each in samples(dcgm.scrape(machine), "DCGM_FI_DEV_XID_ERRORS?") if each.value]


@given(profiles, st.lists(st.sampled_from(list(FAULTS)), max_size=4))
def test_any_mix_of_faults_gives_valid_metrics_without_duplicates(profile, names):
    machine = running(profile)
    machine.allocate(TRAINING, 1)
    for name in names:
        inject.inject(machine, name)
    for text in (dcgm.scrape(machine), exporters.node_exporter(machine), exporters.agent(machine)):
        series = [(each.name, *sorted(each.labels.items())) for each in samples(text)]
        assert len(series) == len(set(series)) == len((text or "").splitlines())


@given(st.sampled_from([*inject.CURES, "never"]), st.sampled_from([ActionName.RESET_GPU, ActionName.REBOOT]))
def test_a_fault_comes_back_unless_the_action_was_heavy_enough(fixed_by, action):
    machine = running(Profile(boot_seconds=0, driver_seconds=0, shutdown_seconds=0))
    gpu = inject.inject(machine, "xid-48", fixed_by=fixed_by).gpu
    machine.stop_operand(EXPORTER, "exporter-a")
    if action is ActionName.RESET_GPU:
        machine.reset([gpu])
    else:
        assert systemctl(machine, ["reboot"]) == (0, "")
        while machine.advance_power() is not None:
            pass
    machine.start_operand(EXPORTER, "exporter-b")
    cured = fixed_by != "never" and action.weight >= fixed_by.weight
    assert gauge(machine) == ([] if cured else [48])


def test_resetting_another_gpu_cures_nothing():
    machine = running()
    inject.inject(machine, "xid-48", gpu=1)
    machine.reset([machine.gpus[2]])
    assert [each.fault for each in machine.injections] == ["xid-48"]


@pytest.mark.parametrize(("sticky", "after"), [(False, []), (True, [31])])
def test_the_gauge_holds_the_last_code_until_the_exporter_restarts(sticky, after):
    machine = running()
    machine.sticky_gauge = sticky
    inject.inject(machine, "xid-62")
    inject.inject(machine, "31")
    machine.clear()
    assert gauge(machine) == [31]
    counts = samples(dcgm.scrape(machine), "DCGM_EXP_XID_ERRORS_COUNT")
    assert {each.labels["xid"]: each.value for each in counts if each.value} == {"62": 1, "31": 1}
    machine.start_operand(EXPORTER, "exporter-b")
    assert gauge(machine) == after


def test_a_lost_gpu_has_no_readings_and_is_withdrawn():
    machine = running()
    inject.inject(machine, "xid-79", gpu=5)
    reporting = {each.labels["gpu"] for each in samples(dcgm.scrape(machine), "DCGM_FI_DEV_GPU_TEMP")}
    assert (reporting, gauge(machine), machine.allocatable) == (set("0123467"), [79], 7)
    assert nvidia_smi(machine, ["--gpu-reset", "-i", "5"])[0] == 15


@pytest.mark.parametrize(
    ("profile", "host", "pod", "metric", "value"),
    [
        (Profile("3.6.1"), "Hostname", "exported_pod", "DCGM_FI_DEV_GPU_UTIL", 99),
        (Profile("4.8.4", new_names=True, honor_labels=True), "hostname", "pod", "DCGM_FI_DEV_GPU_UTIL_RATIO", 99),
        (Profile("4.9.0"), "hostname", "exported_pod", "DCGM_FI_DEV_GPU_UTIL_RATIO", 0.99),
    ],
)
def test_generations_differ_in_names_labels_and_units(profile, host, pod, metric, value):
    machine = running(profile)
    machine.allocate(TRAINING, 1)
    busy = samples(dcgm.scrape(machine), metric)[0]
    assert (busy.labels[host], busy.labels[pod], busy.value) == ("gpu-1", "training-0", pytest.approx(value))


def test_a_reset_is_refused_only_for_the_gpu_that_a_workload_holds():
    machine = running()
    machine.allocate(TRAINING, 1)
    machine.operands.clear()
    assert "training-0" in nvidia_smi(machine, ["-r", "-i", "0"])[1]
    assert nvidia_smi(machine, ["-r", "-i", "1"])[0] == 0
    assert [each.gpus for each in machine.record] == [(machine.gpus[1].uuid,)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("xid79x",), "did you mean xid-79"),
        (("xid-1000",), "cannot inject"),
        (("xid-79", 8), "GPUs 0 to 7"),
        (
            ("xid-79", 0, "notify"),
            "fixed by restart-workload, restart-plugin, reset-gpu, .*, replace, now or never",
        ),
    ],
)
def test_a_bad_injection_says_why(arguments, message):
    with pytest.raises(BadRequest, match=message):
        inject.inject(running(), *arguments)


def recorded_commands():
    """Commands with the exit status and first line that a real nvidia-smi gives."""
    cases = [("nvidia-smi --query-gpu=index,colour --format=csv", 2, 'Field "colour" is not a valid field to query.')]
    if corpus := os.environ.get("REMEDIATOR_CORPUS"):
        text = Path(corpus, "nvidia-smi-h100/commands.txt").read_text()
        cases += [
            (command, int(code), output.partition("\n")[0])
            for command, output, code in re.findall(r"(?ms)^\$ (.*?)\n(.*?)\[exit (\d+)\]", text)
            if re.match(r"nvidia-smi (-L|-q|--query-gpu=(index|gpu_recovery)|--query-compute)", command)
        ]
    return cases


@pytest.mark.parametrize(("command", "code", "first_line"), recorded_commands())
def test_nvidia_smi_answers_as_the_real_one(command, code, first_line):
    machine = running(Profile(gpus=1))
    machine.gpus[0].uuid = "GPU-11111111-2222-3333-4444-555555555555"
    status, output = nvidia_smi(machine, shlex.split(command)[1:])
    assert (status, output.partition("\n")[0]) == (code, first_line)


@pytest.mark.parametrize(("code", "replayed", "readings"), [(48, [], True), (120, [120], True), (119, [119], False)])
def test_a_restarted_exporter_reads_some_xids_from_the_kernel_log_again(code, replayed, readings):
    machine = running()
    inject.inject(machine, f"xid-{code}")
    machine.clear()
    machine.start_operand(EXPORTER, "exporter-b")
    assert (gauge(machine), bool(samples(dcgm.scrape(machine), "DCGM_FI_DEV_GPU_TEMP"))) == (replayed, readings)


@pytest.mark.parametrize(("code", "left"), [(13, 8), (94, 7)])
def test_the_device_plugin_withdraws_a_gpu_after_most_xids_until_it_restarts(code, left):
    machine = running()
    inject.inject(machine, f"xid-{code}")
    machine.clear()
    assert machine.allocatable == left
    machine.start_operand(DEVICE_PLUGIN, "plugin-b")
    assert machine.allocatable == 8
