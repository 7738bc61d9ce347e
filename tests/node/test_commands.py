import json
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from remediator.cli.node import app
from remediator.node import reset
from remediator.node.attempt import Outcome, Result
from remediator.node.host import Host, HostError
from tests.node.support import BOOT_ID, FUTURE, GPU_A, GPU_B, corpus, until

QUERY = "nvidia-smi --query-gpu=uuid,persistence_mode --format=csv,noheader -i"
ROWS = f"echo '{GPU_A}, Enabled'; echo '{GPU_B}, Disabled'"
RESET = ("reset-gpu", "--gpu", GPU_A)
HANG = "exec /bin/sleep 300"


def smi(query=ROWS, resetting="echo 'All done.'", restoring=":"):
    return f'case "$1 $2" in --query*) {query};; --gpu-reset*) {resetting};; "-pm 1") {restoring};; esac'


def arguments(*command, attempt="repair-1", boot_id=BOOT_ID, deadline=FUTURE):
    return [*command, "--attempt", attempt, "--boot-id", boot_id, "--deadline", deadline]


@pytest.fixture
def node(host, monkeypatch):
    """Runs a command in this process, and returns its exit code, outcome and detail."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    host.install("usr/bin/systemctl")
    host.install("usr/bin/nvidia-smi", smi())

    def run(*command, **options):
        environment = {"REMEDIATOR_HOST_ENTRY": None, **host.environment}
        ran = CliRunner().invoke(app, arguments(*command, **options), env=environment, catch_exceptions=False)
        assert ran.stdout == host.result_file.read_text()
        result = json.loads(ran.stdout)
        return ran.exit_code, result["outcome"], result["detail"]

    return run


def test_a_reboot_is_recorded_before_the_machine_goes_down(host, node):
    marker = "var/lib/gpu-remediator/attempts/repair-1.json"
    host.install("usr/bin/systemctl", f'/bin/cat "{host.result_file}" {marker} > seen; kill -TERM $$')
    assert node("reboot")[:2] == (0, "done")
    assert host.calls() == ["systemctl reboot"]
    assert (host.root / "seen").read_text().count('"outcome": "done"') == 2


def test_a_pod_that_starts_again_repeats_its_result_without_acting(host, node):
    first = node("reboot")
    assert node("reboot") == first
    host.boot("the-next-boot")
    assert node("reboot") == first
    assert host.calls() == ["systemctl reboot"]


def test_a_reboot_that_systemd_refuses_has_failed(host, node):
    host.install("usr/bin/systemctl", "echo 'Failed to connect to bus' >&2; exit 1")
    assert node("reboot") == (1, "failed", "systemctl reboot exited 1: Failed to connect to bus")
    assert host.marker()["outcome"] == "failed"


@pytest.mark.parametrize("command", [("reboot",), RESET])
class TestGuards:
    @pytest.mark.parametrize(
        ("options", "code", "cause"),
        [
            ({"boot_id": "an-earlier-boot"}, 1, "meant for an-earlier-boot"),
            ({"deadline": "2001-01-01T00:00:00.123456789+02:00"}, 1, "has passed"),
            ({"deadline": "2999-01-01T00:00:00"}, 2, "with a zone"),
            ({"attempt": "../../etc/x"}, 2, "--attempt must be"),
        ],
    )
    def test_refusals(self, host, node, command, options, code, cause):
        result = node(*command, **options)
        assert result[:2] == (code, "refused")
        assert cause in result[2]
        assert host.calls() == []

    def test_an_unreadable_boot_id_matches_nothing(self, host, node, command):
        host.boot("")
        assert node(*command, boot_id="") == (1, "refused", "the host's boot ID cannot be read")
        assert host.calls() == []

    @pytest.mark.parametrize("marker", ["", '{"attempt": "repair-1"}'])
    def test_an_unfinished_attempt_is_not_repeated(self, host, node, command, marker):
        host.write("var/lib/gpu-remediator/attempts/repair-1.json", marker)
        assert node(*command)[:2] == (1, "refused")
        assert host.calls() == []

    def test_nothing_happens_without_a_marker(self, host, node, command):
        host.write("var/lib", "a file where the directory should be")
        assert node(*command)[2].startswith("nothing was done: cannot write a marker")
        assert host.calls() == []

    def test_the_root_has_no_default(self, host, node, command):
        host.environment["REMEDIATOR_HOST_ROOT"] = None
        assert node(*command)[:2] == (2, "refused")

    def test_a_missing_program_is_unsupported(self, host, node, command):
        for program in (host.root / "usr/bin").iterdir():
            program.unlink()
        assert node(*command)[:2] == (1, "unsupported")


def test_a_reset_names_its_gpus_and_restores_only_the_persistence_that_was_on(host, node):
    both = f"{GPU_A},{GPU_B}"
    assert node(*RESET, "--gpu", GPU_B.upper(), "--gpu", GPU_A) == (
        0,
        "done",
        "nvidia-smi --gpu-reset exited 0: All done.",
    )
    assert host.calls() == [
        f"{QUERY} {both}",
        f"nvidia-smi -pm 0 -i {GPU_A}",
        f"nvidia-smi --gpu-reset -i {both}",
        f"nvidia-smi -pm 1 -i {GPU_A}",
        f"{QUERY} {both}",
    ]
    assert [step["step"].partition(" exited")[0] for step in host.marker()["steps"]] == host.calls()


def test_with_all_resets_every_listed_gpu_in_one_command_and_still_by_uuid(host, node):
    assert node("reset-gpu", "--gpu", GPU_B, "--with-all")[:2] == (0, "done")
    assert [call for call in host.calls() if "--gpu-reset" in call] == [f"nvidia-smi --gpu-reset -i {GPU_B},{GPU_A}"]
    assert f"nvidia-smi -pm 1 -i {GPU_A}" in host.calls()


def test_only_with_all_needs_no_gpu_named(host, node):
    assert (node("reset-gpu")[:2], host.calls()) == ((2, "refused"), [])
    assert node("reset-gpu", "--with-all")[:2] == (0, "done")
    assert [call for call in host.calls() if "--gpu-reset" in call] == [f"nvidia-smi --gpu-reset -i {GPU_A},{GPU_B}"]


@pytest.mark.parametrize("gpu", ["", "0", "all", f"{GPU_A},0", f"{GPU_A}\n", f"MIG-{GPU_A[4:]}", "-i"])
def test_only_a_whole_gpus_uuid_is_accepted(host, node, gpu):
    assert node("reset-gpu", f"--gpu={gpu}")[:2] == (2, "refused")
    assert host.calls() == []


@pytest.mark.parametrize(
    ("script", "outcome", "detail"),
    [
        (smi(resetting="echo 'Not Supported'; exit 3"), "unsupported", "exited 3: Not Supported"),
        (smi(resetting="echo 'In use by another client' >&2; exit 255"), "failed", "In use by another client"),
        (smi(resetting=f"echo Resetting; {HANG}"), "failed", "did not finish"),
        (smi(query=f"[ -e was ] && exit 15; {ROWS}", resetting=": > was"), "failed", "not every GPU answers"),
        (smi(query=f"[ -e was ] || {{ {ROWS}; }}", resetting=": > was"), "failed", "not every GPU answers"),
        (smi(restoring="exit 255"), "done", "persistence mode was not restored"),
    ],
    ids=["unsupported", "in use", "hangs", "lost after", "missing after", "not restored"],
)
def test_persistence_is_restored_however_the_reset_ends(host, node, monkeypatch, script, outcome, detail):
    if HANG in script:
        monkeypatch.setattr(reset, "RESET_SECONDS", 0.3)
    host.install("usr/bin/nvidia-smi", script)
    result = node(*RESET)
    assert result[1] == outcome
    assert detail in result[2]
    assert f"nvidia-smi -pm 1 -i {GPU_A}" in host.calls()


@pytest.mark.parametrize(
    ("query", "outcome", "resets"),
    [
        ("echo 'No devices were found'; exit 6", "failed", 0),
        (f"[ -e was ] || exit 255; {ROWS}", "done", 1),
        (f"echo '{GPU_A}, [GPU requires reset]'", "failed", 1),
        (f"echo another-boot > proc/sys/kernel/random/boot_id; {ROWS}", "refused", 0),
    ],
    ids=["no such GPU", "sick until reset", "still sick", "guards are asked again"],
)
def test_what_the_first_query_finds(host, node, query, outcome, resets):
    host.install("usr/bin/nvidia-smi", smi(query=query, resetting=": > was"))
    assert node(*RESET)[1] == outcome
    assert sum("--gpu-reset" in call for call in host.calls()) == resets


def test_sigterm_during_a_reset_restores_persistence_and_a_twin_does_not_act(host, node):
    host.install("usr/bin/nvidia-smi", smi(resetting=HANG))
    with host.start("node", *arguments(*RESET), stdout=subprocess.PIPE) as process:
        try:
            until(lambda: "--gpu-reset" in "".join(host.calls()))
            assert node(*RESET)[1] == "refused"
        finally:
            process.terminate()
        result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["outcome"]) == (1, "failed")
    assert result["detail"].startswith("told to stop")
    assert host.calls()[2:] == [f"nvidia-smi --gpu-reset -i {GPU_A}", f"nvidia-smi -pm 1 -i {GPU_A}"]


CONTAINERISED = "IS_HOST_DRIVER=false\nNVIDIA_DRIVER_ROOT=/run/nvidia/driver\n"
BOTH = ["usr/bin", "run/nvidia/driver/usr/bin"]
GKE = "home/kubernetes/bin/nvidia"


@pytest.mark.parametrize(
    ("ready", "installed", "root", "program"),
    [
        ("", BOTH, "", "/usr/bin"),
        ("IS_HOST_DRIVER=true\nNVIDIA_DRIVER_ROOT=/\n", BOTH, "", "/usr/bin"),
        (CONTAINERISED, BOTH, "run/nvidia/driver", "/usr/bin"),
        ("", BOTH[1:], "run/nvidia/driver", "/usr/bin"),
        (f"IS_HOST_DRIVER=false\nNVIDIA_DRIVER_ROOT=/{GKE}\n", [f"{GKE}/bin"], "", f"/{GKE}/bin"),
    ],
)
def test_the_command_line_enters_the_root_that_has_the_driver(host, ready, installed, root, program):
    host.write("run/nvidia/validations/driver-ready", ready)
    for directory in installed:
        host.install(f"{directory}/nvidia-smi")
    place, found = reset.find_nvidia_smi(Host(host.root, chroot=True))
    assert place.command(found, "-L") == ["/usr/sbin/chroot", str(host.root / root), f"{program}/nvidia-smi", "-L"]
    assert ("LD_LIBRARY_PATH" in place.environment(found)) == (GKE in program)


def test_a_driver_container_gets_sys_only_when_it_is_entered_and_has_none(host):
    entered = Host(host.root, chroot=True)
    driver = entered.within("/run/nvidia/driver")
    assert entered.sysfs_command(driver) == ["/bin/mount", "--rbind", f"{host.root}/sys", f"{driver.root}/sys"]
    assert Host(host.root).sysfs_command(driver) is None
    (driver.root / "sys/bus").mkdir(parents=True)
    assert entered.sysfs_command(driver) is None


def test_links_are_followed_as_on_the_host_and_never_out_of_it(host, tmp_path):
    (tmp_path / "outside").touch()
    host.install("opt/real")
    (host.root / "bin").mkdir()
    for name, target in {"a": "/opt/real", "b": tmp_path / "outside", "c": "../../outside", "loop": "loop"}.items():
        (host.root / "bin" / name).symlink_to(target)
    seam = Host(host.root)
    assert seam.command(seam.find("a")) == [str(host.root / "opt/real")]
    assert (seam.find("b"), seam.find("c"), seam.find("sh")) == (None, None, None)
    with pytest.raises(HostError, match="loop"):
        seam.find("loop")


def test_no_command_is_built_for_our_own_root():
    with pytest.raises(HostError, match="is /"):
        Host.from_environment({"REMEDIATOR_HOST_ROOT": "/usr/.."}).command("/no/such/program")


@given(st.text(max_size=10), st.integers(0, 400))
def test_a_result_is_one_line_that_fits_a_termination_message(text, repeats):
    line = Result(Outcome.FAILED, f"<{text * repeats}>").line()
    assert len(line.encode()) < 1000
    assert "\n" not in line
    detail = json.loads(line)["detail"]
    assert detail[0] + detail[-1] == "<>"


@pytest.mark.parametrize("capture", [None, *corpus("nvidia-smi-h100/commands.txt")])
def test_persistence_is_read_from_nvidia_smis_csv(capture):
    text = capture.read_text() if capture else f"index, uuid, persistence_mode, mig\n0, {GPU_A}, Enabled, Disabled"
    lines = text.splitlines()
    header = next(number for number, line in enumerate(lines) if line.startswith("index, uuid"))
    row = dict(zip(lines[header].split(","), lines[header + 1].split(","), strict=True))
    output = f"WARNING: infoROM is corrupted\n{row[' uuid'].strip()},{row[' persistence_mode']}\n"
    assert reset.persistence_modes(output) == {row[" uuid"].strip(): "Enabled"}


def test_the_commands_import_nothing_heavy():
    script = "import sys, remediator.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "remediator.node.reset" in loaded
    assert not {"aiohttp", "httpx", "kubernetes", "prometheus_client", "pydantic"} & set(loaded)
