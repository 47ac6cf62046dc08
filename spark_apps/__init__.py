"""The programs that run on Spark."""
