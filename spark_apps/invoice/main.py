"""The batch job behind `heliograph invoice` and the `monthly_invoices` DAG: main.py ORDER-OR-QUESTION, as JSON."""

import sys
from pathlib import Path

from msgspec import json

from gateway.reports.invoices.comparison import ANSWER_FILE, Question
from gateway.reports.invoices.running import Order
from spark_apps.invoice.compare import compare
from spark_apps.invoice.job import invoice
from spark_apps.report.batch import batch_job


def main() -> None:
    asked = json.Decoder(Order | Question).decode(sys.argv[1])
    with batch_job() as (spark, settings):
        if isinstance(asked, Order):
            invoice(spark, settings, asked)
        else:
            Path(asked.folder, ANSWER_FILE).write_bytes(json.encode(compare(spark, settings, asked)))


if __name__ == "__main__":
    main()
