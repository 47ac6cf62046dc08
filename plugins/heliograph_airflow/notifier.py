"""Tells someone of a failed run or of the audit's findings, through the notifier that HELIOGRAPH_NOTIFIER describes."""

from collections.abc import Callable
from pkgutil import resolve_name

from airflow.sdk import Context, Variable
from airflow.sdk.exceptions import AirflowFailException

from gateway.audit.alerts import Alert, News, decode_alerts, encode_alerts, news_of, news_of_failure, news_of_some
from gateway.audit.findings import Audit, Finding
from gateway.model.errors import OperatorError
from gateway.runtime.clock import wall_ms
from gateway.runtime.logs import log
from gateway.runtime.settings import load_settings

# In Airflow's database, because ours may be the very thing that is down.
ALERTS_VARIABLE = "heliograph_open_alerts"


class CriticalFindings(AirflowFailException):
    """Fails the run of an audit that has finished, and whose findings have been told."""


def notify(context: Context) -> None:
    """The setting holds the notifier's `class` and its arguments, whose templates may use {{ exception }}."""
    arguments = dict(load_settings().notifier)
    if not arguments:
        log.warning("Nobody was told of this. Set HELIOGRAPH_NOTIFIER.")
        return
    try:
        notifier = resolve_name(arguments.pop("class"))(**arguments)
    except (KeyError, ImportError, AttributeError, TypeError, ValueError) as error:
        raise OperatorError(
            f'HELIOGRAPH_NOTIFIER needs the "class" of an installed notifier, and its arguments: {error!r}.'
        ) from None
    notifier(context)


def notify_of_findings(context: Context, audit: Audit) -> None:
    _tell(context, lambda before: news_of(audit, before, load_settings().notify_from))


def notify_at_once(context: Context, findings: list[Finding]) -> None:
    """Between two audits."""
    if findings:
        _tell(context, lambda before: news_of_some(findings, before, wall_ms(), load_settings().notify_from))


def notify_of_failed_audit(context: Context) -> None:
    """The audit task's failure callback."""
    if not isinstance(error := context.get("exception"), CriticalFindings):
        _tell(context, lambda before: news_of_failure(str(error or "it was stopped"), before, wall_ms()))


def _tell(context: Context, find_news: Callable[[list[Alert]], News]) -> None:
    """The alerts are stored only after the notice has gone, so one that fails is sent again by the next audit."""
    news = find_news(decode_alerts(Variable.get(ALERTS_VARIABLE, default="")))
    if not (notice := news.notice(wall_ms())):
        return
    try:
        notify({**context, "exception": notice})
    except Exception as error:  # noqa: BLE001 - any installed class may be the notifier, and the audit's result stands
        log.error("The notifier failed. The next audit tries again.", error=repr(error))
        return
    if load_settings().notifier:
        Variable.set(ALERTS_VARIABLE, encode_alerts(news.open), "The findings that were told, and have not ended.")
