"""`remediator lab`, as a user types it."""

import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from remediator.cli import app


def remediator(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@contextmanager
def started(*arguments):
    command = [sys.executable, "-m", "remediator", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, pattern):
    text = ""
    for line in process.stdout:
        text += line
        if re.search(pattern, line):
            return text
    pytest.fail(f"the output ended without {pattern!r}:\n{text}")


@pytest.mark.long
def test_lab_up_takes_faults_follows_its_config_and_stops_cleanly(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("consent: {default: approve}\n")
    with started("lab", "up", "--dir", tmp_path, "--nodes", 2, "--config", config) as lab:
        welcome = read_until(lab, "remediator approve")
        assert (tmp_path / "kubeconfig").exists()

        unknown = remediator("lab", "inject", "--dir", tmp_path, "gpu-22", "xid-79")
        assert unknown.exit_code == 2
        assert "did you mean gpu-2" in unknown.output
        fan = ("lab", "inject", "--dir", tmp_path, "gpu-1", "fan-failed")
        told = [remediator(*fan, *flags).output for flags in ((), ("--fixed-by", "now"), ("--fixed-by", "now"))]
        assert ("now has no fan-failed" in told[1], "does not have 'fan-failed'" in told[2]) == (True, True)
        injected = remediator("lab", "inject", "--dir", tmp_path, "gpu-2", "xid-48", "--fixed-by", "reboot")
        assert "xid-48 on GPU 0; reboot or anything heavier cures it" in injected.output
        read_until(lab, r"gpu-2 +AwaitingApproval")

        config.write_text("consent:\n  default: auot\n")
        read_until(lab, "the last good config stays in force")
        config.write_text("consent: {default: auto}\n")
        timeline = read_until(lab, r"gpu-2 +Succeeded")
        assert re.findall(r"hardware +(.*)\n", timeline) == ["nvidia-smi reset GPU 0", "rebooting"]

        lab.send_signal(signal.SIGINT)
        assert lab.wait() == 0
    ports = re.findall(r"http://127.0.0.1:(\d+)", welcome)
    assert ports
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(port)))
    assert "no lab is running" in remediator("lab", "inject", "--dir", tmp_path, "gpu-1", "xid-79").output


def test_a_mistake_in_the_config_is_reported_at_its_line(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("mode: shadow\nlimits:\n  setle: 3s\n")
    result = remediator("lab", "up", "--dir", tmp_path / "lab", "--config", config)
    assert result.exit_code == 2
    assert f"{config}:3: limits.setle" in result.output
    assert not (tmp_path / "lab").exists()
