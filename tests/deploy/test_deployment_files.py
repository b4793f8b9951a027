"""The deployment files agree with the program. deploy/check.sh validates their syntax."""

import importlib
import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import click
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from prometheus_client import REGISTRY

from churnwatch.cli import main
from churnwatch.features.settings import load_settings
from churnwatch.stream.security import aiokafka_options
from deploy.local.containers import KAFKA_IMAGE, REDIS_IMAGE
from deploy.worker_requirements import worker_requirements

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
WORKER_COMMAND = json.loads(re.findall(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[-1])


def commands():
    scripts = "\n".join(SERVICES[name]["command"][-1] for name in ("train", "feed"))
    found = re.findall(
        r"\bchurnwatch (?:simulate|train|ingest|demo) [^\n\\]*", scripts + (DEPLOY / "Dockerfile").read_text()
    )
    return [*map(shlex.split, found), WORKER_COMMAND]


def installed_with(requirements):
    names, seen, waiting = set(), set(), [Requirement(text) for text in requirements]
    while waiting:
        requirement = waiting.pop()
        names.add(canonicalize_name(requirement.name))
        for needed in map(Requirement, requires(requirement.name) or []):
            applies = not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in {"", *requirement.extras})
            if applies and needed not in seen:
                seen.add(needed)
                waiting.append(needed)
    return names


def test_compose_opens_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports
    assert [port for port in ports if not port.startswith("127.0.0.1:")] == []


def test_one_version_of_each_server():
    assert (SERVICES["kafka"]["image"], SERVICES["redis"]["image"]) == (KAFKA_IMAGE, REDIS_IMAGE)
    assert f"<version>{KAFKA_IMAGE.partition(':')[2]}</version>" in (DEPLOY / "local" / "pom.xml").read_text()


@pytest.mark.parametrize("words", commands(), ids=lambda words: " ".join(words[1:3]))
def test_commands_use_flags_that_exist(words):
    command, arguments = main, words[1:]
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), arguments.pop(0))
    flags = {flag for parameter in command.params for flag in parameter.opts}
    assert {word for word in arguments if word.startswith("--")} <= flags


def test_the_kubernetes_settings_load(monkeypatch):
    monkeypatch.setenv("CHURNWATCH_KAFKA__SASL_PASSWORD", "from the secret")
    settings = load_settings(DEPLOY / "kubernetes" / "churnwatch.toml")
    assert aiokafka_options(settings)["security_protocol"] == "SASL_SSL"
    scaling = yaml.safe_load((DEPLOY / "kubernetes" / "scaling.yaml").read_text())
    assert scaling["spec"]["maxReplicaCount"] == settings.partitions


@pytest.mark.parametrize("path", ["prometheus/rules.yml", "grafana/dashboard.json", "kubernetes/scaling.yaml"])
def test_queries_use_metrics_that_exist(path):
    for source in (ROOT / "stream").rglob("*.py"):
        if "prometheus_client" in source.read_text():
            importlib.import_module(".".join(["churnwatch", *source.relative_to(ROOT).with_suffix("").parts]))
    suffixes = {"counter": "_total", "histogram": "_bucket"}
    exported = {metric.name + suffixes.get(metric.type, "") for metric in REGISTRY.collect()}
    used = set(re.findall(r"churnwatch_\w+", (DEPLOY / path).read_text()))
    assert used
    assert used <= exported


def test_the_worker_imports_only_what_its_image_installs():
    in_image = installed_with(worker_requirements(ROOT / "pyproject.toml")) | {"churnwatch"}
    assert not in_image & {"scikit-learn", "scipy", "xgboost", "xgboost-cpu", "torch", "onnx"}
    absent = [
        module
        for module, distributions in packages_distributions().items()
        if not in_image & set(map(canonicalize_name, distributions)) and module not in sys.stdlib_module_names
    ]
    # None in sys.modules makes an import fail as if the package were not there.
    script = (
        "import sys; sys.modules.update(dict.fromkeys(set(sys.argv[1:]) - set(sys.modules)));"
        "import churnwatch.commands.worker, churnwatch.stream.serve, churnwatch.stream.startup;"
        "from churnwatch.cli import main; main(['--help'])"
    )
    assert "sklearn" in absent
    result = subprocess.run([sys.executable, "-c", script, *absent], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
