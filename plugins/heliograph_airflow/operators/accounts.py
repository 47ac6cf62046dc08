"""The operators that onboard providers and customers, and retire providers."""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from gateway.operations.onboarding import ProviderOnboarding, ProviderRequest, onboard_customer
from gateway.operations.retiring import Retirement
from gateway.runtime.settings import Settings, load_settings
from heliograph_airflow.forms import entry_keys, read_form
from heliograph_airflow.hooks import SmppHook
from heliograph_airflow.operators.base import Form, HeliographOperator, failing_plainly, say, upstream_result


def _onboarding(settings: Settings, form: Form) -> ProviderOnboarding:
    account = SmppHook(form["connection_id"]).provider_account() if "connection_id" in form else {}
    extras = {key: str(form[key]) for key in ("prefix", "test_number", "test_sender") if key in form}
    return ProviderOnboarding(
        settings, ProviderRequest(form["name"], account, entry_keys(form, "binds", "rate"), **extras), say
    )


def _retirement(settings: Settings, form: Form) -> Retirement:
    return Retirement(settings, form["name"], say, reroute=form["reroute"])


class CheckProviderOperator(HeliographOperator):
    """Validates the onboard_provider form, and returns the provider's state before any change."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        return _onboarding(settings, form).check()


class OnboardProviderOperator(HeliographOperator):
    """Tries, registers and routes to a provider. It must follow a CheckProviderOperator."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        return _onboarding(settings, form).run(upstream_result(context))


class OnboardCustomerOperator(HeliographOperator):
    """Adds or updates a customer, and waits until every node knows it."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        typed = entry_keys(form, "name", "numbers", "webhook", "rate", "max_binds")
        secrets = SmppHook(form["connection_id"]).customer_secrets() if "connection_id" in form else {}
        return onboard_customer(settings, typed, secrets, say)


class StopRoutingOperator(HeliographOperator):
    """Takes a provider out of the routes. Returns the deadline for its queue and receipts."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        _retirement(settings, form).stop_routing(accept_rejections=form["accept_rejections"])
        return (datetime.now(UTC) + timedelta(minutes=form["wait_minutes"])).isoformat()


class ProviderSettledSensor(BaseSensorOperator):
    """Waits until a provider's queue is empty and its receipts are in.

    It must follow a StopRoutingOperator. At the deadline it ends as skipped, and the next task decides what that means.
    """

    def poke(self, context: Context) -> bool:
        with failing_plainly():
            settled = _retirement(load_settings(), read_form(context)).is_settled()
        if not settled and datetime.now(UTC) >= datetime.fromisoformat(upstream_result(context)):
            say("The wait ran out before the queue was empty and the receipts were in.")
            raise AirflowSkipException
        return settled


class RemoveProviderOperator(HeliographOperator):
    """Removes a provider, and waits until it is unbound."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        return _retirement(settings, form).finish()
