"""The invoice job, submitted through Airflow's Spark provider, and the check of its result."""

from typing import Any

import msgspec
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Context

from gateway.reports.invoices.margin import losing_routes
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.running import Order, invoice_submission, new_order, require_done, stored_books
from gateway.reports.invoices.wording import describe_loss
from gateway.runtime.settings import Settings, load_settings
from heliograph_airflow.forms import read_form
from heliograph_airflow.hooks import SubmissionHook
from heliograph_airflow.operators.base import Form, HeliographOperator, failing_plainly, say, upstream_result


class InvoiceOperator(SparkSubmitOperator):
    """Runs the invoice job on Spark, and returns what it asked of it.

    The job is built in `execute`, since parsing a DAG must not need Java.
    """

    def execute(self, context: Context) -> Any:
        run = context["dag_run"]
        with failing_plainly():
            settings, form, moment = load_settings(), read_form(context), run.run_after
            order = new_order(
                settings,
                Month.parse(form["month"]) if "month" in form else Month(moment.year, moment.month).previous,
                out=None,
                close=bool(form.get("close")) or run.run_type == "scheduled",
                accept_missing=bool(form.get("accept_missing")),
            )
            job = invoice_submission(settings, order)
        self.application, self._hook = job.application, SubmissionHook(job)
        super().execute(context)
        return msgspec.json.encode(order).decode()


class CheckInvoicesOperator(HeliographOperator):
    """Fails if the month lacks anything, or could not be closed. It must follow an InvoiceOperator."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        order = msgspec.json.decode(upstream_result(context), type=Order)
        books = stored_books(settings, order.month)
        losing = losing_routes(books.summary.margin)
        for sentence in (*books.warnings, *map(describe_loss, losing)):
            say(sentence)
        require_done(books, close=order.close, accept_missing=order.accept_missing)
        say(f"{order.month} is {'closed' if books.summary.closed else 'a draft'}. Its files are in {order.folder}.")
        return {
            "month": str(order.month),
            "closed": books.summary.closed,
            "folder": order.folder,
            "statements": sum(not statement.is_idle for statement in books.statements),
            "losing_routes": len(losing),
        }
