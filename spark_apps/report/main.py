"""The batch job behind `heliograph report` and the `daily_report` DAG: main.py FIRST_DAY LAST_DAY."""

import sys
from datetime import date

from pyspark.sql import SparkSession

from gateway.model.errors import OperatorError
from gateway.reports.running import ERROR_PREFIX
from gateway.runtime.settings import load_settings
from spark_apps.report.job import report


def main() -> None:
    first_day, last_day = map(date.fromisoformat, sys.argv[1:])
    try:
        settings = load_settings()
        with SparkSession.builder.getOrCreate() as spark:
            report(spark, settings, first_day, last_day)
    except OperatorError as error:
        raise SystemExit("\n".join(ERROR_PREFIX + line for line in str(error).splitlines())) from None


if __name__ == "__main__":
    main()
