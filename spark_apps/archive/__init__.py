"""The streaming app that copies messages and events from Kafka to Parquet."""
