import pytest

from gateway.runtime.link import BindFailed
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts


async def test_limits_hold_on_every_node_and_a_bind_outlives_a_rotation(scene):
    limits = {"senders": ["Shop"], "countries": ["GB"], "allow_from": ["127.0.0.0/8"]}
    smsc = await scene.start(customer=limits)
    old = await scene.bind()
    await scene.apply(scene.customer(password="new", second_password=scene.password, **limits))
    new = await scene.bind(node=2, password="new")
    pairs = ("Bank", HANDSET), ("Shop", "00447797123456"), ("Shop", HANDSET)
    statuses = [(await old.submit(ShortMessage(*pair, b"hello")))[0] for pair in pairs]
    assert statuses == [Status.INVALID_SOURCE, Status.INVALID_DESTINATION, Status.OK]
    assert (await scene.post(node=2)).body["code"] == "sender_not_allowed"
    await until(lambda: texts(smsc) == ["hello"])

    await scene.apply(scene.customer(password="new", **limits))
    await old.lost.wait()
    assert new.usable
    await scene.apply(scene.customer(password="new", **limits | {"allow_from": ["192.0.2.0/24"]}))
    await new.lost.wait()
    with pytest.raises(BindFailed):
        await scene.bind(password="new")
    assert "address not allowed" in scene.platform.logs()
