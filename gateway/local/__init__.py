"""The embedded stack: Kafka, nodes and Spark as processes on one machine."""
