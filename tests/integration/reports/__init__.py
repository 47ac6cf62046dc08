"""A package, so that its broker and its Spark session end with its last test."""
