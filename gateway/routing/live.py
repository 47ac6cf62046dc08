"""The configuration that a node runs on at this moment."""

from gateway.model.config import Config
from gateway.model.opt_outs import OptOuts
from gateway.routing.demotions import Demotions
from gateway.routing.table import Table


class LiveConfig:
    """The node's current configuration and its compiled routes, which change together between turns of the loop.

    Read the attributes anew after each `await`. A customer or provider that is the same object as before is unchanged.
    """

    def __init__(self, table: Table | None = None) -> None:
        self.opt_outs = OptOuts()  # always this object
        self._demotions = Demotions()
        self.adopt(table or Table(Config()))

    def adopt(self, table: Table) -> None:
        self.table, self.config = table.with_demotions(self._demotions), table.config

    def steer(self, demotions: Demotions) -> None:
        """Changes `table` at once. A stage that may replay its work takes its table from a `Steering` instead."""
        self._demotions = demotions
        self.adopt(self.table)
