"""The SQL engine, the tables and their migrations."""
