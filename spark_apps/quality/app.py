"""The driver's side of the quality app: it judges each micro-batch's sums, places holds and publishes the results."""

from confluent_kafka import KafkaException
from msgspec import structs

from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.quality import FIGURES_KEY, HABITS_KEY, PICTURE_KEY, Alarm, Picture
from gateway.model.records import Outgoing, encode
from gateway.operations.holding import hold_slice
from gateway.operations.quality import stored_habits, stored_picture
from gateway.registry.store import published_config
from gateway.runtime.logs import log
from spark_apps.quality.judging import ProviderJudge
from spark_apps.quality.pumping import PumpingWatch
from spark_apps.quality.sums import SlotSum

_RENEW_MS = 30_000  # an unchanged picture is published again this often, to show that it still holds
_HOLDS_A_BATCH = 10  # each takes a few reads of Kafka
_AUTHOR = "pumping watch"


class QualityApp:
    """One run of the app. Verdicts and habits carry over from the last run through Kafka; recent counts begin anew."""

    def __init__(self, kafka: Kafka, now_ms: int) -> None:
        self._kafka, self._config, self._config_end = kafka, Config(), -1
        stored = stored_picture(kafka)
        self._picture = stored if stored.is_current(now_ms) else Picture()
        self._providers = ProviderJudge(self._picture.demotions)
        self._pumping = PumpingWatch(stored_habits(kafka), stored.alarms)

    def take(self, rows: list[SlotSum], now_ms: int) -> None:
        """Raises OperatorError or KafkaException if Kafka fails. Make a new app before giving the rows again."""
        self._follow_config()
        self._providers.add(rows)
        self._pumping.add(rows)
        self._place_holds()
        picture = Picture(at=now_ms, demotions=self._providers.judge(now_ms), alarms=self._pumping.judge(now_ms))
        is_due = picture != structs.replace(self._picture, at=now_ms) or now_ms >= self._picture.at + _RENEW_MS
        topics = self._kafka.topics
        records: list[Outgoing] = [(topics.quality_state, 0, encode(self._providers.figures(now_ms)), FIGURES_KEY)]
        records += [(topics.picture, 0, encode(picture), PICTURE_KEY)] * is_due
        for name in self._pumping.changed:
            habits = self._pumping.habits.get(name)
            records.append((topics.quality_state, 0, encode(habits) if habits else None, HABITS_KEY + name.encode()))
        self._kafka.write(records)
        self._pumping.changed.clear()
        if is_due:
            _log_changes(self._picture, picture)
            self._picture = picture

    def _follow_config(self) -> None:
        partition = self._kafka.topics.config, 0
        if (end := self._kafka.end_offsets([partition], 20)[partition]) != self._config_end:
            self._config, self._config_end = published_config(self._kafka), end
            self._providers.configure(self._config)
            self._pumping.configure(self._config)

    def _place_holds(self) -> None:
        """One for each alarm, so that what an operator has released is not held again while the alarm lasts."""
        alarms, customers = self._pumping.alarms, self._config.customers
        unheld = [a for a in alarms.values() if not a.hold and customers[a.customer].on_pumping == "hold"]
        for alarm in sorted(unheld, key=lambda alarm: -alarm.messages)[:_HOLDS_A_BATCH]:
            try:
                alarms[alarm.customer, alarm.country] = structs.replace(alarm, hold=self._hold(alarm))
            except (OperatorError, KafkaException) as error:
                log.error("suspected pumping could not be held", customer=alarm.customer, reason=str(error))

    def _hold(self, alarm: Alarm) -> str:
        reason = f"suspected pumping: {alarm.reason}"
        return hold_slice(
            self._kafka,
            alarm.customer,
            country=alarm.country,
            prefix=alarm.prefix or None,
            reason=reason,
            author=_AUTHOR,
        ).id


def _log_changes(former: Picture, picture: Picture) -> None:
    before, after = ({(d.provider, d.scope, d.floor): d for d in one.demotions} for one in (former, picture))
    for key in sorted(after.keys() - before.keys()):
        log.warning("a provider is below its quality floor", provider=key[0], reason=after[key].reason)
    for provider, scope, _ in sorted(before.keys() - after.keys()):
        log.info("a provider is no longer demoted", provider=provider, scope=scope)
    known = {(alarm.customer, alarm.country) for alarm in former.alarms}
    for alarm in picture.alarms:
        if (alarm.customer, alarm.country) not in known:
            log.warning("suspected pumping", customer=alarm.customer, reason=alarm.reason, hold=alarm.hold)
