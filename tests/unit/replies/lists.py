"""Opt-out lists that change at once, in place of a node's follower."""

from gateway.model.errors import OperatorError


class MemoryLists:
    def __init__(self, live, agent):
        self._opt_outs, self._agent = live.opt_outs, agent

    async def catch_up(self):
        if not self._agent.connected:
            raise OperatorError("This node cannot reach Kafka.")

    async def store(self, name, changes):
        self._opt_outs.adopt({name: self._opt_outs.named(name).changed(changes)})
