"""Finds Java, and fetches Kafka's broker and Spark's Kafka connector with the Ivy that pyspark ships."""

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import platformdirs

from gateway.model.errors import OperatorError

_BROKER = (
    "org.apache.kafka:kafka_2.13:4.4.0",
    "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5",
    "io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1",
)
# Spark has the connector's other dependencies already, and must not get a second copy.
_CONNECTOR_JARS = ("spark-sql-kafka", "spark-token-provider-kafka", "kafka-clients", "commons-pool2")
_INSTALL = "Install it with `apt install openjdk-17-jre-headless` or `brew install openjdk@17`, or set JAVA_HOME."


@cache
def java() -> str:
    home = os.environ.get("JAVA_HOME")
    path = shutil.which(f"{home}/bin/java" if home else "java")
    if path is None:
        where = f"JAVA_HOME ({home}) has none" if home else "there is none on the PATH"
        raise OperatorError(f"Kafka and Spark need Java 17 or later, and {where}. {_INSTALL}")
    # Java writes its version to stderr, and some of its reasons for not starting to stdout.
    said = subprocess.run([path, "-version"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    version = re.search(r'version "(?:1\.)?(\d+)', said)
    if version is None:
        raise OperatorError(
            f"Kafka and Spark need Java 17 or later, and {path} does not start. It said:\n{said.strip()}\n"
            f"If that names an option, correct it where it is set. Otherwise Java may be missing or damaged. {_INSTALL}"
        )
    if int(version[1]) < 17:
        raise OperatorError(f"Kafka and Spark need Java 17 or later, and {path} is Java {version[1]}. {_INSTALL}")
    return path


def spark_home() -> Path:
    spec = importlib.util.find_spec("pyspark")
    if spec is None or spec.origin is None or not Path(spec.origin).with_name("jars").is_dir():
        raise OperatorError('This installation is a node alone. Add the rest with `pip install ".[all]"`.')
    return Path(spec.origin).parent


def broker_jars() -> list[Path]:
    return _fetch("Kafka", _BROKER)


def connector_jars() -> list[Path]:
    spark_home()
    connector = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{importlib.metadata.version('pyspark')}"
    return [jar for jar in _fetch("Spark's Kafka connector", (connector,)) if jar.name.startswith(_CONNECTOR_JARS)]


def _fetch(what: str, artifacts: tuple[str, ...]) -> list[Path]:
    root = platformdirs.user_cache_path("heliograph", ensure_exists=True)
    folder = root / hashlib.sha256(" ".join(artifacts).encode()).hexdigest()[:12]
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_whole(folder):
            _download(what, artifacts, folder)
    return sorted(folder.glob("*.jar"))


def _sizes(folder: Path) -> dict[str, int]:
    return {jar.name: jar.stat().st_size for jar in folder.glob("*.jar")}


def _is_whole(folder: Path) -> bool:
    """Whether the folder holds a complete, undamaged download.

    The list of sizes is written last, so a download that was cut short has none, and one damaged later differs from it.
    """
    try:
        return bool(json.loads((folder / "sizes.json").read_text()) == _sizes(folder))
    except (OSError, ValueError):
        return False


def _download(what: str, artifacts: tuple[str, ...], folder: Path) -> None:
    ivy = next((spark_home() / "jars").glob("ivy-*.jar"))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    wanted = "".join('<dependency org="{}" name="{}" rev="{}"/>'.format(*a.split(":")) for a in artifacts)
    (folder / "ivy.xml").write_text(
        '<ivy-module version="2.0"><info organisation="heliograph" module="jars"/>'
        f'<dependencies defaultconf="default->default">{wanted}<exclude org="org.apache.hadoop"/></dependencies>'
        "</ivy-module>"
    )
    command = [java(), "-jar", str(ivy), "-ivy", "ivy.xml", "-cache", str(folder / "ivy")]
    command += ["-retrieve", str(folder / "[artifact]-[revision](-[classifier]).[ext]")]
    if settings := os.environ.get("HELIOGRAPH_IVY_SETTINGS"):
        command += ["-settings", str(Path(settings).absolute())]
    print(f"Fetching {what}, once, into {folder} ", end="", file=sys.stderr, flush=True)
    log = folder / "ivy.log"
    with (
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process,
        log.open("w") as kept,
    ):
        for line in process.stdout or ():
            kept.write(line)
            if "found " in line or "SUCCESSFUL" in line:
                print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    if process.returncode or not _sizes(folder):
        raise OperatorError(
            f"{what} could not be downloaded; {log} says why. Check the network, or name an Ivy settings file "
            "for your Maven mirror in HELIOGRAPH_IVY_SETTINGS, and run this again."
        )
    shutil.rmtree(folder / "ivy")
    (folder / "sizes.json").write_text(json.dumps(_sizes(folder)))
