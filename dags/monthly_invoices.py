"""Makes each customer's statement and the margin for a month on Spark, and closes the month.

It fails, and leaves the month a draft, if an entry is missing or a rate of exchange is not stated. Airflow then calls
HELIOGRAPH_NOTIFIER. For a month that is closed already, it only writes the files again.
"""

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.forms import optional
from heliograph_airflow.notifier import notify
from heliograph_airflow.operators import CheckInvoicesOperator, InvoiceOperator

form = {
    "month": optional("string", "Month", "Such as 2026-03, in UTC. The month before this one, if empty."),
    "close": optional(
        "boolean", "Close it", "A closed month never changes. Scheduled runs close; yours makes a draft."
    ),
    "accept_missing": optional("boolean", "Accept missing entries", "Closes it although entries are lost for good."),
}

with heliograph_dag("monthly_invoices", __doc__, schedule="0 3 1 * *", params=form):
    invoice = InvoiceOperator(task_id="invoice", on_failure_callback=notify)
    invoice >> CheckInvoicesOperator(task_id="check", on_failure_callback=notify)
