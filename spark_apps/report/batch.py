"""What the batch jobs' entry points share."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from gateway.model.errors import OperatorError
from gateway.reports.running import ERROR_PREFIX
from gateway.runtime.settings import Settings, load_settings


@contextmanager
def batch_job() -> Iterator[tuple[SparkSession, Settings]]:
    """Marks the lines of an OperatorError, so that the command can find them among Spark's output."""
    try:
        settings = load_settings()
        with SparkSession.builder.getOrCreate() as spark:
            yield spark, settings
    except OperatorError as error:
        raise SystemExit("\n".join(ERROR_PREFIX + line for line in str(error).splitlines())) from None
