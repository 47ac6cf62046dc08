"""Heliograph's control plane on Airflow: hooks, operators, the DAG bundle and the console."""
