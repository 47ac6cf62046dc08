"""The state that a node's SMPP and HTTP servers share in order to admit and store messages."""

from collections.abc import Callable, Container, Sequence
from functools import partial

from gateway.billing.balances import Balances, BalanceView, view_of
from gateway.billing.terms import limits_of
from gateway.cluster.agent import Agent
from gateway.delivery.callback_guard import remembering_check
from gateway.ingress.admission import Known
from gateway.ingress.limit_refusals import LimitRefusals
from gateway.ingress.overload.governor import Governor
from gateway.ingress.placement import Placement
from gateway.ingress.quotas import Quotas
from gateway.ingress.rates import Rates
from gateway.kafka.topics import Topics
from gateway.kafka.writer import Batch, Writer
from gateway.model.records import Outgoing
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.settings import Settings

STORE_TIMEOUT_S = 4


class Intake:
    """A node's way into Kafka for customers' messages: it tells admission what the node knows, and stores records.

    `writer` must give up after `STORE_TIMEOUT_S`, because a customer is waiting for each answer. It must store no
    record twice: these have no stamp, so a second copy would be sent and charged.
    """

    def __init__(self, live: LiveConfig, settings: Settings, topics: Topics, agent: Agent, writer: Writer) -> None:
        self.live, self.topics, self.writer = live, topics, writer
        self.placement, self.rates = Placement(topics, settings), Rates()
        self.quotas, self.governor = Quotas(), Governor()
        self.balances = Balances(topics.accounts)
        self.slowed: Container[str] = self.governor.throttle.lanes  # customers whose writes must not be shared
        self.full_disk = ""
        self.unstored = 0
        self.closing = False
        self._agent = agent
        self._note_limit = LimitRefusals().note
        self._validity_ms = int(settings.default_validity_hours * 3_600_000)
        self._check_callback = remembering_check(settings.callback_networks)

    def known(self) -> Known:
        """Holds for this turn of the event loop."""
        return Known(
            table=self.live.table,
            default_validity_ms=self._validity_ms,
            check_callback=self._check_callback,
            note_limit=self._note_limit,
            rates=self.rates,
            opt_outs=self.live.opt_outs,
            closing=self.closing,
            reaches_kafka=self._agent.connected,
            unstored=self.unstored,
            quotas=self.quotas,
            balances=self.balances,
            overloading=self.governor.throttle.overloading,
            full_disk=self.full_disk,
        )

    def balance_of(self, customer: str) -> BalanceView | None:
        """None while a node that has just started is reading the balances."""
        if not self.balances.is_loaded:
            return None
        config = self.live.config
        account = self.balances.account(config, customer, monotonic())
        return view_of(account, limits_of(config.customers[customer]), config.currency_of(customer), wall_ms())

    def store(self, records: Sequence[Outgoing], done: Callable[[Batch], None], customer: str = "") -> None:
        """Calls `done` later, once Kafka has answered for every record or the writer has given up.

        Name the `customer` if all the records are one's. While that one is in `slowed`, the write waits for its turn.
        """
        if customer in self.slowed:
            write = partial(self._write, records, done, customer)
            if not self.governor.throttle.offer(customer, len(records), write, monotonic()):
                metrics.SLOWED.labels(customer).inc(len(records))
                return
        self._write(records, done, customer)

    def count_shared(self, customer: str, messages: int) -> None:
        """Says whose messages were in a write that named no customer."""
        self.governor.count(customer, messages)

    def _write(self, records: Sequence[Outgoing], done: Callable[[Batch], None], customer: str) -> None:
        def finished(batch: Batch) -> None:
            self.unstored -= len(records)
            metrics.STORE_SECONDS.observe(monotonic() - started)
            done(batch)

        started = monotonic()
        self.unstored += len(records)
        if customer:
            self.governor.count(customer, len(records))
        self.writer.write(records, finished)

    def close(self) -> None:
        self.writer.close()
