"""Find the programs that the servers need, and install those that are missing."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
CONDA_PREFIX = BUILD / "conda"
POM = Path(__file__).with_name("pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
OLDEST_JAVA = 17

PACKAGES = {
    "redis-server": {"apt-get": "redis-server", "brew": "redis", "conda": "redis-server"},
    "java": {"apt-get": "default-jre-headless", "brew": "openjdk", "conda": f"openjdk>={OLDEST_JAVA}"},
    "mvn": {"apt-get": "maven", "brew": "maven", "conda": "maven"},
    "openssl": {"apt-get": "openssl", "brew": "openssl", "conda": "openssl"},
    "chromium": {"apt-get": "chromium"},
}


class SetupError(Exception):
    """A program can't be installed, or a server won't start."""


@functools.cache
def program(name: str) -> str:
    """The path of a program in PACKAGES, installed first if need be."""
    if found := _find(name):
        return found
    for command in _installers(PACKAGES[name]):
        print(f"Installing {name}: {' '.join(command)}", file=sys.stderr)
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)
        if found := _find(name):
            return found
    wanted = f"Java {OLDEST_JAVA} or later" if name == "java" else name
    raise SetupError(f"{wanted} is not on PATH and could not be installed. Install it, then try again.")


def kafka_classpath() -> str:
    """Kafka's jars, fetched by Maven once for each version of the pom."""
    jars = BUILD / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        environment = os.environ | {"JAVA_HOME": _java_property(program("java"), "java.home")}
        maven = [program("mvn"), "--quiet", "--batch-mode", "--file", str(POM), COPY_JARS, "-DincludeScope=runtime"]
        print("Fetching Apache Kafka with Maven", file=sys.stderr)
        BUILD.mkdir(exist_ok=True)
        # Moved into place whole, so that an interrupted download is never taken for a finished one.
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            fetched = Path(scratch) / "jars"
            run([*maven, f"-DoutputDirectory={fetched}"], environment)
            if not jars.exists():
                fetched.rename(jars)
    return str(jars / "*")


def run(command: list[str], environment: dict[str, str] | None = None) -> None:
    """Run quietly; a failure shows the end of what the program printed."""
    result = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise SetupError(f"{Path(command[0]).name} failed:\n{(result.stdout + result.stderr)[-2000:]}")


def _find(name: str) -> str | None:
    folders = [*os.get_exec_path(), str(CONDA_PREFIX / "bin")]
    if name == "java":  # Homebrew keeps its Java off PATH
        folders += [f"{prefix}/opt/openjdk/bin" for prefix in ("/opt/homebrew", "/usr/local")]
    for folder in folders:
        path = shutil.which(name, path=folder)
        if path and (name != "java" or float(_java_property(path, "java.specification.version") or 0) >= OLDEST_JAVA):
            return path
    return None


def _java_property(java: str, name: str) -> str:
    listing = subprocess.run([java, "-XshowSettings:properties", "-version"], capture_output=True, text=True).stderr
    match = re.search(rf"^\s*{re.escape(name)} = (.*)$", listing, re.MULTILINE)
    return match[1] if match else ""


def _installers(packages: dict[str, str]) -> Iterator[list[str]]:
    """Commands to try in turn. None uses sudo: asking for a password is the user's business."""
    if shutil.which("apt-get") and os.geteuid() == 0:
        yield ["apt-get", "update", "-qq"]
        yield ["apt-get", "install", "-qq", "--no-install-recommends", packages["apt-get"]]
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if conda and "conda" in packages:
        verb = "install" if (CONDA_PREFIX / "conda-meta").exists() else "create"
        yield [
            conda,
            verb,
            "-qy",
            "-p",
            str(CONDA_PREFIX),
            "--override-channels",
            "-c",
            "conda-forge",
            packages["conda"],
        ]
    if shutil.which("brew") and "brew" in packages:
        yield ["brew", "install", packages["brew"]]
