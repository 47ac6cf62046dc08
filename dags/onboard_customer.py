"""Registers or updates a customer, and waits until every node accepts its login.

Add an Airflow Connection of the type SMPP first, with the customer's password.
"""

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.forms import account, clearing, optional, optional_count, other_settings
from heliograph_airflow.operators import OnboardCustomerOperator

form = account("customer", "the password that the customer logs in with", "suspended") | {
    "numbers": optional("array", "Numbers", "Replies to these go to this customer. One a line."),
    "webhook": optional("string", "Webhook", "Where receipts and replies are posted."),
    "rate": optional_count("Rate", "Segments a second: no limit at first."),
    "max_binds": optional_count("Most binds", "No limit at first."),
    "clear": clearing("numbers", "webhook", "rate", "max_binds"),
    "settings": other_settings("customer", '{"country": "GB", "traffic_class": "priority"}'),
}

with heliograph_dag("onboard_customer", __doc__, params=form):
    OnboardCustomerOperator(task_id="onboard")
