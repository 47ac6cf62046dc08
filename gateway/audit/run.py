"""Runs one audit: gathers the facts, has the checks judge them, and stores the result."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from confluent_kafka import KafkaException

from gateway.audit import lag
from gateway.audit.accounts import recent_entries, stored_accounts
from gateway.audit.addresses import exporter_urls, is_embedded
from gateway.audit.brokers import describe_brokers, leader_epochs
from gateway.audit.canary import send_canary
from gateway.audit.checks import (
    brokers,
    callbacks,
    canary,
    capacity,
    cluster,
    credit,
    providers,
    quality,
    queues,
    replies,
)
from gateway.audit.checks.erasures import check_erasures
from gateway.audit.checks.holds import check_holds
from gateway.audit.drift import topic_drift
from gateway.audit.facts import Brokers, CanaryResult, Cluster, Position, Scrape
from gateway.audit.findings import NOT_MADE, Audit, CheckName, Counters, Figures, Finding, gravest_first, verdicts
from gateway.audit.listening import Listener
from gateway.audit.replies import end_of, recent_answer_counts
from gateway.audit.results import check_restores, recent_results
from gateway.audit.scraping import bad_signatures, opt_out_offsets, scrape_exporters, submit_counts, unmapped_states
from gateway.audit.stored import latest_audits, save_audit
from gateway.cluster.disks import local_disks
from gateway.cluster.signals import Heartbeat
from gateway.database.engine import Database, DatabaseDown
from gateway.delivery.waiting import Waiting, waiting_by_customer
from gateway.kafka.blocking import Kafka
from gateway.kafka.erasure_topic import ErasureTopic
from gateway.local.layout import saved_layout
from gateway.local.processes import Processes
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.operations import load
from gateway.operations.dead_letters import dead_letters
from gateway.operations.holding import holds_in_force
from gateway.operations.quality import current_figures, current_picture
from gateway.registry.store import published_config, stored_version
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.settings import Settings

# The least time between an audit's two snapshots. It spans two offset commits, so that rates can be measured,
# and is longer than a dead node's units stay without an owner.
_WINDOW_S = 4.5
_FIX_KAFKA = "Start the brokers, or mend the way to them. Nodes refuse messages while they cannot store them."
_FIX_DATABASE = "Start it, or check HELIOGRAPH_DATABASE_URL. Messages flow meanwhile; receipts wait in Kafka."


def run_audit(settings: Settings) -> Audit:
    """Audits the platform. A part that is down gives a finding, not an exception.

    It blocks for several seconds, or for about a minute if the canary is lost.
    """
    run = _AuditRun(settings)
    try:
        run.load_previous_counters()
        with run.checking("kafka"):
            stopped = is_embedded() and not Processes(settings.home).pid("kafka")
            run.check_platform(Kafka(settings, 1 if stopped else 10))
        run.judge_disks()
        return run.finish()
    finally:
        run.database.engine.dispose()


class _AuditRun:
    """One audit in progress, with the findings and figures that it has so far."""

    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings.database)
        self._settings = settings
        self._at, self._started = wall_ms(), monotonic()
        self._findings: list[Finding] = []
        self._made: set[CheckName] = set()
        self._figures, self._before = Figures(), Counters()
        self._counters = Counters()
        self._database_works = True
        self._waiting: dict[str, Waiting] = {}  # at the first look
        self._nodes: list[Heartbeat] = []  # at the second

    @contextmanager
    def checking(self, *checks: CheckName) -> Iterator[None]:
        """Marks the checks as made if the block succeeds.

        If Kafka or the database fails in it, that becomes a finding, and the audit goes on after the block.
        """
        try:
            yield
            self._made.update(checks)
        except DatabaseDown as error:
            if self._database_works:
                self._note([Finding("critical", "database", f"{str(error).rstrip('.')}.", _FIX_DATABASE)])
            self._database_works = False
        except (KafkaException, OperatorError) as error:
            reason = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            if "database" in checks:
                self._database_works = False
                self._note([Finding("critical", "database", reason, _FIX_DATABASE)])
            elif "kafka" in checks:
                self._note([Finding("critical", "kafka", f"Kafka is down or failing: {reason}", _FIX_KAFKA)])
            else:
                summary = f"The {checks[0]} check could not be made: {reason}"
                self._note([Finding("warning", checks[0], summary, "Check the brokers, then audit again.", NOT_MADE)])

    def load_previous_counters(self) -> None:
        with self.checking("database"):
            for audit in latest_audits(self.database):
                self._before = audit.counters
        # If this audit cannot read the counters, it passes the old ones on for the next to compare with.
        self._counters = Counters(self._before.leader_epochs, dict(self._before.submits))

    def check_platform(self, kafka: Kafka) -> None:
        # Brokers first: if the heartbeats cannot be read, the brokers' findings explain why.
        config = Config()
        with self.checking("topics"):
            config = published_config(kafka)
            self._note(brokers.check_drift(topic_drift(kafka, config)))
        found = describe_brokers(kafka, config)
        self._judge_brokers(kafka, found)
        entries = []
        with self.checking("credit"):
            entries = recent_entries(kafka, config)
        opt_outs_end = 0
        with self.checking("replies"):
            opt_outs_end = end_of(kafka, kafka.topics.opt_outs)
        with closing(Listener(kafka)) as listener:
            earlier = listener.look()
            self._judge_database(earlier.config)
            scrapes, positions, began = scrape_exporters(exporter_urls(self._settings)), [], monotonic()
            with self.checking("lag"):
                positions = lag.positions(kafka, config, found, earlier.now_ms)
                self._waiting = waiting_by_customer(kafka) if config.format > 1 else {}
            result = self._send_canary(earlier)
            later = listener.look(_WINDOW_S - (monotonic() - began))
        self._judge_cluster(earlier, later)
        if result:
            self._figures.canary_ms = canary.timings(result)
            self._note(canary.check_canary(result, canary.departed(earlier, later)))
        if "lag" in self._made:
            self._judge_queues(kafka, later, found, positions, began)
        self._judge_traffic(scrapes, found)
        self._judge_providers(later)
        with self.checking("credit"):
            accounts = stored_accounts(kafka, config)
            self._note(credit.check_entries(config, entries, accounts))
            self._note(credit.check_limits(config, accounts, later.now_ms))
        with self.checking("spark"):
            erasures = ErasureTopic(kafka).refresh()
            self._note(check_erasures(erasures.orders, erasures.archived, later.now_ms))
        with self.checking("replies"):
            self._note(replies.check_opt_outs(opt_outs_end, opt_out_offsets(later.nodes if opt_outs_end else [])))
            self._note(replies.check_answers(config, recent_answer_counts(kafka), later.now_ms))
        with self.checking("holds"):
            self._note(check_holds(holds_in_force(kafka), later.now_ms))
        with self.checking("quality", "pumping"):
            picture = current_picture(kafka, later.config, later.now_ms)
            self._note(
                [*quality.check_demotions(later.config, picture.demotions), *quality.check_alarms(picture.alarms)]
            )
            self._note(quality.check_doubts(current_figures(kafka, later.config, later.now_ms).doubts))
        with self.checking("dead-letters"):
            self._note(queues.check_dead_letters(len(dead_letters(kafka))))

    def judge_disks(self) -> None:
        """Also when Kafka is down, which a full disk may explain."""
        if disks := load.disks(self._nodes, local_disks(self._settings)):
            self._note(capacity.check_disks(disks))
            self._made.add("disk")

    def finish(self) -> Audit:
        if self._database_works:
            with self.checking("database"):
                save_audit(self.database, audit := self._audit())
                return audit
        return self._audit()

    def _audit(self) -> Audit:
        took_ms, findings = round(1000 * (monotonic() - self._started)), gravest_first(self._findings)
        return Audit(
            at=self._at,
            took_ms=took_ms,
            checks=verdicts(findings, self._made),
            findings=findings,
            figures=self._figures,
            counters=self._counters,
        )

    def _note(self, findings: Iterable[Finding]) -> None:
        self._findings += findings

    def _judge_brokers(self, kafka: Kafka, found: Brokers) -> None:
        with self.checking("partitions", "racks", "balance"):
            self._figures.brokers = brokers.broker_loads(found)
            self._note([*brokers.check_partitions(found), *brokers.check_racks(found)])
            self._note(brokers.check_balance(self._figures.brokers))
        before, epochs = self._before.leader_epochs, None
        with self.checking("leaders"):
            epochs = leader_epochs(kafka, found)
        if epochs is not None:
            self._counters.leader_epochs = epochs
        if before is None or epochs is None:
            self._made.discard("leaders")
        else:
            self._figures.leader_changes = brokers.leader_changes(before, epochs)
            self._note(brokers.check_leaders(self._figures.leader_changes))

    def _judge_database(self, config: Config) -> None:
        if self._database_works:
            with self.checking("database"):
                self._note(check_restores(self.database, self._at))
                if (stored := stored_version(self.database)) < config.version:
                    raise OperatorError(
                        f"The cluster runs configuration {config.version}, but this database has only {stored}: "
                        "it is not the nodes' database, or was restored from an old backup."
                    )

    def _send_canary(self, seen: Cluster) -> CanaryResult | None:
        if self._settings.canary and seen.nodes:
            with self.checking("canary"):
                multipart = cluster.assembly_runs(seen)
                return send_canary(self._settings, seen, multipart=multipart, receipts=self._database_works)
        return None

    def _judge_cluster(self, earlier: Cluster, later: Cluster) -> None:
        settings, layout = self._settings, saved_layout(self._settings.home)
        named = [f"node-{number + 1}" for number in range(layout.nodes)] if layout else []
        self._figures.nodes = [beat.node for beat in later.nodes]
        self._note(cluster.check_nodes(later, settings.audit_nodes or len(named) or None, named))
        self._note(cluster.check_ownership(earlier, later))
        self._note(capacity.check_overload(earlier, later))
        self._nodes = later.nodes
        self._note(cluster.check_spark(later, settings.archive_interval_seconds))
        self._made.update(
            ("nodes", "spark", "rebalancer", "connections", "overload") if later.nodes else ("nodes", "spark")
        )

    def _judge_queues(self, kafka: Kafka, seen: Cluster, found: Brokers, before: list[Position], began: float) -> None:
        self._made.discard("lag")
        with self.checking("lag", "retention"):
            after = lag.positions(kafka, seen.config, found, seen.now_ms)
            backlogs = lag.backlogs(kafka, before, after, monotonic() - began, seen.now_ms)
            backlogs += queues.oldest_customers(
                lag.waiting_customers(kafka, seen.config, self._waiting, monotonic() - began, seen.now_ms)
            )
            self._figures.consumers = queues.consumers(backlogs, seen)
            self._note([*queues.check_lag(self._figures.consumers), *queues.check_retention(backlogs)])

    def _judge_traffic(self, before: list[Scrape], found: Brokers) -> None:
        # An exporter that did not answer is not waited for a second time.
        answered = [scrape for scrape in before if not scrape.problem]
        after = scrape_exporters([scrape.url for scrape in answered])
        self._figures.topics = brokers.traffic(answered, after)
        self._figures.traffic = self._figures.topics.pop("", None)
        self._note(brokers.check_exporters(after + [s for s in before if s.problem], len(found.racks)))
        self._made.add("exporter")

    def _judge_providers(self, seen: Cluster) -> None:
        counts, instances = submit_counts(seen.nodes), {beat.instance for beat in seen.nodes}
        kept = {key: value for key, value in self._before.submits.items() if key.partition("/")[0] in instances}
        self._counters.submits = kept | counts
        self._note(providers.check_states(seen.config, unmapped_states(seen.nodes)))
        if any(provider.kind == "twilio" for provider in seen.config.providers.values()):
            self._note(callbacks.check_signatures(seen.config, bad_signatures(seen.nodes)))
        if self._database_works:
            with self.checking("providers"):
                results = recent_results(self.database, wall_ms(), seen.config)
                submits = providers.submits_between(self._before.submits, counts)
                self._figures.providers = providers.provider_rates(seen.config, results, submits)
                self._note(providers.check_providers(seen.config, results, submits))
