"""What a node takes for the window of a customer's deliveries when it judges overload."""

from gateway.cluster.signals import About, Heartbeat
from gateway.node.load import delivering_binds


def test_only_the_binds_at_one_node_count():
    def beat(instance, binds, receivers):
        return Heartbeat(instance, instance, 1, 1, "ready", {}, About(binds={"shop": binds}, receivers=receivers))

    beats = [beat("a", 3, ["shop"]), beat("b", 2, ["shop"]), beat("transmitters", 1, [])]
    assert [delivering_binds("shop", here, beats) for here in ("a", "b", "transmitters")] == [3, 2, 2]
    assert delivering_binds("by-webhook", "a", beats) == 1
