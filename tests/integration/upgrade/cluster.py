"""One home that both a release's command line and today's work on."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import yaml

from gateway.registry.store import published_config
from tests.integration.installation import install_release, without_checkout
from tests.integration.platform import Platform, until


class InstalledRelease:
    """A release in a virtual environment of its own, whose processes log what they import."""

    def __init__(self, release, folder):
        self.config_format = release.config_format
        self.program = install_release(release, folder)
        (self.packages,) = (folder / "venv").glob("lib/*/site-packages")
        self._log = folder / "imports.jsonl"
        shutil.copy(Path(__file__).with_name("import_log.py"), self.packages)
        hook = f"import sys, import_log; sys.meta_path.insert(0, import_log.ImportLog({str(self._log)!r}))"
        (self.packages / "import_log.pth").write_text(hook)

    def forget_imports(self):
        self._log.write_text("")

    def imports(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


class CommandLine:
    """One version's `heliograph`. It runs in a thread, so that the simulated peers go on answering."""

    def __init__(self, program, environment, platform):
        self._program, self._environment, self._platform = program, environment, platform

    async def run(self, *arguments, check=True):
        # Spark's workers import from the current folder first, so that must not be the checkout.
        done = await asyncio.to_thread(
            subprocess.run, [self._program, *map(str, arguments)],
            env=self._environment, cwd=self._platform.home, capture_output=True, text=True, timeout=300,
        )  # fmt: skip
        assert "Traceback" not in done.stderr, done.stderr
        assert not (check and done.returncode), done.stderr + done.stdout
        return done.stdout

    async def json(self, *arguments, check=True):
        return json.loads(await self.run(*arguments, "--json", check=check))

    async def up(self):
        """Starts whatever is not running, in this version."""
        layout = self._platform.layout
        await self.run("up", "--nodes", layout.nodes, "--base-port", layout.base_port, "--no-airflow", "--detach")

    async def apply(self, **sections):
        path = self._platform.home / "applied.yaml"
        path.write_text(yaml.safe_dump(sections))
        assert "Applied as version" in await self.run("apply", path)

    async def import_prices(self, provider, prices):
        path = self._platform.home / "prices.csv"
        path.write_text("prefix,price\n" + "".join(f"{prefix},{price}\n" for prefix, price in prices.items()))
        await self.run("prices", "import", provider, path)


class Cluster(Platform):
    """Two nodes and Spark. `old` is the release's command line, and `new` is today's."""

    NODES = (1, 2)

    def __init__(self, home, release):
        # Half a message must outlast the upgrade, and the archive must not lag by its usual minute.
        super().__init__(home, nodes=len(self.NODES), assembly_timeout_seconds=900, archive_interval_seconds=5)
        self.release = release
        self.old = CommandLine(release.program, without_checkout(self.environment), self)
        self.new = CommandLine(self.program, self.environment, self)
        release.forget_imports()

    async def stop(self, name):
        """By SIGTERM, as systemd would."""
        await asyncio.to_thread(self.processes.stop, [name])

    async def config_format(self):
        return (await asyncio.to_thread(lambda: published_config(self.kafka()))).format

    async def settled(self):
        """The status, once each node is ready, runs the newest configuration, and holds a provider's open bind."""

        async def reached():
            status = await self.new.json("status")
            ready = [
                n for n in status["nodes"] if (n["state"], n["config_version"]) == ("ready", status["config_version"])
            ]
            holders = {row["node"] for row in status["connections"] if row["state"] == "bound"}
            led = sum(node["rebalancer"] for node in ready) == 1
            return status if led and len(ready) == len(holders) == len(self.NODES) else None

        return await until(reached)

    def old_nodes(self):
        """The numbers of the running nodes that are the release's."""
        pids = {entry["pid"] for entry in self.release.imports()}
        return {node for node in self.NODES if self.processes.pid(f"node-{node}") in pids}

    def assert_only_the_release_ran(self):
        """Call it after a multipart message has gone through, and before anything is upgraded."""
        imports = self.release.imports()
        assert [entry for entry in imports if not Path(entry["origin"]).is_relative_to(self.release.packages)] == []
        assert self.old_nodes() == set(self.NODES)
        parents = {entry["parent"] for entry in imports}
        assert parents & {self.processes.pid(f"node-{node}") for node in self.NODES}, "no tracking child ran it"
        assert self.processes.pid("spark") in parents, "the Spark driver does not run it"
        assert any("pyspark.daemon" in entry["command"] for entry in imports), "no Spark worker ran it"
