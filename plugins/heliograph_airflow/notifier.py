"""Tells someone of a failed run, through the Airflow notifier that HELIOGRAPH_NOTIFIER describes."""

from pkgutil import resolve_name

from airflow.sdk import Context

from gateway.model.errors import OperatorError
from gateway.runtime.logs import log
from gateway.runtime.settings import load_settings


def notify(context: Context) -> None:
    """The setting holds the notifier's `class` and its arguments, whose templates may use {{ exception }}."""
    arguments = dict(load_settings().notifier)
    if not arguments:
        log.warning("Nobody was told of this failure. Set HELIOGRAPH_NOTIFIER.")
        return
    try:
        notifier = resolve_name(arguments.pop("class"))(**arguments)
    except (KeyError, ImportError, AttributeError, TypeError, ValueError) as error:
        raise OperatorError(
            f'HELIOGRAPH_NOTIFIER needs the "class" of an installed notifier, and its arguments: {error!r}.'
        ) from None
    notifier(context)
