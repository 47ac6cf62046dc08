"""The batch job behind `heliograph report` and the `daily_report` DAG: main.py FIRST_DAY LAST_DAY."""

import sys
from datetime import date

from spark_apps.report.batch import batch_job
from spark_apps.report.job import report


def main() -> None:
    first_day, last_day = map(date.fromisoformat, sys.argv[1:])
    with batch_job() as (spark, settings):
        report(spark, settings, first_day, last_day)


if __name__ == "__main__":
    main()
