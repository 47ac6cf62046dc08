"""The chaos run's HTTP provider: a simulated Kannel that calls back through a balancer."""

import re

from gateway.simulator.http_smsc import HttpSmsc
from gateway.simulator.smsc import BindSeen

_SAME_TURN_S = 1


class BalancedKannel(HttpSmsc):
    """HTTP has no binds, so `binds` has each node's turn at sending, by which two owners at once would show."""

    def __init__(self, node_ports):
        super().__init__("kannel")
        self.binds = []
        self._turn_of = {}  # a node's process -> the index of its last turn
        self._ports, self._healthy = node_ports, 0

    def note(self, submit, taken):
        # A reference is a message id, which holds the tag of the process that made it.
        process = re.search(r"reference=\w{12}(\w{12})", taken.receipt_url)[1]
        turn = self._turn_of.get(process)
        if turn is None or (turn < len(self.binds) - 1 and submit.at - self.binds[turn].used_at > _SAME_TURN_S):
            turn = self._turn_of[process] = len(self.binds)
            self.binds.append(BindSeen(opened_at=submit.at, used_at=submit.at))
        submit.bind = turn
        self.binds[turn].used_at = self.binds[turn].closed_at = submit.at
        super().note(submit, taken)

    async def call(self, outcall):
        """Stays with one node until it fails."""
        node = self._healthy
        url = re.sub(r":\d+/", f":{self._ports[node]}/", outcall.url, count=1)
        if not (is_taken := await super().call(outcall._replace(url=url))) and node == self._healthy:
            self._healthy = (node + 1) % len(self._ports)
        return is_taken
