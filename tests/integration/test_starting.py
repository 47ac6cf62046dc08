"""What the command line says and mends when nothing is running."""

import socket
import subprocess

import pytest

from gateway.local import java
from gateway.runtime.link import BindFailed
from gateway.simulator.esme import Esme, text_messages
from gateway.smpp.constants import Status
from tests.integration.platform import HELIOGRAPH, Platform, until
from tests.integration.scene import HANDSET, receipts


@pytest.fixture
def idle(tmp_path):
    return Platform(tmp_path / "home")


def fails(platform, *arguments, **variables):
    done = platform.run(*arguments, check=False, environment=variables)
    assert done.returncode
    return done.stderr


def test_a_taken_port_is_named_and_nothing_starts(idle):
    port = idle.layout.node_ports(2)[1]
    with socket.create_server(("127.0.0.1", port)):
        said = fails(idle, "up", "--detach", "--no-airflow", "--base-port", idle.layout.base_port)
    assert f"node-2 cannot use port {port}" in said
    assert "--base-port" in said
    assert idle.processes.names() == []


def test_a_missing_java_gets_the_way_to_install_it(idle, tmp_path):
    assert "apt install openjdk-17" in fails(idle, "up", "--no-airflow", PATH=str(tmp_path), JAVA_HOME="")


@pytest.mark.parametrize(
    ("options", "reason"),
    [("-XX:+Mistyped", "Unrecognized VM option 'Mistyped'"), ("-Xmx1k", "Too small maximum heap")],
)
def test_a_java_that_does_not_start_gives_its_own_reason(idle, options, reason):
    assert reason in fails(idle, "up", "--no-airflow", JAVA_TOOL_OPTIONS=options)


def test_commands_without_a_platform_say_how_to_start_one(idle):
    assert "heliograph up" in fails(idle, "status")
    assert "Nothing was running" in idle.run("down").stdout


def test_home_may_stand_before_or_after_the_command(idle, tmp_path):
    for arguments in (("--home", tmp_path / "a", "status"), ("status", f"--home={tmp_path / 'a'}")):
        assert str(tmp_path / "a") in fails(idle, *arguments)


def test_a_bad_setting_is_named(idle):
    assert "HELIOGRAPH_SMPP_LISTEN: write it as host:port" in fails(idle, "node", HELIOGRAPH_SMPP_LISTEN="2775")


def test_a_half_finished_download_is_done_again():
    jar = java.connector_jars()[0]
    whole = jar.read_bytes()
    jar.unlink()  # not cut in place: a running Spark has it open
    jar.write_bytes(whole[:100])
    assert java.connector_jars()[0].read_bytes() == whole


async def test_the_simulator_limits_binds_misbehaves_and_says_what_it_gets(idle):
    async def bound():
        try:
            return await Esme().bind(idle.smpp(), "any", "any")
        except BindFailed:
            return None

    options = ["--port", str(idle.layout.base_port), "--binds", "1", "--misbehave", "refuse", "--every", "2"]
    with subprocess.Popen([HELIOGRAPH, "simulate", *options], stdout=subprocess.PIPE, text=True) as simulator:
        try:
            bind = await until(bound)
            assert await bound() is None
            (message,) = text_messages("Me", HANDSET, "£5", registered_delivery=1)
            (_, id_), (status, _) = await bind.submit(message), await bind.submit(message)
            assert ([r.message_id for r in await until(lambda: receipts(bind))], status) == (
                [id_],
                Status.SUBMIT_FAILED,
            )
        finally:
            simulator.terminate()
        assert f"'Me' to '{HANDSET}': '£5'" in simulator.stdout.read()
    assert simulator.returncode == 0
