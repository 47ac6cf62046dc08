"""What an operator does to a running cluster. The CLI and Airflow both call these; they may block."""
