"""The same code on a Kafka that wants TLS and SASL, and on PostgreSQL, by settings alone."""

import asyncio
import json
import os
import ssl
from unittest import mock

import pytest

from gateway.local.broker import broker_service, loopback_properties
from gateway.local.processes import Processes
from gateway.simulator.esme import Esme, text_messages
from tests.integration.certificates import make_certificate
from tests.integration.platform import Platform, free_base_port, until
from tests.integration.postgres import Postgres
from tests.integration.scene import HANDSET, Scene, receipts, texts

KAFKA_PASSWORD = 'a "kafka" s3cr3t'


def guarded_broker(folder, port, certificate, key):
    login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    users = 'username="me" password={0} user_me={0}'.format(json.dumps(KAFKA_PASSWORD))
    properties = {
        name: value.replace("PLAINTEXT", "SASL_SSL") for name, value in loopback_properties(port, port + 1).items()
    }
    properties |= {
        "listener.security.protocol.map": "SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "SASL_SSL",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{login} {users};",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key.read_text(),
        "ssl.keystore.certificate.chain": certificate.read_text(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": certificate.read_text(),
    }
    return broker_service("kafka", folder, properties, f"127.0.0.1:{port + 2}")


@pytest.fixture(scope="module")
def external(tmp_path_factory):
    if Platform.current:
        Platform.current.down()
    folder, base = tmp_path_factory.mktemp("external"), free_base_port()
    certificate, key = make_certificate(folder)
    elsewhere, broker = Processes(folder / "elsewhere"), guarded_broker(folder / "kafka", base + 40, certificate, key)
    with Postgres(base + 50) as postgres:
        platform = Platform(
            folder / "home", database_url=postgres.url, topic_prefix="test.", partitions=2, store_text=True,
            kafka_bootstrap_servers=f"127.0.0.1:{base + 40}", kafka_security_protocol="sasl_ssl",
            kafka_sasl_mechanism="PLAIN", kafka_sasl_username="me", kafka_sasl_password=KAFKA_PASSWORD,
            kafka_ssl_ca_location=certificate, tls_cert_file=certificate, tls_key_file=key,
            smpp_tls_listen=f"127.0.0.1:{base + 51}", https_listen=f"127.0.0.1:{base + 52}",
        )  # fmt: skip
        platform.postgres, platform.trust = postgres, ssl.create_default_context(cafile=certificate)
        try:
            elsewhere.start(broker)
            platform.up()
            with mock.patch.dict(os.environ, platform.environment):
                yield platform
        finally:
            platform.down()
            elsewhere.stop(["kafka"], 0)


@pytest.fixture
async def scene(external):
    scene = Scene(external)
    yield scene
    await scene.close()


async def test_a_long_message_and_its_receipts_pass_with_tls_on_every_link(scene):
    smsc, platform, text = await scene.start(), scene.platform, "Long and with a \0 in it. " * 5
    bind = await Esme().bind(platform.settings.smpp_tls_listen, scene.name, scene.password, tls=platform.trust)
    ids = [(await bind.submit(part))[1] for part in text_messages(scene.number, HANDSET, text, registered_delivery=1)]

    await until(lambda: len(receipts(bind)) == 2)
    assert sorted((r.message_id, r.state) for r in receipts(bind)) == [(id_, "DELIVRD") for id_ in sorted(ids)]
    assert texts(smsc) == [text]
    platform.url, plain = lambda path, _node: f"https://{platform.settings.https_listen}{path}", platform.url
    try:
        page = (await scene.http("GET", f"/v1/messages?number={HANDSET}&status=delivered", ssl=platform.trust)).body
    finally:
        platform.url = plain
    assert [message["id"] for message in page["messages"]] == ids[:1]
    assert platform.status()["kafka"]["pid"] is None
    assert not (platform.home / "heliograph.db").exists()
    assert "s3cr3t" not in platform.logs()
    await bind.unbind(1)


async def test_a_provider_with_spread_tracking_uses_every_tracker_and_each_message_gets_one_receipt(scene):
    kafka = scene.platform.kafka()
    partitions = [(kafka.topics.events, partition) for partition in range(2)]
    await scene.start(customer={"deliver_by": "smpp"}, spread_tracking=True)
    bind, before = await scene.bind(), kafka.end_offsets(partitions, 10)
    ids = await scene.send_many([f"{number} " * (1 + number % 2 * 100) for number in range(300)])

    await until(lambda: len(receipts(bind)) >= len(ids))
    assert sorted((r.message_id, r.state) for r in receipts(bind)) == [(id_, "DELIVRD") for id_ in sorted(ids)]
    assert all(end > before[partition] for partition, end in kafka.end_offsets(partitions, 10).items())


async def test_with_the_database_down_messages_flow_keys_hold_and_receipts_wait(scene):
    smsc, postgres = await scene.start(customer={"deliver_by": "smpp"}), scene.platform.postgres
    bind = await scene.bind()
    await asyncio.to_thread(postgres.crash)
    try:
        (id_,) = {await scene.send("once", node=node, headers={"Idempotency-Key": "k"}) for node in (1, 2)}
        await until(lambda: smsc.acknowledged)
        lookup = await scene.http("GET", f"/v1/messages/{id_}")
        assert (lookup.status, lookup.headers["retry-after"], receipts(bind)) == (503, "1", [])
        assert (await scene.http("GET", "/readyz")).status == 200
    finally:
        await asyncio.to_thread(postgres.start)
    assert [receipt.message_id for receipt in await until(lambda: receipts(bind))] == [id_]
    assert texts(smsc) == ["once"]


def test_a_wrong_kafka_password_is_named(external):
    said = external.run("status", check=False, environment={"HELIOGRAPH_KAFKA_SASL_PASSWORD": "wrong"}).stderr
    assert "Authentication failed" in said
