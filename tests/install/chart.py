"""The chart as the source would render it now, and Helm."""

import json
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import yaml

from generate.chart import installation_files
from remediator.config import load_config
from remediator.install.hook import patches
from remediator.install.manifests import as_yaml
from remediator.lab.stack.programs import find_programs

ROOT = Path(__file__).parents[2]
NAME = "gpu-remediator"
PLAIN = {
    "config": {
        "prometheus": {"url": "http://prometheus.monitoring.svc:9090"},
        "alertmanager": {"url": "http://alertmanager.monitoring.svc:9093"},
    },
    "crds": {"install": False},
    "dashboards": {"enabled": False},
    "monitoring": {"operator": False},
    "webhook": {"existingSecret": "gpu-remediator-webhook"},
}
_PLAIN_HEADER = "# The chart in shadow mode, without the Prometheus operator. Rendered by `make generate`.\n"


class Refused(Exception):
    pass


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="chart-")


@cache
def chart():
    """A copy with fresh generated files, so that a stale checkout fails the one test for drift and no other."""
    root = Path(_scratch().name)
    shutil.copytree(ROOT / "deploy", root / "deploy")
    for name, text in installation_files().items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root / "deploy"


def helm_environment():
    """Reaches no cluster, and reads nothing of the user's own Helm."""
    homes = {f"HELM_{kind}_HOME": _scratch().name for kind in ("CACHE", "CONFIG", "DATA")}
    return {"PATH": os.environ["PATH"], "HOME": _scratch().name, "KUBECONFIG": os.devnull, **homes}


def helm(*arguments, text=""):
    command = [find_programs("helm")["helm"], *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, env=helm_environment(), check=False)
    if done.returncode:
        raise Refused(done.stdout + done.stderr)
    return done.stdout


def template(values=None, *flags, namespace=NAME):
    """`values` is a map, or the text of a file."""
    text = values if isinstance(values, str) else json.dumps(values or {})
    return helm("template", NAME, chart(), "-n", namespace, "--kube-version", "1.34.0", "-f", "-", *flags, text=text)


def parsed(text):
    """As YAML 1.1, like Kubernetes."""
    return [each for each in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if each]


def render(values=None, *flags, **options):
    return parsed(template(values, *flags, **options))


def one(manifests, kind, name=NAME):
    (found,) = (each for each in manifests if (each["kind"], each["metadata"]["name"]) == (kind, name))
    return found


def config_text(manifests):
    return one(manifests, "ConfigMap")["data"]["config.yaml"]


def hook_job(manifests):
    (job,) = (each for each in manifests if each["kind"] == "Job")
    return job


def written_by_hook(directory, manifests):
    """By the name of the object that it goes into. Raises ConfigError if the hook would fail the release."""
    text = one(manifests, "ConfigMap", f"{NAME}-hook")["data"]["config.yaml"]
    assert text == config_text(manifests)
    (path := directory / "config.yaml").write_text(text)
    arguments = hook_job(manifests)["spec"]["template"]["spec"]["containers"][0]["args"]
    flags = dict(zip(arguments[1::2], arguments[2::2], strict=True))
    found = patches(load_config(path), *map(flags.get, ("--rules-in", "--dashboards-in", "--datasource")))
    return {path.rpartition("/")[2]: patch for path, patch in found.items()}


def plain_manifests():
    # The policies come before the account that they confine, and the rest in an order that no Helm version changes.
    first = ("Namespace", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ServiceAccount")

    def order(each):
        place = first.index(each["kind"]) if each["kind"] in first else len(first)
        return place, each["kind"], each["metadata"]["name"]

    return {"deploy/manifests.yaml": _PLAIN_HEADER + as_yaml(sorted(render(PLAIN, "--no-hooks"), key=order))}
