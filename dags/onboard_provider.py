"""Tries a provider's account, registers it, and routes to it once the cluster has it bound.

Add an Airflow Connection of the type SMPP first. A failure leaves the configuration as it was.
For an HTTP provider, put its URL in the Connection's host, and its kind and callback_url in the other settings.
A live provider is unbound for the trial if its login changes, or if a test message is asked for.
"""

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.forms import account, clearing, optional, optional_count, other_settings
from heliograph_airflow.operators import CheckProviderOperator, OnboardProviderOperator

form = account("provider", "host, port, system ID and password") | {
    "prefix": optional(
        "string", "Prefix", "Send it numbers that begin so, such as 44, or * for all. Empty adds no route."
    ),
    "binds": optional_count("Binds", "How many the provider allows: 1 at first."),
    "rate": optional_count("Rate", "Submits a second over all binds: no limit at first."),
    "test_number": optional("string", "Test number", "Gets a message in two parts, to learn the provider's habits."),
    "test_sender": optional("string", "Test sender", "The sender of that message, if not Heliograph."),
    "clear": clearing("rate"),
    "settings": other_settings("provider", '{"window": 50, "concatenation": "sar"}'),
}

with heliograph_dag("onboard_provider", __doc__, params=form):
    CheckProviderOperator(task_id="check") >> OnboardProviderOperator(task_id="onboard")
