"""The streaming query of the quality app."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from gateway.kafka.blocking import Kafka
from gateway.model.quality import SLOT_MS
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from spark_apps.kafka import source
from spark_apps.quality.app import QualityApp
from spark_apps.quality.summing import summed

_MAX_RECORDS_A_BATCH = 5000  # a tracker writes up to 50 a second, so this only splits up a backlog


def has_input(kafka: Kafka) -> bool:
    """Whether a tracker has ever observed anything. Until then the query need not take part in a platform's start."""
    partition = kafka.topics.observations, 0
    return bool(kafka.end_offsets([partition], 1)[partition])


def start(spark: SparkSession, settings: Settings, checkpoint: str) -> StreamingQuery:
    """Raises KafkaException or OperatorError if Kafka does not answer."""
    kafka, session = Kafka(settings), spark.newSession()
    # A batch is one small task. Planning it twice, or compiling it, would cost more than running it.
    session.conf.set("spark.sql.adaptive.enabled", "false")
    session.conf.set("spark.sql.codegen.wholeStage", "false")
    app: QualityApp | None = None

    def judge(records: DataFrame, _: int) -> None:
        nonlocal app
        spark.sparkContext.setLocalProperty("spark.scheduler.pool", "quality")
        app = app or QualityApp(kafka, wall_ms())
        app.take(summed(records), wall_ms())

    return (
        source(session, settings, [kafka.topics.observations])
        .option("maxOffsetsPerTrigger", _MAX_RECORDS_A_BATCH)
        .load()
        .select("value")
        .writeStream.queryName("quality")
        .option("checkpointLocation", checkpoint)
        .trigger(processingTime=f"{SLOT_MS} milliseconds")
        .foreachBatch(judge)
        .start()
    )
